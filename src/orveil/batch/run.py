"""A whole batch: group, skip what is finished, run the rest, and sum up."""

import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from orveil.batch import cluster, local, planning, summary, tree
from orveil.batch.case import Task
from orveil.batch.planning import Plan
from orveil.batch.request import Request
from orveil.batch.watching import Watcher
from orveil.core.errors import OrveilError

log = logging.getLogger("orveil")


@dataclass(frozen=True)
class Ending:
    """`stopped_by`: what ended it early, for the caller to raise once it has shown the rest."""

    plan: Plan
    tables: list[Path]
    strangers: list[Path]
    stopped_by: BaseException | None


def run(request: Request, watcher: Watcher, ray: str | None = None) -> Ending:
    if ray:
        cluster.check(ray)
    found = planning.grouped(request)
    with tree.held(request) as held:
        with watcher.progress() as progress:
            plan = planning.plan(request, found, held, progress)
        held.save()
        stopped_by = None
        try:
            if plan.tasks:
                _work_through(request, plan, watcher, ray)
        except (OrveilError, OSError, KeyboardInterrupt) as error:
            stopped_by = error
        written = _summed_up(request, plan)
    return Ending(plan, written, list(planning.strangers(plan)), stopped_by)


def _work_through(request: Request, plan: Plan, watcher: Watcher, ray: str | None) -> None:
    tasks = _begun(plan, watcher)
    outcomes = (
        cluster.outcomes(ray, request, tasks, plan.tasks)
        if ray
        else local.outcomes(request, tasks, watcher)
    )
    with closing(outcomes):
        for task, outcome in outcomes:
            plan.settle(task.case, outcome)
            if outcome.stop:
                raise outcome.stop
            watcher.ended(task.case, plan.outcome(task.case))


def _begun(plan: Plan, watcher: Watcher) -> Iterator[Task]:
    for number, task in enumerate(plan.tasks, 1):
        watcher.began(task.case, number, len(plan.tasks))
        yield task


def _summed_up(request: Request, plan: Plan) -> list[Path]:
    written = []
    for name, rows in (
        (tree.SUMMARY, summary.of_cases(plan, nameless=request.layout.neutral_names)),
        (tree.DETAILS, summary.details(plan)),
    ):
        path = request.work / name
        try:
            summary.write(path, rows)
            written.append(path)
        except OSError as error:  # a full disk, or open in Excel
            log.warning("%s: not written (%s). Mend that and run again.", path, error.strerror)
    return written
