"""The patches of the backbone, and the sizes of picture that it takes."""

import numpy as np

PATCH = 14
_WINDOW = 18  # the most patches along one side of a window of attention


def windows_in(patches: int) -> int:
    return (patches + _WINDOW - 1) // _WINDOW


def fitted(pixels: float) -> int:
    """The nearest length that is a whole number of equal windows of whole patches."""
    patches = max(2, round(pixels / PATCH))
    count = windows_in(patches)
    return count * round(patches / count) * PATCH


def enlarged(pixels: int) -> int:
    """The same, but never less than `pixels`."""
    patches = max(2, -(-pixels // PATCH))
    return (patches + -patches % windows_in(patches)) * PATCH


def centres(shape: tuple[int, ...], stride: float) -> np.ndarray:
    """(rows, columns, 2) positions, as (x, y)."""
    rows, columns = np.indices(shape)
    return (np.stack([columns, rows], axis=-1) + 0.5) * stride
