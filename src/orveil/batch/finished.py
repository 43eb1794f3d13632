"""Whether a case needs more work. A render would undo its sign-off, so such a case gets none."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from orveil.batch.case import Case, Outcome, Stamp, Status, Task
from orveil.core.errors import OrveilError
from orveil.core.files import sha256
from orveil.core.records import Camera
from orveil.media import decoding, pictures
from orveil.media.footage import fingerprint
from orveil.pipeline.standing import Standing
from orveil.release import history, report
from orveil.release.report import Report
from orveil.work import documents, folder
from orveil.work.folder import WorkFolder, result_key

_STAMP = "stamp.json"
_FOOTAGE = decoding.SUFFIXES | pictures.WRITTEN
_CUT_OF_A_CAMERA = {"name", "output", "start", "end", "offset"}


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
    every = sorted(path.rglob("*"))
    footage = [file for file in every if file.suffix.lower() in _FOOTAGE]
    return footage or [file for file in every if file.suffix.lower() in pictures.SUFFIXES]


def _sizes_and_times(files: Iterable[Path]) -> list[tuple[str, int, int]]:
    return [(file.name, (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files]


def stamp_in(work: Path) -> Stamp | None:
    return documents.read(work / _STAMP, Stamp)


def note_begun(task: Task) -> None:
    """Or a run that is killed could leave its output under the stamp of the run before."""
    documents.write(task.work / _STAMP, task.wanted, indent=1)


def note_done(task: Task, result: Report) -> None:
    stamp = task.wanted.model_copy(update={"outputs": _outputs_key(task, result)})
    documents.write(task.work / _STAMP, stamp, indent=1)


def _outputs_key(task: Task, result: Report) -> str:
    return result_key(result.files, _sizes_and_times(task.output / name for name in result.files))


def at_a_glance(task: Task) -> Outcome | None:
    """It reads no footage, and trusts sizes and times. None if a worker has to look."""
    if not (earlier := _done_as_wanted(task)):
        return left_signed(task, alike=False)
    if earlier.sources != task.wanted.sources:
        return None
    if not (result := _current_report(task)):
        return left_signed(task, alike=True)
    unchanged = earlier.outputs == _outputs_key(task, result)
    return Outcome(Status.SKIPPED, report=result) if unchanged else None


def _done_as_wanted(task: Task) -> Stamp | None:
    earlier = stamp_in(task.work)
    done = earlier and earlier.outputs and earlier.settings == task.wanted.settings
    return earlier if done else None


def made_alike(task: Task, cameras: Sequence[Camera]) -> bool:
    """From the same bytes, with the same settings. If the sources have moved, it notes where to."""
    if not (earlier := _done_as_wanted(task)):
        return False
    if earlier.sources == task.wanted.sources:
        return True
    with folder.opened(task.work) as work:
        entries = work.manifest.cameras
        if _cuts(entry.camera for entry in entries) != _cuts(cameras):
            return False
        pairs = list(zip(entries, cameras, strict=True))
        if any(entry.sha256 != fingerprint(camera) for entry, camera in pairs):
            return False
        places = ((e, {"camera": c, "nearby": work.way_to(c.path)}) for e, c in pairs)
        work.update(cameras=[entry.model_copy(update=place) for entry, place in places])
    return True


def _cuts(cameras: Iterable[Camera]) -> list[dict[str, object]]:
    return [camera.model_dump(include=_CUT_OF_A_CAMERA) for camera in cameras]


def left_signed(task: Task, alike: bool) -> Outcome | None:
    """For a case whose output is not as it should be. None if it may be done again."""
    result = _report_in(task.output)
    if task.redo_signed or not ((result and result.reviewed) or history.read(task.work).sign_off):
        return None
    if not folder.is_work(task.work):
        return Outcome(Status.SKIPPED, "Signed off, with no work folder to compare.", result)
    if alike and not result:
        return Outcome(Status.SKIPPED, "Signed off, and no longer in the output folder.")
    changed = "corrections or output" if alike else "sources or settings"
    reason = f"Signed off, but its {changed} changed. To do it again, add --redo-signed."
    return Outcome(Status.FAILED, reason)


def intact_report(task: Task) -> Report | None:
    """If the output is, byte for byte, a render of the work folder as that now stands."""
    result = _current_report(task)
    if result and all(sha256(task.output / name) == own for name, own in result.files.items()):
        return result
    return None


def _current_report(task: Task) -> Report | None:
    try:
        work, rendered = WorkFolder(task.work), history.read(task.work).rendered
        current = work.manifest.cleared or Standing(work).render == "current"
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
