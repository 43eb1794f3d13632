"""What a student sees in one picture."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

RESNET = "resnet18"  # the default kind
STRIDE = 32  # a student's input is a multiple of this


@dataclass(frozen=True)
class Glance:
    """In the pixels of the input, with raw scores.

    `head_at`: where each body's head should be. `faces`: (heads, 3, 3), eyes and chin with scores.
    """

    bodies: np.ndarray
    body_scores: np.ndarray
    head_at: np.ndarray
    heads: np.ndarray
    head_scores: np.ndarray
    faces: np.ndarray


Glancer = Callable[[np.ndarray], Glance]
