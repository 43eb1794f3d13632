"""Prepares images for the networks: patch-aligned sizes, body crops and light correction."""

from dataclasses import dataclass

import cv2
import numpy as np

from orveil.core import boxes
from orveil.core.images import resize

PATCH = 14
SCOPE_SIDE = 128  # of the square that the endoscope's network takes
# (width, height) for standing, seated and lying people, with about the same number of patches each.
CROP_SHAPES = tuple((across * PATCH, down * PATCH) for across, down in ((8, 15), (11, 11), (15, 8)))
PAD_COLOUR = (124, 116, 104)  # ImageNet's mean, which normalizes to zero
_CROP_SCALE, _MAX_OVERSAMPLING = 1.25, 8
_MAX_WINDOW_PATCHES = 18  # along one side of an attention window
_TARGET_P95, _MIN_MEDIAN = 210, 80  # after light correction; the percentile is per channel
_MIN_GAIN, _DENOISE_GAIN, _MAX_GAIN = 1.4, 2.5, 12.0


def count_windows(patches: int) -> int:
    return (patches + _MAX_WINDOW_PATCHES - 1) // _MAX_WINDOW_PATCHES


def window_patches(rows: int, columns: int, shifted: int) -> np.ndarray:
    """Returns the numbers of each attention window's patches. Shifted windows wrap around."""
    down, across = count_windows(rows), count_windows(columns)
    ys, xs = (
        (np.arange(length) + shifted * length // count // 2) % length
        for length, count in ((rows, down), (columns, across))
    )
    patches = (ys[:, None] * columns + xs).reshape(down, -1, across, columns // across)
    return patches.swapaxes(1, 2).reshape(down * across, -1)


def round_to_grid(pixels: float) -> int:
    """Returns the nearest length that splits into equal windows of whole patches."""
    patches = max(2, round(pixels / PATCH))
    count = count_windows(patches)
    return count * round(patches / count) * PATCH


def ceil_to_grid(pixels: int) -> int:
    """Returns the least length from `pixels` up that splits into equal windows of whole patches."""
    patches = max(2, -(-pixels // PATCH))
    return (patches + -patches % count_windows(patches)) * PATCH


def grid_centres(shape: tuple[int, ...], stride: float) -> np.ndarray:
    """Returns the (rows, columns, 2) cell centres, as (x, y)."""
    rows, columns = np.indices(shape)
    return (np.stack([columns, rows], axis=-1) + 0.5) * stride


@dataclass(frozen=True)
class BodyCrop:
    """A crop around one body. A position in it is `(position in the frame - origin) * scale`."""

    shape: tuple[int, int]
    origin: np.ndarray
    scale: float

    @staticmethod
    def from_box(box: np.ndarray) -> "BodyCrop":
        size = np.maximum(boxes.sizes(box), 2) * _CROP_SCALE
        scales = [float((np.array(shape) / size).min()) for shape in CROP_SHAPES]
        shape, scale = CROP_SHAPES[int(np.argmax(scales))], max(scales)
        return BodyCrop(shape, boxes.centres(box) - np.array(shape) / scale / 2, scale)

    def to_crop(self, positions: np.ndarray) -> np.ndarray:
        """Converts points or boxes from frame pixels to crop pixels."""
        return (positions - np.resize(self.origin, positions.shape[-1])) * self.scale

    def to_frame(self, positions: np.ndarray) -> np.ndarray:
        return positions / self.scale + np.resize(self.origin, positions.shape[-1])

    def extract(self, rgb: np.ndarray) -> np.ndarray:
        # Warp to a multiple of the size, then average down: plain resampling would alias.
        factor = min(max(1, round(1 / self.scale)), _MAX_OVERSAMPLING)
        scale, origin = self.scale * factor, self.origin
        if factor == _MAX_OVERSAMPLING and scale < 1:  # a crop may be several times the frame
            rgb = cv2.resize(rgb, None, None, scale, scale, cv2.INTER_AREA)
            scale, origin = 1.0, origin * scale
        shift = (0.5 - origin) * scale - 0.5
        matrix = np.array([[scale, 0, shift[0]], [0, scale, shift[1]]])
        size = self.shape[0] * factor, self.shape[1] * factor
        large = cv2.warpAffine(rgb, matrix, size, flags=cv2.INTER_CUBIC, borderValue=PAD_COLOUR)
        return cv2.resize(large, self.shape, interpolation=cv2.INTER_AREA)


def correct_light(rgb: np.ndarray) -> np.ndarray:
    """Stretches each channel and lifts deep shadows. Returns a well-lit image unchanged."""
    small = resize(rgb, 96, 72).reshape(-1, 3)
    gain = (_TARGET_P95 / np.maximum(np.percentile(small, 95, axis=0), 1)).clip(1, _MAX_GAIN)
    # A lit surgical field in a dark room leaves no room for gain, so apply a gamma as well.
    median = np.clip(np.median(small * gain), 1, _MIN_MEDIAN)
    gamma = max(0.55, np.log(_MIN_MEDIAN / 255) / np.log(median / 255))
    lift = gain.max() * (median / 255) ** (gamma - 1)
    if lift < _MIN_GAIN:
        return rgb
    curve = (np.arange(256)[:, None] * gain / 255).clip(max=1) ** gamma * 255
    lifted = cv2.LUT(rgb, curve.round().astype(np.uint8)[None])
    return _denoise(lifted) if lift > _DENOISE_GAIN else lifted


def _denoise(rgb: np.ndarray) -> np.ndarray:
    # Luma carries the shapes, so chroma can be smoothed much harder.
    planes = cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)
    smooth = cv2.GaussianBlur(planes, (0, 0), max(1.5, max(rgb.shape[:2]) / 400))
    smooth[..., 0] = cv2.GaussianBlur(planes[..., 0], (0, 0), 0.6)
    return cv2.cvtColor(smooth, cv2.COLOR_YCrCb2RGB)
