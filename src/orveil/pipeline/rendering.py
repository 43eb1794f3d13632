"""Paints every camera of a finished analysis, and publishes the files with their report."""

import logging
from pathlib import Path

from orveil.core.errors import InputError
from orveil.core.planes import Plane
from orveil.core.progress import Progress
from orveil.core.settings import Look
from orveil.cover.paint import paint
from orveil.media.footage import fingerprint, footage_of
from orveil.pipeline import doubting
from orveil.pipeline.covering import Plan
from orveil.pipeline.standing import Standing
from orveil.release import history, report
from orveil.release.history import Rendered
from orveil.release.output import OutputFolder
from orveil.release.report import Coverage, Report
from orveil.work.folder import WorkFolder
from orveil.work.results import Results

log = logging.getLogger("orveil")


def render(work: WorkFolder, output: Path, keep_audio: bool, progress: Progress) -> Report:
    standing, look = Standing(work), work.manifest.look
    views, folder = standing.views, OutputFolder(output, work.path)
    check_sources(views, progress)
    for plan in standing.plans:
        plan.check_something_is_left()
    folder.check([view.camera for view in views])
    progress.begin("Painting", sum(view.timeline.frames for view in views))
    with folder.staging() as staging:
        coverage = [_paint(plan, look, staging, keep_audio, progress) for plan in standing.plans]
        review = standing.review()
        result = report.describe(work.manifest, views, coverage, review, keep_audio, staging)
        folder.publish(staging, result)
    rendered = Rendered(
        at=history.now(),
        output=output.resolve(),
        nearby=work.way_to(output.resolve()),
        plan=standing.plan_key,
        report=report.digest(result.model_dump_json().encode()),
        keep_audio=keep_audio,
    )
    history.update(work.path, rendered=rendered)
    if signed := standing.history.sign_off:
        log.warning("The sign-off by %s was for the last render, and not for this one.", signed.by)
    return result


def check_sources(views: list[Results], progress: Progress) -> None:
    for view in progress.through("Checking the sources", views):
        _check_source(view)


def _check_source(view: Results) -> None:
    path = view.camera.path
    if not path.exists():
        raise InputError(
            f"{path}: the source is gone. Put it back, or run the analysis again on its new path, "
            "which reuses the results."
        )
    if fingerprint(view.camera) != view.sha256:
        raise InputError(f"{path}: changed since it was analysed. Run the analysis again.")


def _paint(plan: Plan, look: Look, folder: Path, keep_audio: bool, progress: Progress) -> Coverage:
    view, coverage = plan.view, Coverage()
    collector = doubting.Collector(view) if doubting.stored(view) is None else None
    planned = (covers for _, covers in plan.by_frame(collector.add if collector else None))
    mismatch = InputError(
        f"{view.camera.path}: does not give the frames that were analysed. "
        "Delete the work folder and run the analysis again."
    )

    def paint_next(planes: list[Plane]) -> None:
        if (covers := next(planned, None)) is None:
            raise mismatch
        coverage.add(covers, paint(planes, covers, look.style))
        progress.advance()

    footage_of(view.camera).write(folder, paint_next, look, keep_audio, plan.cuts)
    if next(planned, None) is not None:
        raise mismatch
    if collector:
        collector.finish()
    return coverage
