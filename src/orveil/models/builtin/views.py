"""The copies of a frame that the network is shown: the whole at several scales, or parts of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from orveil.core import boxes
from orveil.core.scaling import between_bars, cut, resized
from orveil.core.settings import FINEST_HEAD
from orveil.models import grids
from orveil.models.builtin.found import PERSON, Found
from orveil.models.crops import OUTSIDE, Crop
from orveil.models.grids import PATCH

_USUAL_AREA = 672 * 378
_MOST_ENLARGEMENT = 2.5  # of a small frame, whose heads are found better so
_COARSE_SIDE = 224  # at this size, a head that fills the frame is like the largest in training
_TILE, _TILE_OVERLAP = 48 * PATCH, 4 * PATCH
_CONTEXT, _LEAST_WINDOW = 2 * PATCH, 8 * PATCH


@dataclass(frozen=True)
class Level:
    """A scale, and the sizes of heads and of people, in its own pixels, that it answers for."""

    scale: float
    heads: tuple[float, float] = (0, np.inf)
    people: tuple[float, float] = (0, np.inf)
    tiled: bool = False


@dataclass(frozen=True)
class View:
    """A position in `picture` is `position * scale + shift` in the frame."""

    picture: np.ndarray
    scale: np.ndarray
    shift: np.ndarray
    level: Level

    @property
    def matrix(self) -> np.ndarray:
        """From the frame to the picture, as 2 x 3."""
        return np.column_stack([np.diag(1 / self.scale), -self.shift / self.scale])

    def in_frame(self, found: Found) -> Found:
        is_person = (found.kind == PERSON)[:, None]
        size = boxes.sizes(np.where(is_person, found.box, found.head)).max(axis=1)
        least, most = np.where(is_person, self.level.people, self.level.heads).T
        return found[(size >= least) & (size <= most)].moved(self.scale, self.shift)


def usual_scale(width: int, height: int) -> float:
    return float(min((_USUAL_AREA / (width * height)) ** 0.5, _MOST_ENLARGEMENT))


def usual_levels(width: int, height: int) -> list[Level]:
    """The coarse one is for heads and people that are too large for the first."""
    coarse = Level(_COARSE_SIDE / max(width, height), (30, np.inf), (130, np.inf))
    return [Level(usual_scale(width, height)), coarse]


def finer_levels(width: int, height: int, smallest: float) -> list[Level]:
    """One for heads from `smallest` pixels across, unless the usual levels find those."""
    usual, fine = usual_scale(width, height), FINEST_HEAD / smallest
    most = max(4 * PATCH, 2 * FINEST_HEAD * fine / usual)
    return [Level(fine, (0, most), (np.inf, np.inf), tiled=True)] * (fine > 1.15 * usual)


def of_level(rgb: np.ndarray, level: Level, where: np.ndarray | None = None) -> Iterator[View]:
    """`where`: boxes, if only the heads that reach into them are wanted."""
    size = [grids.fitted(side * level.scale) for side in rgb.shape[1::-1]]
    scale, picture = np.divide(rgb.shape[1::-1], size), resized(rgb, *size)
    windows = [between_bars(picture, PATCH)]
    if where is not None:
        places = where / np.tile(scale, 2)
        windows = _around(places[boxes.sizes(places).max(axis=1) >= level.heads[0]], *windows)
    for window in _tiles(windows) if level.tiled else windows:
        yield View(_padded(cut(picture, window)), scale, window[:2] * scale, level)


def of_body(rgb: np.ndarray, body: np.ndarray) -> View:
    crop = Crop.of(body)
    return View(crop.cut(rgb), np.full(2, 1 / crop.scale), crop.origin, Level(crop.scale))


def _padded(picture: np.ndarray) -> np.ndarray:
    height, width = picture.shape[:2]
    whole = np.full((grids.enlarged(height), grids.enlarged(width), 3), OUTSIDE, np.uint8)
    whole[:height, :width] = picture
    return whole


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
