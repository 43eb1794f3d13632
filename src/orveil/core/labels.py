"""Labels: the people in a label file, and the training labels of one picture."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from orveil.core import boxes, skeleton

UNSEEN = np.full((3, 2), np.nan)  # a face with no visible points
UNKNOWN, ABSENT, PRESENT = -1, 0, 1  # the third value of a keypoint
_EVERYWHERE = 1e5  # px


@dataclass(frozen=True)
class Instance:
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
class FaceLabel:
    """A face that should be hidden. With `points`, (n, 2), its `box` is only their bounds."""

    box: np.ndarray
    points: np.ndarray | None = None

    @staticmethod
    def of_person(person: Instance) -> "FaceLabel | None":
        """Returns the face that a person's points give, if an eye is in view."""
        if person.ignored or person.face is None or np.isnan(person.face[:2]).all():
            return None
        points = person.face[~np.isnan(person.face).any(axis=1)]
        return FaceLabel(boxes.bounds(points), points)


@dataclass(frozen=True)
class LabelFile:
    """The instances of each picture, by name. `has_chins`: whether the format can hold chins.

    `faces` has each picture's faces, or is empty if the file says nothing of faces. `only_faces`:
    it holds no bodies, and any instances are the faces again.
    """

    pictures: dict[str, list[Instance]] = field(default_factory=dict)
    has_chins: bool = True
    faces: dict[str, list[FaceLabel]] = field(default_factory=dict)
    only_faces: bool = False


@dataclass(frozen=True)
class FaceBoxFile:
    """The faces in each labelled frame, by camera and frame number."""

    cameras: dict[str, dict[int, list[FaceLabel]]]


def stack_boxes(instances: Iterable[Instance]) -> np.ndarray:
    return np.reshape([instance.box for instance in instances], (-1, 4)).astype(float)


@dataclass(frozen=True)
class BoxLabels:
    """The `sure` and the ignored `unknown` boxes, each (n, 4). The rest is background."""

    sure: np.ndarray
    unknown: np.ndarray

    @staticmethod
    def unlabelled() -> "BoxLabels":
        return BoxLabels(np.empty((0, 4)), _EVERYWHERE * np.array([[-1.0, -1, 1, 1]]))

    @property
    def labelled(self) -> bool:
        return not (boxes.sizes(self.unknown) >= _EVERYWHERE / 100).any()

    def with_unknown(self, rows: np.ndarray) -> "BoxLabels":
        """Returns a copy in which the sure boxes picked by the mask `rows` are unknown."""
        return BoxLabels(self.sure[~rows], np.concatenate([self.unknown, self.sure[rows]]))


@dataclass(frozen=True)
class TrainingLabels:
    """One picture's labels. `points`: (x, y, state) of `skeleton.NAMES` for each sure body."""

    bodies: BoxLabels = field(default_factory=BoxLabels.unlabelled)
    heads: BoxLabels = field(default_factory=BoxLabels.unlabelled)
    points: np.ndarray = field(default_factory=lambda: unknown_points(0))

    def with_unknown(self, bodies: np.ndarray, heads: np.ndarray) -> "TrainingLabels":
        new_bodies, new_heads = self.bodies.with_unknown(bodies), self.heads.with_unknown(heads)
        return TrainingLabels(new_bodies, new_heads, self.points[~bodies])

    def scaled(self, factor: float) -> "TrainingLabels":
        both = self.bodies, self.heads
        bodies, heads = (BoxLabels(b.sure * factor, b.unknown * factor) for b in both)
        return TrainingLabels(bodies, heads, self.points * (factor, factor, 1))

    def faces(self) -> np.ndarray:
        """Returns each sure head's eyes and chin, (heads, 3, 3), if it is on exactly one body."""
        centre = self.points[:, skeleton.HEAD_CENTRE]
        hits = boxes.contains(self.heads.sure[:, None], centre[:, :2]) & (centre[:, 2] == PRESENT)
        faces = unknown_points(len(hits))[:, skeleton.FACE]
        for head, body in zip(*np.nonzero(hits & (hits.sum(axis=1) == 1)[:, None]), strict=True):
            faces[head] = self.points[body, skeleton.FACE]
        return faces


def unknown_points(count: int) -> np.ndarray:
    return np.tile([0.0, 0.0, UNKNOWN], (count, len(skeleton.NAMES), 1))
