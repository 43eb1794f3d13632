"""Geometry of boxes: float arrays whose last axis is (x1, y1, x2, y2), in pixels."""

import numpy as np


def sizes(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] + boxes[..., :2]) / 2


def areas(boxes: np.ndarray) -> np.ndarray:
    return sizes(boxes).clip(0).prod(axis=-1)


def from_centres(centre: np.ndarray, size: np.ndarray | float) -> np.ndarray:
    return np.concatenate([centre - size / 2, centre + size / 2], axis=-1)


def bounds(points: np.ndarray) -> np.ndarray:
    """Returns the bounding box of points shaped (..., n, 2)."""
    return np.concatenate([points.min(axis=-2), points.max(axis=-2)], axis=-1)


def union(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Returns the least box that holds each box in `a` and the box in the same row of `b`."""
    return np.hstack([np.minimum(a, b)[..., :2], np.maximum(a, b)[..., 2:]])


def scale(boxes: np.ndarray, factor: float) -> np.ndarray:
    return from_centres(centres(boxes), sizes(boxes) * factor)


def clip(boxes: np.ndarray, width: float, height: float) -> np.ndarray:
    return boxes.clip(0, (width, height, width, height))


def contains(box: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.asarray(((points >= box[..., :2]) & (points <= box[..., 2:])).all(axis=-1))


def _intersections(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    low = np.maximum(a[:, None, :2], b[None, :, :2])
    high = np.minimum(a[:, None, 2:], b[None, :, 2:])
    return (high - low).clip(0).prod(axis=-1)


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Returns the IoU of every box in `a` (rows) with every box in `b` (columns)."""
    shared = _intersections(a, b)
    return shared / np.maximum(areas(a)[:, None] + areas(b) - shared, 1e-9)


def paired_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Returns the IoU of each box in `a` with the box in the same row of `b`."""
    shared = areas(np.hstack([np.maximum(a[:, :2], b[:, :2]), np.minimum(a[:, 2:], b[:, 2:])]))
    return shared / np.maximum(areas(a) + areas(b) - shared, 1e-9)


def ioa(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Returns the share of every box in `a` (rows) that is inside every box in `b` (columns)."""
    return _intersections(a, b) / np.maximum(areas(a)[:, None], 1e-9)


def nms(boxes: np.ndarray, scores: np.ndarray, iou_threshold: float) -> np.ndarray:
    """Returns the indices that survive non-maximum suppression, best score first."""
    order = np.argsort(-scores, kind="stable")
    kept, apart = [], iou(boxes, boxes) < iou_threshold
    while len(order):
        kept.append(order[0])
        order = order[1:][apart[order[0], order[1:]]]
    return np.array(kept, dtype=np.intp)
