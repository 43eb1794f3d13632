"""`release.json` in a work folder: the last render, its check, and every sign-off."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import Field

from orveil.core.doubts import Doubt
from orveil.core.records import ModelRecord, Record
from orveil.work import documents

NAME = "release.json"


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class Rendered(Record):
    """`plan` names what was painted, and `report` what was released: see `report.digest`.

    `nearby`: the way from the work folder to the output, for when the two have moved together.
    """

    at: datetime
    output: Path
    nearby: str | None
    plan: str
    report: str
    keep_audio: bool
    signed: bool = False

    def output_from(self, work: Path) -> Path:
        """One that was moved or copied with the work folder comes first."""
        nearby = self.nearby and (work / self.nearby).resolve()
        return nearby if nearby and nearby.is_dir() else self.output


class Verified(Record):
    """`found`: by camera, the uncovered heads in the `searched` frames, of `frames` in all."""

    at: datetime
    report: str
    faults: list[str]
    frames: int = 0
    covers: int = 0
    searched: int = 0
    search_gap: float = 0.0
    models: dict[str, ModelRecord] = Field(default_factory=dict)
    found: dict[str, list[Doubt]] = Field(default_factory=dict)


class SignOff(Record):
    by: str
    at: datetime


class Signed(SignOff):
    report: str
    files: dict[str, str]


class History(Record):
    format: Literal["orveil-release"] = "orveil-release"
    version: int = 1
    rendered: Rendered | None = None
    verified: Verified | None = None
    signed: list[Signed] = Field(default_factory=list)

    @property
    def verdict(self) -> Verified | None:
        """Of the last render, and of no other."""
        current = self.rendered and self.verified and self.verified.report == self.rendered.report
        return self.verified if current else None

    @property
    def sign_off(self) -> Signed | None:
        """Of the last render, and of no other."""
        return self.signed[-1] if self.rendered and self.rendered.signed else None


def read(work: Path) -> History:
    return documents.read(work / NAME, History) or History()


def update(work: Path, **changes: object) -> None:
    """For the run that holds the work folder."""
    documents.write(work / NAME, read(work).model_copy(update=changes), indent=1)
