"""Interpolates covers from keyframes to every frame, and grows them with uncertainty."""

from dataclasses import dataclass

import numpy as np

from orveil.core import boxes
from orveil.core.tables import Covers, Frames, Tracks

_MAX_GROWTH_SECONDS = 0.5  # a cover stops growing this long after a detection


@dataclass(frozen=True)
class CoverGrowth:
    """How far a cover extends beyond its track, in time and in size.

    `linger`: seconds before and after the track. `unseen`: share of its size for each second
    without a detection. `lone`: the same for a single detection, whose motion is unknown.
    `swerve`: share of the distance between two keyframes, in case the path bends.
    """

    linger: float
    unseen: float
    lone: float
    swerve: float


def interpolate_covers(
    rows: Tracks, keyframes: Frames, frames: Frames, shape: int, doubtful: bool, growth: CoverGrowth
) -> Covers:
    """Returns covers on `frames` that contain each row's box at its keyframe."""
    parts = []
    for run in rows.runs(keyframes):
        start, end = _time_range(run, keyframes, growth)
        within = frames[(frames.time > start) & (frames.time < end)]
        if count := len(within):
            box = _interpolate_boxes(run, within.time, growth)
            flags = np.tile([[shape], [doubtful]], count)
            parts.append(Covers(within.frame, within.time, box, *flags))
    return Covers.join(parts)


def _time_range(run: Tracks, keyframes: Frames, growth: CoverGrowth) -> tuple[float, float]:
    """Extends a run at least to the keyframe on each side, since no model saw those between."""
    first, last = np.searchsorted(keyframes.frame, run.frame[[0, -1]])
    before, after = keyframes.time[[max(first - 1, 0), min(last + 1, len(keyframes) - 1)]]
    linger = growth.linger if len(run) > 1 else 1e-6  # a single detection is often false
    return min(before, run.time[0] - linger), max(after, run.time[-1] + linger)


def _interpolate_boxes(run: Tracks, times: np.ndarray, growth: CoverGrowth) -> np.ndarray:
    centre, size = boxes.centres(run.box), _smooth_sizes(run, growth)
    position, extent = run.interpolate(centre, times), run.interpolate(size, times)
    beyond = times - times.clip(run.time[0], run.time[-1])
    beyond = beyond.clip(-_MAX_GROWTH_SECONDS, _MAX_GROWTH_SECONDS)
    drift = np.where(beyond[:, None] < 0, _velocity(run[:3]), _velocity(run[-3:])) * beyond[:, None]
    factor = 1 + np.abs(beyond[:, None]) * (growth.unseen if len(run) > 1 else growth.lone)
    # The person may have moved on or stopped, so the cover spans both.
    return boxes.from_centres(position + drift / 2, extent * factor + np.abs(drift))


def _smooth_sizes(run: Tracks, growth: CoverGrowth) -> np.ndarray:
    size = boxes.sizes(run.box)
    unseen = run.seconds_unseen(_MAX_GROWTH_SECONDS)
    steps = np.pad(np.abs(np.diff(boxes.centres(run.box), axis=0)), ((1, 1), (0, 0)))
    size = size * (1 + growth.unseen * unseen[:, None])
    size = size + growth.swerve * np.maximum(steps[1:], steps[:-1])
    # The mean of the neighbourhood's peaks is smooth, and never less than the size itself.
    return _stack_neighbours(_stack_neighbours(size).max(axis=0)).mean(axis=0)


def _stack_neighbours(values: np.ndarray) -> np.ndarray:
    padded = np.pad(values, ((1, 1), (0, 0)), mode="edge")
    return np.stack([padded[:-2], values, padded[2:]])


def _velocity(run: Tracks) -> np.ndarray:
    first, last = boxes.centres(run.box[[0, -1]])
    return (last - first) / max(run.time[-1] - run.time[0], 0.1)
