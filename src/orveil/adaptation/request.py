"""The arguments of `orveil adapt`, validated before PyTorch or any model is loaded."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orveil.adaptation import frame_dataset, reviewer_labels
from orveil.core.errors import InputError
from orveil.core.labels import TrainingLabels
from orveil.core.records import Camera, Role
from orveil.core.settings import AdaptSettings, ModelSettings, RunSettings
from orveil.io.formats import replay_labels
from orveil.models import site_store

log = logging.getLogger("orveil")


@dataclass(frozen=True)
class AdaptRequest:
    """The validated arguments. `clips` is the number of clips in the footage."""

    cameras: Sequence[Camera]
    output: Path
    work: Path
    training: AdaptSettings
    clips: int
    replay_files: list[Path]
    replay: list[tuple[Path, TrainingLabels]]
    corrections: list[reviewer_labels.ReviewedCamera]
    started: float
    student: str | None
    models: ModelSettings

    @staticmethod
    def create(
        cameras: Sequence[Camera], output: Path, settings: RunSettings, training: AdaptSettings,
        student: str | None = None, replay: list[Path] | None = None,
        corrections: list[Path] | None = None,
    ) -> "AdaptRequest":  # fmt: skip
        """Checks the folders, and reads the replay sets and the corrections."""
        started, work, files = time.monotonic(), settings.work_for(output), replay or []
        first, second = work.resolve(), output.resolve()
        if first.is_relative_to(second) or second.is_relative_to(first):
            raise InputError(f"{work}: the work folder and the site must lie apart. Change --work.")
        site_store.check_replaceable(output)
        cameras = _room_cameras(reviewer_labels.with_stored_roles(cameras, corrections or []))
        count = frame_dataset.count_clips(cameras)
        labelled = [item for file in files for item in replay_labels.read(file)]
        reviewed = reviewer_labels.load_reviewed_cameras(corrections or [])
        return AdaptRequest(
            cameras, output, work, training, count, files, labelled, reviewed, started, student,
            settings.models,
        )  # fmt: skip

    def elapsed(self) -> float:
        return time.monotonic() - self.started


def _room_cameras(cameras: Sequence[Camera]) -> list[Camera]:
    """Leaves out monitors and endoscopes, whose dials and organs would be learned as heads."""
    in_room = [camera for camera in cameras if camera.role is Role.ROOM]
    if not in_room:
        raise InputError(
            f"{cameras[0].path}: its role is {cameras[0].role}, and a site learns only from the "
            "room. Give a camera of the room."
        )
    for camera in cameras:
        if camera.role is not Role.ROOM:
            log.warning(
                "%s: its role is %s, so it is left out of training.", camera.name, camera.role
            )
    return in_room
