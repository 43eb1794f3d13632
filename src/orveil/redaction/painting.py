"""Paints covers into a frame's pixels, and checks that a decoded frame has them."""

import cv2
import numpy as np

from orveil.core import boxes
from orveil.core.images import Plane
from orveil.core.records import Camera
from orveil.core.settings import RenderSettings, Style
from orveil.core.tables import Covers, Shape

# Between an ellipse (2) and a rectangle: a tilted head and a chin in profile fill the corners.
_OVAL_POWER = 2.4
# Cells across a cover's shorter side, whatever its size, so a near face is hidden like a far one.
_CELLS_ACROSS = {Style.BLUR: 3, Style.PIXELATE: 4}
_RIM_KERNEL = np.ones((5, 5), np.uint8)  # where compression mixes a cover with what is around it
_MIN_PIXELS = 9
_NOISE_LEVELS = 6.0  # where painting changes less than this, a leak cannot be told from noise
# How much of the source may show through, by opacity. A blur's cells fall differently in YUV.
_MAX_LEAK = {True: 0.1, False: 0.5}
_MAX_RMS_ERROR = 40.0  # levels


def paint(planes: list[Plane], covers: Covers, style: Style) -> float:
    """Paints `covers` into the planes in place, and returns the share of the frame covered."""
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
            ratio = step // plane.step
            patch = plane.pixels[y1 * ratio : y2 * ratio, x1 * ratio : x2 * ratio]
            opaque = style == Style.FILL or shape == Shape.BLOCK
            ink = np.array(plane.ink, np.uint8) if opaque else _blur_or_pixelate(patch, style)
            if shape != Shape.OVAL:  # a rectangle may be large, and a mask is slow
                patch[:] = ink
            else:
                mask = inside.repeat(ratio, axis=1).repeat(ratio, axis=0)
                np.copyto(patch, ink, where=mask[..., None] if patch.ndim == 3 else mask)
    return np.count_nonzero(covered) / covered.size


def footprint(box: np.ndarray, shape: int, width: int, height: int) -> tuple[list[int], np.ndarray]:
    """Returns a cover's pixel bounds in the frame, and its mask within those bounds."""
    outer = np.concatenate([np.floor(box[:2]), np.ceil(box[2:])])
    x1, y1, x2, y2 = corners = boxes.clip(outer, width, height).astype(int).tolist()
    columns, rows = np.arange(x1, x2), np.arange(y1, y2)
    if shape != Shape.OVAL:
        return corners, np.ones((len(rows), len(columns)), bool)
    (x, y), (radius_x, radius_y) = boxes.centres(box), np.maximum(boxes.sizes(box) / 2, 0.75)
    across, down = np.abs(columns + 0.5 - x) / radius_x, np.abs(rows + 0.5 - y) / radius_y
    return corners, across**_OVAL_POWER <= 1 - down[:, None] ** _OVAL_POWER


def _blur_or_pixelate(patch: np.ndarray, style: Style) -> np.ndarray:
    size = patch.shape[1::-1]
    cell = max(min(size) / _CELLS_ACROSS[style], max(size) / (3 * _CELLS_ACROSS[style]))
    grid = [max(1, round(side / cell)) for side in size]
    means = cv2.resize(patch, grid, interpolation=cv2.INTER_AREA)
    method = cv2.INTER_CUBIC if style == Style.BLUR else cv2.INTER_NEAREST
    return cv2.resize(means, size, interpolation=method)


def coarsest_step(camera: Camera) -> int:
    """Returns the pixels that share one colour sample, each way, in a camera's output."""
    return 2 if camera.kind == "video" and camera.width % 2 == camera.height % 2 == 0 else 1


def painted_rgb(rgb: np.ndarray, covers: Covers, settings: RenderSettings, step: int) -> np.ndarray:
    """Returns a copy of a frame, painted on the same grid as an output with this `step`."""
    return _paint_on_grid(Plane(rgb.copy(), 1, settings.rgb), covers, settings.style, step)


def painted_mask(covers: Covers, camera: Camera) -> np.ndarray:
    """Returns a boolean mask of the pixels that a render of this camera paints."""
    blank = Plane(np.zeros((camera.height, camera.width), np.uint8), 1, 1)
    return _paint_on_grid(blank, covers, Style.FILL, coarsest_step(camera)).view(bool)


def _paint_on_grid(plane: Plane, covers: Covers, style: Style, step: int) -> np.ndarray:
    height, width = plane.pixels.shape[:2]
    grid = Plane(np.zeros((height // step, width // step), np.uint8), step, 0)
    paint([plane, grid], covers, style)
    return plane.pixels


def find_missing_covers(
    output: np.ndarray, source: np.ndarray, covers: Covers, settings: RenderSettings, step: int
) -> Covers:
    """Returns the covers that the RGB frame `output` lacks. `step` is its coarsest plane's."""
    expected, (height, width, _) = painted_rgb(source, covers, settings, step), source.shape
    missing = np.zeros(len(covers), bool)
    for row, (box, shape) in enumerate(zip(covers.box, covers.shape, strict=True)):
        (x1, y1, x2, y2), inside = footprint(box, shape, width, height)
        if not inside.size:
            continue
        core = cv2.erode(inside.astype(np.uint8), _RIM_KERNEL, borderValue=(0,))
        if np.count_nonzero(core) >= _MIN_PIXELS:
            at, opaque = np.s_[y1:y2, x1:x2], settings.style == Style.FILL or shape == Shape.BLOCK
            missing[row] = _source_leaks(output[at], source[at], expected[at], core, opaque)
    return covers[missing]


def _source_leaks(
    output: np.ndarray, source: np.ndarray, expected: np.ndarray, core: np.ndarray, opaque: bool
) -> bool:
    """Returns whether the source shows through. Compression noise does not resemble the source."""
    count = 3 * cv2.countNonZero(core)
    error, hidden, change = (
        cv2.norm(a, b, cv2.NORM_L2SQR, core) / count
        for a, b in ((output, expected), (source, expected), (output, source))
    )
    leak = (error + hidden - change) / 2  # the dot product of what shows and what should be hidden
    # Compression shifts a cover's colour a little, and in the dark that is much like the source.
    shown, wanted, painted = (np.array(cv2.mean(a, core)[:3]) for a in (output, source, expected))
    leak -= np.mean((shown - painted).clip(-_NOISE_LEVELS, _NOISE_LEVELS) * (wanted - painted))
    return error > _MAX_RMS_ERROR**2 or leak > _MAX_LEAK[opaque] * max(hidden, _NOISE_LEVELS**2)


def covered_fraction(box: np.ndarray, covers: Covers, width: int, height: int) -> np.ndarray:
    """Returns the covered share of the oval in each box."""
    covered = np.zeros((height, width), np.uint8)
    paint([Plane(covered, 1, 1)], covers, Style.FILL)
    shares = []
    for one in box:
        (x1, y1, x2, y2), inside = footprint(one, Shape.OVAL, width, height)
        shares.append(covered[y1:y2, x1:x2][inside].mean() if inside.any() else 1.0)
    return np.array(shares)
