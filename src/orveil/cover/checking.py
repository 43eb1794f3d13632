"""Whether covers are really in a decoded frame, whatever the style and the compression."""

import cv2
import numpy as np

from orveil.core.planes import Plane
from orveil.core.settings import Look, Style
from orveil.core.tables import Covers, Shape
from orveil.cover.paint import footprint, paint

_RIM = np.ones((5, 5), np.uint8)  # where compression mixes a cover with what is around it
_LEAST_PIXELS = 9
_NOISE = 6.0  # levels: a place that painting changes less than this cannot tell
# How much of the source may show through. A blur's cells fall a little otherwise in YUV.
_MOST_OF_THE_SOURCE = {True: 0.1, False: 0.5}
_MOST_ERROR = 40.0  # levels


def missing(shown: np.ndarray, source: np.ndarray, covers: Covers, look: Look, step: int) -> Covers:
    """Of two RGB frames. `step`: that of the output's coarsest plane."""
    wanted, (height, width, _) = source.copy(), source.shape
    grid = Plane(np.zeros((height // step, width // step), np.uint8), step, 0)
    paint([Plane(wanted, 1, look.rgb), grid], covers, look.style)
    lacks = np.zeros(len(covers), bool)
    for row, (box, shape) in enumerate(zip(covers.box, covers.shape, strict=True)):
        (x1, y1, x2, y2), inside = footprint(box, shape, width, height)
        if not inside.size:
            continue
        core = cv2.erode(inside.astype(np.uint8), _RIM, borderValue=(0,))
        if np.count_nonzero(core) >= _LEAST_PIXELS:
            part, opaque = np.s_[y1:y2, x1:x2], look.style == Style.FILL or shape == Shape.BLOCK
            lacks[row] = _shows(shown[part], source[part], wanted[part], core, opaque)
    return covers[lacks]


def _shows(
    shown: np.ndarray, source: np.ndarray, wanted: np.ndarray, core: np.ndarray, opaque: bool
) -> bool:
    """Compression adds noise, but noise does not resemble the source."""
    count = 3 * cv2.countNonZero(core)
    error, hidden, left = (
        cv2.norm(a, b, cv2.NORM_L2SQR, core) / count
        for a, b in ((shown, wanted), (source, wanted), (shown, source))
    )
    alike = (error + hidden - left) / 2  # the product of what shows and what should be hidden
    return error > _MOST_ERROR**2 or alike > _MOST_OF_THE_SOURCE[opaque] * max(hidden, _NOISE**2)


def share_covered(box: np.ndarray, covers: Covers, width: int, height: int) -> np.ndarray:
    """Of the oval in each box."""
    covered = np.zeros((height, width), np.uint8)
    paint([Plane(covered, 1, 1)], covers, Style.FILL)
    shares = []
    for one in box:
        (x1, y1, x2, y2), inside = footprint(one, Shape.OVAL, width, height)
        shares.append(covered[y1:y2, x1:x2][inside].mean() if inside.any() else 1.0)
    return np.array(shares)
