"""Pictures at other sizes."""

import cv2
import numpy as np


def resized(rgb: np.ndarray, width: int, height: int) -> np.ndarray:
    method = cv2.INTER_AREA if width < rgb.shape[1] else cv2.INTER_CUBIC
    return cv2.resize(rgb, (width, height), interpolation=method)


def shrunk(rgb: np.ndarray, area: float) -> np.ndarray:
    """To at most about this many pixels."""
    size = np.array(rgb.shape[1::-1])
    scale = (area / size.prod()) ** 0.5
    return rgb if scale >= 1 else resized(rgb, *(size * scale).round().astype(int).clip(1))
