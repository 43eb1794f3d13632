"""`summary.csv`: a row for each case and each file left out. It names sources, so it is private."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from orveil.batch.case import Case, Outcome
from orveil.batch.planning import Plan
from orveil.core.files import written_whole
from orveil.media.pictures import as_text

COLUMNS = ("case", "status", "cameras", "length", "open doubts", "signed off", "reason")
_FURTHER = ("source", "notices")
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


def _rows(plan: Plan) -> Iterator[list[str]]:
    yield [*COLUMNS, *_FURTHER]
    for case in plan.cases:
        outcome = plan.outcome(case)
        notices = outcome.report.notices if outcome.report else []
        yield [*row(case, outcome), case.origin, " ".join(notices)]
    for path, reason in plan.left_out.items():
        yield ["", "left out", "", "", "", "", reason, str(path), ""]


def write(path: Path, plan: Plan) -> None:
    text = io.StringIO()
    csv.writer(text).writerows([_FORMULA.sub(r"\1'", as_text(c)) for c in r] for r in _rows(plan))
    with written_whole(path) as file:
        file.write(text.getvalue().encode("utf-8-sig"))  # without the mark, Excel garbles accents
