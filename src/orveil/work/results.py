"""Everything that a work folder holds about one camera."""

from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
from pydantic import ValidationError

from orveil.core.errors import InputError
from orveil.core.files import written_whole
from orveil.core.records import Record, Ties
from orveil.core.tables import Frames
from orveil.work.chunks import Chunks
from orveil.work.manifest import CameraWork

_TIES = "ties.json"
_Stored = TypeVar("_Stored", bound=Record)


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
            moved = work / entry.nearby
            self.camera = self.camera.moved_to(
                moved.parent.resolve() / moved.name if moved.is_file() else moved.resolve()
            )
        self.keys, self.root = entry.results, work / "results"
        self._stages = {name: Chunks(self.root / name / key) for name, key in self.keys.items()}
        self._chunk_seconds = chunk_seconds
        self._timeline_path = self["frames"].folder / "timeline.json"

    def __getitem__(self, stage: str) -> Chunks:
        return self._stages[stage]

    def __contains__(self, stage: str) -> bool:
        return stage in self._stages

    @property
    def is_legacy(self) -> bool:
        """Whether it was analysed before version 3, and so keeps the older rules for covers."""
        return "detections" not in self

    @property
    def close_looks(self) -> Chunks:
        """The poses and the heads in their boxes, with those of any second look."""
        return self["people" if "people" in self else "poses"]

    def span(self, chunk: int) -> tuple[float, float]:
        return chunk * self._chunk_seconds, (chunk + 1) * self._chunk_seconds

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
        return _read(self._timeline_path, Timeline)

    def save_timeline(self, timeline: Timeline) -> None:
        _write(self._timeline_path, timeline)

    @property
    def ties(self) -> Ties | None:
        """None if the cameras have not been joined."""
        if "linked" in self and (path := self["linked"].folder / _TIES).is_file():
            return _read(path, Ties)
        return None

    def save_ties(self, ties: Ties) -> None:
        _write(self["linked"].folder / _TIES, ties)

    def complete(self, *stages: str) -> bool:
        """Whether these stages, or else all of them, have every chunk."""
        return self._timeline_path.is_file() and not any(
            self[stage].missing(self.timeline.chunks) for stage in stages or self._stages
        )


def _read(path: Path, kind: type[_Stored]) -> _Stored:
    try:
        return kind.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(
            f"{path}: damaged. Delete this file and run the analysis again."
        ) from error


def _write(path: Path, record: Record) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with written_whole(path) as file:
        file.write(record.model_dump_json(indent=1).encode())
