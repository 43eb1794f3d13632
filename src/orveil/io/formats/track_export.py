"""Prepares tracks for export: bodies with keypoints, unbroken runs and their waypoints."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import TypeVar

import numpy as np
from scipy.optimize import linear_sum_assignment

from orveil.core import boxes
from orveil.core.corrections import Waypoint, simplify_path
from orveil.core.tables import Covers, Tracks, rows_by

MIN_KEYPOINT_SCORE = 0.1
_MAX_RUN_FRAMES = 3000  # a longer run ends with its part
_MIN_MATCH_IOU = 0.3  # from one frame to the next

_TracksT = TypeVar("_TracksT", bound=Tracks)


@dataclass(frozen=True)
class PosedTracks(Tracks):
    """Tracks with `points` as in `Poses` (zeros for no pose), and `key` set on keyframes."""

    points: np.ndarray
    key: np.ndarray

    @property
    def visible(self) -> np.ndarray:
        return self.points[..., 2] >= MIN_KEYPOINT_SCORE


def track_runs(parts: Iterable[_TracksT]) -> Iterator[_TracksT]:
    """Yields each track's runs of consecutive frames. `parts` must be in time order."""
    open_runs: list[_TracksT] = []
    for part in parts:
        rows, open_runs = part.join([*open_runs, part]), []
        rows = rows[np.lexsort((rows.frame, rows.track))]
        breaks = np.flatnonzero((np.diff(rows.frame) != 1) | (np.diff(rows.track) != 0)) + 1
        last = part.frame.max(initial=-1)
        for indices in np.split(np.arange(len(rows)), breaks) if len(rows) else ():
            if rows.frame[indices[-1]] == last and len(indices) < _MAX_RUN_FRAMES:
                open_runs.append(rows[indices])
            else:
                yield rows[indices]
    yield from open_runs


def cover_runs(parts: Iterable[Covers]) -> Iterator[Tracks]:
    """Yields runs of covers, which have no ids and are therefore associated by IoU."""
    return track_runs(_assign_ids(parts))


def _assign_ids(parts: Iterable[Covers]) -> Iterator[Tracks]:
    numbers, before, ids = count(1), np.empty((0, 4)), np.empty(0, int)
    for part in parts:
        track = np.zeros(len(part), int)
        for _, rows in rows_by(part.frame):
            overlap = boxes.iou(before, part.box[rows])
            old, new = linear_sum_assignment(overlap, maximize=True)
            same = overlap[old, new] >= _MIN_MATCH_IOU
            track[rows[new[same]]] = ids[old[same]]
            for row in rows[track[rows] == 0]:
                track[row] = next(numbers)
            before, ids = part.box[rows], track[rows]
        ones = np.ones(len(part))
        yield Tracks(part.frame, part.time, part.box, ones, track, 0 * ones, ones)


def fit_waypoints(positions: np.ndarray, box: np.ndarray, pixels: float) -> list[Waypoint]:
    """Returns waypoints that interpolate every box edge to within `pixels`, before rounding."""
    largest = max(float(boxes.sizes(box).min(axis=1).max()), 1)
    return simplify_path(zip(positions.tolist(), box, strict=True), pixels / largest)
