"""One picture on its way to the networks, and the one door through which stages reach them."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from orveil.core.records import ModelRecord
from orveil.core.tables import Detections, Poses, Tracks


@dataclass(frozen=True)
class Frame:
    """`rgb`: (height, width, 3) bytes, upright. `time`: seconds since the camera's first frame."""

    number: int
    time: float
    rgb: np.ndarray


class Perception(Protocol):
    """Scores are on the common scale of `tables.LOW_SCORE` and `tables.HIGH_SCORE`."""

    @property
    def models(self) -> dict[str, ModelRecord]:
        """By role: "bodies", "features", "heads" and "keypoints".

        Where the user named them, also "pose", "appearance", and "prompted" for heads or faces.
        """

    @property
    def notices(self) -> list[str]: ...

    def bodies(self, frame: Frame) -> Detections: ...

    def heads(self, frame: Frame, smallest: float, where: np.ndarray | None = None) -> Detections:
        """Heads from `smallest` pixels across: anywhere, or at least all in the boxes `where`."""

    def look(self, frame: Frame, bodies: Tracks) -> tuple[Poses, Detections]:
        """A close look at each body: its pose, and every head seen in its box."""

    def appearance(self, frame: Frame, bodies: Tracks) -> np.ndarray:
        """A unit vector of `tables.APPEARANCE` numbers for each body."""


class Site(Protocol):
    """Models adapted to some cameras. `large`: those that the student's doubts go to."""

    record: ModelRecord
    large: Perception
    has_student: bool

    def knows(self, frame: Frame) -> bool:
        """Whether it shows one of the views that were adapted to."""

    def glance(self, frame: Frame) -> tuple[Poses, Detections]:
        """The student's bodies, untracked, and all its heads."""
