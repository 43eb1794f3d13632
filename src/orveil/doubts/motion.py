"""Motion that nobody who is known accounts for."""

import cv2
import numpy as np

from orveil.core import boxes
from orveil.core.tables import Detections
from orveil.doubts.evidence import Evidence

_SLACK = 1.3  # by which a body's box is grown, for limbs and shadows
_BODY_UNDER_HEAD = (-1.5, -1.0, 1.5, 7.5)  # in heads, from its centre
_LEAST_TILES, _CLEAR_TILES = 3, 12
_LIGHT_CHANGE = 0.4  # of the picture: more than this is a lamp or a cut


def unexplained(seen: Evidence) -> Detections:
    """Patches of moved tiles. `score` rises to 1 with their size."""
    bodies, heads = seen.poses[seen.poses.accepted], seen.heads
    size = boxes.sizes(heads.box).max(axis=1, keepdims=True)
    under = np.tile(boxes.centres(heads.box), 2) + size * _BODY_UNDER_HEAD
    known = np.vstack([boxes.grown(bodies.box, _SLACK), under])
    place = np.searchsorted(seen.keyframes.frame, np.append(bodies.frame, heads.frame))
    parts = []
    for frame, tiles in seen.motion.groups("frame"):
        if boxes.areas(tiles.box).sum() > _LIGHT_CHANGE * seen.width * seen.height:
            continue
        # A tile changes where someone was at the keyframe before, as well as where they are.
        now = np.searchsorted(seen.keyframes.frame, frame)
        people = known[(place == now) | (place == now - 1)]
        left = tiles.box[~boxes.holds(people, boxes.centres(tiles.box)[:, None]).any(axis=1)]
        if len(left) >= _LEAST_TILES:
            parts.append(Detections.at(frame, tiles.time[0], *_patches(left)))
    return Detections.join(parts)


def _patches(tiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    side = boxes.sizes(tiles[0])
    columns, rows = (boxes.centres(tiles) // side).astype(int).T
    moved = np.zeros((rows.max() + 1, columns.max() + 1), np.uint8)
    moved[rows, columns] = 1
    stats = cv2.connectedComponentsWithStats(moved)[2][1:]
    corner, extent, count = np.split(stats[stats[:, 4] >= _LEAST_TILES], [2, 4], axis=1)
    box = np.hstack([corner, corner + extent]) * np.tile(side, 2)
    return box, (count[:, 0] / _CLEAR_TILES).clip(max=1)
