"""A network as the rest of orveil knows it, whatever runs it."""

from collections.abc import Callable

import numpy as np

from orveil.core.errors import OrveilError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

Network = Callable[..., list[np.ndarray]]
"""Arrays in, arrays out, each with a row for every picture. Any thread may call it."""


def finite(output: np.ndarray) -> np.ndarray:
    """A network's output. NaN passes no threshold, so it would read as "nobody here"."""
    if not np.isfinite(output).all():
        raise OrveilError("A network gave invalid numbers. Check its weights, or try --device cpu.")
    return output
