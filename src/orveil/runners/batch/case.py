"""A case (one recording of a batch), its task and outcome, and how they are announced."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Literal

from orveil.core.errors import InputError, OrveilError
from orveil.core.progress import Progress
from orveil.core.records import Camera, Record, Role, by_any_name
from orveil.core.settings import LayoutSettings, RunSettings, TimingSettings
from orveil.io.formats.case_list import name_key
from orveil.io.media import inputs
from orveil.release.json_report import ReleaseReport
from orveil.runners.batch.slots import WorkerSlot

log = logging.getLogger("orveil")

CaseSource = Path | tuple[Path, ...]  # a file, a camera's folder, or a camera's consecutive files


@dataclass(frozen=True)
class Case:
    """One recording. `name` is its folder in the output and work tree, `origin` where it was.

    `offsets`, `labels` (a case list's names for cameras) and `roles` are keyed by source index, and
    `roles` also by a camera's name. `fault` says why it cannot be run, if that is known already.
    """

    name: str
    origin: str
    sources: tuple[CaseSource, ...] = ()
    start: float = 0.0
    end: float | None = None
    offsets: Mapping[int, float] = field(default_factory=dict)
    fault: str | None = None
    labels: Mapping[int, str] = field(default_factory=dict)
    roles: Mapping[int | str, Role] = field(default_factory=dict)

    @property
    def paths(self) -> list[Path]:
        return [path for one in self.sources for path in ([one] if isinstance(one, Path) else one)]

    def cameras(self, timing: TimingSettings, layout: LayoutSettings) -> list[Camera]:
        """Returns the cameras. The case's own offsets and roles override those of the batch."""
        if self.fault:
            raise InputError(self.fault)
        plain = layout.model_copy(update={"roles": {}})
        offsets, roles = {}, {}
        if timing.offsets or self.offsets or layout.roles or self.roles:
            finder = CameraFinder(self, timing, layout)
            offsets = self._offsets(timing, finder)
            roles = self._batch_roles(layout, finder) | self._own_roles(finder)
        changes = {"offsets": offsets, "start": self.start, "end": self.end}
        cameras = inputs.load_cameras(self.sources, timing.model_copy(update=changes), plain)
        return [c.model_copy(update={"role": roles.get(c.name, c.role)}) for c in cameras]

    def _offsets(self, timing: TimingSettings, finder: "CameraFinder") -> dict[str, float]:
        found, known = finder.cameras, by_any_name(finder.cameras)
        offsets = {known[name].name: at for name, at in timing.offsets.items() if name in known}
        for name in sorted(timing.offsets.keys() - known.keys()):
            log.warning("It has no camera %r, so that --offset is not used.", name)
        for index, offset in self.offsets.items():
            offsets |= {camera.name: camera.offset + offset for camera in finder.find(index)}
        return {c.source_name or c.name: offsets[c.name] for c in found if c.name in offsets}

    def _batch_roles(self, layout: LayoutSettings, finder: "CameraFinder") -> dict[str, Role]:
        for name in layout.roles:
            if not finder.find(name):
                log.warning("It has no camera %r, so that --role is not used.", name)
        return finder.assign({name: r for name, r in layout.roles.items() if finder.find(name)})

    def _own_roles(self, finder: "CameraFinder") -> dict[str, Role]:
        for key in self.roles:
            if not finder.find(key):
                raise InputError(
                    f"{self.origin}: the role names no camera: {key!r}. "
                    f"Use one of {_source_names(finder.cameras)}."
                )
        return finder.assign(self.roles)

    def roles_key(self, layout: LayoutSettings) -> list[tuple[str, str]]:
        """Returns all of the case list that decides the roles. Most often that is nothing."""
        asked = {name_key(name) for name, role in layout.roles.items() if role is not Role.ROOM}
        roles = {repr(key): role for key, role in self.roles.items() if asked or role != Role.ROOM}
        named = asked | {key for key in self.roles if isinstance(key, str)}
        labels = {f"#{index}": label for index, label in self.labels.items() if label in named}
        return sorted([*roles.items(), *labels.items()])


class CameraFinder:
    """Finds a case's cameras by their source's index, or by any name and in any capitals."""

    def __init__(self, case: Case, timing: TimingSettings, layout: LayoutSettings) -> None:
        self._case = case
        self._options = TimingSettings(fps=timing.fps), layout.model_copy(update={"roles": {}})
        self._by_source: dict[int, list[Camera]] = {}
        self.cameras = inputs.load_cameras(case.sources, *self._options)

    def find(self, key: int | str) -> list[Camera]:
        if isinstance(key, int):
            return self._from_source(key)
        wanted = name_key(key)
        labelled = [index for index, label in self._case.labels.items() if label == wanted]
        named = [c for name, c in by_any_name(self.cameras).items() if name_key(name) == wanted]
        return self._from_source(labelled[0]) if labelled else named[:1]

    def _from_source(self, index: int) -> list[Camera]:
        if index not in self._by_source:
            own = inputs.load_cameras([self._case.sources[index]], *self._options)
            places = [_place(camera) for camera in own]
            self._by_source[index] = [c for c in self.cameras if _place(c) in places]
        return self._by_source[index]

    def assign(self, roles: Mapping[int | str, Role]) -> dict[str, Role]:
        """Returns roles by camera name. None is guessed, since a wrong one would show heads."""
        assigned: dict[str, Role] = {}
        for key, role in roles.items():
            cameras = self.find(key)
            if cameras[1:] and role is not Role.ROOM:
                raise InputError(
                    f"{cameras[0].path}: holds the cameras {_source_names(cameras)}. "
                    f"Say which has the role, as in NAME={role}."
                )
            for camera in cameras:
                if assigned.setdefault(camera.name, role) is not role:
                    raise InputError(f"{camera.path}: this camera is given two roles. Give it one.")
        return assigned


def _place(camera: Camera) -> tuple[object, ...]:
    return camera.parts, camera.tile, camera.shares_folder


def _source_names(cameras: Sequence[Camera]) -> str:
    return ", ".join(camera.source_name or camera.name for camera in cameras)


class CaseStamp(Record):
    """Records what a case was made from. `outputs` is empty until the case is done.

    The keys are hashes of file names, sizes and times, and not of content.
    """

    format: Literal["orveil-stamp"] = "orveil-stamp"
    version: int = 1
    origin: str
    size: int
    settings: str
    sources: str
    outputs: str = ""


@dataclass(frozen=True)
class CaseTask:
    """A case to run. `stamp` is the stamp that it will get, without `outputs`."""

    case: Case
    output: Path
    work: Path
    stamp: CaseStamp
    redo_signed: bool
    settings: RunSettings

    def cameras(self) -> list[Camera]:
        return self.case.cameras(self.settings.timing, self.settings.layout)


class CaseStatus(StrEnum):
    DONE = "done"
    SKIPPED = "skipped"
    FAILED = "failed"
    NOT_RUN = "not run"


@dataclass(frozen=True)
class CaseOutcome:
    """How a case ended. `fatal_error` is an error that every other case would meet too."""

    status: CaseStatus
    reason: str = ""
    report: ReleaseReport | None = None
    fatal_error: OrveilError | None = None


class BatchListener:
    """Receives a batch's events and ignores them. The command line's subclass prints them."""

    def progress(self) -> AbstractContextManager[Progress]:
        return nullcontext(Progress())

    def running(self, slots: Sequence[WorkerSlot]) -> AbstractContextManager[object]:
        """Surrounds the work on the cases. `slots` is empty on Ray."""
        return nullcontext()

    def case_progress(self, case: Case) -> Progress:
        return Progress()

    def on_start(self, case: Case, number: int, total: int) -> None:
        """Announces the `number`th of the `total` cases to run."""

    def on_end(self, case: Case, outcome: CaseOutcome) -> None:
        pass
