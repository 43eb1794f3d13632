"""Paints every camera of a finished analysis, and publishes the files with their report."""

import logging
from collections.abc import Sequence
from pathlib import Path
from threading import Lock

from orveil.core.corrections import CoverZone, KeepZone
from orveil.core.errors import InputError
from orveil.core.files import REPORT_FILE
from orveil.core.images import Plane
from orveil.core.parallel import WORKERS, side_by_side
from orveil.core.progress import Progress
from orveil.core.protocols import ContentDetectors
from orveil.core.settings import Hide, RenderSettings
from orveil.io.formats import zone_file
from orveil.io.media.audio_decoding import audio_layout
from orveil.io.media.footage import fingerprint, open_footage
from orveil.models.content.loading import ContentModels
from orveil.pipeline import content_stages
from orveil.redaction import camera_doubts, cover_tracks
from orveil.redaction.camera_doubts import DoubtCollector
from orveil.redaction.cover_plan import CoverPlan, zone_has_frames
from orveil.redaction.cover_rules import Scene
from orveil.redaction.cover_tracks import TrackCollector
from orveil.redaction.painting import paint
from orveil.release import history, status_sync
from orveil.release.history import ReleaseHistory, RenderRecord, SignOff, SignOffRecord
from orveil.release.json_report import CoverStats, ReleaseReport, build_report, digest
from orveil.release.output_folder import OutputFolder, find_output_faults
from orveil.release.review_status import ReviewStatus
from orveil.store import edit_log, work_folder
from orveil.store.camera_results import CameraResults
from orveil.store.documents import WorkManifest
from orveil.store.work_folder import WorkFolder

log = logging.getLogger("orveil")


def render(work: WorkFolder, output: Path, keep_audio: bool, progress: Progress) -> ReleaseReport:
    """Paints every camera, publishes the output folder and records the render."""
    status, settings = ReviewStatus(work), work.manifest.look
    cameras, plans, folder = status.cameras, status.plans, OutputFolder(output, work.path)
    check_sources(cameras, progress)
    for plan in plans:
        plan.check_not_all_cut()
    with folder.exclusive():
        folder.check([results.camera for results in cameras])
        if _is_released_already(status, output, keep_audio):
            return ReleaseReport.model_validate_json((output / REPORT_FILE).read_bytes())
        if folder.holds_other_render:
            log.warning("%s held another render, which nobody signed off. It is replaced.", output)
        progress.begin("Painting", sum(results.timeline.frames for results in cameras))
        with folder.staging() as staging:
            stats = _paint_cameras(plans, settings, staging, keep_audio, progress)
            review = status.summary()
            report = build_report(work.manifest, cameras, stats, review, keep_audio, staging)
            rendered = RenderRecord(
                at=history.now(),
                output=output.resolve(),
                nearby=work.relative_path(output.resolve()),
                plan=status.plan_key,
                report=digest(report.model_dump_json().encode()),
                keep_audio=keep_audio,
                silences=True,
            )
            with history.lock(work.path):
                before = history.read(work.path)
                folder.publish(staging, report)
                if WorkFolder(work.path).manifest != work.manifest:
                    work.update()
                sign_off = _record_render(work.path, before, rendered, folder)
    if not sign_off and status.history.sign_off:
        by = status.history.sign_off.by
        log.warning("The sign-off by %s was for the last render, and not for this one.", by)
    return report.model_copy(update={"reviewed": bool(sign_off), "sign_off": sign_off})


def _is_released_already(status: ReviewStatus, output: Path, keep_audio: bool) -> bool:
    """Returns whether `output` holds this very render, signed off. Another might differ."""
    rendered = status.history.rendered
    same = rendered and rendered.keep_audio == keep_audio and status.output == output.resolve()
    return bool(same and status.sign_off and not find_output_faults(output, status.history))


def _record_render(
    work: Path, before: ReleaseHistory, rendered: RenderRecord, folder: OutputFolder
) -> SignOff | None:
    """Records the render. A sign-off passes on to it only if its files are the very same."""
    same = [one for one in before.standing if one.report == rendered.report]
    signed = [same[-1].model_copy(update={"output": rendered.place})] if same else []

    def why_lapsed(record: SignOffRecord) -> str | None:
        is_replaced = record.output and record.output.output_from(work) == rendered.output
        return history.REPLACED if is_replaced else None

    earlier = before.with_lapses(why_lapsed).signed
    rendered = rendered.model_copy(update={"signed": bool(signed)})
    history.update(work, rendered=rendered, signed=[*earlier, *signed])
    if not signed:
        return None
    folder.publish_review(signed[0].public, ReviewStatus(WorkFolder(work)).doubt_summary())
    return signed[0].public


def check_sources(cameras: list[CameraResults], progress: Progress) -> None:
    for results in progress.through("Checking the sources", cameras):
        path = results.camera.path
        if not path.exists():
            raise InputError(
                f"{path}: the source is gone. Put it back, or run the analysis again on its new "
                "path, which reuses the results."
            )
        if fingerprint(results.camera) != results.sha256:
            raise InputError(f"{path}: changed since it was analysed. Run the analysis again.")


def _paint_cameras(
    plans: list[CoverPlan], settings: RenderSettings, folder: Path, keep_audio: bool,
    progress: Progress,
) -> list[CoverStats]:  # fmt: skip
    """Paints them side by side. Those with equal footage share stored lists, so take turns."""
    turns = {plan.results["frames"].folder: Lock() for plan in plans}

    def paint_one(plan: CoverPlan, progress: Progress) -> CoverStats:
        with turns[plan.results["frames"].folder]:
            return _paint_camera(plan, settings, folder, keep_audio, progress)

    return side_by_side(paint_one, plans, progress)


def _paint_camera(
    plan: CoverPlan, settings: RenderSettings, folder: Path, keep_audio: bool, progress: Progress
) -> CoverStats:
    results, coverage = plan.results, CoverStats()
    collectors = _missing_collectors(results)

    def collect(chunk: int, scene: Scene) -> None:
        for collector in collectors:
            collector.add(chunk, scene)

    planned = (covers for _, covers in plan.by_frame(collect))
    mismatch = InputError(
        f"{results.camera.path}: does not give the frames that were analysed. "
        "Delete the work folder and run the analysis again."
    )

    def paint_next(planes: list[Plane]) -> None:
        if (covers := next(planned, None)) is None:
            raise mismatch
        coverage.add(covers, paint(planes, covers, settings.style))
        progress.advance()

    silences = plan.silences if keep_audio else None
    open_footage(results.camera).write(folder, paint_next, settings, silences, plan.cuts)
    if next(planned, None) is not None:
        raise mismatch
    for collector in collectors:
        collector.finish()
    if keep_audio and results.camera.kind == "video" and audio_layout(results.camera):
        released = plan.silences.without(plan.cuts)
        coverage.seconds_silenced = round(released.seconds_within(0, results.timeline.seconds), 2)
    return coverage


def _missing_collectors(results: CameraResults) -> list[DoubtCollector | TrackCollector]:
    """Returns a collector for each list that the review needs and the work folder lacks."""
    lists = (camera_doubts, DoubtCollector), (cover_tracks, TrackCollector)
    return [
        collector(results) for module, collector in lists if module.read_cached(results) is None
    ]


def render_again(
    path: Path,
    output: Path,
    changes: dict[str, object],
    keep_audio: bool,
    progress: Progress,
    zones_file: Path | None = None,
    case: tuple[str, ...] = (),
    detectors: ContentDetectors | None = None,
) -> ReleaseReport:
    """Renders a work folder again, with `changes` to its last `RenderSettings`.

    It runs a model only to find what the changes newly hide, such as text.
    """
    with status_sync.open_work(path) as work:
        cameras = work.finished_cameras()
        if zones_file:
            store_zones(work, zone_file.read(zones_file, [one.camera for one in cameras], case))
        # Only in memory until it is published, so that a render that fails ends no sign-off.
        look = work.manifest.look.model_copy(update=changes)
        _warn_of_dropped_kinds(work.manifest, look, output)
        manifest, stored = work.manifest.model_copy(update={"look": look}), work.manifest.cameras
        detectors = detectors or ContentModels(None, manifest.analysis.full_precision, WORKERS)
        work.manifest = content_stages.with_content(manifest, keep_audio, detectors)
        if work.manifest.cameras != stored:
            check_sources(cameras, progress)
            content_stages.find_content(work, detectors, progress)
        return log_notices(render(work, output, keep_audio, progress))


def _warn_of_dropped_kinds(last: WorkManifest, look: RenderSettings, output: Path) -> None:
    """`--hide` is easily taken to add to the last list, and would then quietly uncover things."""
    dropped = {
        kind
        for camera in (entry.camera for entry in last.cameras)
        for kind in last.look.content_of(camera, keep_audio=True)
        if kind not in look.content_of(camera, keep_audio=True)
    }
    if dropped:
        names = (f"{kind}{' in kept sound' * (kind == Hide.SPEECH)}" for kind in sorted(dropped))
        log.warning(
            "%s: no longer hidden: %s. --hide replaces the last render's list. "
            "To hide that again, give --hide %s.",
            output, ", ".join(names), ",".join(k for k in Hide if k in {*dropped, *look.hide}),
        )  # fmt: skip


def check_zones(batch: Path, zones_file: Path) -> None:
    """Checks a zones file against every case in a batch's work folder, before any is painted."""
    works = work_folder.find_under(batch)
    manifests = {path.relative_to(batch): WorkFolder(path).manifest for path in works}
    cases = [([p.as_posix()], [one.camera for one in m.cameras]) for p, m in manifests.items()]
    zone_file.check_all_used(zones_file, cases)


def store_zones(work: WorkFolder, zones: list[CoverZone | KeepZone]) -> None:
    """Stores zones as corrections, so that a later run without the zones file still has them."""
    by_name = {results.camera.name: results for results in work.cameras()}
    clocks = {name: (r.camera.offset, edit_log.camera_clock(r)) for name, r in by_name.items()}
    zones = [zone_file.adjust_for_sync(zone, *clocks[zone.camera]) for zone in zones]
    summary = f"Zones from a file: {sum(zone_has_frames(by_name[z.camera], z) for z in zones)}"
    edit_log.replace_origin(work.path, work.cameras(), summary, zones, "zones file")


def log_notices(report: ReleaseReport, logged: Sequence[str] = ()) -> ReleaseReport:
    for notice in report.notices:
        if notice not in logged:
            log.warning("%s", notice)
    return report
