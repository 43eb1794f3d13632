"""The commands on work folders: review, verify, release, report, clear, export and import."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from orveil.cli import options, terminal
from orveil.core.errors import InputError, OrveilError
from orveil.core.protocols import ContentDetectors, Models
from orveil.core.records import DOUBT_REASONS, DoubtKind
from orveil.core.settings import Hide
from orveil.io.formats import coco_json
from orveil.release import finalizing, history, html_report, status_sync, study_report, verification
from orveil.release.review_status import ReviewStatus
from orveil.review import cvat_import, exporters
from orveil.runners import loading
from orveil.store import work_folder

_MAX_NAMES_SHOWN = 5

WorkArgument = Annotated[Path, Argument(metavar="WORK", help="A work folder, or a batch's.")]
_WorkArguments = Annotated[
    list[Path], Argument(metavar="WORK...", help="Work folders, or folders of them.")
]


def for_each_case(path: Path, action: Callable[[Path], None]) -> None:
    """Calls `action` on each work folder's path relative to `path`, going on past failures."""
    failed = False
    for work in work_folder.find_under(path):
        try:
            action(work.relative_to(path))
        except OrveilError as error:
            if work == path:
                raise
            terminal.error(str(error))
            failed = True
    if failed:
        raise typer.Exit(1)


def review(
    work: WorkArgument,
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, show_default="any that is free")
    ] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    device: options.Device = None,
) -> None:
    """Look at the doubtful moments in a browser, and correct them."""
    if not all(map(find_spec, ("fastapi", "uvicorn"))):
        install = "pip install '.[review]'"
        raise OrveilError(f"The page needs the extra `review`. In the clone: {install}")
    from orveil.review import server

    with suppress(KeyboardInterrupt), server.browser_opener(wanted=not no_browser) as show:

        def announce(address: str) -> None:
            terminal.info("Open this address, and keep it to yourself. Ctrl-C ends the review.")
            print(address, flush=True)
            show(address)

        server.serve(
            work, port, loading.verifier_loader(device), announce, loading.content_models(device)
        )


def verify(
    work: WorkArgument,
    search_every: Annotated[
        float, Option(metavar="SECONDS", min=0, help="How often to search afresh; 0: every frame.")
    ] = verification.SEARCH_GAP,
    device: options.Device = None,
) -> None:
    """Check the output against the work folder. Then search it afresh for heads and text."""
    models, paths, passed = loading.verifier_loader(device), work_folder.find_under(work), True
    detectors = loading.content_models(device)
    for path in paths:
        try:
            faults = _verify_case(path, models, detectors, search_every)
        except OrveilError as error:
            if path == work:
                raise
            faults = [str(error)]
        for fault in faults:
            terminal.error(fault)
        passed &= not faults
    raise typer.Exit(0 if passed else 1)


def _verify_case(
    path: Path, models: Callable[[], Models], detectors: ContentDetectors, search_every: float
) -> list[str]:
    with status_sync.open_work(path) as work:
        if work.manifest.cleared:
            if not (faults := verification.verify_hashes(path)):
                terminal.echo(f"{path} was cleared, so only the hashes were checked. They match.")
            return faults
        with terminal.progress() as progress:
            verdict = verification.verify(work, models, detectors, search_every, progress)
        status = ReviewStatus(work)
    if not verdict.faults:
        shown = Counter(f.kind for own in verdict.found.values() for f in own if not f.covered)
        heads = shown.pop(DoubtKind.FOUND_IN_OUTPUT, 0)
        search = f"Searched {verdict.searched} afresh; uncovered heads: {heads}."
        terminal.echo(
            f"Verified {status.output}: {verdict.frames} frames, {verdict.covers} covers. "
            f"{search if status.seeks_heads or heads else html_report.NO_HEAD_SOUGHT}"
        )
        for kind, count in shown.items():
            terminal.warn(f"{DOUBT_REASONS[kind]}: {count}.")
        if verdict.text:
            terminal.warn(
                f"Text shows in {', '.join(list(verdict.text)[:_MAX_NAMES_SHOWN])}, and may be a "
                f"name or a date. Places: {sum(map(len, verdict.text.values()))}. Render with "
                f"--hide {','.join([Hide.TEXT, *work.manifest.look.hide])}, or cover them with "
                "zones in `orveil review`."
            )
        if open_doubts := status.doubt_summary().open:
            terminal.warn(f"Open doubts: {open_doubts}. See them with `orveil review {path}`.")
    if status.history.sign_off and not status.sign_off:
        terminal.warn(str(status.checked_history.lapsed))
    return verdict.faults


def release(
    works: _WorkArguments,
    by: Annotated[str, Option(metavar="NAME", help="Who signs off. It goes into report.json.")],
    accept_open: Annotated[
        bool, Option("--accept-open", help="Sign with doubts still open. The reports say so.")
    ] = False,
) -> None:
    """Sign off, and write checksums. It needs a passed verify and no open doubts."""
    with terminal.progress() as progress:
        released = finalizing.sign_off(works, by, progress, accept_open, accept_open)
    if not released:
        terminal.echo("All are signed off already, and cleared or moved away.")
    for work, output in released.items():
        page = work / html_report.HTML_FILE
        terminal.echo(f"Released {output}. For the data-protection officer: {page}")
        if (signed := history.read(work).sign_off) and signed.open_doubts:
            terminal.warn(signed.statement)
    for root in filter(study_report.is_maintained, works):
        terminal.echo(f"The report on the whole study: {root / html_report.HTML_FILE}")


def report(
    work: WorkArgument,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", show_default=f"WORK/{html_report.HTML_FILE}"),
    ] = None,
) -> None:
    """Write the report for a data-protection officer. It is one HTML page, with no faces."""
    path = output or work / html_report.HTML_FILE
    if work_folder.is_work_folder(work):
        with status_sync.open_work(work) as opened:
            ReviewStatus(opened).doubt_summary()  # may take long, so not under the lock
            with history.lock(work):
                html_report.write(ReviewStatus(opened), path)
    else:
        status_sync.sync_all(work)
        status_sync.write_study_report(work, path)
        for case in [] if output else work_folder.find_under(work, required=False):
            # The study's report says what is wrong with one that has none.
            with suppress(InputError), history.lock(case):
                html_report.write(ReviewStatus.load(case), case / html_report.HTML_FILE)
                terminal.echo(f"Wrote {case / html_report.HTML_FILE}")
    terminal.echo(f"Wrote {path}")


def clear(
    works: _WorkArguments,
    unreviewed: Annotated[
        bool, Option("--unreviewed", help="Also those that nobody has signed off.")
    ] = False,
) -> None:
    """Delete what the models found. Corrections, sign-offs and the officer's report stay."""
    with terminal.progress() as progress:
        freed = finalizing.clear_results(works, unreviewed, progress)
    for work, size in freed.items():
        terminal.echo(f"Cleared {work}: {size / 1e6:.1f} MB.")


class _ExportFormat(StrEnum):
    MOT = "mot"
    COCO = "coco"
    CVAT = "cvat"


def export(
    work: WorkArgument,
    output: options.Folder,
    kind: Annotated[_ExportFormat, Option("--format", case_sensitive=False)] = _ExportFormat.MOT,
    covers_only: Annotated[
        bool, Option("--covers-only", help="For cvat: no bodies or poses. Far smaller.")
    ] = False,
) -> None:
    """Write the bodies found, with their ids. coco adds keypoints, and cvat also the covers."""
    if covers_only and kind is not _ExportFormat.CVAT:
        raise InputError(f"{kind} holds no covers. --covers-only needs --format cvat.")
    for_each_case(work, lambda case: _export_case(work / case, output / case, kind, covers_only))


def _export_case(work: Path, output: Path, kind: _ExportFormat, covers_only: bool) -> None:
    with work_folder.open_work(work) as opened, terminal.progress() as progress:
        if kind is _ExportFormat.CVAT:
            exporters.export_cvat(opened, output, not covers_only, progress)
            message = f"Wrote {output}. Give CVAT the labels in {exporters.CVAT_LABELS} first."
        elif kind is _ExportFormat.COCO:
            exporters.export_coco(opened, output, progress)
            message = f"Wrote the bodies to {output / coco_json.FILE_NAME}"
        else:
            exporters.export_mot(opened, output)
            message = f"Wrote the bodies to {output}"
    terminal.echo(message)


def import_(
    work: WorkArgument,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="What CVAT saved: XML or zip.")],
    only_add: Annotated[
        bool, Option("--only-add", help="Keep the covers that were deleted or moved away.")
    ] = False,
) -> None:
    """Take in the covers that were added, moved or deleted in CVAT."""
    outcomes = []
    for case, case_files in cvat_import.group_by_recording(work, files).items():
        with status_sync.open_work(case) as opened, terminal.progress() as progress:
            outcomes += cvat_import.import_cvat(opened, case_files, not only_add, progress)
        for file, outcome in zip(case_files, outcomes[-len(case_files) :], strict=True):
            changes = f"covers added: {outcome.added}; removed: {outcome.removed}"
            terminal.echo(f"{file}: {changes if outcome.changed else 'nothing new'}.")
    if any(outcome.changed for outcome in outcomes):
        terminal.echo(f"Paint them with `orveil render {work} -o OUT`.")
