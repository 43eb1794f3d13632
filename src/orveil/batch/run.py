"""A whole batch: group, skip what is finished, run the rest, and sum up."""

import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from orveil.batch import cluster, local, planning, summary, tree
from orveil.batch.case import Status, Task
from orveil.batch.planning import Plan
from orveil.batch.request import Request
from orveil.batch.tree import Tree
from orveil.batch.watching import Watcher
from orveil.core.errors import OrveilError
from orveil.release import report

log = logging.getLogger("orveil")


@dataclass(frozen=True)
class Ending:
    """`stopped_by`: what ended it early, for the caller to raise once it has shown the rest."""

    plan: Plan
    summary: Path | None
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
                _work_through(request, plan, held, watcher, ray)
        except (OrveilError, OSError, KeyboardInterrupt) as error:
            stopped_by = error
        written = _summed_up(request.work / tree.SUMMARY, plan)
    return Ending(plan, written, list(planning.strangers(request, plan)), stopped_by)


def _work_through(
    request: Request, plan: Plan, held: Tree, watcher: Watcher, ray: str | None
) -> None:
    tasks = _begun(plan, held, watcher)
    outcomes = (
        cluster.outcomes(ray, request, tasks, plan.tasks)
        if ray
        else local.outcomes(request, tasks, watcher)
    )
    with closing(outcomes):
        for task, outcome in outcomes:
            if outcome.status is Status.FAILED and (task.output / report.NAME).exists():
                outcome = replace(outcome, reason=f"{outcome.reason} Its earlier output remains.")
            plan.outcomes[task.case.name] = outcome
            if outcome.stop:
                raise outcome.stop
            watcher.ended(task.case, outcome)
            if outcome.stamp:
                held.stamp(task.case.name, outcome.stamp)


def _begun(plan: Plan, held: Tree, watcher: Watcher) -> Iterator[Task]:
    for number, task in enumerate(plan.tasks, 1):
        if task.earlier and task.earlier.keys[:2] != task.wanted.keys[:2]:
            held.stamp(task.case.name, task.earlier.model_copy(update={"superseded": True}))
        watcher.began(task.case, number, len(plan.tasks))
        yield task


def _summed_up(path: Path, plan: Plan) -> Path | None:
    try:
        summary.write(path, plan)
    except OSError as error:  # a full disk, or open in Excel
        log.warning("%s: not written (%s). Mend that and run again.", path, error.strerror)
        return None
    return path
