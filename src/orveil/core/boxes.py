"""Geometry of boxes: float arrays whose last axis is (x1, y1, x2, y2), in pixels."""

import numpy as np


def sizes(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] + boxes[..., :2]) / 2


def areas(boxes: np.ndarray) -> np.ndarray:
    return sizes(boxes).clip(0).prod(axis=-1)


def around(centre: np.ndarray, size: np.ndarray | float) -> np.ndarray:
    return np.concatenate([centre - size / 2, centre + size / 2], axis=-1)


def bounds(points: np.ndarray) -> np.ndarray:
    """The box of points shaped (..., n, 2)."""
    return np.concatenate([points.min(axis=-2), points.max(axis=-2)], axis=-1)


def grown(boxes: np.ndarray, factor: float) -> np.ndarray:
    return around(centres(boxes), sizes(boxes) * factor)


def clipped(boxes: np.ndarray, width: float, height: float) -> np.ndarray:
    return boxes.clip(0, (width, height, width, height))


def holds(box: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.asarray(((points >= box[..., :2]) & (points <= box[..., 2:])).all(axis=-1))


def _shared(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    low = np.maximum(a[:, None, :2], b[None, :, :2])
    high = np.minimum(a[:, None, 2:], b[None, :, 2:])
    return (high - low).clip(0).prod(axis=-1)


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Intersection over union of every box in `a` (rows) with every box in `b` (columns)."""
    shared = _shared(a, b)
    return shared / np.maximum(areas(a)[:, None] + areas(b) - shared, 1e-9)


def paired_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of each box in `a` with the box in the same place in `b`."""
    shared = areas(np.hstack([np.maximum(a[:, :2], b[:, :2]), np.minimum(a[:, 2:], b[:, 2:])]))
    return shared / np.maximum(areas(a) + areas(b) - shared, 1e-9)


def share_inside(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The share of every box in `a` (rows) that lies within every box in `b` (columns)."""
    return _shared(a, b) / np.maximum(areas(a)[:, None], 1e-9)


def suppress(boxes: np.ndarray, scores: np.ndarray, overlap: float) -> np.ndarray:
    """Non-maximum suppression: the indices kept, best score first."""
    order = np.argsort(-scores, kind="stable")
    kept, apart = [], iou(boxes, boxes) < overlap
    while len(order):
        kept.append(order[0])
        order = order[1:][apart[order[0], order[1:]]]
    return np.array(kept, dtype=np.intp)
