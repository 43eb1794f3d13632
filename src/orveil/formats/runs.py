"""From boxes in every frame to tracks with keyframes, holding only the tracks that go on."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import TypeVar

import numpy as np
from scipy.optimize import linear_sum_assignment

from orveil.core import boxes
from orveil.core.tables import Covers, Tracks, rows_by
from orveil.corrections.marks import Waypoint
from orveil.corrections.trails import path_of

_LONGEST = 3000  # frames, after which a run ends with its part
_SAME = 0.3  # IoU from one frame to the next

_Rows = TypeVar("_Rows", bound=Tracks)


def of_tracks(parts: Iterable[_Rows]) -> Iterator[_Rows]:
    """Each track's stretches of consecutive frames. The parts follow each other in time."""
    going_on: list[_Rows] = []
    for part in parts:
        rows, going_on = part.join([*going_on, part]), []
        rows = rows[np.lexsort((rows.frame, rows.track))]
        breaks = np.flatnonzero((np.diff(rows.frame) != 1) | (np.diff(rows.track) != 0)) + 1
        last = part.frame.max(initial=-1)
        for places in np.split(np.arange(len(rows)), breaks) if len(rows) else ():
            if rows.frame[places[-1]] == last and len(places) < _LONGEST:
                going_on.append(rows[places])
            else:
                yield rows[places]
    yield from going_on


def of_covers(parts: Iterable[Covers]) -> Iterator[Tracks]:
    """The same for covers, which have no ids, and are joined by their overlap."""
    return of_tracks(_numbered(parts))


def _numbered(parts: Iterable[Covers]) -> Iterator[Tracks]:
    numbers, before, ids = count(1), np.empty((0, 4)), np.empty(0, int)
    for part in parts:
        track = np.zeros(len(part), int)
        for _, rows in rows_by(part.frame):
            overlap = boxes.iou(before, part.box[rows])
            old, new = linear_sum_assignment(overlap, maximize=True)
            same = overlap[old, new] >= _SAME
            track[rows[new[same]]] = ids[old[same]]
            for row in rows[track[rows] == 0]:
                track[row] = next(numbers)
            before, ids = part.box[rows], track[rows]
        ones = np.ones(len(part))
        yield Tracks(part.frame, part.time, part.box, ones, track, 0 * ones, ones)


def waypoints(places: np.ndarray, box: np.ndarray, pixels: float) -> list[Waypoint]:
    """Gliding between them misses no edge by more than `pixels`, before they are rounded."""
    largest = max(float(boxes.sizes(box).min(axis=1).max()), 1)
    return path_of(zip(places.tolist(), box, strict=True), pixels / largest)
