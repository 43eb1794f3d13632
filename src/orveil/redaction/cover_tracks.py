"""Lists the tracks that the models cover, the likeliest needless first, and caches them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from orveil.core import boxes
from orveil.core.files import atomic_write
from orveil.core.records import Box, Doubt, DoubtKind
from orveil.core.tables import Origin, Tracks, rows_by
from orveil.redaction.cover_plan import load_scene
from orveil.redaction.cover_rules import Scene
from orveil.redaction.head_tracking import claims
from orveil.redaction.still_things import SAME_PLACE_IOU, covered_heads, keeps_place
from orveil.store.camera_results import CameraResults, ChunkStore
from orveil.store.work_folder import result_key
from orveil.tracking.relinking import TrackLinker

MAX_ENTRIES = 300  # for each camera
_MAX_KEPT = 1000  # while collecting: a place that is seldom covered may yet add up
_CHUNKS_PER_FILE = 60  # of stored heads
_REVISION = 1  # raise it when the same results would give other tracks
_LIST_FILE = "tracks.json"
_LONG_SECONDS = 10.0  # a track this long gets half of the weight for length
_STILL_WEIGHT, _LONG_WEIGHT, _WEAK_WEIGHT, _NO_BODY_WEIGHT = 0.3, 0.2, 0.25, 0.25
_DOUBT_LIST = TypeAdapter(list[Doubt])


def find_tracks(results: CameraResults) -> list[Doubt]:
    """Returns a camera's tracks of covers, highest weight first."""
    if (cached := read_cached(results)) is not None:
        return cached
    collector = TrackCollector(results)
    for chunk in range(results.timeline.chunks):
        collector.add(chunk, load_scene(results, chunk))
    return collector.finish()


def read_cached(results: CameraResults) -> list[Doubt] | None:
    try:
        return _DOUBT_LIST.validate_json((_cache_folder(results) / _LIST_FILE).read_bytes())
    except (OSError, ValidationError):
        return None


def read_heads(results: CameraResults) -> Iterator[Tracks]:
    """Yields all covered heads, some minutes at a time, with ids that last the whole recording."""
    store, chunks = ChunkStore(_cache_folder(results)), results.timeline.chunks
    files = -(-chunks // _CHUNKS_PER_FILE)
    if store.missing(files):
        collector = TrackCollector(results)
        for chunk in range(chunks):
            yield collector.add(chunk, load_scene(results, chunk))
        collector.finish()
    else:
        yield from (store.read(number, "heads", Tracks) for number in range(files))


def _cache_folder(results: CameraResults) -> Path:
    key = result_key(_REVISION, sorted(results.keys.items()), *results.role_key)
    return results.root / "tracks-of-covers" / key


@dataclass
class _Entry:
    """Running totals for a moving track, or for all tracks at one place.

    `clearest` has the best (score, time, box) with a body and without, so that a lamp is not shown
    by the moment when someone stood in front of it.
    """

    still: bool
    place: np.ndarray
    start: float
    end: float = 0.0
    seconds: float = 0.0
    rows: int = 0
    on_body: int = 0
    score_sum: float = 0.0
    clearest: dict[bool, tuple[float, float, Box]] = field(default_factory=dict)

    def add(self, heads: Tracks, on_body: np.ndarray) -> None:
        score = np.where(heads.origin == Origin.FILLED, 0, heads.score)
        self.rows += len(heads)
        self.place += (heads.box.mean(axis=0) - self.place) * len(heads) / self.rows
        self.start, self.end = min(self.start, heads.time[0]), max(self.end, heads.time[-1])
        self.seconds += float(np.ptp(heads.time))
        self.on_body += int(on_body.sum())
        self.score_sum += float(score.sum())
        for kind, rows in rows_by(on_body):
            row = rows[score[rows].argmax()]
            best = float(score[row]), float(heads.time[row]), tuple(heads.box[row].tolist())
            self.clearest[bool(kind)] = max(best, self.clearest.get(bool(kind), best))

    @property
    def weight(self) -> float:
        return (
            _STILL_WEIGHT * self.still
            + _LONG_WEIGHT * self.seconds / (self.seconds + _LONG_SECONDS)
            + _WEAK_WEIGHT * (1 - self.score_sum / self.rows)
            + _NO_BODY_WEIGHT * (1 - self.on_body / self.rows)
        )

    def as_doubt(self) -> Doubt:
        has_body = 2 * self.on_body > self.rows
        _, time, box = self.clearest[has_body]
        detail = f"{'Keeps its place' if self.still else 'Moves'}, with {'a' if has_body else 'no'}"
        return Doubt(
            kind=DoubtKind.COVER, start=self.start, end=self.end, time=time, box=box,
            weight=self.weight, detail=f"{detail} body.",
        )  # fmt: skip


class TrackCollector:
    """Builds and caches a camera's tracks of covers from all of its chunks, added in order."""

    def __init__(self, results: CameraResults) -> None:
        self._results, self._store = results, ChunkStore(_cache_folder(results))
        self._linker = TrackLinker()
        self._places: list[_Entry] = []
        self._moving: dict[int, _Entry] = {}
        self._unwritten: list[Tracks] = []

    def add(self, chunk: int, scene: Scene) -> Tracks:
        """Returns the chunk's covered heads, with lasting ids."""
        window = covered_heads(scene)
        in_chunk, on_body = (
            self._results.chunk_at(window.time) == chunk,
            np.zeros(len(window), bool),
        )
        on_body[claims(window, scene.poses[scene.poses.accepted])[0]] = True
        local, on_body = window[in_chunk], on_body[in_chunk]
        heads = replace(local, track=self._linker.link(window, in_chunk))
        for track, rows in rows_by(local.track):
            still = keeps_place(window.box[window.track == track])
            self._entry_for(heads[rows], still).add(heads[rows], on_body[rows])
        self._prune(set(heads.track.tolist()))
        self._unwritten.append(heads)
        if (chunk + 1) % _CHUNKS_PER_FILE == 0 or chunk + 1 == self._results.timeline.chunks:
            with suppress(OSError):  # without the cache, the heads are only tracked again
                self._store.write(chunk // _CHUNKS_PER_FILE, heads=Tracks.join(self._unwritten))
            self._unwritten = []
        return heads

    def _entry_for(self, heads: Tracks, still: bool) -> _Entry:
        new = _Entry(still, np.median(heads.box, axis=0), float(heads.time[0]))
        if not still:
            return self._moving.setdefault(int(heads.track[0]), new)
        overlap = boxes.iou(new.place[None], np.reshape([e.place for e in self._places], (-1, 4)))
        if overlap.max(initial=0) >= SAME_PLACE_IOU:
            return self._places[overlap.argmax()]
        self._places.append(new)
        return new

    def _prune(self, alive: set[int]) -> None:
        if len(self._places) > _MAX_KEPT:
            self._places = sorted(self._places, key=lambda e: -e.weight)[: _MAX_KEPT // 2]
        if len(self._moving) > _MAX_KEPT:
            ranked = sorted(self._moving, key=lambda track: -self._moving[track].weight)
            wanted = alive.union(ranked[:MAX_ENTRIES])
            self._moving = {track: e for track, e in self._moving.items() if track in wanted}

    def finish(self) -> list[Doubt]:
        entries = sorted([*self._places, *self._moving.values()], key=lambda e: -e.weight)
        tracks = [entry.as_doubt() for entry in entries[:MAX_ENTRIES]]
        with suppress(OSError), atomic_write(self._store.folder / _LIST_FILE) as file:
            file.write(_DOUBT_LIST.dump_json(tracks))
        return tracks
