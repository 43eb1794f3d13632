"""A frame in the form in which it will be stored, so that painting shifts no other pixel."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Plane:
    """`step`: frame pixels for each of this plane's, each way. `ink`: the fill colour's value."""

    pixels: np.ndarray
    step: int
    ink: int | tuple[int, ...]


Painter = Callable[[list[Plane]], None]
"""Called once for every frame, in order. It changes the planes in place."""
