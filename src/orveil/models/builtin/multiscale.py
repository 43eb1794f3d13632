"""Runs the built-in network on a frame: at several scales, in tiles, or on body crops."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np

from orveil.core import boxes
from orveil.core.images import crop_box
from orveil.core.settings import MIN_HEAD_SIZE
from orveil.models import preprocess
from orveil.models.arrays import Network
from orveil.models.builtin import postprocess
from orveil.models.builtin.backend import HOST, Backend, Image, ImageOps
from orveil.models.builtin.postprocess import HEAD, PERSON, RawDetections, fuse_detections
from orveil.models.preprocess import PATCH, BodyCrop

_DEFAULT_AREA = 672 * 378
_MAX_UPSCALE = 2.5  # heads in a small frame are found better after upscaling
_COARSE_SIDE = 224  # at this size, a head that fills the frame is like the largest in training
_TILE, _TILE_OVERLAP = 48 * PATCH, 4 * PATCH
_ROTATED_SIDE = 10 * PATCH
_MARGIN_PX, _MIN_WINDOW_PX = 2 * PATCH, 8 * PATCH
# The network boxes large heads too small. So a smaller copy of the frame should answer for them.
_LARGE_HEAD_PX, _LARGE_HEAD_SCORE = 60, 0.4  # a head that calls for the middle level
_MIDDLE_SCALE = 0.58  # of the default level
_OVERSIZED_PX, _OVERSIZED_FACTOR = 90, 0.85  # such a head's raw score is scaled by at most this
_OVERSIZED_POWER = 0.4  # and by less, the larger it is


@dataclass(frozen=True)
class ScaleLevel:
    """One scale of the pyramid, with the head and person sizes it keeps, in its own pixels."""

    scale: float
    heads: tuple[float, float] = (0, np.inf)
    people: tuple[float, float] = (0, np.inf)
    tiled: bool = False


@dataclass(frozen=True)
class InputImage:
    """One network input. A position in `picture` is `position * scale + shift` in the frame."""

    picture: Image
    scale: np.ndarray
    shift: np.ndarray
    level: ScaleLevel

    @property
    def matrix(self) -> np.ndarray:
        """Returns the 2 x 3 affine matrix from the frame to `picture`."""
        return np.column_stack([np.diag(1 / self.scale), -self.shift / self.scale])

    def to_frame(self, found: RawDetections) -> RawDetections:
        is_person = (found.kind == PERSON)[:, None]
        size = boxes.sizes(np.where(is_person, found.box, found.head)).max(axis=1)
        least, most = np.where(is_person, self.level.people, self.level.heads).T
        oversized = (found.kind == HEAD) & (size > _OVERSIZED_PX)
        factor = np.minimum((_OVERSIZED_PX / size.clip(1)) ** _OVERSIZED_POWER, _OVERSIZED_FACTOR)
        found = replace(found, score=found.score * np.where(oversized, factor, 1))
        return found[(size >= least) & (size <= most)].transform(self.scale, self.shift)


def default_scale(width: int, height: int) -> float:
    return float(min((_DEFAULT_AREA / (width * height)) ** 0.5, _MAX_UPSCALE))


def default_levels(width: int, height: int) -> list[ScaleLevel]:
    """Returns the default level, and a coarse one for heads and people too large for it."""
    coarse = ScaleLevel(_COARSE_SIDE / max(width, height), (30, np.inf), (130, np.inf))
    return [ScaleLevel(default_scale(width, height)), coarse]


def finer_levels(width: int, height: int, smallest: float) -> list[ScaleLevel]:
    """Returns a level for heads from `smallest` pixels across, unless the defaults find them."""
    default, fine = default_scale(width, height), MIN_HEAD_SIZE / smallest
    most = max(4 * PATCH, 2 * MIN_HEAD_SIZE * fine / default)
    return [ScaleLevel(fine, (0, most), (np.inf, np.inf), tiled=True)] * (fine > 1.15 * default)


def level_inputs(
    rgb: Image, level: ScaleLevel, where: np.ndarray | None = None, ops: ImageOps = HOST
) -> Iterator[InputImage]:
    """Yields one level's inputs: for the whole frame, or for heads that touch the boxes `where`."""
    size = [preprocess.round_to_grid(side * level.scale) for side in _size(rgb)]
    scale, image = np.divide(_size(rgb), size), ops.resize(rgb, *size)
    windows = [ops.letterbox(image)]
    if where is not None:
        regions = where / np.tile(scale, 2)
        large_enough = boxes.sizes(regions).max(axis=1) >= level.heads[0]
        windows = _windows_around(regions[large_enough], *windows)
    for window in _split_into_tiles(windows) if level.tiled else windows:
        part = crop_box(image, window)
        padded = ops.pad(part, *map(preprocess.ceil_to_grid, _size(part)))
        yield InputImage(padded, scale, window[:2] * scale, level)


def crop_input(rgb: np.ndarray, body: np.ndarray) -> InputImage:
    crop = BodyCrop.from_box(body)
    scale = np.full(2, 1 / crop.scale)
    return InputImage(crop.extract(rgb), scale, crop.origin, ScaleLevel(crop.scale))


def _middle_inputs(default: InputImage, found: RawDetections, ops: ImageOps) -> list[InputImage]:
    """Returns a smaller copy of the default level's input, if a large head was `found`."""
    heads = found.of_kind(HEAD)
    large = (boxes.sizes(heads.head) / default.scale).max(axis=1) > _LARGE_HEAD_PX
    if not (heads.score[large] >= _LARGE_HEAD_SCORE).any():
        return []
    sides = _size(default.picture)
    size = [preprocess.round_to_grid(side * _MIDDLE_SCALE) for side in sides]
    level = ScaleLevel(default.level.scale * _MIDDLE_SCALE, (20, np.inf), (np.inf, np.inf))
    scale = default.scale * np.divide(sides, size)
    return [InputImage(ops.resize(default.picture, *size), scale, default.shift, level)]


def _turn_back(box: np.ndarray, turns: int, side: int) -> np.ndarray:
    """Undoes `np.rot90` for boxes in a square image."""
    for _ in range(turns):
        box = box[:, [3, 0, 1, 2]] * (-1, 1, -1, 1) + (side, 0, side, 0)
    return box


def _size(image: Image) -> tuple[int, int]:
    return image.shape[1], image.shape[0]


def _windows_around(regions: np.ndarray, whole: np.ndarray) -> list[np.ndarray]:
    """Returns windows of whole patches around the regions, merged wherever that costs less."""
    sides = np.maximum(boxes.sizes(regions) + 2 * _MARGIN_PX, _MIN_WINDOW_PX)
    sides = np.minimum(np.ceil(sides / PATCH) * PATCH, boxes.sizes(whole))
    low = (boxes.centres(regions) - sides / 2).clip(whole[:2], whole[2:] - sides).round()
    windows: list[np.ndarray] = []
    for window in np.hstack([low, low + sides]):
        for other in range(len(windows))[::-1]:
            both = boxes.union(window, windows[other])
            side = np.ceil(boxes.sizes(both) / PATCH) * PATCH
            if side.prod() <= boxes.areas(window) + boxes.areas(windows[other]):
                low = np.minimum(both[:2], whole[2:] - side)
                window = np.concatenate([low, low + side])
                del windows[other]
        windows.append(window)
    return [whole] if sum(map(boxes.areas, windows)) > boxes.areas(whole) else windows


def _split_into_tiles(windows: list[np.ndarray]) -> Iterator[np.ndarray]:
    for window in windows:
        columns, rows = (_tile_spans(int(side)) for side in boxes.sizes(window))
        for (y1, y2), (x1, x2) in product(rows, columns):
            yield np.array([x1, y1, x2, y2]) + np.tile(window[:2], 2)


def _tile_spans(length: int) -> Iterator[tuple[int, int]]:
    """Yields overlapping spans of whole patches. Attention over a large image is too costly."""
    count = max(1, -(-(length - _TILE_OVERLAP) // (_TILE - _TILE_OVERLAP)))
    starts = np.linspace(0, (length - _TILE_OVERLAP) // PATCH, count + 1).astype(int) * PATCH
    for start, next_start in pairwise(starts.tolist()):
        yield max(0, start), next_start + _TILE_OVERLAP


class BuiltInDetector:
    """Detects in RGB images. `read` decodes the network's maps for one image."""

    def __init__(
        self, network: Network, read: Callable[..., RawDetections] = postprocess.decode_maps
    ) -> None:
        self._backend = network if isinstance(network, Backend) else Backend(network, read)

    def __call__(
        self, images: Iterable[np.ndarray], cache: dict | None = None
    ) -> list[RawDetections]:
        """Returns the heads, faces and people in each image. `cache` is that of a `Frame`."""
        groups = [self._inputs(rgb, default_levels(*_size(rgb))) for rgb in images]
        first = self._run(groups, cache)
        pairs = zip(groups, first, strict=True)
        second = self._run((_middle_inputs(g[0], raw, self._backend) for g, raw in pairs), cache)
        return [
            fuse_detections(RawDetections.join(both)) for both in zip(first, second, strict=True)
        ]

    def heads(
        self, rgb: np.ndarray, smallest: float, where: np.ndarray | None, only_finer: bool,
        cache: dict | None = None,
    ) -> RawDetections:  # fmt: skip
        """Returns heads only, with the arguments of `Models.search_heads`."""
        levels = [] if only_finer else default_levels(*_size(rgb))
        levels += finer_levels(*_size(rgb), smallest)
        [found] = self._run([self._inputs(rgb, levels, where)], cache if where is None else None)
        heads = fuse_detections(found).of_kind(HEAD)
        return heads if where is None else heads[boxes.iou(heads.box, where).any(axis=1)]

    def detect_in_crops(self, rgb: np.ndarray, bodies: np.ndarray) -> list[RawDetections]:
        """Returns all detections in a crop around each of the boxes."""
        return list(map(fuse_detections, self._run([crop_input(rgb, body)] for body in bodies)))

    def detect_rotated(
        self, rgb: np.ndarray, window: np.ndarray, turns: Sequence[int]
    ) -> list[RawDetections]:
        """Returns the heads in a square window, as seen after each number of quarter turns."""
        side = _ROTATED_SIDE
        crop = BodyCrop((side, side), window[:2], side / boxes.sizes(window)[0])
        picture, place = crop.extract(rgb), (np.ones(2), np.zeros(2), ScaleLevel(crop.scale))
        inputs = ([InputImage(np.rot90(picture, n).copy(), *place)] for n in turns)
        heads = [fuse_detections(found).of_kind(HEAD) for found in self._run(inputs)]
        return [
            RawDetections.from_boxes(HEAD, crop.to_frame(_turn_back(one.head, n, side)), one.score)
            for one, n in zip(heads, turns, strict=True)
        ]

    def _inputs(
        self, rgb: np.ndarray, levels: list[ScaleLevel], where: np.ndarray | None = None
    ) -> list[InputImage]:
        image = self._backend.upload(rgb) if levels else None
        return [one for level in levels for one in level_inputs(image, level, where, self._backend)]

    def _run(
        self, groups: Iterable[list[InputImage]], cache: dict | None = None
    ) -> list[RawDetections]:
        """Returns each group's unfused detections. Inputs of one shape share a batch."""
        by_shape: dict[tuple[int, ...], list[tuple[InputImage, list[RawDetections]]]] = {}
        results: list[list[RawDetections]] = []
        for group in groups:
            results.append([])
            for one in group:
                by_shape.setdefault(tuple(one.picture.shape), []).append((one, results[-1]))
        size = self._backend.batch_size
        for inputs in by_shape.values():
            for batch in (inputs[n : n + size] for n in range(0, len(inputs), size)):
                places: list[Hashable] = [(one.level.scale, *one.shift) for one, _ in batch]
                found = self._backend.detect([one.picture for one, _ in batch], places, cache)
                for (one, result), raw in zip(batch, found, strict=True):
                    result.append(one.to_frame(raw))
        return list(map(RawDetections.join, results))
