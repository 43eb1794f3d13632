"""Stores edits in `corrections.json`, and maps them onto the current cameras and clocks."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock
from pydantic import Field

from orveil.core.corrections import Blackout, Correction, Cut, PathCorrection, PixelCorrection
from orveil.core.errors import InputError
from orveil.core.records import Camera, Record
from orveil.core.timing import SharedClock
from orveil.io.media.pictures import ASSUMED_FPS
from orveil.store import documents
from orveil.store.camera_results import CameraResults

_RETIME_MARGIN_SECONDS = 0.1  # a camera's first frame lies up to one frame after its `start`
EDITS_FILE = "corrections.json"
EditOrigin = Literal["page", "zones file", "cvat"]


class SourceIdentity(Record):
    """Identifies the footage that a camera showed, and how its clock ran."""

    sha256: str  # each tile of a grid has its own
    stream: int = 0
    start: float = 0.0
    rate: float = 1.0  # the fps of a folder of pictures

    @staticmethod
    def from_results(results: CameraResults) -> "SourceIdentity":
        return SourceIdentity.from_camera(results.camera, results.sha256)

    @staticmethod
    def from_camera(camera: Camera, sha256: str) -> "SourceIdentity":
        rate = (camera.fps or ASSUMED_FPS) if camera.kind == "folder" else 1.0
        return SourceIdentity(sha256=sha256, stream=camera.stream, start=camera.start, rate=rate)

    def same_footage(self, other: "SourceIdentity") -> bool:
        return (self.sha256, self.stream) == (other.sha256, other.stream)


def remap_correction(
    correction: Correction, old: SourceIdentity, current: Mapping[str, SourceIdentity]
) -> list[Correction]:
    """Moves a correction to the cameras that now show its footage, whatever their names.

    If none does, a correction that hides more stays with the camera's name.
    """
    if current.get(correction.camera) == old:
        return [correction]
    same = [name for name, source in current.items() if source.same_footage(old)]
    stays = not same and correction.cautious and correction.camera in current
    if correction.camera in same or stays:
        same = [correction.camera]
    return [_retime(correction, name, old, current[name]) for name in same]


def _retime(
    correction: Correction, camera: str, old: SourceIdentity, new: SourceIdentity
) -> Correction:
    def moved(time: float) -> float:
        return (time + old.start) * old.rate / new.rate - new.start

    signed_margin = _RETIME_MARGIN_SECONDS if correction.cautious else -_RETIME_MARGIN_SECONDS
    margin = 0 if old.start == new.start else signed_margin
    changes: dict[str, Any] = {"camera": camera}
    for end, sign in (("start", -1), ("end", 1)):
        if (time := getattr(correction, end, None)) is not None:
            changes[end] = moved(time) + sign * margin
    if isinstance(correction, PathCorrection):
        changes["path"] = [(moved(time), *box) for time, *box in correction.path]
    return correction.model_copy(update=changes)


class Edit(Record):
    """One undoable action, whose corrections are stored as `marks`."""

    id: int
    at: datetime
    origin: EditOrigin
    summary: str
    marks: list[Correction]
    sources: dict[str, SourceIdentity]  # the corrections' cameras, as they were at the time
    revokes: list[int] = Field(default_factory=list)  # the ids of earlier edits that it cancels


class EditLog(Record):
    """All edits. `seed` fixes the random review sample, so nobody can redraw it until it passes."""

    format: Literal["orveil-corrections"] = "orveil-corrections"
    version: int = 2  # version 1 is read as it is
    seed: int = 0
    edits: list[Edit] = Field(default_factory=list)

    @cached_property
    def active(self) -> list[Edit]:
        revoked: set[int] = set()
        for edit in reversed(self.edits):
            revoked.update(() if edit.id in revoked else edit.revokes)
        return [edit for edit in self.edits if edit.id not in revoked]

    def resolve(self, cameras: Sequence[CameraResults]) -> "ActiveCorrections":
        return ActiveCorrections(self.active, cameras)


class ActiveCorrections:
    """Each camera's active corrections, on its current name and clock, with their edits' ids."""

    def __init__(self, edits: Sequence[Edit], cameras: Sequence[CameraResults]) -> None:
        current = {c.camera.name: SourceIdentity.from_results(c) for c in cameras}
        self.by_camera: dict[str, list[tuple[int, Correction]]] = {name: [] for name in current}
        self.unmatched = 0  # corrections that would change pixels but found no camera
        self._clocks = {c.camera.name: camera_clock(c) for c in cameras}
        for edit in edits:
            for correction in edit.marks:
                moved = remap_correction(correction, edit.sources[correction.camera], current)
                self.unmatched += not moved and isinstance(correction, PixelCorrection)
                for one in chain.from_iterable(map(self._spread, moved)):
                    self.by_camera[one.camera].append((edit.id, one))

    def _spread(self, correction: Correction) -> Iterator[Correction]:
        is_local = isinstance(correction, Blackout) and not correction.everywhere
        if is_local or not isinstance(correction, Cut | Blackout):
            yield correction
            return
        source = self._clocks[correction.camera]
        for name, clock in self._clocks.items():
            start, end = (source.to_other(clock, t) for t in (correction.start, correction.end))
            yield correction.model_copy(update={"camera": name, "start": start, "end": end})

    def for_camera(self, results: CameraResults) -> list[Correction]:
        return [correction for _, correction in self.by_camera[results.camera.name]]


def camera_clock(results: CameraResults) -> SharedClock:
    sync = results.sync
    return SharedClock(sync.offset, sync.slips) if sync else SharedClock(results.camera.offset)


def read(work: Path) -> EditLog:
    return documents.read(work / EDITS_FILE, EditLog) or EditLog()


def add(
    work: Path,
    cameras: Sequence[CameraResults],
    summary: str,
    corrections: Sequence[Correction],
    origin: EditOrigin = "page",
    revokes: Sequence[int] = (),
) -> Edit:
    """Appends an edit, which is on disk when this returns."""
    named = {correction.camera for correction in corrections}
    affected = [c for c in cameras if c.camera.name in named]
    with _transaction(work) as edits:
        edit = Edit(
            id=edits[-1].id + 1 if edits else 1,
            at=datetime.now(UTC).replace(microsecond=0),
            origin=origin,
            summary=summary,
            marks=list(corrections),
            sources={c.camera.name: SourceIdentity.from_results(c) for c in affected},
            revokes=list(revokes),
        )
        edits.append(edit)
    return edit


def replace_origin(
    work: Path,
    cameras: Sequence[CameraResults],
    summary: str,
    corrections: Sequence[Correction],
    origin: EditOrigin,
) -> None:
    """Replaces all edits from `origin` with one, unless the corrections are the same."""
    earlier = [edit for edit in read(work).active if edit.origin == origin]
    active = ActiveCorrections(earlier, cameras)
    wanted = [one for c in cameras for one in corrections if one.camera == c.camera.name]
    if [one for c in cameras for one in active.for_camera(c)] != wanted:
        superseded = [edit.id for edit in read(work).edits if edit.origin == origin]
        add(work, cameras, summary, corrections, origin, superseded)


def undo(work: Path) -> Edit:
    with _transaction(work) as edits:
        if not edits or edits[-1].origin == "zones file":
            raise InputError("There is nothing to undo.")
        return edits.pop()


def create(work: Path) -> None:
    """Creates the file, which fixes its seed."""
    with _transaction(work):
        pass


@contextmanager
def _transaction(work: Path) -> Iterator[list[Edit]]:
    # Not the work folder's lock, so that a render and a reviewer need not wait for each other.
    with FileLock(work / "corrections.lock"):
        before = read(work)
        edits = list(before.edits)
        yield edits
        seed = before.seed or secrets.randbits(48)
        documents.write(work / EDITS_FILE, EditLog(seed=seed, edits=edits))
