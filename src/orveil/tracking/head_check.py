"""Checks the path of a drawn box against the models' heads, to stop it sliding to someone else."""

from collections.abc import Iterable, Iterator

import numpy as np

from orveil.core import boxes
from orveil.core.corrections import TimedBoxes
from orveil.core.tables import Origin, Tracks

_ON, _APART = 0.4, 0.7  # from a head's centre to the box's, in sizes of the box
_SIZE_RATIOS = 0.35, 2.0  # of a head that the box can be meant for
_MAX_UNSURE_SECONDS = 0.6  # two heads that pass each other are apart again by then


def until_it_slides(
    steps: Iterable[TimedBoxes], keyframes: Iterable[tuple[float, Tracks]]
) -> Iterator[TimedBoxes]:
    """Yields `steps` until the box leaves its own head, or settles on one that was elsewhere.

    `keyframes` has the heads at some of the steps' times, in the same order.
    """
    keyframes, pending = iter(keyframes), list[TimedBoxes]()
    key, own, others = next(keyframes, None), 0, set[int]()
    start = sure_at = None
    sure = True
    for time, box in steps:
        if start is None or sure_at is None:
            start = sure_at = time
            yield time, box
        else:
            pending.append((time, box))
        while key and abs(key[0] - start) < abs(time - start):  # the box was not found there
            key = next(keyframes, None)
        if key and key[0] == time:
            own, sure = _judge(box, key[1], own, others)
            if sure:
                yield from pending
                pending, sure_at = [], time
            elif abs(time - sure_at) > _MAX_UNSURE_SECONDS:
                return
    yield from pending if sure else ()


def _judge(box: np.ndarray, heads: Tracks, own: int, others: set[int]) -> tuple[int, bool]:
    """Returns the box's own track, or 0, and whether it is still on it. Adds to `others`."""
    heads = heads[heads.origin != Origin.GUESSED]
    size, seen = boxes.sizes(box), heads.origin != Origin.FILLED
    distance = np.linalg.norm((boxes.centres(heads.box) - boxes.centres(box)) / size, axis=1)
    ratio = np.sqrt(boxes.areas(heads.box) / size.prod())
    on = seen & (distance <= _ON) & (ratio >= _SIZE_RATIOS[0]) & (ratio <= _SIZE_RATIOS[1])
    is_own, is_other = heads.track == own, np.isin(heads.track, list(others))
    others.update(heads.track[seen & (distance >= _APART) & ~is_own].tolist())
    if (is_own & seen).any():
        return own, bool(distance[is_own].min() < _APART)
    if (on & is_other).any():
        return own, False
    return int(heads.track[on][distance[on].argmin()]) if on.any() else own, True
