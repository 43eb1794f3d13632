"""Everything that a work folder holds about one camera."""

from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from orveil.core.errors import InputError
from orveil.core.files import written_whole
from orveil.core.records import Record
from orveil.core.tables import Frames
from orveil.work.chunks import Chunks
from orveil.work.manifest import CameraWork


class Timeline(Record):
    """What reading a camera to its end showed. `seconds` is the last frame's time."""

    chunks: int
    frames: int
    keyframes: int
    seconds: float
    notices: list[str]


class Results:
    def __init__(self, work: Path, entry: CameraWork, chunk_seconds: float) -> None:
        self.camera, self.sha256 = entry.camera, entry.sha256
        if not self.camera.path.exists() and entry.nearby and (work / entry.nearby).exists():
            self.camera = self.camera.model_copy(update={"path": (work / entry.nearby).resolve()})
        root = work / "results"
        self._stages = {name: Chunks(root / name / key) for name, key in entry.results.items()}
        self._chunk_seconds = chunk_seconds
        self._timeline_path = self["frames"].folder / "timeline.json"

    def __getitem__(self, stage: str) -> Chunks:
        return self._stages[stage]

    def chunk_at(self, time: float | np.ndarray) -> np.ndarray:
        return np.floor_divide(time, self._chunk_seconds).astype(int)

    def around(self, chunk: int) -> range:
        """A chunk with its neighbours: the context for anything that reaches through time."""
        return range(max(0, chunk - 1), min(chunk + 2, self.timeline.chunks))

    def keyframes(self, chunks: int | range) -> Frames:
        frames = self["frames"].read(chunks, "frames", Frames)
        return frames[frames.key]

    @cached_property
    def timeline(self) -> Timeline:
        try:
            return Timeline.model_validate_json(self._timeline_path.read_bytes())
        except ValidationError as error:
            raise InputError(
                f"{self._timeline_path}: damaged. Delete this file and run the analysis again."
            ) from error

    def save_timeline(self, timeline: Timeline) -> None:
        with written_whole(self._timeline_path) as file:
            file.write(timeline.model_dump_json(indent=1).encode())

    def complete(self, *stages: str) -> bool:
        """Whether these stages, or else all of them, have every chunk."""
        return self._timeline_path.is_file() and not any(
            self[stage].missing(self.timeline.chunks) for stage in stages or self._stages
        )
