"""Chooses the parts of an image that are worth the text detector's time."""

from collections.abc import Iterator

import cv2
import numpy as np

CELL = 16  # pixels; also the context that a crop has around its cells
_STRIDE = 2  # cells: the network takes multiples of 32 pixels
_EDGE_LEVEL = 12  # a smaller step between pixels two apart is noise or shading
_SHRUNK_EDGE_LEVEL = 6  # shrinking averages noise away
_MIN_EDGES = 1.0  # a cell's mean step above that level, in its weakest direction
_MAX_CROP = 40  # cells a side, which bounds the memory that the network takes
_CROP_COST = 12  # what one more run of the network costs, in cells
_DIRECTIONS = ((0, 2), (2, 0), (2, 2), (2, -2))


def pad(rgb: np.ndarray) -> np.ndarray:
    """Extends an image down and to the right, to a size that the network takes."""
    below, right = (-side % (CELL * _STRIDE) for side in rgb.shape[:2])
    return cv2.copyMakeBorder(rgb, 0, below, 0, right, cv2.BORDER_REPLICATE)


def candidate_cells(rgb: np.ndarray, where: np.ndarray | None, shrunk: bool = False) -> np.ndarray:
    """Marks the cells, in the boxes `where`, that have edges in every direction as letters do."""
    height, width = rgb.shape[:2]
    asked = np.full((height // CELL, width // CELL), where is None)
    if where is not None:
        corners = np.hstack([np.floor(where[:, :2] / CELL), np.ceil(where[:, 2:] / CELL)])
        for x1, y1, x2, y2 in corners.astype(int).clip(0).tolist():
            asked[y1:y2, x1:x2] = True
    wide, edges = cv2.copyMakeBorder(rgb, 0, 2, 2, 2, cv2.BORDER_REPLICATE), []
    for down, right in _DIRECTIONS:
        steps = cv2.absdiff(rgb, wide[down : down + height, 2 + right : 2 + right + width])
        steps = cv2.subtract(
            steps, np.full(4, _SHRUNK_EDGE_LEVEL if shrunk else _EDGE_LEVEL, float)
        )
        for _ in range(2):
            steps = cv2.resize(steps, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        means = cv2.resize(steps.astype(np.float32), asked.shape[::-1], None, 0, 0, cv2.INTER_AREA)
        edges.append(means)
    return asked & (np.min(edges, axis=0).max(axis=-1) >= _MIN_EDGES)


def crops(cells: np.ndarray) -> Iterator[tuple[slice, slice]]:
    """Yields rectangles of pixels that hold all marked cells with context, and little else."""
    for start, size in _split(cells, np.zeros(2, int)):
        padded = np.minimum(_padded(size), cells.shape)
        top, left = (start - 1).clip(0, cells.shape - padded) * CELL
        yield slice(top, top + padded[0] * CELL), slice(left, left + padded[1] * CELL)


def _padded(size: np.ndarray) -> np.ndarray:
    return -(-(size + 2) // _STRIDE) * _STRIDE


def _split(cells: np.ndarray, origin: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Cuts the marked cells' bounding box in two, again and again (the XY cut), where that pays."""
    left, top, width, height = cv2.boundingRect(cells.astype(np.uint8))
    if not width:
        return []
    cells, origin = cells[top : top + height, left : left + width], origin + np.array([top, left])
    whole = [(origin, np.array([height, width]))]
    if max(width, height) <= 4:
        return whole
    too_large = max(width, height) > _MAX_CROP
    cuts = [(*_best_cut(one), axis) for axis, one in enumerate((cells, cells.T)) if len(one) > 1]
    cost, at, axis = min(cuts)
    if cost >= _padded(whole[0][1]).prod():  # no one cut helps, but a ring of cells needs two
        if not too_large and cells.mean() > 0.5:
            return whole
        axis = int(width > height)
        at = cells.shape[axis] // 2
    first, second = np.split(cells, [at], axis)
    parts = _split(first, origin) + _split(second, origin + at * np.eye(2, dtype=int)[axis])
    return parts if too_large else min(whole, parts, key=_cost)


def _cost(parts: list[tuple[np.ndarray, np.ndarray]]) -> int:
    return sum(_padded(size).prod() + _CROP_COST for _, size in parts)


def _best_cut(cells: np.ndarray) -> tuple[int, int]:
    """Returns the least area of the two crops that a cut between rows leaves, and that row."""
    areas = _areas_from_top(cells)[:-1] + _areas_from_top(cells[::-1])[-2::-1]
    return int(areas.min()), int(areas.argmin()) + 1


def _areas_from_top(cells: np.ndarray) -> np.ndarray:
    widths = np.logical_or.accumulate(cells)
    width = cells.shape[1] - widths.argmax(axis=1) - widths[:, ::-1].argmax(axis=1)
    height = np.maximum.accumulate(cells.any(axis=1) * np.arange(1, len(cells) + 1))
    return _padded(width) * _padded(height)
