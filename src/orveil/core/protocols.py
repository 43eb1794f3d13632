"""The interfaces through which the stages call models, and their inputs and outputs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from orveil.core.records import ModelRecord
from orveil.core.tables import Detections, Faces, Poses, Tracks


@dataclass(frozen=True)
class Frame:
    """An upright `rgb` frame, (height, width, 3) bytes. `time`: seconds since the first frame.

    Frames of one camera that are close in time may share a `cache`, in which the models keep what
    they can reuse where the picture has not changed. One thread at a time may use it.
    """

    number: int
    time: float
    rgb: np.ndarray
    cache: dict | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Findings:
    """The detections of one pass over some frames, by class. The `poses` are not yet tracked."""

    poses: Poses = field(default_factory=Poses.empty)
    heads: Detections = field(default_factory=Detections.empty)
    faces: Faces = field(default_factory=Faces.empty)

    @staticmethod
    def join(parts: Iterable["Findings"]) -> "Findings":
        """Concatenates the parts and sorts each table by frame."""
        every = [Findings(), *parts]
        tables = (
            type(table).join(vars(part)[name] for part in every)
            for name, table in vars(every[0]).items()
        )
        return Findings(*(table[np.argsort(table.frame, kind="stable")] for table in tables))

    def of_frames(self, numbers: list[int]) -> "Findings":
        return Findings(*(table.of_frames(numbers) for table in vars(self).values()))


class Models(Protocol):
    """The models of a run. Scores are on the scale of `tables.LOW_SCORE` and `HIGH_SCORE`."""

    @property
    def models(self) -> dict[str, ModelRecord]:
        """The model records by role: "bodies", "features", "heads" and "keypoints".

        Where the user named them, also "pose", "appearance", and "prompted" for heads or faces.
        """

    @property
    def notices(self) -> list[str]: ...

    def detect(self, frames: Iterable[Frame]) -> Findings:
        """Detects people, heads and faces in one pass over each frame."""

    def detect_bodies(self, frame: Frame) -> Detections | None:
        """Runs the separate body detector, or returns None if `detect` supplies the bodies."""

    def search_heads(
        self, frame: Frame, smallest: float, where: np.ndarray | None = None,
        only_finer: bool = False,
    ) -> Detections:  # fmt: skip
        """Finds heads from `smallest` pixels across: anywhere, or at least in the boxes `where`.

        `only_finer` skips the work that `detect` already does.
        """

    def search_rotated(
        self, frame: Frame, window: np.ndarray, turns: Sequence[int]
    ) -> list[Detections]:
        """Returns the heads in a square `window`, as seen after each number of quarter turns."""

    def estimate_poses(self, frame: Frame, bodies: Tracks) -> tuple[Poses, Detections]:
        """Runs the crop pass, which returns each body's pose and every head in its box."""

    def refine_poses(self, frame: Frame, poses: Poses) -> Poses:
        """Returns the poses with the keypoints of the separate pose model, if there is one."""

    def embed(self, frame: Frame, bodies: Tracks) -> np.ndarray:
        """Returns a unit vector of `tables.EMBEDDING_SIZE` numbers for each body."""


class ContentDetectors(Protocol):
    """The models of all else that identifies, by role: "text", "screens", "speech" and "scope"."""

    def record(self, role: str) -> ModelRecord: ...

    def __getitem__(self, role: str) -> Any:
        """Returns a role's model. Its scores are on the scale of `tables.LOW_SCORE` as well."""


class Site(Protocol):
    """Models adapted to some cameras. The `teacher` takes over where the student is unsure."""

    record: ModelRecord
    teacher: Models
    has_student: bool

    def knows_camera(self, frame: Frame) -> bool:
        """Returns whether the frame is from one of the cameras that the site was adapted to."""

    def run_student(self, frame: Frame) -> tuple[Poses, Detections]:
        """Returns the student's untracked bodies and all its heads."""
