"""Runs one recording, from its cameras and options to the output folder."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orveil.core.errors import InputError
from orveil.core.progress import Progress
from orveil.core.protocols import ContentDetectors
from orveil.core.records import Camera, Role
from orveil.core.settings import Association, RunSettings
from orveil.io.formats import zone_file
from orveil.pipeline.box_files import BoxFiles
from orveil.pipeline.scheduler import Analysis
from orveil.pipeline.stages import analyse
from orveil.release import rendering, status_sync
from orveil.release.json_report import ReleaseReport
from orveil.release.output_folder import OutputFolder
from orveil.runners import loading
from orveil.store import edit_log
from orveil.store.documents import WorkManifest

log = logging.getLogger("orveil")


@dataclass(frozen=True)
class OfflineJob:
    """A run's settings and model loaders. In a batch, `case` holds the recording's names."""

    output: Path
    settings: RunSettings
    models: loading.ModelLoader
    site: loading.SiteLoader | None
    detectors: ContentDetectors
    case: tuple[str, ...] = ()

    @staticmethod
    def create(output: Path, settings: RunSettings) -> "OfflineJob":
        """Applies `--paper`, and refuses options that contradict each other."""
        settings = loading.apply_paper(settings)
        if settings.detections and settings.models.detector:
            raise InputError("--detections takes the place of --detector. Give one of them.")
        if settings.detections and settings.timing.start:
            raise InputError("Box files count frames from the first. Give --detections or --start.")
        if settings.site and settings.analysis.smallest_head:
            raise InputError("A site's student has its own scale. Give --site or --smallest-head.")
        if settings.models.appearance and settings.analysis.association != Association.PAPER:
            raise InputError("Only --association paper uses --appearance. Give both, or neither.")
        models, site = loading.model_loader(settings), loading.site_loader(settings)
        detectors = loading.content_models(settings.models.device, settings.analysis.full_precision)
        return OfflineJob(output, settings, models, site, detectors)

    @property
    def work(self) -> Path:
        return self.settings.work_for(self.output)


def run_recording(cameras: Sequence[Camera], job: OfflineJob, progress: Progress) -> ReleaseReport:
    """Checks the inputs, analyses what the work folder lacks, and renders the output."""
    settings = job.settings
    OutputFolder(job.output, job.work).check(cameras)
    in_room = [camera for camera in cameras if camera.role is Role.ROOM]
    box_files = BoxFiles.read(settings.detections, in_room) if settings.detections else None
    zones = zone_file.read(settings.zones, cameras, job.case) if settings.zones else None
    with status_sync.open_work(job.work, create=True) as work:
        edit_log.read(work.path)  # now, so that a damaged file shows before hours of analysis
        models = job.models()
        notices = [*models.notices, *loading.paper_differences(settings)]
        for notice in notices:
            log.warning(notice)
        _warn_if_less_is_hidden(work.manifest, cameras, settings)
        work.update(look=settings.render, cleared=False)
        site = job.site(models) if job.site else None
        analysis = Analysis(cameras, models, site, box_files, settings.analysis, progress)
        analyse(work, analysis, notices, job.detectors, settings.keep_audio)
        if zones is not None:
            rendering.store_zones(work, zones)
        report = rendering.render(work, job.output, settings.keep_audio, progress)
    return rendering.log_notices(report, notices)


def _warn_if_less_is_hidden(
    last: WorkManifest, cameras: Sequence[Camera], now: RunSettings
) -> None:
    """A forgotten option would quietly show what the last run hid."""
    roles = {camera.name: camera.role for camera in cameras}
    dropped = [f"--hide {kind}" for kind in last.look.hide if kind not in now.render.hide]
    for camera in (entry.camera for entry in last.cameras):
        if camera.role is not Role.ROOM and roles.get(camera.name) is Role.ROOM:
            dropped.append(f"--role {camera.source_name or camera.name}={camera.role}")
    if dropped:
        log.warning("The last run had %s, and this one does not.", " ".join(dropped))
