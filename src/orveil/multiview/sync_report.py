"""Turns a calibration into each camera's sync record and the notices for the user."""

from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np

from orveil.core.records import CameraSync
from orveil.multiview.pair_calibration import Calibration, CameraPair

_SAME_MOVE_SECONDS, _MIN_GAP_SECONDS = 5.0, 1.0
_MIN_DRIFT_SECONDS = 0.1
_MAX_JUMPS_NAMED = 4


class TimeFormat(Protocol):
    """Formats times for notices: in seconds for video, and in frames for box files."""

    def moment(self, seconds: float) -> str: ...

    def length(self, seconds: float) -> str: ...


def describe_sync(calib: Calibration, fmt: TimeFormat) -> list[CameraSync]:
    names = [camera.name for camera in calib.cameras]
    moves = _find_moves(calib)
    notices = list(_unrelated_notices(calib, fmt))
    notices += _offset_notices(calib, fmt)
    notices += _drift_notices(calib, fmt)
    for suspects, t in moves:
        who = " or ".join(names[index] for index in suspects)
        when = fmt.moment(calib.cameras[suspects[0]].clock.to_camera(t))
        notices.append(
            f"{who} seems to have been moved at {when}. What came after was learned anew."
            if _is_related_after(calib, suspects[0], t)
            else f"{who} seems to have been moved at {when}, or to have lost time there."
        )
    notices += _gap_notices(calib, fmt)
    return [
        CameraSync(
            offset=round(camera.offset, 3),
            slips=camera.slips,
            partners=[names[sum(pair) - index] for pair in calib.related if index in pair],
            moved_at=[round(camera.clock.to_camera(t), 1) for who, t in moves if index in who],
            notices=notices,
        )
        for index, camera in enumerate(calib.cameras)
    ]


def no_footage_notice(names: list[str]) -> str:
    return (
        f"Cross-view recovery is off for {', '.join(names)}: too little footage with people in "
        "two cameras at once."
    )


def _unrelated_notices(calib: Calibration, fmt: TimeFormat) -> Iterator[str]:
    related, tried = ({c for pair in pairs for c in pair} for pairs in (calib.related, calib.tried))
    if untried := [camera.name for c, camera in enumerate(calib.cameras) if c not in tried]:
        yield no_footage_notice(untried)
    if unrelated := [calib.cameras[index].name for index in sorted(tried - related)]:
        yield (
            f"Cross-view recovery is off for {', '.join(unrelated)}: no steady relation to another "
            "camera was found. A camera may share no view, move all the time, see too little "
            f"motion, or be out of step by over {fmt.length(calib.max_offset)}."
        )


def _offset_notices(calib: Calibration, fmt: TimeFormat) -> Iterator[str]:
    for camera, delay in zip(calib.cameras, calib.delays, strict=True):
        if delay:
            word = "earlier" if delay > 0 else "later"
            yield (
                f"{camera.name} is out of step: it shows the same moment "
                f"{fmt.length(abs(delay))} {word} than the others. This offset was allowed for."
            )


def _drift_notices(calib: Calibration, fmt: TimeFormat) -> Iterator[str]:
    for camera, leader in zip(calib.cameras, calib.leaders, strict=True):
        if abs(drift := camera.clock.drift) >= _MIN_DRIFT_SECONDS:
            word = "behind" if drift > 0 else "ahead of"
            yield (
                f"The clock of {camera.name} drifts: it ends {fmt.length(round(abs(drift), 1))} "
                f"further {word} that of {calib.cameras[leader].name}. This was allowed for."
            )
        if jumps := camera.clock.jumps:
            losses = [f"{fmt.length(round(n, 1))} at {fmt.moment(at)}" for at, n in jumps]
            if rest := [lost for _, lost in jumps[_MAX_JUMPS_NAMED:]]:
                losses[_MAX_JUMPS_NAMED:] = [f"and {fmt.length(round(sum(rest), 1))} later on"]
            yield f"{camera.name} seems to have lost {', '.join(losses)}. This was allowed for."
        for span in camera.unsure:
            yield _disabled_notice(camera.name, span, fmt, "its clock could not be followed")


def _disabled_notice(name: str, span: Iterable[float], fmt: TimeFormat, cause: str) -> str:
    during = " to ".join(map(fmt.moment, span))
    return f"Cross-view recovery is off for {name} from {during}: {cause}."


def _find_moves(calib: Calibration) -> list[tuple[list[int], float]]:
    """Returns each move's suspects and time. A suspect is a camera most of whose pairs broke."""
    edges = sorted((s.start, pair) for pair, parts in calib.related.items() for s in parts[1:])
    moves = []
    while edges:
        together = [edge for edge in edges if edge[0] <= edges[0][0] + _SAME_MOVE_SECONDS]
        edges = edges[len(together) :]
        broken = _pairs_per_camera({pair for _, pair in together}, calib)
        broken *= 2 * broken > _pairs_per_camera(calib.related, calib)
        if broken.any():
            suspects = np.flatnonzero(broken == broken.max()).tolist()
            moves.append((suspects, float(np.median([time for time, _ in together]))))
    return moves


def _pairs_per_camera(pairs: Iterable[CameraPair], calib: Calibration) -> np.ndarray:
    return np.bincount(np.array(list(pairs), int).ravel(), minlength=len(calib.cameras))


def _is_related_after(calib: Calibration, index: int, time: float) -> bool:
    parts = [s for pair, of_pair in calib.related.items() if index in pair for s in of_pair]
    return any(s.relation and s.start <= time + _SAME_MOVE_SECONDS < s.end for s in parts)


def _gap_notices(calib: Calibration, fmt: TimeFormat) -> Iterator[str]:
    """Yields a notice for each span in which a camera that has partners is left with none."""
    for index, camera in enumerate(calib.cameras):
        parts = [s for pair, parts in calib.related.items() if index in pair for s in parts]
        alone_from = min((part.start for part in parts), default=0.0)
        last = max((part.end for part in parts), default=0.0)
        for start, end in [*sorted((s.start, s.end) for s in parts if s.relation), (last, last)]:
            if start - alone_from > _MIN_GAP_SECONDS:
                span = [camera.clock.to_camera(time) for time in (alone_from, start)]
                yield _disabled_notice(camera.name, span, fmt, "no relation held")
            alone_from = max(alone_from, end)
