"""Puts covers into a frame's pixels."""

import cv2
import numpy as np

from orveil.core import boxes
from orveil.core.planes import Plane
from orveil.core.settings import Style
from orveil.core.tables import Covers, Shape

# Between an ellipse (2) and a rectangle: a tilted head and a chin in profile fill the corners.
_OVAL_POWER = 2.4
# Across a cover's shorter side, whatever its size, so a close face is hidden like a far one.
_CELLS = {Style.BLUR: 3, Style.PIXELATE: 4}


def paint(planes: list[Plane], covers: Covers, style: Style) -> float:
    """Returns the share of the frame that is covered."""
    height, width = planes[0].pixels.shape[:2]
    step = max(plane.step for plane in planes)
    covered = np.zeros((height // step, width // step), bool)
    for box, shape in zip(covers.box / step, covers.shape, strict=True):
        # On the coarsest plane's grid, so that no pixel keeps its brightness or its colour.
        (x1, y1, x2, y2), inside = footprint(box, shape, *covered.shape[::-1])
        if not inside.size:
            continue
        covered[y1:y2, x1:x2] |= inside
        for plane in planes:
            fine = step // plane.step
            patch = plane.pixels[y1 * fine : y2 * fine, x1 * fine : x2 * fine]
            opaque = style == Style.FILL or shape == Shape.BLOCK
            ink = np.array(plane.ink, np.uint8) if opaque else _coarse(patch, style)
            if shape != Shape.OVAL:  # which may be large, and a mask is slow
                patch[:] = ink
            else:
                mask = inside.repeat(fine, axis=1).repeat(fine, axis=0)
                np.copyto(patch, ink, where=mask[..., None] if patch.ndim == 3 else mask)
    return np.count_nonzero(covered) / covered.size


def footprint(box: np.ndarray, shape: int, width: int, height: int) -> tuple[list[int], np.ndarray]:
    """The whole pixels of a frame around a cover, and which of them it takes."""
    outer = np.concatenate([np.floor(box[:2]), np.ceil(box[2:])])
    x1, y1, x2, y2 = corners = boxes.clipped(outer, width, height).astype(int).tolist()
    columns, rows = np.arange(x1, x2), np.arange(y1, y2)
    if shape != Shape.OVAL:
        return corners, np.ones((len(rows), len(columns)), bool)
    (x, y), (wide, high) = boxes.centres(box), np.maximum(boxes.sizes(box) / 2, 0.75)
    across, down = np.abs(columns + 0.5 - x) / wide, np.abs(rows + 0.5 - y) / high
    return corners, across**_OVAL_POWER <= 1 - down[:, None] ** _OVAL_POWER


def _coarse(patch: np.ndarray, style: Style) -> np.ndarray:
    size = patch.shape[1::-1]
    cell = max(min(size) / _CELLS[style], max(size) / (3 * _CELLS[style]))
    grid = [max(1, round(side / cell)) for side in size]
    means = cv2.resize(patch, grid, interpolation=cv2.INTER_AREA)
    spread = cv2.INTER_CUBIC if style == Style.BLUR else cv2.INTER_NEAREST
    return cv2.resize(means, size, interpolation=spread)
