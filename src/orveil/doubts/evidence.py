"""What doubts are drawn from."""

from dataclasses import dataclass

import numpy as np

from orveil.core import boxes
from orveil.core.instants import equal_pairs
from orveil.core.tables import Covers, Detections, Frames, People, Poses, Table, Tracks


@dataclass(frozen=True)
class Evidence:
    """A stretch of one camera, at its keyframes. Every table is in order of frame.

    `heads`: the tracked ones. `sightings`: all that looked like a head, however faintly. `people`:
    empty unless cameras were joined. `motion`: the tiles that changed. `covers`: those of heads.
    """

    width: int
    height: int
    keyframes: Frames
    poses: Poses
    heads: Tracks
    sightings: Detections
    people: People
    motion: Detections
    covers: Covers

    def bare(self, places: Detections) -> np.ndarray:
        """The share of each place that lies in the picture and under no cover."""
        points = places.box[:, None, :2] + _GRID * boxes.sizes(places.box)[:, None]
        i, j = equal_pairs(places.frame, self.covers.frame)
        cover = self.covers.box[j, None]
        off_centre = (points[i] - boxes.centres(cover)) / (boxes.sizes(cover) / 2).clip(1e-6)
        hidden = ~boxes.holds(np.array([0, 0, self.width, self.height]), points)
        np.logical_or.at(hidden, i, (off_centre**2).sum(axis=-1) <= 1)
        return np.asarray(1 - hidden.mean(axis=1))


# Points on the middle of a head, where its face may be.
_GRID = 0.5 + 0.25 * np.stack(np.meshgrid((-1, 0, 1), (-1, 0, 1)), axis=-1).reshape(-1, 2)


def placed(rows: Table, box: np.ndarray, score: np.ndarray | float) -> Detections:
    return Detections(rows.frame, rows.time, box, np.broadcast_to(score, len(rows)))


def most(rows: int, i: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row, the greatest of the values that `i` gives to it, or 0."""
    result = np.zeros(rows)
    np.maximum.at(result, i, values)
    return result


def within(places: Detections, others: Detections) -> np.ndarray:
    """For each place, the best score among the `others` of its frame that hold its centre."""
    i, j = equal_pairs(places.frame, others.frame)
    holds = boxes.holds(others.box[j], boxes.centres(places.box[i]))
    return most(len(places), i, others.score[j] * holds)
