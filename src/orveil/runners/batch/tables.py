"""Writes a batch's summary.csv and details.csv. A shard writes its own rows among the others'."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from orveil.core.errors import OrveilError
from orveil.release import overview, status_sync
from orveil.runners.batch import completion, planning
from orveil.runners.batch.case import Case, CaseOutcome, CaseStatus
from orveil.runners.batch.planning import BatchPlan
from orveil.runners.batch.request import BatchRequest
from orveil.store import case_table, work_folder
from orveil.store.case_table import DETAILS, SUMMARY, CaseRow, CaseTable

_FINISHED = CaseStatus.DONE, CaseStatus.SKIPPED
_NOT_RUN = CaseRow(status=str(CaseStatus.NOT_RUN))


def case_row(outcome: CaseOutcome, work: Path) -> CaseRow:
    """Returns a case's row. Its work folder has the last word, since a review may be under way."""
    cells = {"status": str(outcome.status), "reason": outcome.reason}
    if report := outcome.report:
        cells |= {
            "cameras": str(len(report.cameras)),
            "length": case_table.format_hms(max(camera.seconds for camera in report.cameras)),
            "open_doubts": str(report.doubts.open),
            "signed": "yes" if report.reviewed else "no",
        }
    if work_folder.is_work_folder(work):
        with suppress(OrveilError, OSError):  # unfinished or damaged, as the outcome says
            cells |= status_sync.case_cells(
                overview.read_current(work) or status_sync.sync(work)[0]
            )
    return CaseRow(**cells)


def write_first(request: BatchRequest, plan: BatchPlan) -> None:
    """Lists every case before any is run, so that no shard's cases can be overlooked."""
    own = _own_rows(request, plan)

    def table(present: dict[str, CaseRow]) -> CaseTable:
        rows = {
            case.name: own.get(case.name) or _other_row(request, case, present.get(case.name))
            for case in plan.all_cases
        }
        return _table(request, rows)

    _store(request, table)


def _other_row(request: BatchRequest, case: Case, row: CaseRow | None) -> CaseRow:
    """Returns the row of another shard's case, which is not finished if its options changed."""
    if not row or row.status not in _FINISHED:
        return row or _NOT_RUN
    with suppress(OrveilError, OSError):
        stamp = completion.read_stamp(request.work / case.name)
        if not stamp or stamp.settings == planning.case_key(request, case):
            return row
    return row.model_copy(update={"status": _NOT_RUN.status, "reason": ""})


def write_last(request: BatchRequest, plan: BatchPlan) -> tuple[CaseTable, list[Path]]:
    """Writes the tables and any study report. Returns the summary, and the tables' files."""
    own = _own_rows(request, plan)
    summary, has_summary = _store(request, lambda present: _table(request, present | own))
    details = case_table.write_csv(request.work / DETAILS, _details(plan, summary))
    with suppress(OSError):
        status_sync.rewrite_study_report(request.work)
    written = {SUMMARY: has_summary, DETAILS: details}
    return summary, [request.work / name for name, done in written.items() if done]


def _own_rows(request: BatchRequest, plan: BatchPlan) -> dict[str, CaseRow]:
    return {c.name: case_row(plan.outcome(c), request.work / c.name) for c in plan.cases}


def _table(request: BatchRequest, rows: dict[str, CaseRow]) -> CaseTable:
    return CaseTable(hide_errors=request.settings.layout.neutral_names, cases=rows)


def _store(
    request: BatchRequest, table: Callable[[dict[str, CaseRow]], CaseTable]
) -> tuple[CaseTable, bool]:
    if request.shard:
        return case_table.merge(request.work, table)
    return (whole := table({})), case_table.write(request.work, whole)


def _details(plan: BatchPlan, summary: CaseTable) -> Iterator[Sequence[str]]:
    """Yields the rows of details.csv, which map each pseudonym to its source."""
    yield "case", "status", "source", "reason", "notices"
    for case in plan.all_cases:
        row, report = summary.cases.get(case.name, _NOT_RUN), plan.outcome(case).report
        if not report and row.status in _FINISHED:
            report = completion.read_report(plan.output / case.name)
        notices = " ".join(report.notices) if report else ""
        yield case.name, row.status, case.origin, row.reason, notices
    for path, reason in plan.left_out.items():
        yield "", "left out", str(path), reason, ""
