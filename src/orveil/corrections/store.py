"""`corrections.json` in a work folder. The format is set out in docs/work-folder.md."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import Field

from orveil.core.errors import InputError
from orveil.core.records import Record
from orveil.core.shared_clock import SharedClock
from orveil.corrections.marks import Blackout, Cut, Mark, Painted
from orveil.corrections.sources import Source, carried_over
from orveil.work import documents
from orveil.work.results import Results

NAME = "corrections.json"
Origin = Literal["page", "zones file", "cvat"]


class Edit(Record):
    """One step of undo. `sources`: the cameras that its marks name, as they were then.

    `revokes`: the ids of earlier edits that it takes back.
    """

    id: int
    at: datetime
    origin: Origin
    summary: str
    marks: list[Mark]
    sources: dict[str, Source]
    revokes: list[int] = Field(default_factory=list)


class Corrections(Record):
    """`seed`: of the random sample, which so cannot be drawn again until it pleases."""

    format: Literal["orveil-corrections"] = "orveil-corrections"
    version: int = 2  # version 1 is read as it is
    seed: int = 0
    edits: list[Edit] = Field(default_factory=list)

    @cached_property
    def standing(self) -> list[Edit]:
        revoked: set[int] = set()
        for edit in reversed(self.edits):
            revoked.update(() if edit.id in revoked else edit.revokes)
        return [edit for edit in self.edits if edit.id not in revoked]

    def on(self, views: Sequence[Results]) -> "Applied":
        return Applied(self.standing, views)


class Applied:
    """The standing marks of each camera, with its present name and clock, and their edits' ids.

    `strays`: how many marks that would change a picture found no camera.
    """

    def __init__(self, edits: Sequence[Edit], views: Sequence[Results]) -> None:
        self.by_camera: dict[str, list[tuple[int, Mark]]] = {v.camera.name: [] for v in views}
        self.strays = 0
        now = {view.camera.name: Source.of(view) for view in views}
        self._clocks = {view.camera.name: clock_of(view) for view in views}
        for edit in edits:
            for mark in edit.marks:
                moved = carried_over(mark, edit.sources[mark.camera], now)
                self.strays += not moved and isinstance(mark, Painted)
                for one in (one for own in moved for one in self._spread(own)):
                    self.by_camera[one.camera].append((edit.id, one))

    def _spread(self, mark: Mark) -> Iterator[Mark]:
        if not (isinstance(mark, Cut) or (isinstance(mark, Blackout) and mark.everywhere)):
            yield mark
            return
        for name, clock in self._clocks.items():
            start, end = (self._clocks[mark.camera].on(clock, t) for t in (mark.start, mark.end))
            yield mark.model_copy(update={"camera": name, "start": start, "end": end})

    def marks(self, view: Results) -> list[Mark]:
        return [mark for _, mark in self.by_camera[view.camera.name]]


def clock_of(view: Results) -> SharedClock:
    ties = view.ties
    return SharedClock(ties.offset, ties.slips) if ties else SharedClock(view.camera.offset)


def read(work: Path) -> Corrections:
    return documents.read(work / NAME, Corrections) or Corrections()


def add(
    work: Path,
    views: Sequence[Results],
    summary: str,
    marks: Sequence[Mark],
    origin: Origin = "page",
    revokes: Sequence[int] = (),
) -> Edit:
    """It is on the disk when this returns."""
    named = {mark.camera for mark in marks}
    with _changing(work) as edits:
        edit = Edit(
            id=edits[-1].id + 1 if edits else 1,
            at=datetime.now(UTC).replace(microsecond=0),
            origin=origin,
            summary=summary,
            marks=list(marks),
            sources={v.camera.name: Source.of(v) for v in views if v.camera.name in named},
            revokes=list(revokes),
        )
        edits.append(edit)
    return edit


def replace(
    work: Path, views: Sequence[Results], summary: str, marks: Sequence[Mark], origin: Origin
) -> None:
    """In place of what came from `origin` before. The same marks again change nothing."""
    earlier = [edit for edit in read(work).standing if edit.origin == origin]
    standing = Applied(earlier, views)
    if [m for v in views for m in standing.marks(v)] != [
        mark for view in views for mark in marks if mark.camera == view.camera.name
    ]:
        every = [edit.id for edit in read(work).edits if edit.origin == origin]
        add(work, views, summary, marks, origin, every)


def undo(work: Path) -> Edit:
    with _changing(work) as edits:
        if not edits or edits[-1].origin == "zones file":
            raise InputError("There is nothing to undo.")
        return edits.pop()


def begin(work: Path) -> None:
    """Makes the file, and so its seed."""
    with _changing(work):
        pass


@contextmanager
def _changing(work: Path) -> Iterator[list[Edit]]:
    # Not the work folder's lock, so that a render and a reviewer need not wait for each other.
    with FileLock(work / "corrections.lock"):
        before = read(work)
        edits = list(before.edits)
        yield edits
        documents.write(
            work / NAME, Corrections(seed=before.seed or secrets.randbits(48), edits=edits)
        )
