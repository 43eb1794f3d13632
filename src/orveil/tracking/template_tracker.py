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
_RIVAL_DISTANCES = 0.8, 1.6  # template sizes
_RIVAL_RATIO, _RIVAL_LEVELS = 1.1, 2.0  # the ratio test: a rival this good makes a match unsure


def working_scale(box: np.ndarray) -> float:
    return min(1.0, _MAX_SIDE_PX / float(boxes.sizes(box).max()))


def track_box(
    box: np.ndarray, frames: Iterable[tuple[float, np.ndarray]]
) -> Iterator[tuple[float, np.ndarray]]:
    """Yields where `box` is found, from the first RGB frame on. Frames may run backward in time.

    It stops when the box is lost, leaves the picture, or meets something that looks the same.
    """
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
            contrast = float(template.std(axis=(0, 1)).mean())
            if error <= max(_LOST_RATIO * contrast, _NOISE_LEVELS):
                centre, matched_at = centre + step, time
                unsure = min(_RIVAL_RATIO * error + _RIVAL_LEVELS, contrast)
                if step.any() and _rival_error(rgb, centre, template, weight) < unsure:
                    return
                rate = min(_UPDATE_RATE * abs(time - last), 0.5)
                template = (1 - rate) * template + rate * _patch(rgb, centre, size)
            elif abs(time - matched_at) > _MAX_LOST_SECONDS:
                return
        last = time
        if matched_at == time:
            yield time, box + np.tile(centre - start, 2)
        if not boxes.contains(np.array([0, 0, *rgb.shape[1::-1]]), centre):
            return


def _patch(rgb: np.ndarray, centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    return cv2.getRectSubPix(rgb, size.tolist(), (centre - 0.5).tolist(), patchType=cv2.CV_32F)


def _errors(
    rgb: np.ndarray, centre: np.ndarray, template: np.ndarray, weight: np.ndarray, radius: int
) -> np.ndarray:
    around = _patch(rgb, centre, np.array(template.shape[1::-1]) + 2 * radius)
    return np.sqrt(cv2.matchTemplate(around, template, cv2.TM_SQDIFF, mask=weight).clip(0))


def _match_template(
    rgb: np.ndarray, centre: np.ndarray, template: np.ndarray, weight: np.ndarray, radius: int
) -> tuple[np.ndarray, float]:
    error = _errors(rgb, centre, template, weight, radius)
    down, across = np.indices(error.shape) - radius
    best = (error + _MOTION_PENALTY * np.hypot(down, across) / radius).argmin()
    return np.array([across.flat[best], down.flat[best]]), float(error.flat[best])


def _rival_error(
    rgb: np.ndarray, centre: np.ndarray, template: np.ndarray, weight: np.ndarray
) -> float:
    """Returns the error of the best match that is beside the box, and about to touch it."""
    near, far = (round(share * max(template.shape[:2])) for share in _RIVAL_DISTANCES)
    error = _errors(rgb, centre, template, weight, far)
    return float(error[np.hypot(*(np.indices(error.shape) - far)) >= near].min())
