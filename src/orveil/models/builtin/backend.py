"""The steps around the built-in network that touch whole images or maps, done on the host.

`runtime.device_backend` does the same on a GPU, so that neither has to travel to and fro.
"""

from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from orveil.core import images
from orveil.models.arrays import Network
from orveil.models.builtin.postprocess import RawDetections, decode_maps
from orveil.models.preprocess import PAD_COLOUR, PATCH

Image = Any  # (height, width, 3) bytes, in a NumPy array or a tensor on the device


class ImageOps:
    def upload(self, rgb: np.ndarray) -> Image:
        return rgb

    def resize(self, image: Image, width: int, height: int) -> Image:
        return images.resize(image, width, height)

    def letterbox(self, image: Image) -> np.ndarray:
        """Returns the box of whole patches inside any black borders."""
        return images.crop_letterbox(image, PATCH)

    def pad(self, image: Image, width: int, height: int) -> Image:
        if image.shape[:2] == (height, width):
            return np.ascontiguousarray(image)
        padded = np.full((height, width, 3), PAD_COLOUR, np.uint8)
        padded[: image.shape[0], : image.shape[1]] = image
        return padded


HOST = ImageOps()


class Backend(ImageOps):
    """A `Network` that also detects. `read` decodes the maps of one image."""

    batch_size = 8

    def __init__(self, network: Network, read: Callable[..., RawDetections] = decode_maps) -> None:
        self._network, self._read = network, read

    def __call__(self, batch: np.ndarray) -> list[np.ndarray]:
        return self._network(batch)

    def detect(
        self, batch: list[Image], places: list[Hashable], cache: dict | None
    ) -> Iterator[RawDetections]:
        """Detects in images of one size. `places` tell apart the parts of a frame in a `cache`."""
        return map(self._read, *self._network(np.stack(batch)))
