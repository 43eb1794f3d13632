"""Keeps a work folder's `release.json`: the last render, its verification and every sign-off."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import Field

from orveil.core.records import Doubt, ModelRecord, Record
from orveil.store import documents

HISTORY_FILE = "release.json"


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class RenderRecord(Record):
    """The last render. `plan` is its `plan_key`, and `report` its `json_report.digest`.

    `nearby`: the path from the work folder to the output, for when the two have moved together.
    """

    at: datetime
    output: Path
    nearby: str | None
    plan: str
    report: str
    keep_audio: bool
    signed: bool = False

    def output_from(self, work: Path) -> Path:
        """Returns the output folder, preferring one that was moved or copied with `work`."""
        nearby = self.nearby and (work / self.nearby).resolve()
        return nearby if nearby and nearby.is_dir() else self.output


class VerifyRecord(Record):
    """The result of a verification. `found`: by camera, uncovered heads in `searched` frames."""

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


class SignOffRecord(SignOff):
    report: str
    files: dict[str, str]


class ReleaseHistory(Record):
    format: Literal["orveil-release"] = "orveil-release"
    version: int = 1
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
        """Returns the sign-off of the last render, if it has one."""
        return self.signed[-1] if self.rendered and self.rendered.signed else None


def read(work: Path) -> ReleaseHistory:
    return documents.read(work / HISTORY_FILE, ReleaseHistory) or ReleaseHistory()


def update(work: Path, **changes: object) -> None:
    """Changes fields of the stored history. The caller must hold the work folder's lock."""
    documents.write(work / HISTORY_FILE, read(work).model_copy(update=changes), indent=1)
