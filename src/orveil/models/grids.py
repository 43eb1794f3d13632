"""The cells of the built-in networks' maps, in pixels of their input."""

import numpy as np

PATCH = 14
HEAD_STRIDE = PATCH / 2
KEYPOINT_STRIDE = PATCH / 3


def centres(shape: tuple[int, ...], stride: float) -> np.ndarray:
    """(rows, columns, 2) positions, as (x, y)."""
    rows, columns = np.indices(shape)
    return (np.stack([columns, rows], axis=-1) + 0.5) * stride
