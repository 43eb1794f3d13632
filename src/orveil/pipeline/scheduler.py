"""Decodes keyframes, hands them to worker threads in batches, and stores the results."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import cast

import numpy as np

from orveil.core.errors import InputError
from orveil.core.parallel import MAX_IN_FLIGHT, WORKERS, map_in_pool, side_by_side
from orveil.core.progress import Progress
from orveil.core.protocols import Models, Site
from orveil.core.records import Camera, ModelRecord, Role
from orveil.core.settings import AnalysisSettings
from orveil.core.tables import Frames, Table
from orveil.inference.first_pass import Keyframe
from orveil.io.media.decoding import LENGTH_TOLERANCE
from orveil.io.media.footage import open_footage
from orveil.io.media.frame_types import DecodedFrame
from orveil.pipeline.box_files import BoxFiles
from orveil.store.camera_results import CameraResults, ChunkStore

_MAX_BATCH_PIXELS = 80e6  # about 120 MB, as decoded

ChunkTask = tuple[CameraResults, int, Iterable[Keyframe]]
ChunkSource = Callable[[Progress], Iterator[ChunkTask]]  # decodes one camera
StageOutput = dict[str, dict[str, Table]]  # by stage and by name
BatchFunction = Callable[[list[Keyframe]], StageOutput]
_BatchResult = tuple[StageOutput, CameraResults, int, bool]  # with its chunk, and if it ends that


@dataclass
class Analysis:
    """The inputs that all stages share. `results` is filled once the cache keys are known."""

    cameras: Sequence[Camera]
    models: Models
    site: Site | None
    box_files: BoxFiles | None
    settings: AnalysisSettings
    progress: Progress
    results: list[CameraResults] = field(default_factory=list)

    @cached_property
    def records(self) -> dict[str, ModelRecord]:
        """Returns the models of this run, by role."""
        from_files = {"bodies": self.box_files.record()} if self.box_files else {}
        return self.models.models | from_files | ({"site": self.site.record} if self.site else {})

    def identify(self, *roles: str) -> list[object]:
        """Returns all that decides the results of the models in these roles."""
        records = ((role, self.records[role]) for role in roles if role in self.records)
        return [(m.sha256, m.low, m.high, m.name * (role == "prompted")) for role, m in records]

    @cached_property
    def room_cameras(self) -> list[Camera]:
        return [camera for camera in self.cameras if camera.role is Role.ROOM]

    def joins(self, camera: Camera) -> bool:
        """Returns whether this camera is associated with others."""
        return self.settings.cross_view and camera.role is Role.ROOM and len(self.room_cameras) > 1

    def imports_bodies(self, camera: Camera) -> bool:
        return bool(self.box_files) and camera.role is Role.ROOM

    def uses_every_frame(self, camera: Camera) -> bool:
        return self.settings.every_frame or (camera.kind != "video" and camera.fps is None)

    def scans_every_keyframe(self, camera: Camera) -> bool:
        """Returns whether the whole of every keyframe is searched for small heads."""
        return self.uses_every_frame(camera) or "prompted" in self.records

    def smallest_head(self, camera: Camera) -> float:
        return float(self.settings.smallest_head_in(camera))


def run_chunks(
    sources: list[ChunkSource],
    seconds: float,
    prepare: Callable[[CameraResults, int], BatchFunction],
    progress: Progress,
) -> None:
    """Runs the function that `prepare` gives for each chunk, on batches of up to `seconds`.

    The sources are decoded side by side, and their batches share one pool of workers.
    """
    in_flight = max(MAX_IN_FLIGHT // max(len(sources), 1), 2)

    def jobs(chunks: Iterable[ChunkTask]) -> Iterator[Callable[[], _BatchResult]]:
        for results, chunk, keys in chunks:
            work = prepare(results, chunk)
            max_size = _MAX_BATCH_PIXELS / results.camera.width / results.camera.height
            for batch, last in _batches(keys, seconds, max_size):
                yield partial(lambda w, p, *rest: (w(p), *rest), work, batch, results, chunk, last)

    def run(source: ChunkSource, progress: Progress) -> None:
        parts: list[StageOutput] = []
        for output, results, chunk, last in map_in_pool(
            pool, lambda job: job(), jobs(source(progress)), in_flight
        ):
            parts.append(output)
            if last:
                for stage, tables in output.items():
                    whole = {n: t.join(part[stage][n] for part in parts) for n, t in tables.items()}
                    results[stage].write(chunk, **whole)
                parts = []

    with ThreadPoolExecutor(WORKERS) as pool:
        side_by_side(run, sources, progress)


def by_footage(
    cameras: Iterable[CameraResults], read: Callable[[CameraResults, Progress], Iterator[ChunkTask]]
) -> list[ChunkSource]:
    """Returns a source for each camera. Those with equal footage share folders, so take turns."""

    def in_turn(group: list[CameraResults], progress: Progress) -> Iterator[ChunkTask]:
        for results in group:
            yield from read(results, progress)

    groups = defaultdict(list)
    for results in cameras:
        groups[results["frames"].folder].append(results)
    return [partial(in_turn, group) for group in groups.values()]


def _batches(
    keys: Iterable[Keyframe], seconds: float, max_size: float
) -> Iterator[tuple[list[Keyframe], bool]]:
    """Yields at least one batch, which may be empty, and whether each is the last."""
    batch: list[Keyframe] = []
    for key in keys:
        if batch and (
            len(batch) >= max_size
            or not seconds
            or key.decoded.time // seconds != batch[0].decoded.time // seconds
        ):
            yield batch, False
            batch = []
        batch.append(key)
    yield batch, True


def missing_chunks(
    cameras: list[CameraResults],
    stages: list[str],
    task: str,
    progress: Progress,
    needed: Callable[[CameraResults, int], Callable[[int], bool]] = lambda *_: lambda _: True,
) -> list[ChunkSource]:
    """Returns the sources of each chunk that any of the stages lacks, with its keyframes.

    A source is decoded only as far as the last keyframe whose pixels are `needed`.
    """
    missing = {}
    for results in cameras:
        stores = [results[stage] for stage in stages if stage in results]
        chunks = sorted({n for stage in stores for n in stage.missing(results.timeline.chunks)})
        folders = tuple(stage.folder for stage in stores)  # shared by equal footage, so done once
        missing[folders] = results, chunks
    progress.begin(task, sum(len(r.keyframes(n)) for r, chunks in missing.values() for n in chunks))
    todo = {results: chunks for results, chunks in missing.values() if chunks}

    def read(results: CameraResults, progress: Progress) -> Iterator[ChunkTask]:
        take = _reader(results, progress)
        for chunk in todo[results]:
            keys = take(results.keyframes(chunk), needed(results, chunk))
            yield results, chunk, progress.counting(keys)

    return by_footage(todo, read)


def run_on_every_frame(
    cameras: list[CameraResults], stage: str, task: str,
    work: Callable[[Iterator[Keyframe]], Table], progress: Progress, as_drafts: bool = False,
) -> None:  # fmt: skip
    """Stores what `work` makes of all the frames of each chunk that the stage lacks.

    Each thread decodes a run of chunks itself, since a chunk's frames are too many to queue.
    """
    shares = -(-WORKERS // len(cameras))
    stores = {r: r[stage].drafts if as_drafts else r[stage] for r in cameras}
    runs = [(r, run) for r in cameras for run in _split(r, [r[stage], stores[r]], shares)]
    progress.begin(task, sum(len(run) for _, run in runs))

    def do(run: tuple[CameraResults, list[int]], progress: Progress) -> None:
        (results, chunks), take = run, None
        for chunk in chunks:
            frames = results["frames"].read(chunk, "frames", Frames)
            if take is None:
                take = _reader(results, progress, frames[:1] if _can_seek(results) else None)
            stores[results].write(chunk, rows=work(take(frames, lambda _: True)))
            progress.advance()

    side_by_side(do, runs, progress)


def _split(results: CameraResults, stores: list[ChunkStore], shares: int) -> list[list[int]]:
    """Shares out the chunks that none of the stores has."""
    missing = sorted(set.intersection(*(set(s.missing(results.timeline.chunks)) for s in stores)))
    runs = np.array_split(missing, shares if _can_seek(results) else 1)
    return [run.tolist() for run in runs if len(run)]


def _can_seek(results: CameraResults) -> bool:
    """A file that outlasts its own clock has timestamps that start over."""
    stated = open_footage(results.camera).stated_length() or 0
    return not results.timeline.notices and results.timeline.seconds < stated + LENGTH_TOLERANCE


@dataclass(frozen=True)
class _Unread:
    time: float


def _reader(
    results: CameraResults, progress: Progress, first: Frames | None = None
) -> Callable[..., Iterator[Keyframe]]:
    """Returns a function that decodes given frames, in order. It seeks to the `first`, if any."""
    footage = open_footage(results.camera)
    source = enumerate(footage.frames())
    if first and first.frame[0]:
        source = enumerate(footage.frames_from(first.time[0]), first.frame[0])

    def read(number: int, time: float) -> DecodedFrame:
        for at, decoded in source:
            progress.check()
            if at == number and np.isclose(decoded.time, time):
                return decoded
            if at >= number:
                break
        raise InputError(f"{results.camera.path}: changed while it was read. Run again.")

    def take(keys: Frames, needed: Callable[[int], bool]) -> Iterator[Keyframe]:
        for number, time in zip(keys.frame.tolist(), keys.time.tolist(), strict=True):
            decoded = read(number, time) if needed(number) else cast(DecodedFrame, _Unread(time))
            yield Keyframe(number, decoded)

    return take
