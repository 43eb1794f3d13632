"""Resizes and crops pictures, and describes the pixel planes that covers are painted on."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

BLACK = 4  # the brightest pixel value that counts as black


def resize_steps(shape: tuple[int, ...], width: int, height: int) -> tuple[int, int]:
    """Returns how often to halve an image, which OpenCV does fast, and how to scale it then."""
    sides, limits, halvings = shape[:2], (max(height, 64), max(width, 64)), 0
    while all(s % 2 == 0 and s >= 2 * n for s, n in zip(sides, limits, strict=True)):
        sides, halvings = (sides[0] // 2, sides[1] // 2), halvings + 1
    shrink = max(sides[1] / width, sides[0] / height)
    method = cv2.INTER_AREA if shrink > 1.3 else cv2.INTER_LINEAR if shrink > 1 else cv2.INTER_CUBIC
    return halvings, method


def resize(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    halvings, method = resize_steps(pixels.shape, width, height)
    for _ in range(halvings):
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(pixels, (width, height), interpolation=method)


def shrink(pixels: np.ndarray, area: float) -> np.ndarray:
    """Scales an image down to at most about `area` pixels."""
    size = np.array(pixels.shape[1::-1])
    scale = (area / size.prod()) ** 0.5
    return pixels if scale >= 1 else resize(pixels, *(size * scale).round().astype(int).clip(1))


def crop_letterbox(rgb: np.ndarray, step: int) -> np.ndarray:
    """Returns the box inside any pure black borders, widened to multiples of `step`."""
    return bounds_of_lit(cv2.inRange(rgb, (0, 0, 0), (BLACK,) * 3) == 0, step)


def bounds_of_lit(lit: np.ndarray, step: int) -> np.ndarray:
    x, y, width, height = cv2.boundingRect(lit.astype(np.uint8))
    low = np.array([x, y]) // step * step
    high = np.maximum(-(-np.array([x + width, y + height]) // step) * step, low + 2 * step)
    return np.concatenate([low, np.minimum(high, lit.shape[::-1])])


def crop_box(pixels: np.ndarray, box: np.ndarray) -> np.ndarray:
    x1, y1, x2, y2 = box.astype(int).clip(0).tolist()
    return pixels[y1:y2, x1:x2]


@dataclass(frozen=True)
class Plane:
    """A colour plane, subsampled by `step` each way. `ink` is the fill colour's value in it."""

    pixels: np.ndarray
    step: int
    ink: int | tuple[int, ...]


Painter = Callable[[list[Plane]], None]
"""Paints one frame's planes in place. It is called once for every frame, in order."""
