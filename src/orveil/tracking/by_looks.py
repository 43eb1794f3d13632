"""Follows a box that a person drew, by how its inside looks. No network has seen anything there."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from orveil.core import boxes

_SIDE = 32  # px: a larger box is followed in a shrunk picture
_CORE = 0.7  # of a box: people draw loosely, and the rim is background
_REACH = 12.0  # of its size in a second
_LEAST_REACH, _MOST_REACH = 0.4, 3.0
_STEADINESS = 3.0  # levels of difference that a step of the whole reach must gain
_LEARNING = 4.0  # how much of its look is renewed in a second
_LOST, _NOISE = 1.0, 14.0  # a difference of this many times its contrast, and of these levels
_PATIENCE = 0.5  # seconds


def scale_for(box: np.ndarray) -> float:
    return min(1.0, _SIDE / float(boxes.sizes(box).max()))


def followed(
    box: np.ndarray, frames: Iterable[tuple[float, np.ndarray]]
) -> Iterator[tuple[float, np.ndarray]]:
    """`box` is in the first of the RGB frames, which run either way in time. It ends when lost."""
    size = np.maximum(boxes.sizes(box) * _CORE, 3).round().astype(int)
    window = np.outer(*(np.hanning(n + 2)[1:-1] for n in size[::-1])) ** 0.5
    weight = np.dstack([window / np.linalg.norm(window) / 3**0.5] * 3).astype(np.float32)
    start = place = boxes.centres(box)
    look, seen_at, last = None, 0.0, 0.0
    for time, rgb in frames:
        if look is None:
            look, seen_at = _patch(rgb, place, size), time
        else:
            share = np.clip(_REACH * abs(time - seen_at), _LEAST_REACH, _MOST_REACH)
            step, difference = _best_step(rgb, place, look, weight, int(share * size.max()) + 1)
            if difference <= max(_LOST * float(look.std(axis=(0, 1)).mean()), _NOISE):
                place, seen_at = place + step, time
                rate = min(_LEARNING * abs(time - last), 0.5)
                look = (1 - rate) * look + rate * _patch(rgb, place, size)
            elif abs(time - seen_at) > _PATIENCE:
                yield time, box + np.tile(place - start, 2)
                return
        last = time
        if seen_at == time:
            yield time, box + np.tile(place - start, 2)
        if not boxes.holds(np.array([0, 0, *rgb.shape[1::-1]]), place):
            return
    if seen_at != last:
        yield last, box + np.tile(place - start, 2)


def _patch(rgb: np.ndarray, centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    return cv2.getRectSubPix(rgb, size.tolist(), (centre - 0.5).tolist(), patchType=cv2.CV_32F)


def _best_step(
    rgb: np.ndarray, place: np.ndarray, look: np.ndarray, weight: np.ndarray, reach: int
) -> tuple[np.ndarray, float]:
    around = _patch(rgb, place, np.array(look.shape[1::-1]) + 2 * reach)
    difference = np.sqrt(cv2.matchTemplate(around, look, cv2.TM_SQDIFF, mask=weight).clip(0))
    down, across = np.indices(difference.shape) - reach
    best = (difference + _STEADINESS * np.hypot(down, across) / reach).argmin()
    return np.array([across.flat[best], down.flat[best]]), float(difference.flat[best])
