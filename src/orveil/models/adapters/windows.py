"""The part of a frame that MMPose's models, RTMPose and ViTPose among them, see of a body."""

import cv2
import numpy as np

from orveil.core import boxes, skeleton

POINT_COUNTS = (skeleton.COCO, 26, skeleton.WHOLE_BODY)  # Halpe's 26 also begin with COCO's

_CONTEXT = 1.25


def around(bodies: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Each box with some context, widened or heightened to the shape of the model's input."""
    scale = (np.maximum(boxes.sizes(bodies), 2) / size).max(axis=-1, keepdims=True)
    return boxes.around(boxes.centres(bodies), scale * size * _CONTEXT)


def cut(rgb: np.ndarray, windows: np.ndarray, size: tuple[int, int], inset: int = 0) -> np.ndarray:
    """A window's far corner falls `inset` pixels before `size`. Beyond the frame all is black."""
    pictures = []
    for window in windows:
        scale = np.subtract(size, inset) / boxes.sizes(window)
        matrix = np.column_stack([np.diag(scale), -window[:2] * scale])
        pictures.append(cv2.warpAffine(rgb, matrix, size, flags=cv2.INTER_LINEAR))
    return np.stack(pictures)


def in_frame(windows: np.ndarray, shares: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """(x, y, score) for each body's points, which are given as shares of its window."""
    places = windows[:, None, :2] + shares * boxes.sizes(windows)[:, None]
    return np.dstack([places, scores])
