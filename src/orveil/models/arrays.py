"""The NumPy interface of a network, which is the same for every runtime."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from orveil.core.errors import OrveilError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

Network = Callable[..., list[np.ndarray]]
"""Maps input arrays to output arrays, each with a row for every image. Any thread may call it."""


def check_finite(output: np.ndarray) -> np.ndarray:
    """Raises on non-finite output: NaN passes no threshold, so it would read as "nobody here"."""
    if not np.isfinite(output).all():
        raise OrveilError("A network gave invalid numbers. Check its weights, or try --device cpu.")
    return output


NetworkKind = Literal[
    "network", "features", "heads", "keypoints", "bodies", "objects", "student", "scope"
]


@dataclass(frozen=True)
class Weights:
    """Identifies a network's weights. `int8` is set only where int8 accuracy has been measured."""

    kind: NetworkKind
    path: Path
    sha256: str
    int8: bool = False
    base: Path = Path()  # the backbone's folder


class ConversionError(Exception):
    """The network works in PyTorch, but not in ONNX Runtime."""
