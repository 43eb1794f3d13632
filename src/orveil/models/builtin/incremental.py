"""Runs the built-in network on a CPU, and in video only on the patches that changed.

A fixed camera shows much the same picture in each keyframe. So every layer's keys and values are
cached, and only the changed patches pass through the backbone, where they attend to all the others.
"""

from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from scipy.special import logit

from orveil.models.arrays import check_finite
from orveil.models.builtin import channels
from orveil.models.builtin.backend import Backend
from orveil.models.builtin.postprocess import RawDetections, decode_maps
from orveil.models.preprocess import PATCH, window_patches

# A patch has changed if any of its pixels, or their mean, differs by this much at half size.
_PIXEL_CHANGE, _MEAN_CHANGE = 20, 5
_NEIGHBOURHOOD = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_UNSURE_SCORES = 0.1, 0.4  # raw
_AROUND_HEAD = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
_MAX_CHANGED = 0.85  # of the patches; above it, the rest is too little to save time on
_MAX_CACHED_PATCHES = 5000  # of 38 kB each

PICTURE_INPUTS = ["images", "changed"]
LAYOUT_INPUTS = [f"{part}{n}" for n in range(3) for part in ("split", "slots", "join")]
OUTPUTS = ["fine", "coarse"]


@lru_cache(64)
def _layouts(rows: int, columns: int) -> list[np.ndarray]:
    """Returns the patches of each window: plain, shifted, and for global attention."""
    return [*(window_patches(rows, columns, s) for s in (0, 1)), np.arange(rows * columns)[None]]


def index_inputs(changed: np.ndarray) -> list[np.ndarray]:
    """Returns the indices that the graph takes, for a (rows, columns) mask of patches.

    Tokens are the class token and then the changed patches. For each layout, `split` picks each
    window's tokens, `slots` gives their places in the cache, and `join` finds them again. Windows
    with fewer changed patches are filled up with their class token.
    """
    flat = changed.ravel()
    inputs, token = [np.flatnonzero(flat)], np.cumsum(flat)
    for patches in _layouts(*changed.shape):
        picked = flat[patches]
        window, place = np.nonzero(picked)
        column = np.cumsum(picked, axis=1)[picked]
        split = np.zeros((len(patches), column.max() + 1), np.int64)
        slots = np.dstack([np.indices(split.shape)[0], split])
        split[window, column], slots[window, column, 1] = token[patches[picked]], place + 1
        join = (window * split.shape[1] + column)[np.argsort(patches[picked])]
        inputs += [split, slots, join]
    return [indices.astype(np.int64, copy=False) for indices in inputs]


class _State:
    """All that the network keeps of one input of the pyramid."""

    def __init__(self, buffers: list[np.ndarray], small: np.ndarray) -> None:
        self.buffers, self.maps = buffers, list[np.ndarray]()
        self.patches = small.shape[0] * small.shape[1] // (PATCH // 2) ** 2
        self._reference = small  # each patch as it was when it was last computed

    def changed_patches(self, small: np.ndarray) -> np.ndarray:
        red, green, blue = cv2.split(cv2.absdiff(small, self._reference))
        difference, side = cv2.max(cv2.max(red, green), blue), PATCH // 2
        peak = cv2.dilate(difference, np.ones((side, side), np.uint8))[side // 2 :: side]
        mean = cv2.resize(difference, None, None, 1 / side, 1 / side, cv2.INTER_AREA)
        changed = (peak[:, side // 2 :: side] > _PIXEL_CHANGE) | (mean > _MEAN_CHANGE)
        changed = cv2.dilate(changed.view(np.uint8), _NEIGHBOURHOOD) > 0
        changed |= self._near_unsure_heads() & changed.any()
        changed |= changed.mean() > _MAX_CHANGED
        pixels = changed.repeat(side, axis=0).repeat(side, axis=1).view(np.uint8)
        self._reference = cv2.copyTo(small, pixels, self._reference)
        return changed

    def _near_unsure_heads(self) -> np.ndarray:
        """Marks where reuse could tip a decision, so that a faint head always gets a new look."""
        logits = np.ascontiguousarray(self.maps[0][..., channels.SCORE])
        peaks = logits == cv2.dilate(logits, np.ones((5, 5), np.uint8))
        peaks &= (logits > logit(_UNSURE_SCORES[0])) & (logits < logit(_UNSURE_SCORES[1]))
        cells = peaks.reshape(len(peaks) // 2, 2, -1, 2).any(axis=(1, 3))
        return cv2.dilate(cells.view(np.uint8), _AROUND_HEAD) > 0


class IncrementalNetwork(Backend):
    """A `Backend` around the ONNX Runtime session of an `IncrementalModule`."""

    def __init__(self, session: Any) -> None:
        super().__init__(self._run_whole)
        self._session, indices = session, len(PICTURE_INPUTS + LAYOUT_INPUTS)
        self._inputs = session.get_inputs()[indices:]
        self._outputs = [output.name for output in session.get_outputs()[len(OUTPUTS) :]]

    def detect(
        self, batch: list[np.ndarray], places: list[Hashable], cache: dict | None
    ) -> Iterator[RawDetections]:
        if cache is None:
            return super().detect(batch, places, cache)
        maps = (self.update(one, cache, place) for one, place in zip(batch, places, strict=True))
        return (decode_maps(fine, coarse) for fine, coarse in maps)

    def _run_whole(self, images: np.ndarray) -> list[np.ndarray]:
        buffers = self._allocate(_all_patches(images[0]).shape, keep=False)
        results = [self._run(image, _all_patches(image), buffers) for image in images]
        return list(map(np.stack, zip(*results, strict=True)))

    def update(self, image: np.ndarray, cache: dict, place: Hashable) -> list[np.ndarray]:
        """Returns one image's maps, reusing the work on the last at this `place` in the cache."""
        key, changed = (self, image.shape, place), _all_patches(image)
        small = cv2.resize(image, None, None, 0.5, 0.5, cv2.INTER_AREA)
        if state := cache.pop(key, None):  # so that an error leaves no half-written state
            changed = state.changed_patches(small)
        elif changed.size + sum(one.patches for one in cache.values()) > _MAX_CACHED_PATCHES:
            return [maps[0] for maps in self(image[None])]
        else:
            state = _State(self._allocate(changed.shape, keep=True), small)
        if changed.any():
            state.maps = self._run(image, changed, state.buffers)
        cache[key] = state
        return state.maps

    def _allocate(self, grid: tuple[int, ...], keep: bool) -> list[np.ndarray]:
        """Returns the cache's arrays. If they are not to be kept, the layers share two."""
        shapes = {f"windows{n}": patches.shape for n, patches in enumerate(_layouts(*grid))}
        *layers, features = self._inputs
        sizes = [(*np.add(shapes[one.shape[0]], (0, 1)), one.shape[2]) for one in layers]
        room = np.empty((len(sizes) if keep else 2, max(map(np.prod, sizes))), np.float32)
        buffers = [room[n % len(room), : np.prod(s)].reshape(s) for n, s in enumerate(sizes)]
        return [*buffers, np.empty((np.prod(grid), features.shape[1]), np.float32)]

    def _run(
        self, image: np.ndarray, changed: np.ndarray, buffers: list[np.ndarray]
    ) -> list[np.ndarray]:
        binding = self._session.io_binding()
        inputs = [np.ascontiguousarray(image)[None], *index_inputs(changed)]
        for name, values in zip(PICTURE_INPUTS + LAYOUT_INPUTS, inputs, strict=True):
            binding.bind_cpu_input(name, values)
        for name in OUTPUTS:
            binding.bind_output(name)
        # Each buffer is both an input and an output, so that the runtime updates it in place.
        for old, new, buffer in zip(self._inputs, self._outputs, buffers, strict=True):
            memory = "cpu", 0, np.float32, buffer.shape, buffer.ctypes.data
            binding.bind_input(old.name, *memory)
            binding.bind_output(new, *memory)
        self._session.run_with_iobinding(binding)
        return [check_finite(maps.numpy()[0].copy()) for maps in binding.get_outputs()[:2]]


def _all_patches(image: np.ndarray) -> np.ndarray:
    return np.ones((image.shape[0] // PATCH, image.shape[1] // PATCH), bool)
