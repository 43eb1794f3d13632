"""A line that the text detector proposes, and the patches in which it is checked."""

from dataclasses import dataclass

import cv2
import numpy as np

from orveil.core import boxes

PATCH_SIZE, PATCH_LINE = (128, 64), 32  # pixels: of a patch, and of the line's thickness in it
_MAX_PATCHES = 4
_UNCLIP_RATIO = 1.4  # the detector marks a shrunken core of each line
_END_MARGIN = 0.5  # of the core's thickness, for a first or last letter that was missed
_MAX_SLANT_WASTE = 2.5  # a slanted line's box may have this many times the line's area


@dataclass(frozen=True)
class Line:
    """A line's core, a rotated rectangle, in the frame's pixels. `size`: length, then thickness."""

    centre: np.ndarray
    size: np.ndarray
    angle: float
    score: float

    @property
    def full_size(self) -> np.ndarray:
        return self.size + _UNCLIP_RATIO * self.size.prod() / self.size.sum()

    def along(self, distances: np.ndarray, aside: float = 0) -> np.ndarray:
        """Returns the points at these distances from the centre, on its axis or `aside` of it."""
        cos, sin = np.cos(np.radians(self.angle)), np.sin(np.radians(self.angle))
        return self.centre + distances[:, None] * (cos, sin) + aside * np.array([-sin, cos])

    def boxes(self) -> np.ndarray:
        """Covers the whole line with one upright box, or a row of them if it slants."""
        length, thickness = self.full_size
        length += 2 * _END_MARGIN * self.size[1]
        waste = boxes.areas(self._bounds(length)) / (length * thickness)
        pieces = int(np.ceil(waste / _MAX_SLANT_WASTE))
        centres = self.along(((np.arange(pieces) + 0.5) / pieces - 0.5) * length)
        return self._bounds(length / pieces) + np.tile(centres, 2)

    def _bounds(self, length: float) -> np.ndarray:
        return boxes.bounds(cv2.boxPoints(((0, 0), (length, self.full_size[1]), self.angle)))

    def lies_in(self, found: np.ndarray) -> bool:
        steps = np.linspace(-0.5, 0.5, 20) * self.size[0]
        points = np.vstack([self.along(steps, side * self.size[1]) for side in (-0.5, 0.5)])
        return bool(boxes.contains(found[:, None], points).any(axis=0).all())

    def continues(self, found: np.ndarray) -> bool:
        """Whether it is one more word at the end of a line that was `found`."""
        length, thickness = self.full_size
        ends = self.along(np.array([-1, 1]) * (length + thickness) / 2)
        alike = np.abs(np.log2(boxes.sizes(found).min(axis=1) / thickness)) <= 1
        return bool(boxes.contains(found[alike, None], ends).any())

    def patches(self, rgb: np.ndarray, size: tuple[int, int] = PATCH_SIZE) -> np.ndarray:
        """Returns a few places along the line, each turned level and at a standard size."""
        length, thickness = self.full_size
        step = thickness / PATCH_LINE  # pixels of the frame in one of a patch
        count = min(int(np.ceil(length / (step * PATCH_SIZE[0]))), _MAX_PATCHES)
        centres = self.along(((np.arange(count) + 0.5) / count - 0.5) * length)
        fine = min(int(np.ceil(step)), 3)  # warping does not average, so shrinking follows it
        large = fine * size[0], fine * size[1]
        matrix = cv2.getRotationMatrix2D((0, 0), -self.angle, step / fine)
        patches = []
        for centre in centres:
            matrix[:, 2] = centre - 0.5 - matrix[:, :2] @ np.subtract(large, 1) / 2
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            patch = cv2.warpAffine(rgb, matrix, large, None, flags, cv2.BORDER_REPLICATE)
            patches.append(cv2.resize(patch, size, interpolation=cv2.INTER_AREA))
        return np.stack(patches)
