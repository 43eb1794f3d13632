"""Finds heads in a whole frame, or in parts of it, at several scales."""

from collections.abc import Iterator
from itertools import pairwise, product

import numpy as np

from orveil.core import boxes
from orveil.core.scaling import between_bars, cut, resized
from orveil.core.settings import FINEST_HEAD, SCANNED_VIDEO_AREA
from orveil.models import readout
from orveil.models.arrays import Network
from orveil.models.grids import PATCH

_COARSE_SIDE = 224  # at this size, a head that fills the frame is like the largest in training
_LEAST_AREA = 588 * 448  # smaller frames are enlarged: small heads are found better so
_MOST_ENLARGEMENT = 2.5
_TILE, _TILE_OVERLAP = 46 * PATCH, 4 * PATCH
_CONTEXT, _LEAST_WINDOW = 2 * PATCH, 8 * PATCH

# Each scale answers for the sizes, in its own pixels, that no other scale sees better.
_COARSE_FROM = 40
_FINE_UP_TO = 56


def usual_scale(width: int, height: int) -> float:
    area = np.clip(width * height, _LEAST_AREA, SCANNED_VIDEO_AREA)
    return float(min((area / (width * height)) ** 0.5, _MOST_ENLARGEMENT))


class HeadFinder:
    def __init__(self, features: Network, decoder: Network, least: float) -> None:
        self._features, self.decoder, self.least = features, decoder, least

    def __call__(
        self, rgb: np.ndarray, smallest: float, where: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Boxes and raw scores. One head may be found at more than one scale.

        `where`: boxes, if only the heads that reach into them are wanted.
        """
        height, width = rgb.shape[:2]
        usual = usual_scale(width, height)
        levels = [(usual, 0.0, np.inf), (_COARSE_SIDE / max(width, height), _COARSE_FROM, np.inf)]
        if (fine := FINEST_HEAD / smallest) > 1.15 * usual:
            levels.append((fine, 0, max(_FINE_UP_TO, 2 * FINEST_HEAD * fine / usual)))
        found, scores = [np.empty((0, 4))], [np.empty(0)]
        for scale, least_size, most_size in levels:
            size = [max(1, round(side * scale / PATCH)) * PATCH for side in (width, height)]
            outward = np.tile(np.divide((width, height), size), 2)
            picture = resized(rgb, *size)
            windows = [between_bars(picture, PATCH)]
            if where is not None:
                places = where / outward
                windows = _around(places[boxes.sizes(places).max(axis=1) >= least_size], *windows)
            for window in _tiles(windows) if most_size < np.inf else windows:
                [chance], [votes] = self.decoder(*self._features(cut(picture, window)[None]))
                heads, score = readout.heads_in(chance, votes, self.least)
                across = boxes.sizes(heads).max(axis=-1)
                fits = (across >= least_size) & (across <= most_size)
                found.append((heads[fits] + np.tile(window[:2], 2)) * outward)
                scores.append(score[fits])
        heads, score = boxes.clipped(np.concatenate(found), width, height), np.concatenate(scores)
        wanted = np.s_[:] if where is None else boxes.iou(heads, where).any(axis=1)
        return heads[wanted], score[wanted]


def _around(places: np.ndarray, whole: np.ndarray) -> list[np.ndarray]:
    """Windows of whole patches that hold the places, joined wherever that costs less."""
    sides = np.maximum(boxes.sizes(places) + 2 * _CONTEXT, _LEAST_WINDOW)
    sides = np.minimum(np.ceil(sides / PATCH) * PATCH, boxes.sizes(whole))
    low = (boxes.centres(places) - sides / 2).clip(whole[:2], whole[2:] - sides).round()
    windows: list[np.ndarray] = []
    for window in np.hstack([low, low + sides]):
        for other in range(len(windows))[::-1]:
            both = boxes.bounds(np.reshape([window, windows[other]], (4, 2)))
            side = np.ceil(boxes.sizes(both) / PATCH) * PATCH
            if side.prod() <= boxes.areas(window) + boxes.areas(windows[other]):
                low = np.minimum(both[:2], whole[2:] - side)
                window = np.concatenate([low, low + side])
                del windows[other]
        windows.append(window)
    return [whole] if sum(map(boxes.areas, windows)) > boxes.areas(whole) else windows


def _tiles(windows: list[np.ndarray]) -> Iterator[np.ndarray]:
    for window in windows:
        columns, rows = (_spans(int(side)) for side in boxes.sizes(window))
        for (y1, y2), (x1, x2) in product(rows, columns):
            yield np.array([x1, y1, x2, y2]) + np.tile(window[:2], 2)


def _spans(length: int) -> Iterator[tuple[int, int]]:
    """Overlapping stretches of whole patches. Attention over a large picture is too costly."""
    count = max(1, -(-(length - _TILE_OVERLAP) // (_TILE - _TILE_OVERLAP)))
    starts = np.linspace(0, (length - _TILE_OVERLAP) // PATCH, count + 1).astype(int) * PATCH
    for start, next_start in pairwise(starts.tolist()):
        yield max(0, start), next_start + _TILE_OVERLAP
