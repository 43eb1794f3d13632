"""The arguments of `orveil adapt`, validated before PyTorch or any model is loaded."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orveil.adaptation import frame_dataset, reviewer_labels
from orveil.core.errors import InputError
from orveil.core.labels import TrainingLabels
from orveil.core.records import Camera
from orveil.core.settings import AdaptSettings, ModelSettings, RunSettings
from orveil.io.formats import replay_labels
from orveil.models import site_store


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
        count = frame_dataset.count_clips(cameras)
        labelled = [item for file in files for item in replay_labels.read(file)]
        reviewed = reviewer_labels.load_reviewed_cameras(corrections or [])
        return AdaptRequest(
            cameras, output, work, training, count, files, labelled, reviewed, started, student,
            settings.models,
        )  # fmt: skip

    def elapsed(self) -> float:
        return time.monotonic() - self.started
