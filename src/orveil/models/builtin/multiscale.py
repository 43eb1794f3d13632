"""Runs the built-in network on a frame: at several scales, in tiles, or on body crops."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np

from orveil.core import boxes
from orveil.core.images import crop_box, crop_letterbox, resize
from orveil.core.settings import MIN_HEAD_SIZE
from orveil.models import preprocess
from orveil.models.arrays import Network
from orveil.models.builtin import postprocess
from orveil.models.builtin.postprocess import HEAD, PERSON, RawDetections, fuse_detections
from orveil.models.preprocess import PAD_COLOUR, PATCH, BodyCrop

_DEFAULT_AREA = 672 * 378
_MAX_UPSCALE = 2.5  # heads in a small frame are found better after upscaling
_COARSE_SIDE = 224  # at this size, a head that fills the frame is like the largest in training
_TILE, _TILE_OVERLAP = 48 * PATCH, 4 * PATCH
_MARGIN_PX, _MIN_WINDOW_PX = 2 * PATCH, 8 * PATCH
_BATCH_SIZE = 8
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

    picture: np.ndarray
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
    rgb: np.ndarray, level: ScaleLevel, where: np.ndarray | None = None
) -> Iterator[InputImage]:
    """Yields one level's inputs: for the whole frame, or for heads that touch the boxes `where`."""
    size = [preprocess.round_to_grid(side * level.scale) for side in rgb.shape[1::-1]]
    scale, image = np.divide(rgb.shape[1::-1], size), resize(rgb, *size)
    windows = [crop_letterbox(image, PATCH)]
    if where is not None:
        regions = where / np.tile(scale, 2)
        large_enough = boxes.sizes(regions).max(axis=1) >= level.heads[0]
        windows = _windows_around(regions[large_enough], *windows)
    for window in _split_into_tiles(windows) if level.tiled else windows:
        yield InputImage(_pad_to_grid(crop_box(image, window)), scale, window[:2] * scale, level)


def crop_input(rgb: np.ndarray, body: np.ndarray) -> InputImage:
    crop = BodyCrop.from_box(body)
    scale = np.full(2, 1 / crop.scale)
    return InputImage(crop.extract(rgb), scale, crop.origin, ScaleLevel(crop.scale))


def _middle_inputs(default: InputImage, found: RawDetections) -> list[InputImage]:
    """Returns a smaller copy of the default level's input, if a large head was `found`."""
    heads = found.of_kind(HEAD)
    large = (boxes.sizes(heads.box) / default.scale).max(axis=1) > _LARGE_HEAD_PX
    if not (heads.score[large] >= _LARGE_HEAD_SCORE).any():
        return []
    sides = default.picture.shape[1::-1]
    size = [preprocess.round_to_grid(side * _MIDDLE_SCALE) for side in sides]
    level = ScaleLevel(default.level.scale * _MIDDLE_SCALE, (20, np.inf), (np.inf, np.inf))
    scale = default.scale * np.divide(sides, size)
    return [InputImage(resize(default.picture, *size), scale, default.shift, level)]


def _pad_to_grid(image: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    shape = preprocess.ceil_to_grid(height), preprocess.ceil_to_grid(width), 3
    padded = np.full(shape, PAD_COLOUR, np.uint8)
    padded[:height, :width] = image
    return padded


def _windows_around(regions: np.ndarray, whole: np.ndarray) -> list[np.ndarray]:
    """Returns windows of whole patches around the regions, merged wherever that costs less."""
    sides = np.maximum(boxes.sizes(regions) + 2 * _MARGIN_PX, _MIN_WINDOW_PX)
    sides = np.minimum(np.ceil(sides / PATCH) * PATCH, boxes.sizes(whole))
    low = (boxes.centres(regions) - sides / 2).clip(whole[:2], whole[2:] - sides).round()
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
        self._network, self._read = network, read

    def __call__(self, images: Iterable[np.ndarray]) -> list[RawDetections]:
        """Returns the heads, faces and people in each image."""
        groups = [
            [one for level in default_levels(*rgb.shape[1::-1]) for one in level_inputs(rgb, level)]
            for rgb in images
        ]
        first = self._run(groups)
        second = self._run(map(_middle_inputs, (group[0] for group in groups), first))
        return [
            fuse_detections(RawDetections.join(both)) for both in zip(first, second, strict=True)
        ]

    def heads(
        self, rgb: np.ndarray, smallest: float, where: np.ndarray | None, only_finer: bool
    ) -> RawDetections:
        """Returns heads only, with the arguments of `Models.search_heads`."""
        width, height = rgb.shape[1::-1]
        levels = [] if only_finer else default_levels(width, height)
        levels += finer_levels(width, height, smallest)
        [found] = self._run([[v for level in levels for v in level_inputs(rgb, level, where)]])
        heads = fuse_detections(found).of_kind(HEAD)
        return heads if where is None else heads[boxes.iou(heads.box, where).any(axis=1)]

    def detect_in_crops(self, rgb: np.ndarray, bodies: np.ndarray) -> list[RawDetections]:
        """Returns all detections in a crop around each of the boxes."""
        return list(map(fuse_detections, self._run([crop_input(rgb, body)] for body in bodies)))

    def _run(self, groups: Iterable[list[InputImage]]) -> list[RawDetections]:
        """Returns each group's unfused detections. Inputs of one shape share a batch."""
        by_shape: dict[tuple[int, ...], list[tuple[InputImage, list[RawDetections]]]] = {}
        results: list[list[RawDetections]] = []
        for group in groups:
            results.append([])
            for one in group:
                by_shape.setdefault(one.picture.shape, []).append((one, results[-1]))
        for inputs in by_shape.values():
            for batch in (inputs[n : n + _BATCH_SIZE] for n in range(0, len(inputs), _BATCH_SIZE)):
                outputs = self._network(np.stack([one.picture for one, _ in batch]))
                for (one, result), *maps in zip(batch, *outputs, strict=True):
                    result.append(one.to_frame(self._read(*maps)))
        return list(map(RawDetections.join, results))
