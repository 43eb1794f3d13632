"""How a body box becomes the input of a second, closer look."""

from dataclasses import dataclass

import cv2
import numpy as np

from orveil.core import boxes
from orveil.models.grids import PATCH

# About the same number of patches each, for standing, seated and lying people.
SHAPES = tuple((across * PATCH, down * PATCH) for across, down in ((8, 15), (11, 11), (15, 8)))
OUTSIDE = (124, 116, 104)  # ImageNet's mean, which the backbone reads as zero

_CONTEXT = 1.25


@dataclass(frozen=True)
class Crop:
    """A position in the crop is `(position in the frame - origin) * scale`."""

    shape: tuple[int, int]
    origin: np.ndarray
    scale: float

    @staticmethod
    def of(box: np.ndarray) -> "Crop":
        size = np.maximum(boxes.sizes(box), 2) * _CONTEXT
        scales = [float((np.array(shape) / size).min()) for shape in SHAPES]
        shape, scale = SHAPES[int(np.argmax(scales))], max(scales)
        return Crop(shape, boxes.centres(box) - np.array(shape) / scale / 2, scale)

    def inward(self, positions: np.ndarray) -> np.ndarray:
        """Points or boxes, from the frame's pixels to the crop's."""
        return (positions - np.resize(self.origin, positions.shape[-1])) * self.scale

    def outward(self, positions: np.ndarray) -> np.ndarray:
        return positions / self.scale + np.resize(self.origin, positions.shape[-1])

    def cut(self, rgb: np.ndarray) -> np.ndarray:
        # Cut at a multiple of the size, then average down: plain resampling would alias.
        fine = max(1, round(1 / self.scale))
        scale = self.scale * fine
        shift = (0.5 - self.origin) * scale - 0.5
        matrix = np.array([[scale, 0, shift[0]], [0, scale, shift[1]]])
        width, height = self.shape
        large = cv2.warpAffine(
            rgb, matrix, (width * fine, height * fine), flags=cv2.INTER_CUBIC, borderValue=OUTSIDE
        )
        return cv2.resize(large, self.shape, interpolation=cv2.INTER_AREA)
