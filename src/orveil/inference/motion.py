"""Compares frames at a small size, to find what has changed."""

import cv2
import numpy as np

from orveil.core import boxes
from orveil.core.images import resize

_THUMBNAIL_PIXELS = 100_000
_MOTION_LEVEL, _UNCHANGED_LEVEL = 0.16, 0.05  # of the image's brightness
_MIN_BRIGHTNESS = 48
_ERODE_KERNEL = np.ones((3, 3), np.uint8)  # removes flicker along edges, which is no thicker
_DILATE_KERNEL = np.ones((9, 9), np.uint8)
_ANY_CHANGE = 0.06  # of the brightness, in any of the three planes
_MARGIN = 0.03  # of the image's side, for the parts of a head that resemble the background


def thumbnail_size(width: int, height: int) -> tuple[int, int]:
    scale = min(1.0, (_THUMBNAIL_PIXELS / (width * height)) ** 0.5)
    return max(1, round(width * scale)), max(1, round(height * scale))


class Thumbnail:
    """A small grey copy of a frame `width` across. All boxes are in the frame's pixels."""

    def __init__(self, grey: np.ndarray, width: int) -> None:
        self._grey, self._scale = cv2.blur(grey, (3, 3)), grey.shape[1] / width
        self._brightness = _brightness(grey)

    @staticmethod
    def from_rgb(rgb: np.ndarray) -> "Thumbnail":
        small = resize(rgb, *thumbnail_size(rgb.shape[1], rgb.shape[0]))
        return Thumbnail(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), rgb.shape[1])

    def looks_like(self, other: "Thumbnail", box: np.ndarray) -> bool:
        x1, y1, x2, y2 = (box * self._scale).astype(int).clip(0).tolist()
        first, second = (one._grey[y1 : y2 + 1, x1 : x2 + 1].astype(int) for one in (self, other))
        return bool(np.abs(first - second).sum() < _UNCHANGED_LEVEL * self._brightness * first.size)

    def motion_boxes(self, other: "Thumbnail", explained: np.ndarray) -> np.ndarray:
        """Returns boxes around whatever differs from `other`, outside the `explained` boxes."""
        difference = cv2.absdiff(self._grey, other._grey)
        moved = (difference > _MOTION_LEVEL * self._brightness).astype(np.uint8)
        for corners in (explained * self._scale).round().astype(int).tolist():
            cv2.rectangle(moved, corners[:2], corners[2:], (0,), -1)
        return _component_boxes(cv2.erode(moved, _ERODE_KERNEL), _DILATE_KERNEL) / self._scale


def changed_boxes(first: np.ndarray, second: np.ndarray, width: int) -> np.ndarray:
    """Returns generous boxes around changes between small YUV copies of frames `width` across."""
    changed = cv2.absdiff(first, second) > _ANY_CHANGE * _brightness(first[..., 0])
    side = 2 * round(_MARGIN * changed[..., 0].size ** 0.5) + 3
    cores = cv2.erode(np.array(changed.any(axis=2), np.uint8), _ERODE_KERNEL[:2, :2])
    return _component_boxes(cores, np.ones((side, side), np.uint8)) * width / first.shape[1]


def _brightness(grey: np.ndarray) -> float:
    return max(float(np.percentile(grey[::8, ::8], 95)), _MIN_BRIGHTNESS)


def _component_boxes(cores: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    if not cores.any():
        return np.empty((0, 4))
    parts = cv2.connectedComponentsWithStats(cv2.dilate(cores, kernel))[2][1:, :4]
    return boxes.from_centres(parts[:, :2] + parts[:, 2:] / 2, parts[:, 2:])
