"""Compares two frames to tell whether they show one view, whatever the light and the people."""

import cv2
import numpy as np

from orveil.core import boxes
from orveil.core.images import resize

_FRAME_SIZE, _GRID = (128, 96), 8  # the frame is compared in cells, since people hide some
_MIN_CELL_CORRELATION = 0.6
_MIN_MATCHING_SHARE = 0.2  # a crowd hides most cells, and another view matches only on its logos
_MIN_DETAIL = 1.0  # pixel levels: a cell with less is bare wall, and proves nothing
_MIN_DETAILED_CELLS = 6
_PATCH_SCALE, _PATCH_SIDE, _PATCH_SHIFT = 1.5, 24, 3  # in boxes; in pixels; in pixels
_MIN_PATCH_CORRELATION = 0.7
_DETAIL_SIGMA = 3.0  # pixels: anything coarser is taken for lighting


def is_same_view(rgb: np.ndarray, other: np.ndarray) -> bool:
    """Returns whether enough of the two frames has the same edges in the same places."""
    first, second = _cells(rgb), _cells(other)
    spread = np.stack([first.std(axis=1), second.std(axis=1)])
    detailed = spread.max(axis=0) >= _MIN_DETAIL
    correlation = (first * second).mean(axis=1) / spread.prod(axis=0).clip(1e-6)
    matching = correlation[detailed] >= _MIN_CELL_CORRELATION
    return bool(detailed.sum() >= _MIN_DETAILED_CELLS and matching.mean() >= _MIN_MATCHING_SHARE)


def is_same_patch(rgb: np.ndarray, other: np.ndarray, box: np.ndarray) -> bool:
    """Returns whether both frames show the same thing in `box`, give or take a slight shift."""
    patch, around = (
        _patch(rgb, box, _PATCH_SIDE),
        _patch(other, box, _PATCH_SIDE + 2 * _PATCH_SHIFT),
    )
    if patch.std() < _MIN_DETAIL:
        return False
    correlation = cv2.matchTemplate(around, patch, cv2.TM_CCOEFF_NORMED)
    return bool(correlation.max() >= _MIN_PATCH_CORRELATION)


def _cells(rgb: np.ndarray) -> np.ndarray:
    grey = resize(rgb, *_FRAME_SIZE).mean(axis=-1, dtype=np.float32)
    detail = grey - cv2.GaussianBlur(grey, (0, 0), _DETAIL_SIGMA)
    rows = detail.reshape(_GRID, _FRAME_SIZE[1] // _GRID, _GRID, -1)
    cells = rows.swapaxes(1, 2).reshape(_GRID**2, -1)
    return np.asarray(cells - cells.mean(axis=1, keepdims=True))


def _patch(rgb: np.ndarray, box: np.ndarray, side: int) -> np.ndarray:
    size = (boxes.sizes(box) * _PATCH_SCALE * side / _PATCH_SIDE).round().clip(2).astype(int)
    crop = cv2.getRectSubPix(rgb, size.tolist(), boxes.centres(box).tolist())
    return np.asarray(resize(crop, side, side).mean(axis=-1, dtype=np.float32))
