"""Names a batch's cases in its work tree, and lists the tasks that are left to run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Literal

from pydantic import Field

from orveil.core.errors import InputError
from orveil.core.files import REPORT_FILE
from orveil.core.progress import Progress
from orveil.core.records import Record
from orveil.io.formats import zone_file
from orveil.release import history, study
from orveil.release.html_report import HTML_FILE
from orveil.runners.batch import completion, discovery
from orveil.runners.batch.case import Case, CaseOutcome, CaseStatus, CaseTask, redirect_notices
from orveil.runners.batch.discovery import FoundCases
from orveil.runners.batch.request import BatchRequest
from orveil.store import case_table, documents, work_folder
from orveil.store.case_table import BATCH_MANIFEST
from orveil.store.work_folder import is_work_folder

_TABLES = BATCH_MANIFEST, case_table.CASES, case_table.SUMMARY, case_table.DETAILS
_WRITTEN = {n + end for n in (*_TABLES, study.QUOTES_FILE, HTML_FILE) for end in ("", ".partial")}
_LOCKS = work_folder.LOCK_FILE, case_table.LOCK_FILE, study.LOCK_FILE, history.LOCK_FILE
_TREE_FILES = {*_LOCKS, *_WRITTEN}
RESERVED_NAMES = {*_TREE_FILES, work_folder.MANIFEST_FILE, REPORT_FILE}

_Naming = Literal["mirrored", "neutral", "pseudonyms"]
_NAMING_TEXT = {
    "mirrored": "from a folder, without --neutral-names",
    "neutral": "from a folder, with --neutral-names",
    "pseudonyms": "from a case list",
}


class BatchManifest(Record):
    """The content of batch.json. `names` maps a case's archive path to its neutral name."""

    format: Literal["orveil-batch"] = "orveil-batch"
    version: int = 1
    naming: _Naming
    names: dict[str, str] = Field(default_factory=dict)


class WorkTree:
    """A batch's work folders. Only `save` writes, and only the lock's holder may call it."""

    def __init__(self, request: BatchRequest) -> None:
        self._path, self._output = request.work, request.output
        _check_free(self._path)
        neutral = request.settings.layout.neutral_names
        naming: _Naming = "neutral" if neutral else "mirrored"
        naming = "pseudonyms" if request.archive.is_file() else naming
        stored = documents.read(self._path / BATCH_MANIFEST, BatchManifest)
        self._manifest = stored or BatchManifest(naming=naming)
        if self._manifest.naming != naming:
            raise InputError(
                f"{self._path}: this batch was made {_NAMING_TEXT[self._manifest.naming]}, and the "
                "two kinds of name must not mix. Run it as before, or choose another -o."
            )

    def assign_names(self, cases: Sequence[Case]) -> list[Case]:
        """Gives the cases their neutral names, if used. A name is never reused for another case."""
        if self._manifest.naming != "neutral":
            return list(cases)
        names, taken = self._manifest.names, set(self._manifest.names.values())
        numbered = (f"case-{number:04}" for number in count(1))
        free = (n for n in numbered if n not in taken and not (self._output / n).exists())
        names.update({case.name: next(free) for case in cases if case.name not in names})
        return [replace(case, name=names[case.name]) for case in cases]

    def save(self) -> None:
        documents.write(self._path / BATCH_MANIFEST, self._manifest, indent=1)


def _check_free(path: Path) -> None:
    if (path / BATCH_MANIFEST).is_file():
        return
    if path.is_file() or (path.exists() and {entry.name for entry in path.iterdir()} - _TREE_FILES):
        raise InputError(f"{path}: exists and is no batch's work tree. Choose another with --work.")


@contextmanager
def lock_tree(request: BatchRequest) -> Iterator[WorkTree]:
    _check_free(request.work)
    with work_folder.lock_folder(request.work):
        yield WorkTree(request)


@dataclass
class BatchPlan:
    """A batch's cases and tasks. `outcomes` is keyed by case name, and lacks those not yet run."""

    output: Path
    cases: list[Case]
    left_out: dict[Path, str]
    tasks: list[CaseTask] = field(default_factory=list)
    outcomes: dict[str, CaseOutcome] = field(default_factory=dict)

    def set_outcome(self, case: Case, outcome: CaseOutcome) -> None:
        earlier_report = self.output / case.name / REPORT_FILE
        if outcome.status is CaseStatus.FAILED and earlier_report.is_file():
            outcome = replace(outcome, reason=f"{outcome.reason} Its earlier output remains.")
        self.outcomes[case.name] = outcome

    def outcome(self, case: Case) -> CaseOutcome:
        return self.outcomes.get(case.name, CaseOutcome(CaseStatus.NOT_RUN))

    def count(self, status: CaseStatus) -> int:
        return sum(self.outcome(case).status is status for case in self.cases)


def find_cases(request: BatchRequest) -> FoundCases:
    exclude = request.output, request.work
    if request.archive.is_file():
        return discovery.read_case_list(request.archive, exclude, RESERVED_NAMES)
    return discovery.scan_archive(request.archive, request.depth, exclude, RESERVED_NAMES)


def plan_batch(
    request: BatchRequest, found: FoundCases, tree: WorkTree, progress: Progress
) -> BatchPlan:
    plan = BatchPlan(request.output, tree.assign_names(found.cases), found.left_out)
    for case in progress.through("Looking for what is finished", plan.cases):
        try:
            task = _make_task(request, case)
            if outcome := completion.quick_check(task):
                plan.set_outcome(case, outcome)
            else:
                plan.tasks.append(task)
        except (InputError, OSError) as error:
            plan.set_outcome(case, CaseOutcome(CaseStatus.FAILED, str(error)))
    if plan.tasks and (path := request.settings.zones):
        zone_file.check_all_used(path, _cameras_by_case(request, plan.cases))
    return plan


def _cameras_by_case(request: BatchRequest, cases: list[Case]) -> Iterator[zone_file.CaseCameras]:
    for case in cases:
        try:
            with redirect_notices(lambda _: None):  # they are logged when the case is run
                cameras = case.cameras(request.settings.timing, request.settings.layout)
        except (InputError, OSError):
            cameras = []
        yield request.case_names(case), cameras


def _make_task(request: BatchRequest, case: Case) -> CaseTask:
    if case.fault:
        raise InputError(case.fault)
    work = request.work / case.name
    stamp, earlier = completion.make_stamp(case, request.settings_key), completion.read_stamp(work)
    parents = Path(case.name).parents
    if inside := next((up for up in parents if is_work_folder(request.work / up)), None):
        raise InputError(
            f"{case.origin}: an earlier batch took {inside} for one recording. Give the same "
            "--depth, or delete its folders in the output and in the work tree."
        )
    # Another archive with a folder of the same name, and not a copy of the first.
    other = earlier and earlier.origin != stamp.origin and earlier.size != stamp.size
    if earlier and other and Path(earlier.origin).exists():
        raise InputError(
            f"{case.origin}: {case.name} was made from {earlier.origin}. "
            f"Choose another -o, or delete {work} to replace it."
        )
    for path in case.paths:
        if path.exists() and path.resolve().is_relative_to(request.output):
            raise InputError(f"{path}: this source is inside the output folder. Choose another -o.")
    return CaseTask(case, request.output / case.name, work, stamp, request.redo_signed)


def find_stray_outputs(plan: BatchPlan) -> Iterator[Path]:
    """Yields what the output folder holds besides these cases, such as one that was renamed."""
    cases = {plan.output / case.name for case in plan.cases}
    above = {folder for path in cases for folder in path.parents}
    for folder in sorted(up for up in above if up.is_relative_to(plan.output) and up.is_dir()):
        yield from (p for p in sorted(folder.iterdir()) if not (p in cases or p in above))
