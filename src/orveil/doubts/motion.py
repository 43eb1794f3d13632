"""Motion that no accepted body accounts for. It is what tells a missed person from a tripod."""

import cv2
import numpy as np

from orveil.core import boxes
from orveil.core.instants import equal_pairs
from orveil.core.tables import Detections, Frames
from orveil.doubts.evidence import Evidence, placed

_SLACK, _WIDE_SLACK = 1.1, 1.3  # by which a body's box is grown; the wide one takes in shadows
_AROUND = 1.5  # by which a place is grown, since only a head's edges change
_BODY_UNDER_HEAD = (-1.5, -1.0, 1.5, 7.5)  # in heads, from its centre
_LEAST_TILES, _CLEAR_TILES = 3, 24
_LIGHT_CHANGE = 0.4  # of the picture: more than this is a lamp or a cut
_SAME_PLACE, _STILL_FOR = 0.5, 1.0  # IoU, seconds


class Motion:
    def __init__(self, seen: Evidence) -> None:
        self._seen, self._stray = seen, None
        if (tiles := seen.motion) is not None:
            place = np.searchsorted(seen.keyframes.frame, tiles.frame)
            share = np.bincount(place, boxes.areas(tiles.box)) / (seen.width * seen.height)
            bodies = placed(seen.bodies, boxes.grown(seen.bodies.box, _SLACK), 1.0)
            self._stray = _outside(tiles[share[place] <= _LIGHT_CHANGE], bodies, seen.keyframes)

    def stirs(self, places: Detections) -> np.ndarray:
        """With no record of motion, all do but those which stay where they are."""
        if self._stray is None:
            return ~stay(places, places)
        i, j = equal_pairs(places.frame, self._stray.frame)
        touches = boxes.paired_iou(boxes.grown(places.box[i], _AROUND), self._stray.box[j])
        return np.bincount(i, touches, len(places)) > 0

    def unexplained(self) -> Detections:
        """Patches that no head accounts for either. `score` rises to 1 with their size."""
        if self._stray is None:
            return Detections.empty()
        bodies, heads = self._seen.bodies, self._seen.heads
        size = boxes.sizes(heads.box).max(axis=1, keepdims=True)
        under = np.tile(boxes.centres(heads.box), 2) + size * _BODY_UNDER_HEAD
        left = self._stray
        for rows, box in ((bodies, boxes.grown(bodies.box, _WIDE_SLACK)), (heads, under)):
            left = _outside(left, placed(rows, box, 1.0), self._seen.keyframes)
        return Detections.join(
            Detections.at(frame, tiles.time[0], *_patches(tiles.box))
            for frame, tiles in left.groups("frame")
        )


def stay(places: Detections, others: Detections) -> np.ndarray:
    """For each place, whether one of the `others` is there at a clearly different time."""
    apart = np.abs(places.time[:, None] - others.time) >= _STILL_FOR
    return np.asarray((apart & (boxes.iou(places.box, others.box) >= _SAME_PLACE)).any(axis=1))


def _outside(tiles: Detections, people: Detections, keyframes: Frames) -> Detections:
    """A tile changes where someone was at the keyframe before, as well as where they are."""
    own, theirs = (np.searchsorted(keyframes.frame, rows.frame) for rows in (tiles, people))
    inside = np.zeros(len(tiles), bool)
    for back in (0, 1):
        i, j = equal_pairs(own - back, theirs)
        inside[i[boxes.holds(people.box[j], boxes.centres(tiles.box[i]))]] = True
    return tiles[~inside]


def _patches(tiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    side = boxes.sizes(tiles[0])
    columns, rows = (boxes.centres(tiles) // side).astype(int).T
    moved = np.zeros((rows.max() + 1, columns.max() + 1), np.uint8)
    moved[rows, columns] = 1
    stats = cv2.connectedComponentsWithStats(moved)[2][1:]
    corner, extent, count = np.split(stats[stats[:, 4] >= _LEAST_TILES], [2, 4], axis=1)
    box = np.hstack([corner, corner + extent]) * np.tile(side, 2)
    return box, (count[:, 0] / _CLEAR_TILES).clip(max=1)
