"""A batch's table of cases. `cases.json` holds it, and `summary.csv` repeats it at each change."""

import csv
import io
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from filelock import FileLock

from orveil.core.files import atomic_write
from orveil.core.records import Record
from orveil.io.media.pictures import escape_surrogates
from orveil.store import documents

log = logging.getLogger("orveil")

BATCH_MANIFEST, CASES, SUMMARY, DETAILS = "batch.json", "cases.json", "summary.csv", "details.csv"
LOCK_FILE = "cases.lock"
COLUMNS = ("case", "status", "cameras", "length", "open doubts", "signed off", "reason")
# Also after a semicolon or a tab, since some spreadsheets split cells there.
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


class CaseRow(Record):
    """A case's cells. `reason` is why its run failed or was skipped, and may name a source."""

    status: str
    cameras: str = ""
    length: str = ""
    open_doubts: str = ""
    signed: str = ""
    reason: str = ""
    lapsed: str = ""

    def cells(self, name: str, hide_errors: bool = False) -> list[str]:
        reason = f"See {DETAILS}." if self.reason and hide_errors else self.reason
        facts = self.cameras, self.length, self.open_doubts, self.signed
        return [name, self.status, *facts, f"{reason} {self.lapsed}".strip()]


class CaseTable(Record):
    format: Literal["orveil-cases"] = "orveil-cases"
    version: int = 1
    hide_errors: bool = False
    cases: dict[str, CaseRow]

    def rows(self) -> Iterator[Sequence[str]]:
        yield COLUMNS
        yield from (row.cells(name, self.hide_errors) for name, row in self.cases.items())


def format_hms(seconds: float) -> str:
    """Formats as H:MM:SS, which needs no locale-dependent decimal mark."""
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def find_batch(work: Path) -> Path | None:
    """Returns the batch's work tree that holds a work folder, if any does."""
    return next((up for up in work.resolve().parents if (up / BATCH_MANIFEST).is_file()), None)


def read(batch: Path) -> CaseTable | None:
    return documents.read(batch / CASES, CaseTable) or _read_older(batch)


def _read_older(batch: Path) -> CaseTable | None:
    """Reads the table of a batch that was run before there was a `cases.json`."""
    summary, details = _read_csv(batch / SUMMARY), _read_csv(batch / DETAILS)
    if not summary or tuple(summary[0]) != COLUMNS:
        return None
    reasons = {row[0]: row[3] for row in details if row[3:]}
    rows = [row for row in summary[1:] if len(row) == len(COLUMNS)]
    cases = {}
    for name, *cells, reason in rows:
        facts = dict(zip(CaseRow.model_fields, cells, strict=False))
        unescaped = name[1:] if _FORMULA_START.match(name[1:]) and name[0] == "'" else name
        cases[unescaped] = CaseRow(**facts, reason=reasons.get(name, reason))
    return CaseTable(hide_errors=any(row[-1] == f"See {DETAILS}." for row in rows), cases=cases)


def _read_csv(path: Path) -> list[list[str]]:
    try:
        return list(csv.reader(io.StringIO(path.read_bytes().decode("utf-8-sig"), newline="")))
    except (OSError, ValueError, csv.Error):
        return []


def write(batch: Path, table: CaseTable) -> bool:
    """Replaces the table, and returns whether `summary.csv` could be written."""
    with FileLock(batch / LOCK_FILE):
        return _write(batch, table)


def merge(batch: Path, change: Callable[[dict[str, CaseRow]], CaseTable]) -> tuple[CaseTable, bool]:
    """As `write`, with the table that `change` makes of the present rows. Returns that too."""
    with FileLock(batch / LOCK_FILE):
        present = read(batch)
        table = change(present.cases if present else {})
        return table, _write(batch, table)


def update(batch: Path, name: str, cells: Mapping[str, str]) -> None:
    """Changes some cells of a case that is in the table."""
    with FileLock(batch / LOCK_FILE):
        if not (table := read(batch)) or not (row := table.cases.get(name)):
            return
        new = table.model_copy(update={"cases": table.cases | {name: row.model_copy(update=cells)}})
        if new != table or _is_behind(batch / SUMMARY, batch / CASES):
            _write(batch, new)


def _is_behind(summary: Path, cases: Path) -> bool:
    """Returns whether the last change could not be written to the summary, which was open."""
    both = summary.exists() and cases.exists()
    return both and summary.stat().st_mtime_ns < cases.stat().st_mtime_ns


def _write(batch: Path, table: CaseTable) -> bool:
    try:
        documents.write(batch / CASES, table)
    except OSError as error:
        return _warn_unwritten(batch / SUMMARY, error)
    return write_csv(batch / SUMMARY, table.rows())


def write_csv(path: Path, rows: Iterable[Sequence[str]]) -> bool:
    """Writes cells so that none is a formula. Warns and returns False if it cannot."""
    text = io.StringIO()
    for cells in rows:
        csv.writer(text).writerow(_FORMULA_START.sub(r"\1'", escape_surrogates(c)) for c in cells)
    try:
        with atomic_write(path) as file:
            file.write(
                text.getvalue().encode("utf-8-sig")
            )  # without the BOM, Excel garbles accents
    except OSError as error:
        return _warn_unwritten(path, error)
    return True


def _warn_unwritten(path: Path, error: OSError) -> bool:
    """The disk may be full, or the file open in Excel."""
    log.warning("%s: not written (%s). Mend that and run again.", path, error.strerror)
    return False
