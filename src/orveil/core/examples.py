"""What a network is taught of one picture."""

from dataclasses import dataclass, field

import numpy as np

from orveil.core import boxes, skeleton

UNKNOWN, ABSENT, PRESENT = -1, 0, 1  # the third value of a keypoint

_EVERYWHERE = 1e5  # px


@dataclass(frozen=True)
class Marks:
    """Boxes, (n, 4). In the `unknown` ones nothing is right or wrong. The rest is background."""

    sure: np.ndarray
    unknown: np.ndarray

    @staticmethod
    def unlabelled() -> "Marks":
        return Marks(np.empty((0, 4)), _EVERYWHERE * np.array([[-1.0, -1, 1, 1]]))

    @property
    def labelled(self) -> bool:
        return not (boxes.sizes(self.unknown) >= _EVERYWHERE / 100).any()

    def doubting(self, rows: np.ndarray) -> "Marks":
        """With these of the sure boxes, by a mask, made unknown."""
        return Marks(self.sure[~rows], np.concatenate([self.unknown, self.sure[rows]]))


@dataclass(frozen=True)
class Labels:
    """`points`: (x, y, state) of `skeleton.NAMES`, for each sure body."""

    bodies: Marks = field(default_factory=Marks.unlabelled)
    heads: Marks = field(default_factory=Marks.unlabelled)
    points: np.ndarray = field(default_factory=lambda: unknown_points(0))

    def doubting(self, bodies: np.ndarray, heads: np.ndarray) -> "Labels":
        return Labels(
            self.bodies.doubting(bodies), self.heads.doubting(heads), self.points[~bodies]
        )

    def scaled(self, factor: float) -> "Labels":
        bodies, heads = (
            Marks(m.sure * factor, m.unknown * factor) for m in (self.bodies, self.heads)
        )
        return Labels(bodies, heads, self.points * (factor, factor, 1))

    def faces(self) -> np.ndarray:
        """(heads, 3, 3): the eyes and chin of the one body, if any, that each sure head is on."""
        centre = self.points[:, skeleton.HEAD_CENTRE]
        owns = boxes.holds(self.heads.sure[:, None], centre[:, :2]) & (centre[:, 2] == PRESENT)
        faces = unknown_points(len(owns))[:, skeleton.FACE]
        for head, body in zip(*np.nonzero(owns & (owns.sum(axis=1) == 1)[:, None]), strict=True):
            faces[head] = self.points[body, skeleton.FACE]
        return faces


def unknown_points(count: int) -> np.ndarray:
    return np.tile([0.0, 0.0, UNKNOWN], (count, len(skeleton.NAMES), 1))
