"""Signs off a render (`orveil release`), and deletes the stage results (`orveil clear`)."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from orveil.core.errors import InputError, OrveilError
from orveil.core.files import REPORT_FILE
from orveil.core.progress import Progress
from orveil.release import history, html_report, json_report, output_folder
from orveil.release.history import SignOffRecord
from orveil.release.output_folder import OutputFolder
from orveil.release.review_status import ReviewStatus
from orveil.store import work_folder
from orveil.store.work_folder import WorkFolder

_MAX_NAME_LENGTH = 200


def sign_off(works: Sequence[Path], by: str, progress: Progress) -> dict[Path, Path]:
    """Signs off all of the work folders or none, and returns each one's output folder."""
    by = " ".join(by.split())
    if not by or len(by) > _MAX_NAME_LENGTH or not by.isprintable():
        raise InputError(
            f"--by needs the name of who signs off, in at most {_MAX_NAME_LENGTH} letters."
        )
    paths = [path for path in work_folder.find_all(works) if not _is_signed_and_cleared(path)]
    for path in progress.through("Checking", paths):
        with work_folder.open_work(path) as work:
            _check_releasable(ReviewStatus(work))
    outputs = {}
    for path in paths:
        with work_folder.open_work(path) as work:
            outputs[path] = _sign(ReviewStatus(work), by)
            html_report.write(ReviewStatus(work), path / html_report.HTML_FILE)
    return outputs


def _is_signed_and_cleared(path: Path) -> bool:
    return WorkFolder(path).manifest.cleared and history.read(path).sign_off is not None


def _check_releasable(status: ReviewStatus, hashes: bool = True) -> Path:
    verdict, output = status.history.verdict, status.output
    if status.render != "current" or not output:
        reason = "its render is missing or out of date. Run `orveil render`, then `orveil verify`."
    elif not verdict or verdict.faults:
        reason = "its render has not passed `orveil verify`. Run that first."
    elif open_doubts := status.doubt_summary().open:
        reason = f"it has open doubts ({open_doubts}). Close them in `orveil review`."
    elif hashes and (faults := output_folder.find_output_faults(output, status.history)):
        reason = faults[0]
    else:
        return output
    raise OrveilError(f"{status.work.path}: not released: {reason}")


def _sign(status: ReviewStatus, by: str) -> Path:
    output, before = _check_releasable(status, hashes=False), status.history
    assert before.rendered
    text = (output / REPORT_FILE).read_bytes()
    digest, files = json_report.digest(text), json.loads(text)["files"]
    signed = SignOffRecord(by=by, at=history.now(), report=digest, files=files)
    # The record first, so that no report ever claims a sign-off that is not on record.
    history.update(status.work.path, signed=[*before.signed, signed])
    report = json_report.add_sign_off(text, signed, status.doubt_summary())
    OutputFolder(output, status.work.path).publish_sign_off(report)
    history.update(status.work.path, rendered=before.rendered.model_copy(update={"signed": True}))
    return output


def clear_results(works: Sequence[Path], unreviewed: bool, progress: Progress) -> dict[Path, int]:
    """Deletes the results of all of the work folders or none, and returns the bytes freed."""
    paths = work_folder.find_all(works)
    for path in progress.through("Checking", paths):
        with work_folder.open_work(path) as work:
            _check_clearable(work, unreviewed)
    freed = {}
    for path in progress.through("Clearing", paths):
        with work_folder.open_work(path) as work:
            freed[path] = _delete_results(work)
    return freed


def _check_clearable(work: WorkFolder, unreviewed: bool) -> None:
    if work.manifest.cleared:
        return
    status = ReviewStatus(work)
    if status.render != "current" or not status.output:
        reason = "its render is missing or out of date. Run `orveil render` first."
    elif not (status.history.sign_off or unreviewed):
        reason = "it is not signed off. Run `orveil release`, or add --unreviewed."
    elif faults := output_folder.find_output_faults(status.output, status.history):
        reason = faults[0]
    else:
        return
    raise OrveilError(f"{work.path}: not cleared: {reason}")


def _delete_results(work: WorkFolder) -> int:
    if not work.manifest.cleared:
        # The report cannot be built once the results are gone.
        html_report.write(ReviewStatus(work), work.path / html_report.HTML_FILE)
        work.update(cleared=True)
    results = work.path / "results"
    size = sum(path.stat().st_size for path in results.rglob("*") if path.is_file())
    if results.exists():
        shutil.rmtree(results)
    return size
