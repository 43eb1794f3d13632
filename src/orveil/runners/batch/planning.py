"""Names a batch's cases in its work tree, and lists the tasks that are left to run."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count, takewhile
from pathlib import Path
from typing import Literal

from pydantic import Field

from orveil.core.errors import InputError
from orveil.core.files import REPORT_FILE, make_private_folder
from orveil.core.progress import Progress
from orveil.core.records import Record
from orveil.io.formats import sheets, zone_file
from orveil.release import history, study
from orveil.release.html_report import HTML_FILE
from orveil.runners.batch import completion, discovery, notices, shards
from orveil.runners.batch.case import CameraFinder, Case, CaseOutcome, CaseStatus, CaseTask
from orveil.runners.batch.discovery import FoundCases
from orveil.runners.batch.request import BatchRequest
from orveil.store import case_table, documents, work_folder
from orveil.store.case_table import BATCH_MANIFEST
from orveil.store.work_folder import is_work_folder

_TABLES = BATCH_MANIFEST, case_table.CASES, case_table.SUMMARY, case_table.DETAILS
_WRITTEN = {n + end for n in (*_TABLES, study.QUOTES_FILE, HTML_FILE) for end in ("", ".partial")}
_LOCKS = work_folder.LOCK_FILE, case_table.LOCK_FILE, study.LOCK_FILE, history.LOCK_FILE
_TREE_FILES = {*_LOCKS, *_WRITTEN, shards.LOCKS_FOLDER}
RESERVED_NAMES = {*_TREE_FILES, work_folder.MANIFEST_FILE, REPORT_FILE}

_Naming = Literal["mirrored", "neutral", "pseudonyms"]
_NAMING_TEXT = {
    "mirrored": "from a folder, without --neutral-names",
    "neutral": "from a folder, with --neutral-names",
    "pseudonyms": "from a case list",
}


class BatchManifest(Record):
    """The content of batch.json. `names` maps a case's archive path to its neutral name.

    `order` lists the cases as they first came, so that a new one moves no other to another shard.
    """

    format: Literal["orveil-batch"] = "orveil-batch"
    version: int = 1
    naming: _Naming
    names: dict[str, str] = Field(default_factory=dict)
    order: list[str] = Field(default_factory=list)


class WorkTree:
    """A batch's work folders. Only `save` writes, and only in a run's `shards.turn`."""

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

    def select(self, cases: Sequence[Case], shard: shards.Shard) -> list[Case]:
        order = self._manifest.order
        order[:] = dict.fromkeys([*order, *(case.name for case in cases)])
        taken = {name for index, name in enumerate(order) if shard.takes(index)}
        return [case for case in cases if case.name in taken]

    def save(self) -> None:
        documents.write(self._path / BATCH_MANIFEST, self._manifest, indent=1)


def _check_free(path: Path) -> None:
    # Listed before the manifest is sought, since another shard may be filling it just now.
    foreign = {entry.name for entry in path.iterdir()} - _TREE_FILES if path.is_dir() else set()
    if (foreign or path.is_file()) and not (path / BATCH_MANIFEST).is_file():
        raise InputError(f"{path}: exists and is no batch's work tree. Choose another with --work.")


def prepare_tree(path: Path) -> None:
    _check_free(path)
    if not (path / BATCH_MANIFEST).is_file():
        make_private_folder(path)
    (path / shards.LOCKS_FOLDER).mkdir(exist_ok=True)


@dataclass
class BatchPlan:
    """A run's cases and tasks. `outcomes` is keyed by case name, and lacks those not yet run.

    `all_cases` holds those of the other shards too.
    """

    output: Path
    all_cases: list[Case]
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
    cases = tree.assign_names(found.cases)
    own = tree.select(cases, request.shard) if request.shard else cases
    plan = BatchPlan(request.output, cases, own, found.left_out)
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
        zone_file.check_all_used(path, _cameras_by_case(request, cases))
    if plan.count(CaseStatus.SKIPPED) < len(own):
        _check_roles_used(request, cases)
    return plan


def _check_roles_used(request: BatchRequest, cases: list[Case]) -> None:
    """Refuses a mistyped name, which would leave every stream of that kind a room's camera."""
    settings, known = request.settings, dict[str, None]()
    unused = list(settings.layout.roles)
    for case in takewhile(lambda _: unused, cases):
        with suppress(InputError, OSError), notices.redirect(lambda _: None):
            finder = CameraFinder(case, settings.timing, settings.layout)
            unused[:] = [name for name in unused if not finder.find(name)]
            names = [*case.labels.values(), *(c.source_name or c.name for c in finder.cameras)]
            known |= dict.fromkeys(names)
    if unused and known:  # if no case can be read, each says why
        hint = sheets.suggest_name(unused[0], known)
        raise InputError(f"Bad role: no case that can be read has a camera {unused[0]!r}. {hint}")


def _cameras_by_case(request: BatchRequest, cases: list[Case]) -> Iterator[zone_file.CaseCameras]:
    for case in cases:
        try:
            with notices.redirect(lambda _: None):  # they are logged when the case is run
                cameras = case.cameras(request.settings.timing, request.settings.layout)
        except (InputError, OSError):
            cameras = []
        yield request.case_names(case), cameras


def case_key(request: BatchRequest, case: Case) -> str:
    return completion.case_key(case, request.settings_key, request.settings.layout)


def _make_task(request: BatchRequest, case: Case) -> CaseTask:
    if case.fault:
        raise InputError(case.fault)
    work = request.work / case.name
    stamp = completion.make_stamp(case, case_key(request, case))
    earlier = completion.read_stamp(work)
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
    output = request.output / case.name
    return CaseTask(case, output, work, stamp, request.redo_signed, request.settings)


def find_stray_outputs(plan: BatchPlan) -> Iterator[Path]:
    """Yields what the output folder holds besides these cases, such as one that was renamed."""
    cases = {plan.output / case.name for case in plan.all_cases}
    above = {folder for path in cases for folder in path.parents}
    for folder in sorted(up for up in above if up.is_relative_to(plan.output) and up.is_dir()):
        for path in sorted(set(folder.iterdir()) - cases - above):
            # Another shard may be staging a render there, under a hidden name.
            if plan.cases == plan.all_cases or not path.name.startswith("."):
                yield path
