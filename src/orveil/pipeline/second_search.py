"""Searches the output afresh for heads, in frames that the analysis did not look at."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from orveil.core import boxes
from orveil.core.doubts import Doubt, Kind
from orveil.core.frame import Frame, Perception
from orveil.core.parallel import mapped
from orveil.core.settings import Analysis, Region
from orveil.core.tables import COVERED_HEAD, Covers, Detections
from orveil.corrections.marks import Clear
from orveil.cover.checking import share_covered
from orveil.media.keyframes import USUAL_GAP
from orveil.pipeline.covering import Plan

# A head counts as covered from this share. The model takes a cover, too, for a head.
_ENOUGH = {Region.EYES: 0.1, Region.FACE: 0.3}
_ENOUGH_OF_A_HEAD = 0.5
_SAME_HEAD = 0.2  # IoU
_LONGEST = 5.0  # seconds of one doubt
_AROUND = 0.5  # seconds


@dataclass(frozen=True)
class Shown:
    """A released frame. `key`: whether it was a keyframe."""

    frame: Frame
    key: bool
    covers: Covers


def searched(
    frames: Iterable[Shown], plan: Plan, analysis: Analysis, models: Perception, gap: float
) -> tuple[list[Doubt], int]:
    """The uncovered heads, and how many frames were searched. It reads `frames` to their end."""
    camera, enough = plan.view.camera, _ENOUGH.get(plan.region, _ENOUGH_OF_A_HEAD)
    clear = [mark for _, mark in plan.marks if isinstance(mark, Clear)]

    def uncovered(shown: Shown) -> Detections:
        heads = models.heads(shown.frame, analysis.smallest_head_in(camera))
        heads = heads[heads.score >= COVERED_HEAD]
        heads = heads[share_covered(heads.box, shown.covers, camera.width, camera.height) < enough]
        for mark in clear:
            theirs = boxes.paired_iou(heads.box, mark.at(heads.time)) >= _SAME_HEAD
            heads = heads[~(theirs & mark.holds(heads.time))]
        return heads

    found = list(mapped(uncovered, _chosen(frames, gap)))
    return _doubts(Detections.join(found), gap, plan.view.timeline.seconds), len(found)


def _chosen(frames: Iterable[Shown], gap: float) -> Iterator[Shown]:
    """One in each `gap`: midway between keyframes, or a keyframe if there is nothing else."""
    best: tuple[float, Shown] | None = None
    slot, last_key = 0.0, 0.0
    for shown in frames:
        time = shown.frame.time
        if best and (not gap or time // gap != slot):
            yield best[1]
            best = None
        slot, last_key = time // gap if gap else 0, time if shown.key else last_key
        rank = -np.inf if shown.key else -abs(time - last_key - USUAL_GAP / 2)
        if best is None or rank > best[0]:
            best = rank, shown
    if best:
        yield best[1]


def _doubts(heads: Detections, gap: float, seconds: float) -> list[Doubt]:
    runs: list[list[int]] = []
    for row in range(len(heads)):
        for run in reversed(runs[-50:]):
            follows = heads.time[row] - heads.time[run[-1]] <= 2 * gap + _AROUND
            short = heads.time[row] - heads.time[run[0]] <= _LONGEST
            if follows and short and boxes.iou(heads.box[[row]], heads.box[run[-1:]]) >= _SAME_HEAD:
                run.append(row)
                break
        else:
            runs.append([row])
    return [
        Doubt(
            kind=Kind.FOUND_IN_OUTPUT,
            start=max(own.time[0] - _AROUND, 0),
            end=min(own.time[-1] + _AROUND, seconds),
            time=own.time[own.score.argmax()],
            box=boxes.bounds(own.box.reshape(-1, 2)).astype(float).round(1).tolist(),
            weight=round(0.9 + 0.1 * float(own.score.max()), 3),
        )
        for own in (heads[run] for run in runs)
    ]
