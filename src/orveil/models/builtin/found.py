"""What the built-in network finds in one picture."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from orveil.core import skeleton

HEAD, FACE, PERSON = range(3)


@dataclass(frozen=True)
class Found:
    """Detections as parallel arrays, with raw scores. `kind`: HEAD, FACE or PERSON.

    `points`: (x, y, score) for each of `skeleton.NAMES`. `head`, `head_score`: the head that a row
    belongs to. A face's `score` is the chance that its head shows a face. A person whose head was
    not found has a head-sized guess with a score of 0, and the score of the point `head_centre` is
    the chance that it shows.
    """

    kind: np.ndarray
    box: np.ndarray
    score: np.ndarray
    points: np.ndarray
    head: np.ndarray
    head_score: np.ndarray

    @classmethod
    def of(cls, kind: int, box: np.ndarray, score: np.ndarray, points: Any = None) -> Self:
        """Each row is its own head."""
        points = np.zeros((len(box), len(skeleton.NAMES), 3)) if points is None else points
        return cls(np.full(len(box), kind), box, score, points, box.copy(), score.copy())

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        every = [cls.of(HEAD, np.empty((0, 4)), np.empty(0)), *parts]
        return cls(*(np.concatenate([vars(one)[f.name] for one in every]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.kind)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(**{name: values[rows] for name, values in vars(self).items()})

    def only(self, kind: int) -> Self:
        return self[self.kind == kind]

    def moved(self, scale: np.ndarray, shift: np.ndarray) -> Self:
        """Every position becomes `position * scale + shift`, with both as (x, y)."""
        box, head = (b * np.tile(scale, 2) + np.tile(shift, 2) for b in (self.box, self.head))
        points = self.points * (*scale, 1) + (*shift, 0)
        return replace(self, box=box, head=head, points=points)
