"""Runs a whole batch: plans it, runs the unfinished cases and writes the summary tables."""

import csv
import io
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from orveil.core.errors import OrveilError
from orveil.core.files import atomic_write
from orveil.io.media.pictures import escape_surrogates
from orveil.runners.batch import cluster, planning, workers
from orveil.runners.batch.case import BatchListener, Case, CaseOutcome, CaseTask
from orveil.runners.batch.planning import DETAILS, BatchPlan
from orveil.runners.batch.request import BatchRequest

log = logging.getLogger("orveil")

SUMMARY_COLUMNS = ("case", "status", "cameras", "length", "open doubts", "signed off", "reason")
# Also after a semicolon or a tab, since some spreadsheets split cells there.
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def format_hms(seconds: float) -> str:
    """Formats as H:MM:SS, which needs no locale-dependent decimal mark."""
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def summary_row(case: Case, outcome: CaseOutcome) -> list[str]:
    """Returns a cell for each of `SUMMARY_COLUMNS`."""
    facts = ["", "", "", ""]
    if report := outcome.report:
        length = format_hms(max(camera.seconds for camera in report.cameras))
        signed = "yes" if report.reviewed else "no"
        facts = [str(len(report.cameras)), length, str(report.doubts.open), signed]
    return [case.name, outcome.status, *facts, outcome.reason]


def summary_table(plan: BatchPlan, hide_errors: bool) -> Iterator[Sequence[str]]:
    """Yields the rows of summary.csv. `hide_errors` omits error texts, which may name a source."""
    yield SUMMARY_COLUMNS
    for case in plan.cases:
        *facts, reason = summary_row(case, plan.outcome(case))
        yield [*facts, f"See {DETAILS}." if reason and hide_errors else reason]


def details_table(plan: BatchPlan) -> Iterator[Sequence[str]]:
    """Yields the rows of details.csv, which map each pseudonym to its source."""
    yield "case", "status", "source", "reason", "notices"
    for case in plan.cases:
        outcome = plan.outcome(case)
        notices = outcome.report.notices if outcome.report else []
        yield case.name, outcome.status, case.origin, outcome.reason, " ".join(notices)
    for path, reason in plan.left_out.items():
        yield "", "left out", str(path), reason, ""


def write_csv(path: Path, rows: Iterable[Sequence[str]]) -> None:
    text = io.StringIO()
    for cells in rows:
        csv.writer(text).writerow(_FORMULA_START.sub(r"\1'", escape_surrogates(c)) for c in cells)
    with atomic_write(path) as file:
        file.write(text.getvalue().encode("utf-8-sig"))  # without the BOM, Excel garbles accents


@dataclass(frozen=True)
class BatchResult:
    """A batch's result. The caller shows it, then raises `stopped_by` if the batch ended early."""

    plan: BatchPlan
    tables: list[Path]
    stray_outputs: list[Path]
    stopped_by: BaseException | None


def run_batch(request: BatchRequest, events: BatchListener, ray: str | None = None) -> BatchResult:
    if ray:
        cluster.check_address(ray)
    found = planning.find_cases(request)
    with planning.lock_tree(request) as tree:
        with events.progress() as progress:
            plan = planning.plan_batch(request, found, tree, progress)
        tree.save()
        stopped_by = None
        try:
            if plan.tasks:
                _run_tasks(request, plan, events, ray)
        except (OrveilError, OSError, KeyboardInterrupt) as error:
            stopped_by = error
        written = _write_tables(request, plan)
    return BatchResult(plan, written, list(planning.find_stray_outputs(plan)), stopped_by)


def _run_tasks(
    request: BatchRequest, plan: BatchPlan, events: BatchListener, ray: str | None
) -> None:
    tasks = _announce_tasks(plan, events)
    if ray:
        outcomes = cluster.run_on_ray(ray, request, tasks, plan.tasks)
    else:
        outcomes = workers.run_locally(request, tasks, events)
    with closing(outcomes):
        for task, outcome in outcomes:
            plan.set_outcome(task.case, outcome)
            if outcome.fatal_error:
                raise outcome.fatal_error
            events.on_end(task.case, plan.outcome(task.case))


def _announce_tasks(plan: BatchPlan, events: BatchListener) -> Iterator[CaseTask]:
    for number, task in enumerate(plan.tasks, 1):
        events.on_start(task.case, number, len(plan.tasks))
        yield task


def _write_tables(request: BatchRequest, plan: BatchPlan) -> list[Path]:
    written = []
    summary = summary_table(plan, hide_errors=request.settings.layout.neutral_names)
    for name, rows in ((planning.SUMMARY, summary), (DETAILS, details_table(plan))):
        path = request.work / name
        try:
            write_csv(path, rows)
            written.append(path)
        except OSError as error:  # a full disk, or open in Excel
            log.warning("%s: not written (%s). Mend that and run again.", path, error.strerror)
    return written
