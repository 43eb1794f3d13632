"""Pre- and post-processing for a `transformers` detector, in any runtime."""

import json
from pathlib import Path

import numpy as np

from orveil.core import boxes
from orveil.core.errors import InputError
from orveil.core.images import crop_box, crop_letterbox, resize
from orveil.models.arrays import Network

# For models that take any size. DETR was trained down to 480 px, and its cost grows with area.
_DEFAULT_INPUT_AREA = 640 * 480
_STRIDE = 32


def read_fixed_size(folder: Path) -> tuple[int, int] | None:
    try:
        size = json.loads((folder / "preprocessor_config.json").read_bytes()).get("size")
    except (OSError, ValueError, AttributeError) as error:
        raise InputError(f"{folder}: not a usable object detector: {error}") from error
    return (size["width"], size["height"]) if isinstance(size, dict) and "width" in size else None


def input_size(
    fixed: tuple[int, int] | None, width: int, height: int, area: int = _DEFAULT_INPUT_AREA
) -> tuple[int, int]:
    scale = (area / (width * height)) ** 0.5
    return fixed or (max(_STRIDE, round(width * scale)), max(_STRIDE, round(height * scale)))


def run_detector(
    network: Network, rgb: np.ndarray, size: tuple[int, int], crop_borders: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Runs a network on `rgb` scaled to `size`. Returns each query's box in pixels, and scores."""
    image = resize(rgb, *size)
    part = crop_letterbox(image, _STRIDE) if crop_borders else np.array([0, 0, *size])
    [shares], [scores] = network(crop_box(image, part)[None])
    found = shares * np.tile(boxes.sizes(part), 2)
    found = boxes.from_centres(found[:, :2] + part[:2], found[:, 2:])
    return found * np.tile(np.divide(rgb.shape[1::-1], size), 2), scores


class BodyDetector:
    """Detects bodies with a loaded `TransformersDetector` network."""

    def __init__(self, network: Network, folder: Path) -> None:
        self._network, self._fixed = network, read_fixed_size(folder)

    def __call__(self, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns each query's box and raw person score."""
        size = input_size(self._fixed, *rgb.shape[1::-1])
        return run_detector(self._network, rgb, size, crop_borders=not self._fixed)
