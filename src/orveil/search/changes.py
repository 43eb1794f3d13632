"""Compares frames, at a small size."""

import cv2
import numpy as np

from orveil.core import boxes

_CELLS = 100_000
_MOVED, _SAME_LOOK = 0.16, 0.05  # of the picture's brightness
_DARKEST = 48
_THIN = np.ones((3, 3), np.uint8)  # an edge that shimmers is no thicker
_NEAR = np.ones((9, 9), np.uint8)
_ANY_CHANGE = 0.06  # of the brightness, in any of the three planes
_MARGIN = 0.03  # of the picture's side, for the parts of a head that look like what was there


def small_size(width: int, height: int) -> tuple[int, int]:
    scale = min(1.0, (_CELLS / (width * height)) ** 0.5)
    return max(1, round(width * scale)), max(1, round(height * scale))


class Sketch:
    """Takes and gives boxes in the pixels of the frame, which is `width` across."""

    def __init__(self, grey: np.ndarray, width: int) -> None:
        self._grey, self._scale = cv2.blur(grey, (3, 3)), grey.shape[1] / width
        self._brightness = _brightness(grey)

    def looks_like(self, other: "Sketch", box: np.ndarray) -> bool:
        x1, y1, x2, y2 = (box * self._scale).astype(int).clip(0).tolist()
        first, second = (one._grey[y1 : y2 + 1, x1 : x2 + 1].astype(int) for one in (self, other))
        return bool(np.abs(first - second).sum() < _SAME_LOOK * self._brightness * first.size)

    def moved(self, other: "Sketch", explained: np.ndarray) -> np.ndarray:
        """The boxes of whatever differs outside the `explained` ones."""
        moved = (cv2.absdiff(self._grey, other._grey) > _MOVED * self._brightness).astype(np.uint8)
        for corners in (explained * self._scale).round().astype(int).tolist():
            cv2.rectangle(moved, corners[:2], corners[2:], (0,), -1)
        return _patches(cv2.erode(moved, _THIN), _NEAR) / self._scale


def differing(first: np.ndarray, second: np.ndarray, width: int) -> np.ndarray:
    """Generous boxes around any change between two small YUV copies of frames `width` across."""
    changed = cv2.absdiff(first, second) > _ANY_CHANGE * _brightness(first[..., 0])
    reach = 2 * round(_MARGIN * changed[..., 0].size ** 0.5) + 3
    cores = cv2.erode(np.array(changed.any(axis=2), np.uint8), _THIN[:2, :2])
    return _patches(cores, np.ones((reach, reach), np.uint8)) * width / first.shape[1]


def _brightness(grey: np.ndarray) -> float:
    return max(float(np.percentile(grey[::8, ::8], 95)), _DARKEST)


def _patches(cores: np.ndarray, reach: np.ndarray) -> np.ndarray:
    if not cores.any():
        return np.empty((0, 4))
    parts = cv2.connectedComponentsWithStats(cv2.dilate(cores, reach))[2][1:, :4]
    return boxes.around(parts[:, :2] + parts[:, 2:] / 2, parts[:, 2:])
