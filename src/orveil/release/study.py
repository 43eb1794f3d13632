"""A study: a folder of recordings, with one random sample that their sign-offs may quote."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import Field

from orveil.core.errors import InputError
from orveil.core.records import Record
from orveil.release import overview, random_sample
from orveil.release.history import SampleResult
from orveil.release.overview import Overview
from orveil.release.random_sample import SampleProgress
from orveil.store import case_table, documents, work_folder
from orveil.store.case_table import CaseRow

QUOTES_FILE, LOCK_FILE = "study-sample.json", "study-sample.lock"


@dataclass(frozen=True)
class Member:
    """A recording of a study. `case` is its row if a batch ran it; it may have no work folder."""

    name: str
    path: Path
    case: CaseRow | None = None

    @property
    def state_if_unreadable(self) -> str:
        status = self.case.status if self.case else ""
        try:
            work_folder.WorkFolder(self.path)
        except (InputError, OSError):
            return "failed"
        return status if status in ("failed", "not run") else "unfinished"

    def try_overview(self) -> Overview | None:
        try:
            return overview.load(self.path) if work_folder.is_work_folder(self.path) else None
        except (InputError, OSError):
            return None


def find_members(root: Path) -> list[Member]:
    """Returns every recording under `root`, and every case that a batch failed to make there."""
    if work_folder.is_work_folder(root):
        return [Member(root.resolve().name, root)]
    cases = {}
    batch = root if (root / case_table.BATCH_MANIFEST).is_file() else case_table.find_batch(root)
    if batch and (table := case_table.read(batch)):
        paths = {batch.resolve() / name: row for name, row in table.cases.items()}
        here = root.resolve()
        cases = {p.relative_to(here): row for p, row in paths.items() if p.is_relative_to(here)}
    found = work_folder.find_under(root, required=not cases)
    names = sorted({*cases, *(path.relative_to(root) for path in found)})
    return [Member(name.as_posix(), root / name, cases.get(name)) for name in names]


class _Part(Record):
    """What a quoted sample relied on in one recording."""

    basis: str
    missed: int
    clean: int

    def holds_for(self, now: SampleProgress) -> bool:
        is_no_worse = now.missed <= self.missed and len(now.clean) >= self.clean
        return now.basis == self.basis and is_no_worse


class Quote(Record):
    """A sample of the recordings in `parts`, on which those in `signed` were signed off."""

    sample: SampleResult
    parts: dict[str, _Part]
    signed: list[str]


class _Quotes(Record):
    format: Literal["orveil-sample"] = "orveil-sample"
    version: int = 1
    quotes: list[Quote] = Field(default_factory=list)


def _read_quotes(root: Path) -> list[Quote]:
    return (documents.read(root / QUOTES_FILE, _Quotes) or _Quotes()).quotes


def quote_sample(root: Path, signed: Sequence[Path]) -> SampleResult | None:
    """Returns the study's sample, if it has one, and records that these sign-offs rely on it."""
    overviews = {member.name: member.try_overview() for member in find_members(root)}
    progress = {name: o.facts.sample for name, o in overviews.items() if o and o.facts.sample}
    sample = random_sample.combine(list(progress.values()))
    if sample.checked == sample.missed:
        return None
    quote = Quote(
        sample=sample,
        parts={
            name: _Part(basis=part.basis, missed=part.missed, clean=len(part.clean))
            for name, part in progress.items()
        },
        signed=[path.relative_to(root).as_posix() for path in signed],
    )
    with FileLock(root / LOCK_FILE):
        if quote not in (quotes := _read_quotes(root)):
            documents.write(root / QUOTES_FILE, _Quotes(quotes=[*quotes, quote]))
    return sample


def quoting_studies(work: Path) -> Iterator[Path]:
    """Yields the folders above a work folder in which a sign-off has quoted a sample."""
    return (up for up in work.resolve().parents if (up / QUOTES_FILE).is_file())


def broken_quotes(root: Path, work: Path, now: SampleProgress) -> list[Quote]:
    """Returns the quotes that a recording's present sample no longer bears out."""
    name = work.resolve().relative_to(root).as_posix()
    return [q for q in _read_quotes(root) if name in q.parts and not q.parts[name].holds_for(now)]


def forget(root: Path, broken: Sequence[Quote]) -> None:
    with FileLock(root / LOCK_FILE):
        kept = [quote for quote in _read_quotes(root) if quote not in broken]
        documents.write(root / QUOTES_FILE, _Quotes(quotes=kept))
