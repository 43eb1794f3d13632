"""People in pictures, as a label file states them or as a tool found them."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

UNSEEN = np.full((3, 2), np.nan)


@dataclass(frozen=True)
class Figure:
    """One person in one picture. `box`: (x1, y1, x2, y2).

    `face`: (x, y) of both eyes and the chin, NaN where unseen; None if the source has no points.
    `person`: the same in every camera at one instant. `hard`: over two thirds hidden. Both are
    None if not stated. `ignored`: an area, such as a crowd, in which nothing is right or wrong.
    """

    box: np.ndarray
    score: float = 1.0
    face: np.ndarray | None = None
    person: str | None = None
    hard: bool | None = None
    ignored: bool = False


@dataclass(frozen=True)
class Labelled:
    """By the picture's name. `has_chins`: whether the format can state one."""

    pictures: dict[str, list[Figure]] = field(default_factory=dict)
    has_chins: bool = True


def stacked(figures: Iterable[Figure]) -> np.ndarray:
    """Their boxes, (n, 4)."""
    return np.reshape([figure.box for figure in figures], (-1, 4)).astype(float)
