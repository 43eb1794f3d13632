"""What doubts are drawn from."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from orveil.core import boxes
from orveil.core.instants import equal_pairs
from orveil.core.tables import Covers, Detections, Frames, Poses, Table, Tracks

_Rows = TypeVar("_Rows", bound=Table)

# Points on the middle of a head, where its face may be.
_FACE = 0.5 + 0.25 * np.stack(np.meshgrid((-1, 0, 1), (-1, 0, 1)), axis=-1).reshape(-1, 2)


@dataclass(frozen=True)
class Evidence:
    """One camera at the keyframes `now`. Every table is in order of frame.

    `keyframes`, `poses` and the tracked `heads` reach some seconds further each way. `sightings`:
    all that looked like a head, however faintly. `motion`: the tiles that changed since the
    keyframe before, or None if that is not known. `covers`: those that the region `head` gives.
    """

    width: int
    height: int
    now: Frames
    keyframes: Frames
    poses: Poses
    heads: Tracks
    sightings: Detections
    motion: Detections | None
    covers: Covers

    def current(self, rows: _Rows) -> _Rows:
        return rows[(rows.frame >= self.now.frame[0]) & (rows.frame <= self.now.frame[-1])]

    def bare(self, heads: Detections) -> np.ndarray:
        """The share of each head's face that is in the picture and under no cover."""
        points = heads.box[:, None, :2] + _FACE * boxes.sizes(heads.box)[:, None]
        i, j = equal_pairs(heads.frame, self.covers.frame)
        cover = self.covers.box[j, None]
        off_centre = (points[i] - boxes.centres(cover)) / (boxes.sizes(cover) / 2).clip(1e-6)
        hidden = ~boxes.holds(np.array([0, 0, self.width, self.height]), points)
        np.logical_or.at(hidden, i, (off_centre**2).sum(axis=-1) <= 1)
        return np.asarray(1 - hidden.mean(axis=1))

    @cached_property
    def bodies(self) -> Poses:
        return self.poses[self.poses.accepted]


def placed(rows: Table, box: np.ndarray, score: np.ndarray | float) -> Detections:
    return Detections(rows.frame, rows.time, box, np.broadcast_to(score, len(rows)))


def held_by(places: Detections, others: Detections) -> np.ndarray:
    """For each place, whether one of the `others` in its frame holds its centre."""
    i, j = equal_pairs(places.frame, others.frame)
    return np.bincount(i, boxes.holds(others.box[j], boxes.centres(places.box[i])), len(places)) > 0
