"""Signs off a render (`orveil release`), and deletes the stage results (`orveil clear`)."""

import logging
import shutil
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from orveil.core.errors import InputError, OrveilError
from orveil.core.progress import Progress
from orveil.release import (
    history,
    html_report,
    lapses,
    output_folder,
    random_sample,
    status_sync,
    study,
)
from orveil.release.history import SampleResult, SignOffRecord
from orveil.release.output_folder import OutputFolder
from orveil.release.review_status import ReviewStatus
from orveil.store import work_folder
from orveil.store.work_folder import WorkFolder

log = logging.getLogger("orveil")

_MAX_NAME_LENGTH = 200


def clean_name(name: str, asked_by: str) -> str:
    name = " ".join(name.split())
    if not name or len(name) > _MAX_NAME_LENGTH or not name.isprintable():
        raise InputError(
            f"{asked_by} needs a person's name, in at most {_MAX_NAME_LENGTH} letters."
        )
    return name


def sign_off(
    works: Sequence[Path],
    by: str,
    progress: Progress,
    accept_open: bool = False,
    skip_unfinished: bool = False,
) -> dict[Path, Path]:
    """Signs off all of the work folders or none, and returns each one's output folder.

    A folder of work folders is a study, whose recordings are signed on its one random sample.
    """
    by = clean_name(by, "--by")
    studies = {root: _to_sign(root, skip_unfinished) for root in map(Path.resolve, works)}
    for path in progress.through("Checking", [*dict.fromkeys(chain(*studies.values()))]):
        with status_sync.open_work(path) as work:
            _check_releasable(ReviewStatus(work), accept_open)
    outputs: dict[Path, Path] = {}
    for root, paths in studies.items():
        is_study = not work_folder.is_work_folder(root)
        sample = study.quote_sample(root, paths) if is_study else None
        for path in (path for path in paths if path not in outputs):
            with status_sync.open_work(path) as work, history.lock(path):
                outputs[path] = _sign(ReviewStatus(work), by, accept_open, sample)
                html_report.write(ReviewStatus(work), path / html_report.HTML_FILE)
        if is_study:
            status_sync.check_quotes(root)  # a face may have been reported meanwhile
            try:
                status_sync.write_study_report(root)
            except InputError:
                log.warning("%s has another report.html. Run `orveil report` with -o.", root)
    return outputs


def _to_sign(root: Path, skip_unfinished: bool) -> list[Path]:
    paths = [path for path in work_folder.find_under(root) if not _is_signed_and_cleared(path)]
    if work_folder.is_work_folder(root):
        return paths
    taking_part = [path for path in paths if _takes_part(path, skip_unfinished)]
    if not taking_part and any(not history.read(path).sign_off for path in paths):
        raise OrveilError(f"{root}: not released: no recording in it is ready.")
    return taking_part


def _is_signed_and_cleared(path: Path) -> bool:
    return WorkFolder(path).manifest.cleared and history.read(path).sign_off is not None


def _takes_part(path: Path, skip_unfinished: bool) -> bool:
    """Returns whether a study's sign-off is for this recording. A shipped one is done."""
    try:
        status = ReviewStatus.load(path)
    except InputError as error:  # unfinished, or cleared with no sign-off
        if not skip_unfinished:
            raise
        log.warning("Not signed off: %s", error)
        return False
    return not (status.sign_off and status.render == "missing")


def _check_releasable(status: ReviewStatus, accept_open: bool, hashes: bool = True) -> Path:
    output = status.output
    if status.render != "current" or not output:
        reason = "its render is missing or out of date. Run `orveil render`, then `orveil verify`."
    elif status.verify != "passed":
        reason = "its render has not passed `orveil verify`. Run that first."
    elif blocking := len(status.doubts.blocking):
        reason = (
            f"it has open doubts where a reviewer or `verify` found a face, or more that should "
            f"be hidden ({blocking}). Close them in `orveil review`."
        )
    elif not accept_open and (open_doubts := status.doubts.open_count):
        reason = (
            f"it has open doubts ({open_doubts}). Close them in `orveil review`, or sign with "
            "--accept-open."
        )
    elif hashes and (faults := output_folder.find_output_faults(output, status.history)):
        history.lapse(status.work.path, lapses.failed_check(status.history))
        reason = faults[0]
    else:
        return output
    raise OrveilError(f"{status.work.path}: not released: {reason}")


def _sign(status: ReviewStatus, by: str, accept_open: bool, shared: SampleResult | None) -> Path:
    output, before = _check_releasable(status, accept_open, hashes=False), status.checked_history
    assert before.rendered
    assert status.claims
    sample, left = shared or status.answers.sample.result, status.doubts.open_count
    signed = SignOffRecord(
        by=by,
        at=history.now(),
        open_doubts=left,
        sample=sample if sample.checked else None,
        statement=f"Doubts left open: {left or 'none'}. {random_sample.describe(sample)}",
        report=status.claims.digest,
        files=status.claims.files,
        last_edit=status.corrections.last_id,
        output=before.rendered.place,
    )
    last = before.sign_off
    if last and (last.by, last.statement) == (by, signed.statement):
        return output
    # The record first, so that no report ever claims a sign-off that is not on record.
    unsigned = before.rendered.model_copy(update={"signed": False})
    history.update(status.work.path, signed=[*before.signed, signed], rendered=unsigned)
    OutputFolder(output, status.work.path).publish_review(signed.public, status.doubt_summary())
    history.update(status.work.path, rendered=before.rendered.model_copy(update={"signed": True}))
    return output


def clear_results(works: Sequence[Path], unreviewed: bool, progress: Progress) -> dict[Path, int]:
    """Deletes the results of all of the work folders or none, and returns the bytes freed."""
    paths = work_folder.find_all(works)
    for path in progress.through("Checking", paths):
        with status_sync.open_work(path) as work:
            _check_clearable(work, unreviewed)
    freed = {}
    for path in progress.through("Clearing", paths):
        with status_sync.open_work(path) as work:
            freed[path] = _delete_results(work)
    return freed


def _check_clearable(work: WorkFolder, unreviewed: bool) -> None:
    if work.manifest.cleared:
        return
    status = ReviewStatus(work)
    if status.render != "current" or not status.output:
        reason = "its render is missing or out of date. Run `orveil render` first."
    elif not (status.sign_off or unreviewed):
        reason = "it is not signed off. Run `orveil release`, or add --unreviewed."
    elif faults := output_folder.find_output_faults(status.output, status.history):
        history.lapse(work.path, lapses.failed_check(status.history))
        reason = faults[0]
    else:
        return
    raise OrveilError(f"{work.path}: not cleared: {reason}")


def _delete_results(work: WorkFolder) -> int:
    if not work.manifest.cleared:
        # The report cannot be built once the results are gone.
        html_report.write(ReviewStatus(work), work.path / html_report.HTML_FILE)
        status_sync.sync(work.path)
        work.update(cleared=True)
    results = work.path / "results"
    size = sum(path.stat().st_size for path in results.rglob("*") if path.is_file())
    if results.exists():
        shutil.rmtree(results)
    return size
