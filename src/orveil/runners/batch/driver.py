"""Runs a whole batch, or a shard of it: plans it, runs what is left and writes the tables."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from orveil.core.errors import OrveilError
from orveil.runners.batch import cluster, local, planning, shards, slots, tables
from orveil.runners.batch.case import BatchListener, CaseTask
from orveil.runners.batch.planning import BatchPlan, WorkTree
from orveil.runners.batch.request import BatchRequest
from orveil.store import case_table
from orveil.store.case_table import CaseTable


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
    planning.prepare_tree(request.work)
    with ExitStack() as claimed:
        with shards.turn(request.work):
            claimed.enter_context(shards.claim(request.work, request.shard))
            tree = WorkTree(request)
            with events.progress() as progress:
                plan = planning.plan_batch(request, found, tree, progress)
            tree.save()
            if plan.tasks or request.shard:
                tables.write_first(request, plan)
        stopped_by = None
        try:
            if plan.tasks:
                _run_tasks(request, plan, events, ray)
        except (OrveilError, OSError, KeyboardInterrupt) as error:
            stopped_by = error
        with shards.turn(request.work):
            summary, written = tables.write_last(request, plan)
    return BatchResult(plan, summary, written, list(planning.find_stray_outputs(plan)), stopped_by)


def _run_tasks(
    request: BatchRequest, plan: BatchPlan, events: BatchListener, ray: str | None
) -> None:
    tasks, here = _announce_tasks(plan, events), []
    if ray:
        outcomes = cluster.run_on_ray(ray, request, tasks, plan.tasks)
    else:
        here = slots.plan_local(request.settings.models.device, request.jobs, len(plan.tasks))
        outcomes = local.run_locally(request, tasks, here, events)
    with events.running(here), closing(outcomes):
        for task, outcome in outcomes:
            plan.set_outcome(task.case, outcome)
            if outcome.fatal_error:
                raise outcome.fatal_error
            row = tables.case_row(plan.outcome(task.case), task.work)
            case_table.update(request.work, task.case.name, row.model_dump())
            events.on_end(task.case, plan.outcome(task.case))


def _announce_tasks(plan: BatchPlan, events: BatchListener) -> Iterator[CaseTask]:
    for number, task in enumerate(plan.tasks, 1):
        events.on_start(task.case, number, len(plan.tasks))
        yield task
