"""The training labels of one image, for the built-in network."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from orveil.core import boxes, skeleton
from orveil.core.labels import ABSENT, PRESENT, UNKNOWN, unknown_points

# Bits of `Annotations.unknown`: the classes that the loss ignores in a region.
HEADS, PEOPLE, KEYPOINTS = 1, 2, 4


@dataclass(frozen=True)
class ObjectLabels:
    """The labels of heads or of people, one row each."""

    box: np.ndarray
    exact: np.ndarray  # how far the box can be trusted, from 0 to 1
    points: np.ndarray  # (x, y, state) for each of `skeleton.NAMES`
    face: np.ndarray  # a head's face box, or NaN
    has_face: np.ndarray  # a state, as for a point

    @classmethod
    def from_boxes(
        cls, box: Any = (), exact: float = 1.0, points: Any = None, face: Any = None
    ) -> Self:
        box = np.reshape(box, (-1, 4)).astype(float)
        count = len(box)
        points = unknown_points(count) if points is None else points
        return cls(
            box,
            np.full(count, exact),
            np.reshape(points, (count, len(skeleton.NAMES), 3)).astype(float),
            np.full((count, 4), np.nan) if face is None else np.reshape(face, (-1, 4)),
            np.full(count, UNKNOWN if face is None else PRESENT),
        )

    def __len__(self) -> int:
        return len(self.box)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(**{name: values[rows] for name, values in vars(self).items()})

    def __add__(self, other: Self) -> Self:
        both = (np.concatenate([vars(o)[f.name] for o in (self, other)]) for f in fields(self))
        return type(self)(*both)

    def transform(self, matrix: np.ndarray, is_round: bool) -> Self:
        """Applies a 2 x 3 affine matrix. A round object's box does not grow when it rotates."""
        linear, shift = matrix[:, :2], matrix[:, 2]

        def warp(box: np.ndarray) -> np.ndarray:
            size = boxes.sizes(box)
            ellipse, rectangle = np.sqrt(size**2 @ linear.T**2), size @ np.abs(linear).T
            size = ellipse if is_round else (ellipse + rectangle) / 2
            return boxes.from_centres(boxes.centres(box) @ linear.T + shift, size)

        points = self.points[:, skeleton.MIRRORED] if np.linalg.det(linear) < 0 else self.points
        points = np.dstack([points[..., :2] @ linear.T + shift, points[..., 2]])
        return replace(self, box=warp(self.box), face=warp(self.face), points=points)

    def crop(self, width: int, height: int) -> Self:
        points = self.points.copy()
        outside = ~boxes.contains(np.array([0, 0, width, height]), points[..., :2])
        points[outside & (points[..., 2] == PRESENT), 2] = ABSENT
        box, face = (boxes.clip(one, width, height) for one in (self.box, self.face))
        return replace(self, box=box, face=face, points=points)


@dataclass(frozen=True)
class Annotations:
    """The heads and people in one image, with its ignore regions and hard negatives.

    `unknown`: rows of (x1, y1, x2, y2, bits), the ignore regions.
    `limbs`: rows of (x1, y1, x2, y2, thickness), lines that are not heads even in such a region.
    """

    heads: ObjectLabels = field(default_factory=ObjectLabels.from_boxes)
    people: ObjectLabels = field(default_factory=ObjectLabels.from_boxes)
    unknown: np.ndarray = field(default_factory=lambda: np.empty((0, 5)))
    limbs: np.ndarray = field(default_factory=lambda: np.empty((0, 5)))

    def with_unknown(self, box: np.ndarray, bits: int) -> Self:
        box = np.reshape(box, (-1, 4))
        rows = np.column_stack([box, np.full(len(box), bits)])
        return replace(self, unknown=np.concatenate([self.unknown, rows]))
