"""A case (one recording of a batch), its task and outcome, and how they are announced."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Literal

from orveil.core.errors import InputError, OrveilError
from orveil.core.progress import Progress
from orveil.core.records import Camera, Record, by_any_name
from orveil.core.settings import LayoutSettings, TimingSettings
from orveil.io.media import inputs
from orveil.release.json_report import ReleaseReport

log = logging.getLogger("orveil")

CaseSource = Path | tuple[Path, ...]  # a file, a camera's folder, or a camera's consecutive files


@dataclass(frozen=True)
class Case:
    """One recording. `name` is its folder in the output and work tree, `origin` where it was.

    `offsets` is keyed by source index. `fault` says why it cannot be run, if that is known already.
    """

    name: str
    origin: str
    sources: tuple[CaseSource, ...] = ()
    start: float = 0.0
    end: float | None = None
    offsets: Mapping[int, float] = field(default_factory=dict)
    fault: str | None = None

    @property
    def paths(self) -> list[Path]:
        return [path for one in self.sources for path in ([one] if isinstance(one, Path) else one)]

    def cameras(self, timing: TimingSettings, layout: LayoutSettings) -> list[Camera]:
        if self.fault:
            raise InputError(self.fault)
        offsets = self._offsets(timing, layout) if timing.offsets or self.offsets else {}
        changes = {"offsets": offsets, "start": self.start, "end": self.end}
        return inputs.load_cameras(self.sources, timing.model_copy(update=changes), layout)

    def _offsets(self, timing: TimingSettings, layout: LayoutSettings) -> dict[str, float]:
        """Returns the batch's offsets for this case's cameras, overridden by the case's own."""
        untimed = TimingSettings(fps=timing.fps)
        found = inputs.load_cameras(self.sources, untimed, layout)
        known = by_any_name(found)
        offsets = {known[name].name: at for name, at in timing.offsets.items() if name in known}
        for name in sorted(timing.offsets.keys() - known.keys()):
            log.warning("%s has no camera %r, so that --offset is not used.", self.name, name)
        counts = (len(inputs.load_cameras([source], untimed, layout)) for source in self.sources)
        indices = [index for index, count in enumerate(counts) for _ in range(count)]
        for index, camera in zip(indices, found, strict=False):
            if index in self.offsets:
                offsets[camera.name] = camera.offset + self.offsets[index]
        return {c.source_name or c.name: offsets[c.name] for c in found if c.name in offsets}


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

    def on_start(self, case: Case, number: int, total: int) -> None:
        """Announces the `number`th of the `total` cases to run."""

    def on_end(self, case: Case, outcome: CaseOutcome) -> None:
        pass


class _NoticeHandler(logging.Handler):
    def __init__(self, callback: Callable[[str], None]) -> None:
        super().__init__()
        self._callback, self._sent = callback, set[str]()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._sent:
            self._sent.add(message)
            self._callback(message)


@contextmanager
def redirect_notices(callback: Callable[[str], None]) -> Iterator[None]:
    """Sends each distinct notice to `callback` instead of the log."""
    before, log.handlers = log.handlers, [_NoticeHandler(callback)]
    try:
        yield
    finally:
        log.handlers = before
