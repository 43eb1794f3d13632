"""One picture on its way to the networks, and the one door through which stages reach them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from orveil.core.records import ModelRecord
from orveil.core.tables import Detections, Faces, Poses, Tracks


@dataclass(frozen=True)
class Frame:
    """`rgb`: (height, width, 3) bytes, upright. `time`: seconds since the camera's first frame."""

    number: int
    time: float
    rgb: np.ndarray


@dataclass(frozen=True)
class Findings:
    """What one pass finds in some frames, by class. The `poses` are not yet tracked."""

    poses: Poses = field(default_factory=Poses.empty)
    heads: Detections = field(default_factory=Detections.empty)
    faces: Faces = field(default_factory=Faces.empty)

    @staticmethod
    def join(parts: Iterable["Findings"]) -> "Findings":
        """In order of frame."""
        every = [Findings(), *parts]
        tables = (
            type(table).join(vars(part)[name] for part in every)
            for name, table in vars(every[0]).items()
        )
        return Findings(*(table[np.argsort(table.frame, kind="stable")] for table in tables))

    def of_frames(self, numbers: list[int]) -> "Findings":
        return Findings(*(table.of_frames(numbers) for table in vars(self).values()))


class Perception(Protocol):
    """Scores are on the common scale of `tables.LOW_SCORE` and `tables.HIGH_SCORE`."""

    @property
    def models(self) -> dict[str, ModelRecord]:
        """By role: "bodies", "features", "heads" and "keypoints".

        Where the user named them, also "pose", "appearance", and "prompted" for heads or faces.
        """

    @property
    def notices(self) -> list[str]: ...

    def detect(self, frames: Iterable[Frame]) -> Findings:
        """People, heads and faces, in one pass over each frame."""

    def bodies(self, frame: Frame) -> Detections | None:
        """Those of a separate detector. None if the people of `detect` are the bodies."""

    def heads(
        self, frame: Frame, smallest: float, where: np.ndarray | None = None,
        only_finer: bool = False,
    ) -> Detections:  # fmt: skip
        """Heads from `smallest` pixels across: anywhere, or at least all in the boxes `where`.

        `only_finer`: without repeating what `detect` does.
        """

    def look(self, frame: Frame, bodies: Tracks) -> tuple[Poses, Detections]:
        """A second, closer look at each body: its pose, and every head seen in its box."""

    def posed(self, frame: Frame, poses: Poses) -> Poses:
        """With the points of a separate pose model, if there is one."""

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
