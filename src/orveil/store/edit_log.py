"""Stores edits in `corrections.json`, and maps them onto the current cameras and clocks."""

import copy
import getpass
import hashlib
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock
from pydantic import Field

from orveil.core.corrections import (
    Blackout,
    Correction,
    Cut,
    PathCorrection,
    PixelCorrection,
    SampledFrame,
)
from orveil.core.errors import InputError
from orveil.core.records import Camera, Record
from orveil.core.timing import SharedClock
from orveil.io.media.pictures import ASSUMED_FPS
from orveil.store import appendable, documents
from orveil.store.camera_results import CameraResults

_RETIME_MARGIN_SECONDS = 0.1  # a camera's first frame lies up to one frame after its `start`
EDITS_FILE = "corrections.json"
_VERSION = 4  # older ones are read as they are, and rewritten at the next edit
MAX_CACHED_LOGS = 100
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
    for end, sign in (("start", -1), ("end", 1), ("time", 0)):
        if (time := getattr(correction, end, None)) is not None:
            changes[end] = moved(time) + sign * margin
    if isinstance(correction, PathCorrection):
        changes["path"] = [(moved(time), *box) for time, *box in correction.path]
    return correction.model_copy(update=changes)


class Edit(Record):
    """One action, whose corrections are stored as `marks`. No id is ever used twice.

    `by`: its reviewer, or None before version 3. `revokes`: the earlier edits that it cancels.
    `amends`: those whose covers it changes, and with which it is revoked.
    """

    id: int
    at: datetime
    origin: EditOrigin
    summary: str
    marks: list[Correction]
    sources: dict[str, SourceIdentity]  # the corrections' cameras, as they were at the time
    revokes: list[int] = Field(default_factory=list)
    by: str | None = None
    amends: list[int] = Field(default_factory=list)
    is_undo: bool = False

    def has(self, kinds: Any) -> bool:
        return any(isinstance(correction, kinds) for correction in self.marks)

    @property
    def reports_face(self) -> bool:
        return any(isinstance(c, SampledFrame) and c.missed for c in self.marks)


def active_edits(edits: Sequence[Edit]) -> list[Edit]:
    revoked: set[int] = set()
    for edit in reversed(edits):
        if edit.revokes and edit.id not in revoked:
            revoked.update(edit.revokes)
    return [edit for edit in edits if edit.id not in revoked]


class EditLog(Record):
    """All edits. `seed` fixes the random review sample, so nobody can redraw it until it passes."""

    format: Literal["orveil-corrections"] = "orveil-corrections"
    version: int = _VERSION
    seed: int = 0
    edits: list[Edit] = Field(default_factory=list)

    @cached_property
    def active(self) -> list[Edit]:
        return active_edits(self.edits)

    def active_before(self, edit: int) -> list[Edit]:
        return active_edits([one for one in self.edits if one.id < edit])

    @property
    def last_id(self) -> int:
        return self.edits[-1].id if self.edits else 0

    def last_by(self, reviewer: str) -> Edit | None:
        """Returns the edit that an undo by this reviewer would take back."""
        own = (e for e in reversed(self.active) if e.by in (reviewer, None) and not e.is_undo)
        last = next(own, None)
        return last if last and last.origin != "zones file" else None

    def with_amendments(self, edit: int) -> list[int]:
        """Returns this id, and those of the active edits that changed its covers."""
        ids = [edit]
        for later in self.active:
            if set(later.amends) & set(ids):
                ids.append(later.id)
        return ids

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

    def extended(self, later: "ActiveCorrections") -> "ActiveCorrections":
        """Returns these with the corrections of `later` edits, which revoke nothing."""
        both = copy.copy(self)
        both.by_camera = {name: own + later.by_camera[name] for name, own in self.by_camera.items()}
        both.unmatched += later.unmatched
        return both

    def for_camera(self, results: CameraResults) -> list[Correction]:
        return [correction for _, correction in self.by_camera[results.camera.name]]


def camera_clock(results: CameraResults) -> SharedClock:
    sync = results.sync
    return SharedClock(sync.offset, sync.slips) if sync else SharedClock(results.camera.offset)


@dataclass(frozen=True)
class _Parsed:
    """A log, with the length and the hash of the `appendable.body` that it was parsed from."""

    log: EditLog
    length: int
    digest: bytes


@lru_cache(MAX_CACHED_LOGS)
def _last_parsed(_: Path) -> list[_Parsed | None]:
    return [None]


def read(work: Path) -> EditLog:
    try:
        return _read(work / EDITS_FILE)[0]
    except InputError:  # perhaps in the middle of an append
        with _locked(work):
            return _read(work / EDITS_FILE)[0]


def _read(path: Path) -> tuple[EditLog, bytes | None]:
    """Returns the log, and its body if it can be appended to. Only what is new is parsed."""
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return EditLog(), None
    body, cache, log = appendable.body(data), _last_parsed(path), None
    if body and (old := cache[0]) and hashlib.sha256(body[: old.length]).digest() == old.digest:
        with suppress(ValueError):
            added = list(map(Edit.model_validate, appendable.parse_items(body[old.length :])))
            edits = [*old.log.edits, *added]
            log = EditLog.model_construct(seed=old.log.seed, edits=edits) if added else old.log
    log = log or documents.parse(data, path, EditLog)
    if not body or log.version != _VERSION or not log.seed:
        return log, None
    cache[0] = _Parsed(log, len(body), hashlib.sha256(body).digest())
    return log, body


def login_name() -> str:
    """Returns the reviewer's name for an edit that gives none."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return ""


def add(
    work: Path,
    cameras: Sequence[CameraResults],
    summary: str,
    corrections: Sequence[Correction],
    origin: EditOrigin = "page",
    revokes: Sequence[int] = (),
    amends: Sequence[int] = (),
    by: str | None = None,
) -> Edit:
    """Appends an edit, which is on disk when this returns."""
    named = {correction.camera for correction in corrections}
    sources = {
        c.camera.name: SourceIdentity.from_results(c) for c in cameras if c.camera.name in named
    }
    with _locked(work):
        return _append(
            work, by, origin=origin, summary=summary, marks=list(corrections), sources=sources,
            revokes=list(revokes), amends=list(amends),
        )  # fmt: skip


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


def undo(work: Path, by: str | None = None, expected: int | None = None) -> Edit:
    """Takes back a reviewer's last edit, if it has the `expected` id, and returns that edit."""
    with _locked(work):
        last = _read(work / EDITS_FILE)[0].last_by(login_name() if by is None else by)
        if expected is not None and expected != (last and last.id):
            raise InputError("That is not your last edit here any more, so nothing was undone.")
        if not last:
            raise InputError("There is nothing to undo.")
        check_revocable(last)
        fields = {"summary": f"Undid: {last.summary}", "revokes": [last.id], "is_undo": True}
        _append(work, by, origin="page", marks=[], sources={}, **fields)
        return last


def check_revocable(edit: Edit) -> None:
    if edit.reports_face:
        raise InputError("A face that was seen in the sample still counts, and cannot be undone.")
    if edit.is_undo:
        raise InputError("An undo cannot be taken back. Make the edit again.")


def create(work: Path) -> None:
    """Creates the file, which fixes its seed."""
    with _locked(work):
        _open_for_append(work / EDITS_FILE)


def _append(work: Path, by: str | None, **fields: Any) -> Edit:
    log, body = _open_for_append(work / EDITS_FILE)
    now = datetime.now(UTC).replace(microsecond=0)
    edit = Edit(id=log.last_id + 1, at=now, by=login_name() if by is None else by, **fields)
    appendable.append(work / EDITS_FILE, body, edit.model_dump())
    return edit


def _open_for_append(path: Path) -> tuple[EditLog, bytes]:
    log, body = _read(path)
    if body is None:
        header = EditLog(seed=log.seed or secrets.randbits(48)).model_dump(exclude={"edits"})
        appendable.write(path, header, "edits", [edit.model_dump() for edit in log.edits])
        log, body = _read(path)
    assert body
    return log, body


@contextmanager
def _locked(work: Path) -> Iterator[None]:
    # Not the work folder's lock, so that a render and a reviewer need not wait for each other.
    with FileLock(work / "corrections.lock"):
        appendable.recover(work / EDITS_FILE)
        yield
