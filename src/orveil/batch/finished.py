"""Whether a case needs more work. A needless render would undo its sign-off."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from orveil.batch.case import Case, Outcome, Stamp, Status, Task
from orveil.batch.grouping import VIDEO_SUFFIXES
from orveil.core.errors import OrveilError
from orveil.core.files import sha256
from orveil.core.records import Camera
from orveil.media import pictures
from orveil.media.footage import fingerprint
from orveil.pipeline.standing import Standing
from orveil.release import history, report
from orveil.release.report import Report
from orveil.work.folder import WorkFolder, is_work, result_key

_FOOTAGE = VIDEO_SUFFIXES | pictures.SUFFIXES
_CUT_OF_A_CAMERA = {"output", "start", "end", "offset"}


def stamp_of(case: Case, settings: str) -> Stamp:
    """From its sources as they are now, before any is read."""
    files = [file for path in case.paths for file in _files_of(path)]
    return Stamp(
        origin=pictures.as_text(case.origin),
        size=sum(file.stat().st_size for file in files),
        settings=result_key(settings, case.start, case.end, case.offsets),
        sources=result_key(list(map(str, case.sources)), _sizes_and_times(files)),
    )


def _files_of(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.exists() else []
    return sorted(file for file in path.rglob("*") if file.suffix.lower() in _FOOTAGE)


def _sizes_and_times(files: Iterable[Path]) -> list[tuple[str, int, int]]:
    return [(file.name, (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files]


def outcome(task: Task, status: Status, result: Report) -> Outcome:
    files = _sizes_and_times(task.output / name for name in result.files)
    stamp = task.wanted.model_copy(update={"outputs": result_key(result.files, files)})
    return Outcome(status, report=result, stamp=stamp)


def at_a_glance(task: Task) -> Outcome | None:
    """It reads no footage, and trusts sizes and times."""
    if not is_work(task.work):
        if (result := _report_in(task.output)) and result.reviewed:
            reason = "Signed off, with no work folder to compare. Delete its output to redo it."
            return Outcome(Status.SKIPPED, reason, result)
    elif task.earlier and (result := _current_report(task)):
        found = outcome(task, Status.SKIPPED, result)
        if found.stamp and found.stamp.keys == task.earlier.keys:
            return found
    return None


def without_models(task: Task, cameras: Sequence[Camera]) -> Report | None:
    """Where times have changed, or a reviewer has rendered again, it hashes what it must."""
    earlier, wanted = task.earlier, task.wanted
    if not earlier or earlier.superseded or earlier.settings != wanted.settings:
        return None
    if earlier.sources != wanted.sources and not _was_cleared_of(task.work, cameras):
        return None
    return intact_report(task)


def _was_cleared_of(work: Path, cameras: Sequence[Camera]) -> bool:
    """One that is not cleared is analysed again: that costs as little, and notes the new paths."""
    manifest = WorkFolder(work).manifest
    return (
        bool(getattr(manifest, "cleared", None))
        and [entry.camera.model_dump(include=_CUT_OF_A_CAMERA) for entry in manifest.cameras]
        == [camera.model_dump(include=_CUT_OF_A_CAMERA) for camera in cameras]
        and [entry.sha256 for entry in manifest.cameras] == list(map(fingerprint, cameras))
    )


def intact_report(task: Task) -> Report | None:
    """If the output is, byte for byte, a render of the work folder as that now stands."""
    result = _current_report(task)
    if result and all(sha256(task.output / name) == own for name, own in result.files.items()):
        return result
    return None


def _current_report(task: Task) -> Report | None:
    try:
        work, rendered = WorkFolder(task.work), history.read(task.work).rendered
        current = getattr(work.manifest, "cleared", None) or Standing(work).render == "current"
    except OrveilError:  # unfinished or damaged: a run goes on with it, or says what is wrong
        return None
    if not (current and rendered and report.is_named(task.output / report.NAME, rendered.report)):
        return None
    result = _report_in(task.output)
    return result if result and all((task.output / n).is_file() for n in result.files) else None


def _report_in(output: Path) -> Report | None:
    try:
        return Report.model_validate_json((output / report.NAME).read_bytes())
    except (OSError, ValueError):
        return None
