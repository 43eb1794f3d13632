"""Computes appearance embeddings with OSNet or another re-identification model in ONNX."""

from pathlib import Path

import numpy as np
from scipy import fft

from orveil.core.images import resize
from orveil.core.tables import EMBEDDING_SIZE
from orveil.models.adapters.onnx_file import OnnxFile

_DEFAULT_SIZE = (128, 256)


class OsNet:
    """Embeds a crop of each body with a re-identification model."""

    def __init__(self, path: Path, device: str) -> None:
        self._file = file = OnnxFile(path, device)
        if file.extra_inputs or [len(shape) for shape in file.outputs.values()] != [2]:
            raise file.layout_error("an appearance model", "one output: a vector for each picture")

    def __call__(self, rgb: np.ndarray, bodies: np.ndarray) -> np.ndarray:
        """Returns a unit vector of `EMBEDDING_SIZE` numbers for each box."""
        size = self._file.size or _DEFAULT_SIZE
        images = np.stack([resize(_crop_body(rgb, body), *size) for body in bodies])
        [vectors] = map(self._file.check_finite, self._file(images, normalize=True).values())
        # OSNet gives 512 numbers. After a DCT, truncation loses a little of each, not all of some.
        rotated = fft.dct(vectors, n=max(EMBEDDING_SIZE, vectors.shape[1]), norm="ortho")
        kept = rotated[:, :EMBEDDING_SIZE]
        return kept / np.linalg.norm(kept, axis=1, keepdims=True).clip(1e-9)


def _crop_body(rgb: np.ndarray, body: np.ndarray) -> np.ndarray:
    """Crops at least one pixel, even for a box that a track has moved out of the frame."""
    x1, y1, x2, y2 = body.round().astype(int).clip(0, np.tile(rgb.shape[1::-1], 2) - (1, 1, 0, 0))
    return rgb[y1 : max(y2, y1 + 1), x1 : max(x2, x1 + 1)]
