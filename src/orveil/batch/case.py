"""One recording of a batch, and what became of it."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Literal

from orveil.core.errors import InputError, OrveilError
from orveil.core.records import Camera, Record, by_any_name
from orveil.core.settings import Layout, Timing
from orveil.media import inputs
from orveil.release.report import Report

log = logging.getLogger("orveil")

Source = Path | tuple[Path, ...]  # a file, a camera's folder, or a camera's consecutive files


@dataclass(frozen=True)
class Case:
    """`name`: its folder in the output and in the work tree. `origin`: where it was found.

    `offsets`: by the place of a source. `fault`: why it cannot be run, if that shows already.
    """

    name: str
    origin: str
    sources: tuple[Source, ...] = ()
    start: float = 0.0
    end: float | None = None
    offsets: Mapping[int, float] = field(default_factory=dict)
    fault: str | None = None

    @property
    def paths(self) -> list[Path]:
        return [path for one in self.sources for path in ([one] if isinstance(one, Path) else one)]

    def cameras(self, timing: Timing, layout: Layout) -> list[Camera]:
        if self.fault:
            raise InputError(self.fault)
        offsets = self._offsets(timing, layout) if timing.offsets or self.offsets else {}
        own = timing.model_copy(update={"offsets": offsets, "start": self.start, "end": self.end})
        return inputs.cameras(self.sources, own, layout)

    def _offsets(self, timing: Timing, layout: Layout) -> dict[str, float]:
        """The batch's, for the cameras that this case has, and over them its own."""
        untimed = Timing(fps=timing.fps)
        found = inputs.cameras(self.sources, untimed, layout)
        known = by_any_name(found)
        offsets = {known[name].name: at for name, at in timing.offsets.items() if name in known}
        for name in sorted(timing.offsets.keys() - known.keys()):
            log.warning("%s has no camera %r, so that --offset is not used.", self.name, name)
        counts = (len(inputs.cameras([source], untimed, layout)) for source in self.sources)
        places = [place for place, count in enumerate(counts) for _ in range(count)]
        for place, camera in zip(places, found, strict=False):
            if place in self.offsets:
                offsets[camera.name] = camera.offset + self.offsets[place]
        return {c.source_name or c.name: offsets[c.name] for c in found if c.name in offsets}


class Stamp(Record):
    """What a case was made from. The keys are of names, sizes and times, and not of content.

    `outputs` is empty until it is done.
    """

    format: Literal["orveil-stamp"] = "orveil-stamp"
    version: int = 1
    origin: str
    size: int
    settings: str
    sources: str
    outputs: str = ""


@dataclass(frozen=True)
class Task:
    """`wanted`: the stamp that it is to get, less the outputs."""

    case: Case
    output: Path
    work: Path
    wanted: Stamp
    redo_signed: bool


class Status(StrEnum):
    DONE = "done"
    SKIPPED = "skipped"
    FAILED = "failed"
    NOT_RUN = "not run"


@dataclass(frozen=True)
class Outcome:
    """`stop`: a fault that every other case would meet too."""

    status: Status
    reason: str = ""
    report: Report | None = None
    stop: OrveilError | None = None
