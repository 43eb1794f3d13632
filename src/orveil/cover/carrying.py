"""Carries a region from its keyframes to every frame, steady and grown by its uncertainty."""

from dataclasses import dataclass

import numpy as np

from orveil.core import boxes
from orveil.core.tables import Covers, Frames, Tracks

_MOST_UNSEEN = 0.5  # seconds, after which a cover grows no more


@dataclass(frozen=True)
class Growth:
    """`linger`: seconds that a cover comes before its track and stays after it.

    `unseen`: of a cover's size, for each second without a sighting. `lone`: the same for a single
    sighting, whose motion is unknown. `swerve`: of the way between two keyframes, for a bent path.
    """

    linger: float
    unseen: float
    lone: float
    swerve: float


def carried(
    marks: Tracks, keyframes: Frames, frames: Frames, shape: int, doubtful: bool, growth: Growth
) -> Covers:
    """Covers on `frames` that contain each mark's box at its keyframe."""
    parts = []
    for run in marks.runs(keyframes):
        start, end = _reach(run, keyframes, growth)
        within = frames[(frames.time > start) & (frames.time < end)]
        if count := len(within):
            box = _path(run, within.time, growth)
            parts.append(
                Covers(within.frame, within.time, box, *np.tile([[shape], [doubtful]], count))
            )
    return Covers.join(parts)


def _reach(run: Tracks, keyframes: Frames, growth: Growth) -> tuple[float, float]:
    """At least as far as the keyframes on either side: no frame between was looked at."""
    first, last = np.searchsorted(keyframes.frame, run.frame[[0, -1]])
    before, after = keyframes.time[[max(first - 1, 0), min(last + 1, len(keyframes) - 1)]]
    linger = growth.linger if len(run) > 1 else 1e-6  # a single sighting is often false
    return min(before, run.time[0] - linger), max(after, run.time[-1] + linger)


def _path(run: Tracks, times: np.ndarray, growth: Growth) -> np.ndarray:
    centre, size = boxes.centres(run.box), _steady_sizes(run, growth)
    place, extent = run.interpolated(centre, times), run.interpolated(size, times)

    beyond = (times - times.clip(run.time[0], run.time[-1])).clip(-_MOST_UNSEEN, _MOST_UNSEEN)
    drift = np.where(beyond[:, None] < 0, _velocity(run[:3]), _velocity(run[-3:])) * beyond[:, None]
    factor = 1 + np.abs(beyond[:, None]) * (growth.unseen if len(run) > 1 else growth.lone)
    # It may have gone on or have stopped, so the cover spans both.
    return boxes.around(place + drift / 2, extent * factor + np.abs(drift))


def _steady_sizes(run: Tracks, growth: Growth) -> np.ndarray:
    size = boxes.sizes(run.box)
    unseen = run.unseen(_MOST_UNSEEN)
    steps = np.pad(np.abs(np.diff(boxes.centres(run.box), axis=0)), ((1, 1), (0, 0)))
    size = size * (1 + growth.unseen * unseen[:, None])
    size = size + growth.swerve * np.maximum(steps[1:], steps[:-1])
    # The mean of the neighbourhood's peaks is smooth, and never less than the size itself.
    return _with_neighbours(_with_neighbours(size).max(axis=0)).mean(axis=0)


def _with_neighbours(values: np.ndarray) -> np.ndarray:
    padded = np.pad(values, ((1, 1), (0, 0)), mode="edge")
    return np.stack([padded[:-2], values, padded[2:]])


def _velocity(run: Tracks) -> np.ndarray:
    first, last = boxes.centres(run.box[[0, -1]])
    return (last - first) / max(run.time[-1] - run.time[0], 0.1)
