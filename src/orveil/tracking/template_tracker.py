"""Tracks a box that a reviewer drew, by template matching."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from orveil.core import boxes

_MAX_SIDE_PX = 32  # a larger box is tracked in a shrunk picture
_TEMPLATE_SHARE = 0.7  # of the box: people draw loosely, and the rim is background
_SEARCH_RATE = 12.0  # growth of the search radius, in template sizes per second
_MIN_SEARCH, _MAX_SEARCH = 0.4, 3.0  # template sizes
_MOTION_PENALTY = 3.0  # pixel levels that a step of the whole search radius must gain
_UPDATE_RATE = 4.0  # share of the template that is renewed per second
_LOST_RATIO = 1.0  # a match fails if its difference is over this many times the contrast
_NOISE_LEVELS = 14.0  # and also over this many pixel levels
_MAX_LOST_SECONDS = 0.5


def working_scale(box: np.ndarray) -> float:
    return min(1.0, _MAX_SIDE_PX / float(boxes.sizes(box).max()))


def track_box(
    box: np.ndarray, frames: Iterable[tuple[float, np.ndarray]]
) -> Iterator[tuple[float, np.ndarray]]:
    """Tracks `box` from the first RGB frame until it is lost. Frames may run backward in time."""
    size = np.maximum(boxes.sizes(box) * _TEMPLATE_SHARE, 3).round().astype(int)
    window = np.outer(*(np.hanning(n + 2)[1:-1] for n in size[::-1])) ** 0.5
    weight = np.dstack([window / np.linalg.norm(window) / 3**0.5] * 3).astype(np.float32)
    start = centre = boxes.centres(box)
    template, matched_at, last = None, 0.0, 0.0
    for time, rgb in frames:
        if template is None:
            template, matched_at = _patch(rgb, centre, size), time
        else:
            share = np.clip(_SEARCH_RATE * abs(time - matched_at), _MIN_SEARCH, _MAX_SEARCH)
            radius = int(share * size.max()) + 1
            step, error = _match_template(rgb, centre, template, weight, radius)
            if error <= max(_LOST_RATIO * float(template.std(axis=(0, 1)).mean()), _NOISE_LEVELS):
                centre, matched_at = centre + step, time
                rate = min(_UPDATE_RATE * abs(time - last), 0.5)
                template = (1 - rate) * template + rate * _patch(rgb, centre, size)
            elif abs(time - matched_at) > _MAX_LOST_SECONDS:
                yield time, box + np.tile(centre - start, 2)
                return
        last = time
        if matched_at == time:
            yield time, box + np.tile(centre - start, 2)
        if not boxes.contains(np.array([0, 0, *rgb.shape[1::-1]]), centre):
            return
    if matched_at != last:
        yield last, box + np.tile(centre - start, 2)


def _patch(rgb: np.ndarray, centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    return cv2.getRectSubPix(rgb, size.tolist(), (centre - 0.5).tolist(), patchType=cv2.CV_32F)


def _match_template(
    rgb: np.ndarray, centre: np.ndarray, template: np.ndarray, weight: np.ndarray, radius: int
) -> tuple[np.ndarray, float]:
    around = _patch(rgb, centre, np.array(template.shape[1::-1]) + 2 * radius)
    error = np.sqrt(cv2.matchTemplate(around, template, cv2.TM_SQDIFF, mask=weight).clip(0))
    down, across = np.indices(error.shape) - radius
    best = (error + _MOTION_PENALTY * np.hypot(down, across) / radius).argmin()
    return np.array([across.flat[best], down.flat[best]]), float(error.flat[best])
