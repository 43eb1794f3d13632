"""How each case ended, as rows for the terminal and for spreadsheets."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from orveil.batch.case import Case, Outcome
from orveil.batch.planning import Plan
from orveil.batch.tree import DETAILS
from orveil.core.files import written_whole
from orveil.media.pictures import as_text

COLUMNS = ("case", "status", "cameras", "length", "open doubts", "signed off", "reason")
# Also after a semicolon or a tab, since some spreadsheets part the cells there.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def hours(seconds: float) -> str:
    """H:MM:SS, which needs no decimal mark."""
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def row(case: Case, outcome: Outcome) -> list[str]:
    """A cell for each of `COLUMNS`."""
    facts = ["", "", "", ""]
    if report := outcome.report:
        length = hours(max(camera.seconds for camera in report.cameras))
        signed = "yes" if report.reviewed else "no"
        facts = [str(len(report.cameras)), length, str(report.doubts.open), signed]
    return [case.name, outcome.status, *facts, outcome.reason]


def of_cases(plan: Plan, nameless: bool) -> Iterator[Sequence[str]]:
    """`nameless`: without the text of any error, which may name a source."""
    yield COLUMNS
    for case in plan.cases:
        *facts, reason = row(case, plan.outcome(case))
        yield [*facts, f"See {DETAILS}." if reason and nameless else reason]


def details(plan: Plan) -> Iterator[Sequence[str]]:
    """They tie each pseudonym to its source."""
    yield "case", "status", "source", "reason", "notices"
    for case in plan.cases:
        outcome = plan.outcome(case)
        notices = outcome.report.notices if outcome.report else []
        yield case.name, outcome.status, case.origin, outcome.reason, " ".join(notices)
    for path, reason in plan.left_out.items():
        yield "", "left out", str(path), reason, ""


def write(path: Path, rows: Iterable[Sequence[str]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows([_FORMULA.sub(r"\1'", as_text(c)) for c in cells] for cells in rows)
    with written_whole(path) as file:
        file.write(text.getvalue().encode("utf-8-sig"))  # without the mark, Excel garbles accents
