"""From a request to the cases that are settled already, and the tasks that are left."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from orveil.batch import finished, grouping
from orveil.batch.case import Case, Outcome, Status, Task
from orveil.batch.grouping import Grouping
from orveil.batch.request import Request
from orveil.batch.tree import RESERVED, Tree
from orveil.batch.watching import notices_to
from orveil.core.errors import InputError
from orveil.core.progress import Progress
from orveil.formats import zones
from orveil.release import report
from orveil.work.folder import is_work


@dataclass
class Plan:
    """`outcomes`: by a case's name. One that has none is not run yet."""

    output: Path
    cases: list[Case]
    left_out: dict[Path, str]
    tasks: list[Task] = field(default_factory=list)
    outcomes: dict[str, Outcome] = field(default_factory=dict)

    def settle(self, case: Case, outcome: Outcome) -> None:
        if outcome.status is Status.FAILED and (self.output / case.name / report.NAME).is_file():
            outcome = replace(outcome, reason=f"{outcome.reason} Its earlier output remains.")
        self.outcomes[case.name] = outcome

    def outcome(self, case: Case) -> Outcome:
        return self.outcomes.get(case.name, Outcome(Status.NOT_RUN))

    def count(self, status: Status) -> int:
        return sum(self.outcome(case).status is status for case in self.cases)


def grouped(request: Request) -> Grouping:
    apart = request.output, request.work
    if request.archive.is_file():
        return grouping.of_list(request.archive, apart, RESERVED)
    return grouping.of_folder(request.archive, request.depth, apart, RESERVED)


def plan(request: Request, found: Grouping, tree: Tree, progress: Progress) -> Plan:
    result = Plan(request.output, tree.named(found.cases), found.left_out)
    for case in progress.through("Looking for what is finished", result.cases):
        try:
            task = _task(request, case)
            if outcome := finished.at_a_glance(task):
                result.settle(case, outcome)
            else:
                result.tasks.append(task)
        except (InputError, OSError) as error:
            result.settle(case, Outcome(Status.FAILED, str(error)))
    if result.tasks and (path := request.given.get("zones")):
        zones.check_all_used(path, _cameras_by_case(request, result.cases))
    return result


def _cameras_by_case(request: Request, cases: list[Case]) -> Iterator[zones.Named]:
    for case in cases:
        try:
            with notices_to(lambda _: None):  # they are given when the case is run
                cameras = case.cameras(request.timing, request.layout)
        except (InputError, OSError):
            cameras = []
        yield request.names_of(case), cameras


def _task(request: Request, case: Case) -> Task:
    if case.fault:
        raise InputError(case.fault)
    work = request.work / case.name
    wanted, earlier = finished.stamp_of(case, request.settings), finished.stamp_in(work)
    if inside := next((up for up in Path(case.name).parents if is_work(request.work / up)), None):
        raise InputError(
            f"{case.origin}: an earlier batch took {inside} for one recording. Give the same "
            "--depth, or delete its folders in the output and in the work tree."
        )
    # Another archive with a folder of the same name, and not a copy of the first.
    other = earlier and earlier.origin != wanted.origin and earlier.size != wanted.size
    if earlier and other and Path(earlier.origin).exists():
        raise InputError(
            f"{case.origin}: {case.name} was made from {earlier.origin}. "
            f"Choose another -o, or delete {work} to replace it."
        )
    for path in case.paths:
        if path.exists() and path.resolve().is_relative_to(request.output):
            raise InputError(f"{path}: this source is inside the output folder. Choose another -o.")
    return Task(case, request.output / case.name, work, wanted, request.redo_signed)


def strangers(result: Plan) -> Iterator[Path]:
    """What the output folder holds besides these cases, such as one that was renamed."""
    own = {result.output / case.name for case in result.cases}
    above = {folder for path in own for folder in path.parents}
    for folder in sorted(up for up in above if up.is_relative_to(result.output) and up.is_dir()):
        yield from (path for path in sorted(folder.iterdir()) if not (path in own or path in above))
