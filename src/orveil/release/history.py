"""Keeps a work folder's `release.json`: the last render, its verification and every sign-off."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from filelock import BaseFileLock, FileLock
from pydantic import Field

from orveil.core.corrections import Waypoint
from orveil.core.records import Doubt, ModelRecord, Record
from orveil.store import documents

HISTORY_FILE, LOCK_FILE = "release.json", "release.lock"
_VERSION = 3  # older ones are read as they are
REPLACED = "a new render replaced the files"


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class OutputPlace(Record):
    """An output folder. `nearby`: its path from the work folder, for when both have moved."""

    output: Path
    nearby: str | None

    @property
    def place(self) -> "OutputPlace":
        return OutputPlace(output=self.output, nearby=self.nearby)

    def candidates(self, work: Path) -> list[Path]:
        return [(work / self.nearby).resolve(), self.output] if self.nearby else [self.output]

    def output_from(self, work: Path) -> Path:
        """Returns the output folder, preferring one that was moved or copied with `work`."""
        return next(filter(Path.is_dir, self.candidates(work)), self.output)


class RenderRecord(OutputPlace):
    """The last render. `plan` is its `plan_key`, and `report` its `json_report.digest`.

    `silences`: blackouts are silent in it, as in every render since version 3.
    """

    at: datetime
    plan: str
    report: str
    keep_audio: bool
    signed: bool = False
    silences: bool = False


class Finding(Doubt):
    """A head or more that shows in the output, with some of the times and boxes that it had.

    `covered`: the last render hides it. It is kept, in case that cover is taken away again.
    """

    sightings: list[Waypoint] = Field(default_factory=list)
    covered: bool = False


class VerifyRecord(Record):
    """The result of a verification. `found`: by camera, what should have been hidden.

    `text`: the text in the cameras where it is not hidden, which is only a warning.
    `searched`: the frames that were searched for heads, which an endoscope's are not.
    """

    at: datetime
    report: str
    faults: list[str]
    frames: int = 0
    covers: int = 0
    searched: int = 0
    search_gap: float = 0.0
    models: dict[str, ModelRecord] = Field(default_factory=dict)
    found: dict[str, list[Finding]] = Field(default_factory=dict)
    text: dict[str, list[Finding]] = Field(default_factory=dict)


class SampleResult(Record):
    """A random sample of `frames` in so many `recordings`. `bound` is None if none was checked."""

    checked: int
    missed: int
    bound: float | None
    frames: int
    unit: Literal["frame", "photograph"] = "frame"
    recordings: int = 1
    complete: bool = False


class SignOff(Record):
    """A sign-off, with the evidence that it was given on. Version 1 kept none."""

    by: str
    at: datetime
    open_doubts: int = 0
    sample: SampleResult | None = None
    statement: str = ""


class SignOffRecord(SignOff):
    """A sign-off of the files in `output`, after the edit `last_edit`. `lapsed` says why it did."""

    report: str
    files: dict[str, str]
    last_edit: int | None = None
    output: OutputPlace | None = None
    lapsed: str | None = None

    @property
    def public(self) -> SignOff:
        return SignOff(**self.model_dump(include=set(SignOff.model_fields)))


class ReleaseHistory(Record):
    format: Literal["orveil-release"] = "orveil-release"
    version: int = _VERSION
    rendered: RenderRecord | None = None
    verified: VerifyRecord | None = None
    signed: list[SignOffRecord] = Field(default_factory=list)

    @property
    def verdict(self) -> VerifyRecord | None:
        """Returns the verification of the last render, if it has one."""
        current = self.rendered and self.verified and self.verified.report == self.rendered.report
        return self.verified if current else None

    @property
    def sign_off(self) -> SignOffRecord | None:
        """Returns the last render's sign-off on record. `ReviewStatus` says whether it stands."""
        return self.signed[-1] if self.rendered and self.rendered.signed else None

    @property
    def standing(self) -> list[SignOffRecord]:
        """Returns the sign-offs that have not lapsed. An earlier render's may be elsewhere."""
        return [one for one in self.signed if one.output and not one.lapsed]

    @property
    def lapsed(self) -> str | None:
        """Returns a sentence on the last sign-off, if the last render no longer has it."""
        if self.sign_off or not self.signed:
            return None
        last = self.signed[-1]
        if last in self.standing:
            return f"The sign-off by {last.by} is for an earlier render, in another folder."
        return f"The sign-off by {last.by} lapsed: {last.lapsed or REPLACED}."

    def with_lapses(self, reason: Callable[[SignOffRecord], str | None]) -> "ReleaseHistory":
        """Returns the history in which each sign-off with a `reason` has lapsed."""
        standing = self.standing
        signed = [
            one.model_copy(update={"lapsed": reason(one)}) if one in standing else one
            for one in self.signed
        ]
        rendered = self.rendered
        if rendered and rendered.signed and signed[-1].lapsed:
            rendered = rendered.model_copy(update={"signed": False})
        return self.model_copy(update={"signed": signed, "rendered": rendered})


def read(work: Path) -> ReleaseHistory:
    history = documents.read(work / HISTORY_FILE, ReleaseHistory) or ReleaseHistory()
    if history.rendered and (last := history.sign_off) and not last.output:  # version 1
        located = last.model_copy(update={"output": history.rendered.place})
        return history.model_copy(update={"signed": [*history.signed[:-1], located]})
    return history


def write(work: Path, history: ReleaseHistory) -> None:
    """The caller must hold `lock` from before it read the history."""
    documents.write(work / HISTORY_FILE, history.model_copy(update={"version": _VERSION}), indent=1)


def update(work: Path, **changes: object) -> None:
    with lock(work):
        write(work, read(work).model_copy(update=changes))


def lapse(work: Path, reason: Callable[[SignOffRecord], str | None]) -> None:
    with lock(work):
        if (changed := (before := read(work)).with_lapses(reason)) != before:
            write(work, changed)


def lock(work: Path) -> BaseFileLock:
    """Guards the history and all that repeats it. It is held briefly, unlike the folder's lock."""
    return FileLock(work.resolve() / LOCK_FILE, is_singleton=True)
