"""How people look, from OSNet or another re-identification network as ONNX."""

from pathlib import Path

import numpy as np
from scipy import fft

from orveil.core.scaling import resized
from orveil.core.tables import APPEARANCE
from orveil.models.adapters.onnx_file import OnnxFile

_SIZE = (128, 256)


class OsNet:
    def __init__(self, path: Path, device: str) -> None:
        self._file = file = OnnxFile(path, device)
        if file.extra_inputs or [len(shape) for shape in file.outputs.values()] != [2]:
            raise file.refusal("an appearance model", "one output: a vector for each picture")

    def __call__(self, rgb: np.ndarray, bodies: np.ndarray) -> np.ndarray:
        """A unit vector of `APPEARANCE` numbers for each box."""
        size = self._file.size or _SIZE
        pictures = np.stack([resized(_within(rgb, body), *size) for body in bodies])
        [vectors] = map(self._file.finite, self._file(pictures, normalize=True).values())
        # OSNet has 512 numbers. After this rotation, those that are cut off are a little of each.
        rotated = fft.dct(vectors, n=max(APPEARANCE, vectors.shape[1]), norm="ortho")
        kept = rotated[:, :APPEARANCE]
        return kept / np.linalg.norm(kept, axis=1, keepdims=True).clip(1e-9)


def _within(rgb: np.ndarray, body: np.ndarray) -> np.ndarray:
    """At least one pixel, even of a box that a track has carried out of the frame."""
    x1, y1, x2, y2 = body.round().astype(int).clip(0, np.tile(rgb.shape[1::-1], 2) - (1, 1, 0, 0))
    return rgb[y1 : max(y2, y1 + 1), x1 : max(x2, x1 + 1)]
