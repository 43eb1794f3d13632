"""Doubts about a camera as a whole: what was not done for it, or could not be."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from orveil.core.doubts import Doubt, Kind
from orveil.core.records import Camera, Ties

_WEIGHT = 0.001  # after every doubt that points at a place
_SECONDS = re.compile(r"(\d+\.\d) s\b")


@dataclass(frozen=True)
class Stages:
    """`seconds`: the last frame's time. `faults`: the notices from reading the source."""

    camera: Camera
    seconds: float
    faults: list[str]
    ties: Ties | None
    tracked: bool
    has_motion: bool
    has_covers: bool


def stages_off(stages: Stages) -> list[Doubt]:
    """One doubt for each span, which says all that was off in it."""
    said: defaultdict[tuple[float, float], list[str]] = defaultdict(list)
    for detail in _all_along(stages):
        said[0.0, stages.seconds].append(detail)
    for detail in (*stages.faults, *_gaps(stages)):
        said[_span_named(detail, stages.seconds)].append(detail)
    return [
        Doubt(
            kind=Kind.STAGE_OFF, start=start, end=end, time=start, weight=_WEIGHT,
            detail=" ".join(details),
        )
        for (start, end), details in said.items()
    ]  # fmt: skip


def _all_along(stages: Stages) -> Iterator[str]:
    if not stages.has_covers:
        yield "Nobody was found."
    if stages.camera.kind == "picture":  # which has no use for the other stages
        return
    if not stages.tracked:
        yield "Tracking was off."
    if stages.ties is None:
        yield "Cross-view recovery was off, or there is no other camera."
    elif not stages.ties.partners:
        yield "Cross-view recovery was off: no other camera could be related to this one."
    if not stages.has_motion:
        yield "Motion was not checked: the orveil that made this work folder did not record it."


def _gaps(stages: Stages) -> Iterator[str]:
    opening = f"Cross-view recovery is off for {stages.camera.name} from "
    for notice in stages.ties.notices if stages.ties else []:
        if notice.startswith(opening):
            yield f"Cross-view recovery was off from {notice.removeprefix(opening)}"


def _span_named(notice: str, seconds: float) -> tuple[float, float]:
    """A work folder has these only as sentences. One time alone is a start."""
    times = sorted(min(float(time), seconds) for time in _SECONDS.findall(notice)) or [0.0]
    return times[0], times[-1] if len(times) > 1 else seconds
