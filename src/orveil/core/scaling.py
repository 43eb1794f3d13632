"""Pictures at other sizes."""

import cv2
import numpy as np

_BLACK = 4  # levels


def _halved(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """As often as leaves this size. OpenCV does that several times as fast as other shrinking."""
    least = max(height, 64), max(width, 64)
    while all(
        side % 2 == 0 and side >= 2 * n for side, n in zip(pixels.shape, least, strict=False)
    ):
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return pixels


def resized(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    pixels = _halved(pixels, width, height)
    shrink = max(pixels.shape[1] / width, pixels.shape[0] / height)
    method = cv2.INTER_AREA if shrink > 1.3 else cv2.INTER_LINEAR if shrink > 1 else cv2.INTER_CUBIC
    return cv2.resize(pixels, (width, height), interpolation=method)


def shrunk(pixels: np.ndarray, area: float) -> np.ndarray:
    """To at most about this many pixels."""
    size = np.array(pixels.shape[1::-1])
    scale = (area / size.prod()) ** 0.5
    return pixels if scale >= 1 else resized(pixels, *(size * scale).round().astype(int).clip(1))


def between_bars(rgb: np.ndarray, step: int) -> np.ndarray:
    """The box that is left without pure black borders, widened to whole `step`s."""
    black = cv2.inRange(rgb, (0, 0, 0), (_BLACK,) * 3)
    x, y, width, height = cv2.boundingRect(cv2.bitwise_not(black))
    low = np.array([x, y]) // step * step
    high = np.maximum(-(-np.array([x + width, y + height]) // step) * step, low + 2 * step)
    return np.concatenate([low, np.minimum(high, rgb.shape[1::-1])])


def cut(pixels: np.ndarray, box: np.ndarray) -> np.ndarray:
    x1, y1, x2, y2 = box.astype(int).clip(0).tolist()
    return pixels[y1:y2, x1:x2]
