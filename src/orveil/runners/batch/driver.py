"""Runs a whole batch: plans it, runs the unfinished cases and writes the summary tables."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from orveil.core.errors import OrveilError
from orveil.release import overview, status_sync
from orveil.runners.batch import cluster, planning, workers
from orveil.runners.batch.case import BatchListener, CaseOutcome, CaseTask
from orveil.runners.batch.planning import BatchPlan
from orveil.runners.batch.request import BatchRequest
from orveil.store import case_table, work_folder
from orveil.store.case_table import DETAILS, SUMMARY, CaseRow, CaseTable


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


def _case_table(request: BatchRequest, plan: BatchPlan) -> CaseTable:
    rows = {
        case.name: case_row(plan.outcome(case), request.work / case.name) for case in plan.cases
    }
    return CaseTable(hide_errors=request.settings.layout.neutral_names, cases=rows)


def details_table(plan: BatchPlan) -> Iterator[Sequence[str]]:
    """Yields the rows of details.csv, which map each pseudonym to its source."""
    yield "case", "status", "source", "reason", "notices"
    for case in plan.cases:
        outcome = plan.outcome(case)
        notices = outcome.report.notices if outcome.report else []
        yield case.name, outcome.status, case.origin, outcome.reason, " ".join(notices)
    for path, reason in plan.left_out.items():
        yield "", "left out", str(path), reason, ""


@dataclass(frozen=True)
class BatchResult:
    """A batch's result. The caller shows it, then raises `stopped_by` if the batch ended early."""

    plan: BatchPlan
    summary: CaseTable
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
                case_table.write(request.work, _case_table(request, plan))
                _run_tasks(request, plan, events, ray)
        except (OrveilError, OSError, KeyboardInterrupt) as error:
            stopped_by = error
        summary = _case_table(request, plan)
        written = _write_tables(request.work, plan, summary)
    return BatchResult(plan, summary, written, list(planning.find_stray_outputs(plan)), stopped_by)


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
            row = case_row(plan.outcome(task.case), task.work)
            case_table.update(request.work, task.case.name, row.model_dump())
            events.on_end(task.case, plan.outcome(task.case))


def _announce_tasks(plan: BatchPlan, events: BatchListener) -> Iterator[CaseTask]:
    for number, task in enumerate(plan.tasks, 1):
        events.on_start(task.case, number, len(plan.tasks))
        yield task


def _write_tables(work: Path, plan: BatchPlan, summary: CaseTable) -> list[Path]:
    written = {
        SUMMARY: case_table.write(work, summary),
        DETAILS: case_table.write_csv(work / DETAILS, details_table(plan)),
    }
    with suppress(OSError):
        status_sync.rewrite_study_report(work)
    return [work / name for name, done in written.items() if done]
