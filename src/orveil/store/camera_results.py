"""One camera's stored stage results, as a file of tables for each chunk of time."""

import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import TypeVar
from zipfile import BadZipFile

import numpy as np
from pydantic import ValidationError

from orveil.core.errors import InputError
from orveil.core.files import atomic_write
from orveil.core.interpolation import KeyframeTracks
from orveil.core.records import CameraSync, Record
from orveil.core.tables import OPTIONAL_COLUMNS, Frames, People, Scores, Table, Tracks
from orveil.core.timing import Spans
from orveil.store.documents import CameraEntry
from orveil.tracking import tracker

CONTENT_STAGES = ("scope", "text", "screens", "speech")
_SPAN_STAGES = ("scope", "speech")  # these also store the spans that their scores lead to
_SYNC_FILE, _SPANS_FILE = "ties.json", "spans.json"
_Rows = TypeVar("_Rows", bound=Table)
_RecordT = TypeVar("_RecordT", bound=Record)

# NumPy parses each header with `ast`, which is not safe in threads in some releases of Python 3.11.
_READING = Lock()
if hasattr(os, "register_at_fork"):
    _release = _READING.release
    os.register_at_fork(before=_READING.acquire, after_in_parent=_release, after_in_child=_release)


class ChunkStore:
    """Stores one stage's tables by chunk. Each is written once, atomically, in any order."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def drafts(self) -> "ChunkStore":
        """Holds chunks that still await what the chunks before them add."""
        return ChunkStore(self.folder / "drafts")

    def _path(self, chunk: int) -> Path:
        return self.folder / f"{chunk:06}.npz"

    def has(self, chunk: int) -> bool:
        return self._path(chunk).is_file()

    def missing(self, count: int) -> list[int]:
        names = set(os.listdir(self.folder)) if self.folder.is_dir() else set()  # noqa: PTH208
        return [chunk for chunk in range(count) if f"{chunk:06}.npz" not in names]

    def write(self, chunk: int, **tables: Table) -> None:
        arrays = {
            f"{name}.{column}": values
            for name, table in tables.items()
            for column, values in table.columns().items()
            if column not in OPTIONAL_COLUMNS or values.any()
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        with atomic_write(self._path(chunk)) as file:
            np.savez_compressed(file, allow_pickle=False, **arrays)

    def read(self, chunks: int | Iterable[int], name: str, kind: type[_Rows]) -> _Rows:
        """Returns the table `name` from one chunk, or concatenated from several."""
        wanted = [chunks] if isinstance(chunks, int) else chunks
        return kind.join(self._read(chunk, name, kind) for chunk in wanted)

    def read_optional(self, chunk: int, name: str, kind: type[_Rows]) -> _Rows | None:
        """Returns a table that older work folders lack, or None."""
        with _open_npz(self._path(chunk)) as arrays:
            columns = _table_columns(arrays, name)
            return kind.of(columns) if columns else None

    def _read(self, chunk: int, name: str, kind: type[_Rows]) -> _Rows:
        with _open_npz(self._path(chunk)) as arrays:
            return kind.of(_table_columns(arrays, name))


def _table_columns(arrays: Mapping[str, np.ndarray], table: str) -> dict[str, np.ndarray]:
    prefix = f"{table}."
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


@contextmanager
def _open_npz(path: Path) -> Iterator[Mapping[str, np.ndarray]]:
    try:
        with _READING, np.load(path, allow_pickle=False) as arrays:
            yield arrays
    except (BadZipFile, EOFError, KeyError, ValueError, zlib.error) as error:
        raise InputError(
            f"{path}: damaged. Delete this file and run the analysis again, which redoes it."
        ) from error


class Timeline(Record):
    """The totals from decoding a camera to its end. `seconds` is the last frame's time."""

    chunks: int
    frames: int
    keyframes: int
    seconds: float
    notices: list[str]

    @property
    def frame_seconds(self) -> float:
        """The mean time from one frame to the next."""
        return self.seconds / max(self.frames - 1, 1)


class _StoredSpans(Record):
    spans: tuple[tuple[float, float], ...]


class CameraResults:
    """A camera with its current results. Index it by a stage's name to get a `ChunkStore`."""

    def __init__(self, work: Path, entry: CameraEntry, chunk_seconds: float) -> None:
        self.camera, self.sha256 = entry.camera, entry.sha256
        if not self.camera.path.exists() and entry.nearby and (work / entry.nearby).exists():
            moved = work / entry.nearby
            source = moved.parent.resolve() / moved.name if moved.is_file() else moved.resolve()
            self.camera = self.camera.moved_to(source)
        self.keys, self.root = entry.results, work / "results"
        self.role_key, self.cover_rules = entry.role_key, entry.cover_rules
        self._stages = {name: ChunkStore(self.root / name / key) for name, key in self.keys.items()}
        self._chunk_seconds = chunk_seconds
        self._timeline_path = self["frames"].folder / "timeline.json"
        self._spans: dict[str, Spans] = {}

    def __getitem__(self, stage: str) -> ChunkStore:
        return self._stages[stage]

    def __contains__(self, stage: str) -> bool:
        return stage in self._stages

    @property
    def is_legacy(self) -> bool:
        """Whether it was analysed before version 3, and so keeps the older rules for covers."""
        return "detections" not in self

    @property
    def crop_pass(self) -> ChunkStore:
        """The store of poses and of heads within body boxes, including the crop pass's."""
        return self["people" if "people" in self else "poses"]

    def span(self, chunk: int) -> tuple[float, float]:
        return chunk * self._chunk_seconds, (chunk + 1) * self._chunk_seconds

    def chunk_at(self, time: float | np.ndarray) -> np.ndarray:
        return np.floor_divide(time, self._chunk_seconds).astype(int)

    def window(self, chunk: int) -> range:
        """Returns a chunk and its neighbours, the context for any step that spans time."""
        return range(max(0, chunk - 1), min(chunk + 2, self.timeline.chunks))

    def keyframes(self, chunks: int | range) -> Frames:
        frames = self["frames"].read(chunks, "frames", Frames)
        return frames[frames.key]

    @cached_property
    def timeline(self) -> Timeline:
        return _read_record(self._timeline_path, Timeline)

    def save_timeline(self, timeline: Timeline) -> None:
        _write_record(self._timeline_path, timeline)

    @property
    def sync(self) -> CameraSync | None:
        """The camera sync, or None if cross-view association has not run."""
        if "linked" in self and (path := self["linked"].folder / _SYNC_FILE).is_file():
            return _read_record(path, CameraSync)
        return None

    def save_sync(self, sync: CameraSync) -> None:
        _write_record(self["linked"].folder / _SYNC_FILE, sync)

    def scores(self, stage: str) -> Iterator[Scores]:
        return (self[stage].read(chunk, "rows", Scores) for chunk in range(self.timeline.chunks))

    def spans(self, stage: str) -> Spans:
        """Returns the spans that "scope" blacks out or "speech" silences: none, if it is off."""
        if stage in self and stage not in self._spans:
            stored = _read_record(self[stage].folder / _SPANS_FILE, _StoredSpans)
            self._spans[stage] = Spans(stored.spans)
        return self._spans.get(stage, Spans())

    def save_spans(self, stage: str, spans: Spans) -> None:
        _write_record(self[stage].folder / _SPANS_FILE, _StoredSpans(spans=spans.spans))

    def is_complete(self, *stages: str) -> bool:
        """Returns whether these stages (by default, all) have every chunk."""
        names = stages or self._stages
        missing = (self[stage].missing(self.timeline.chunks) for stage in names)
        spans = [self[stage].folder / _SPANS_FILE for stage in names if stage in _SPAN_STAGES]
        return all(map(Path.is_file, [self._timeline_path, *spans])) and not any(missing)


def _read_record(path: Path, kind: type[_RecordT]) -> _RecordT:
    try:
        return kind.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(
            f"{path}: damaged. Delete this file and run the analysis again."
        ) from error


def _write_record(path: Path, record: Record) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(record.model_dump_json(indent=1).encode())


def interpolate_bodies(results: CameraResults, chunk: int) -> Tracks:
    """Returns the accepted bodies in every frame. After association, `track` is a person's id."""
    frames, window = results["frames"].read(chunk, "frames", Frames), results.window(chunk)
    if "people" in results:
        rows = results["people"].read(window, "people", People).by_person()
    else:
        rows = results["tracks"].read(window, "tracks", Tracks)
        if "forward" in results:
            bodies = tracker.interpolate_gaps(rows, frames)
            return bodies[bodies.accepted & (results.chunk_at(bodies.time) == chunk)]
        rows = rows[rows.accepted]
    bodies = KeyframeTracks(rows, results.keyframes(window)).at(frames.time)
    return Tracks.of(bodies.columns() | {"frame": frames.frame[bodies.frame]})
