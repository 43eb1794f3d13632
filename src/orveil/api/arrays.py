"""Checks the arrays that a caller gives as pictures."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from orveil.core import limits
from orveil.core.errors import InputError

_WANTED = "an RGB array of shape (height, width, 3) and type uint8"


def copy_rgb(value: Any, name: str) -> np.ndarray:
    """Returns a contiguous copy, since the caller may fill the same buffer again."""
    if not _is_array(value):
        raise InputError(f"{name} is of type {type(value).__name__}. Give {_WANTED}.")
    try:
        pixels = np.asarray(value)
    except (TypeError, RuntimeError) as error:  # a tensor on a GPU, say
        raise InputError(f"{name} cannot be read: {error}") from None
    if pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
        raise InputError(f"{name} has shape {pixels.shape}. Give {_WANTED}.{_cure(pixels.shape)}")
    if pixels.dtype != np.uint8:  # a wrong guess at the range would leave the faces unfound
        raise InputError(f"{name} is of type {pixels.dtype}. Convert it to uint8, from 0 to 255.")
    limits.check_size(Path(name), pixels.shape[1], pixels.shape[0])
    return pixels.copy(order="C")


def _cure(shape: tuple[int, ...]) -> str:
    if 0 in shape:
        return " This one is empty."
    if len(shape) == 2 or shape[2:] == (1,):
        return " If it is grey, use np.dstack([grey] * 3)."
    if shape[2:] == (4,):
        return " If it is RGBA, use rgba[..., :3]."
    if len(shape) == 3 and shape[0] == 3:
        return " If its channels come first, use np.moveaxis(array, 0, -1) or permute(1, 2, 0)."
    return ""


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__") or hasattr(value, "__array_interface__")


def is_one_picture(value: Any) -> bool:
    """Tells a picture from a stack of them, without reading a stack that is on disk."""
    if getattr(getattr(value, "dtype", None), "hasobject", False):
        return False
    return _is_array(value) and len(getattr(value, "shape", ())) < 4


def copy_each(frames: Any) -> Iterator[np.ndarray]:
    """Checks now that `frames` can be iterated over, and checks each frame as it is taken."""
    problem = f"frames is of type {type(frames).__name__}. Give an iterable of RGB arrays."
    if isinstance(frames, str | bytes | Mapping):
        raise InputError(problem)
    try:
        numbered = enumerate(frames)
    except TypeError:
        raise InputError(problem) from None
    return (copy_rgb(frame, f"Frame {number}") for number, frame in numbered)
