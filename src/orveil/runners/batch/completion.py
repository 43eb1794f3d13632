"""Decides whether a case is up to date, so that a rerun skips it and keeps its sign-off."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from orveil.core.errors import OrveilError
from orveil.core.files import REPORT_FILE, sha256
from orveil.core.records import Camera, Role
from orveil.core.settings import LayoutSettings
from orveil.io.media import decoding, pictures
from orveil.io.media.footage import fingerprint
from orveil.release import history, json_report
from orveil.release.json_report import CameraReport, ReleaseReport
from orveil.release.output_folder import OutputFolder
from orveil.release.review_status import ReviewStatus
from orveil.runners.batch import notices
from orveil.runners.batch.case import Case, CaseOutcome, CaseStamp, CaseStatus, CaseTask
from orveil.store import documents, work_folder
from orveil.store.work_folder import WorkFolder, result_key

_STAMP_FILE = "stamp.json"
_FOOTAGE_SUFFIXES = decoding.SUFFIXES | pictures.WRITABLE_SUFFIXES
_SPAN_FIELDS = {"name", "output", "start", "end", "offset"}


def case_key(case: Case, settings: str, layout: LayoutSettings) -> str:
    """Hashes the batch's `settings` with the case's own. A case with no roles keeps its old key."""
    return result_key(settings, case.start, case.end, case.offsets, *case.roles_key(layout))


def make_stamp(case: Case, key: str) -> CaseStamp:
    """Stamps a case from its sources as they are now, before any is read."""
    files = [file for path in case.paths for file in _list_files(path)]
    return CaseStamp(
        origin=pictures.escape_surrogates(case.origin),
        size=sum(file.stat().st_size for file in files),
        settings=key,
        sources=result_key(list(map(str, case.sources)), _file_stats(files)),
    )


def _list_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.exists() else []
    files = sorted(path.rglob("*"))
    footage = [file for file in files if file.suffix.lower() in _FOOTAGE_SUFFIXES]
    return footage or [file for file in files if file.suffix.lower() in pictures.SUFFIXES]


def _file_stats(files: Iterable[Path]) -> list[tuple[str, int, int]]:
    return [(file.name, (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files]


def read_stamp(work: Path) -> CaseStamp | None:
    return documents.read(work / _STAMP_FILE, CaseStamp)


def record_start(task: CaseTask) -> None:
    """Writes the new stamp first, so that a killed run leaves no output under the old one."""
    documents.write(task.work / _STAMP_FILE, task.stamp, indent=1)


def record_done(task: CaseTask, report: ReleaseReport) -> None:
    stamp = task.stamp.model_copy(update={"outputs": _outputs_key(task, report)})
    documents.write(task.work / _STAMP_FILE, stamp, indent=1)


def _outputs_key(task: CaseTask, report: ReleaseReport) -> str:
    return result_key(report.files, _file_stats(task.output / name for name in report.files))


def quick_check(task: CaseTask) -> CaseOutcome | None:
    """Returns the outcome if file sizes and times settle it, or None if a worker must check."""
    if not (earlier := _matching_stamp(task)):
        return check_sign_off(task, same_inputs=False)
    if earlier.sources != task.stamp.sources:
        return None
    if not (report := _current_report(task)):
        return check_sign_off(task, same_inputs=True)
    unchanged = earlier.outputs == _outputs_key(task, report)
    return CaseOutcome(CaseStatus.SKIPPED, report=report) if unchanged else None


def _matching_stamp(task: CaseTask) -> CaseStamp | None:
    earlier = read_stamp(task.work)
    done = earlier and earlier.outputs and earlier.settings == task.stamp.settings
    return earlier if done else None


def inputs_match(task: CaseTask, cameras: Sequence[Camera]) -> bool:
    """Returns whether the source bytes and settings are unchanged, and records moved sources."""
    if not (earlier := _matching_stamp(task)):
        return False
    if _roles(entry.camera for entry in WorkFolder(task.work).manifest.cameras) != _roles(cameras):
        return False
    if earlier.sources == task.stamp.sources:
        return True
    with work_folder.open_work(task.work) as work:
        entries = work.manifest.cameras
        if _camera_spans(entry.camera for entry in entries) != _camera_spans(cameras):
            return False
        pairs = list(zip(entries, cameras, strict=True))
        if any(entry.sha256 != fingerprint(camera) for entry, camera in pairs):
            return False
        moves = ((e, {"camera": c, "nearby": work.relative_path(c.path)}) for e, c in pairs)
        work.update(cameras=[entry.model_copy(update=move) for entry, move in moves])
    return True


def _camera_spans(cameras: Iterable[Camera]) -> list[dict[str, object]]:
    return [camera.model_dump(include=_SPAN_FIELDS) for camera in cameras]


def _roles(cameras: Iterable[Camera | CameraReport]) -> dict[str, Role]:
    return {camera.name: camera.role for camera in cameras if camera.role is not Role.ROOM}


def _hides_as_asked(task: CaseTask, report: ReleaseReport | None) -> bool:
    """Compares with the output, or else the work folder. Another command may have made either."""
    if report:
        hidden, roles = report.look.hide, _roles(report.cameras)
    else:
        manifest = WorkFolder(task.work).manifest
        hidden, roles = manifest.look.hide, _roles(entry.camera for entry in manifest.cameras)
    with notices.redirect(lambda _: None):  # they are logged when the case is run
        asked = _roles(task.cameras()) if task.case.roles or task.settings.layout.roles else {}
    return set(task.settings.render.hide) <= set(hidden) and roles == asked


def check_sign_off(task: CaseTask, same_inputs: bool) -> CaseOutcome | None:
    """Returns the outcome of an outdated case that is signed off, or None if it may be redone."""
    report = read_report(task.output)
    if task.redo_signed or not ((report and report.reviewed) or history.read(task.work).sign_off):
        return None
    if not _hides_as_asked(task, report):
        reason = "Signed off, but not with this --hide or these roles."
        return CaseOutcome(CaseStatus.FAILED, f"{reason} To do it again, add --redo-signed.")
    if not work_folder.is_work_folder(task.work):
        reason = "Signed off, with no work folder to compare."
        return CaseOutcome(CaseStatus.SKIPPED, reason, report)
    if same_inputs and not report:
        return CaseOutcome(CaseStatus.SKIPPED, "Signed off, and no longer in the output folder.")
    changed = "corrections or output" if same_inputs else "sources or settings"
    reason = f"Signed off, but its {changed} changed. To do it again, add --redo-signed."
    return CaseOutcome(CaseStatus.FAILED, reason)


def withdraw_unrecorded_sign_off(task: CaseTask) -> None:
    """Lets `--redo-signed` replace a release whose work folder is lost."""
    report = read_report(task.output)
    if task.redo_signed and report and report.reviewed and not history.read(task.work).signed:
        OutputFolder(task.output, task.work).publish_review(None)


def verified_report(task: CaseTask) -> ReleaseReport | None:
    """Returns the report if the output is, byte for byte, a current render that hides enough."""
    report = _current_report(task)
    intact = report and all(sha256(task.output / n) == digest for n, digest in report.files.items())
    return report if intact and _hides_as_asked(task, report) else None


def _current_report(task: CaseTask) -> ReleaseReport | None:
    try:
        work, rendered = WorkFolder(task.work), history.read(task.work).rendered
        current = work.manifest.cleared or ReviewStatus(work).render == "current"
    except OrveilError:  # unfinished or damaged: a run goes on with it, or says what is wrong
        return None
    claims = json_report.read_claims(task.output)
    if not (current and rendered and claims and claims.digest == rendered.report):
        return None
    report = read_report(task.output)
    return report if report and all((task.output / n).is_file() for n in report.files) else None


def read_report(output: Path) -> ReleaseReport | None:
    try:
        return ReleaseReport.model_validate_json((output / REPORT_FILE).read_bytes())
    except (OSError, ValueError):
        return None
