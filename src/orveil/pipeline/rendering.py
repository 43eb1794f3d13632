"""Paints every camera of a finished analysis, and publishes the files with their report."""

from pathlib import Path

from orveil.core.errors import InputError
from orveil.core.planes import Plane
from orveil.core.progress import Progress
from orveil.core.settings import Look
from orveil.cover.paint import paint
from orveil.media.footage import fingerprint, footage_of
from orveil.pipeline.covering import covers_by_frame
from orveil.release import report
from orveil.release.output import OutputFolder
from orveil.release.report import Coverage, Report
from orveil.work.folder import WorkFolder
from orveil.work.results import Results


def render(work: WorkFolder, output: Path, keep_audio: bool, progress: Progress) -> Report:
    views, look = work.finished_cameras(), work.manifest.look
    for view in progress.through("Checking the sources", views):
        _check_source(view)
    folder = OutputFolder(output, work.path)
    folder.check([view.camera for view in views])
    progress.begin("Painting", sum(view.timeline.frames for view in views))
    with folder.staging() as staging:
        coverage = [_paint(view, look, staging, keep_audio, progress) for view in views]
        result = report.describe(work.manifest, views, coverage, keep_audio, staging)
        folder.publish(staging, result)
    return result


def _check_source(view: Results) -> None:
    path = view.camera.path
    if not path.exists():
        raise InputError(
            f"{path}: the source is gone. Put it back, or run the analysis again on its new path, "
            "which reuses the results."
        )
    if fingerprint(view.camera) != view.sha256:
        raise InputError(f"{path}: changed since it was analysed. Run the analysis again.")


def _paint(
    view: Results, look: Look, folder: Path, keep_audio: bool, progress: Progress
) -> Coverage:
    planned, coverage = covers_by_frame(view, look.region), Coverage()
    mismatch = InputError(
        f"{view.camera.path}: does not give the frames that were analysed. "
        "Delete the work folder and run the analysis again."
    )

    def paint_next(planes: list[Plane]) -> None:
        if (covers := next(planned, None)) is None:
            raise mismatch
        coverage.add(covers, paint(planes, covers, look.style))
        progress.advance()

    footage_of(view.camera).write(folder, paint_next, look, keep_audio)
    if next(planned, None) is not None:
        raise mismatch
    return coverage
