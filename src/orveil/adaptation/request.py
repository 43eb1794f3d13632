"""What the user asked of `adapt`, checked before any model is loaded."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orveil.adaptation import clips, reviewed
from orveil.core.errors import InputError
from orveil.core.examples import Labels
from orveil.core.records import Camera
from orveil.core.settings import Training, checked
from orveil.formats import replay
from orveil.site import stored


@dataclass(frozen=True)
class Request:
    """`clips`: how many the footage has."""

    cameras: Sequence[Camera]
    output: Path
    work: Path
    training: Training
    clips: int
    replay_files: list[Path]
    replay: list[tuple[Path, Labels]]
    corrections: list[reviewed.Reviewed]
    started: float
    student: str | None
    detector: str | None
    pose: str | None
    device: str | None

    @staticmethod
    def of(cameras: Sequence[Camera], given: Mapping[str, Any]) -> "Request":
        """From the parameters of the command."""
        started, output = time.monotonic(), Path(given["output"])
        work = Path(given.get("work") or f"{output.resolve()}.work")
        if work.resolve().is_relative_to(output.resolve()) or output.resolve().is_relative_to(
            work.resolve()
        ):
            raise InputError(f"{work}: the work folder and the site must lie apart. Change --work.")
        training = checked(Training, **{name: given.get(name) for name in Training.model_fields})
        stored.check_free(output)
        files = list(given.get("replay") or [])
        names = {name: given.get(name) for name in ("student", "detector", "pose", "device")}
        count = clips.count_in(cameras)
        labelled = [one for file in files for one in replay.read(file)]
        corrections = reviewed.cameras_in(given.get("corrections") or [])
        return Request(
            cameras, output, work, training, count, files, labelled, corrections, started, **names
        )

    def seconds_so_far(self) -> float:
        return time.monotonic() - self.started
