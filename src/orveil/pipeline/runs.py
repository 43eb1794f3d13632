"""Whole runs, from paths and choices to a released folder."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from orveil.core.errors import InputError
from orveil.core.frame import Perception, Site
from orveil.core.parallel import WORKERS
from orveil.core.progress import Progress
from orveil.core.records import Camera
from orveil.core.settings import Analysis, Association, Look, chosen
from orveil.corrections import store
from orveil.corrections.marks import Keep, Zone
from orveil.formats import zones
from orveil.models.catalogue import VERIFIER
from orveil.pipeline.analysis import analyse
from orveil.pipeline.given import GivenBodies
from orveil.pipeline.rendering import render
from orveil.release.output import OutputFolder
from orveil.release.report import Report
from orveil.site import stored
from orveil.work import folder

log = logging.getLogger("orveil")


@dataclass(frozen=True)
class Job:
    """`models` is called only once the inputs are known to be good, and `site` with its result."""

    output: Path
    work: Path
    models: Callable[[], Perception]
    look: Look
    analysis: Analysis
    keep_audio: bool = False
    detections: Path | None = None
    site: Callable[[Any], Site] | None = None
    zones: Path | None = None

    @staticmethod
    def of(given: Mapping[str, Any]) -> "Job":
        """From the parameters of `orveil.anonymize` or of a command, which are named alike."""
        given = {"cross_view": True, **given}
        output, detections = Path(given["output"]), given.get("detections")
        if detections and given.get("detector"):
            raise InputError("--detections takes the place of --detector. Give one of them.")
        if detections and given.get("start"):
            raise InputError("Box files count frames from the first. Give --detections or --start.")
        if given.get("site") and given.get("smallest_head"):
            raise InputError("A site's student has its own scale. Give --site or --smallest-head.")
        if given.get("appearance") and given.get("association") != Association.PAPER:
            raise InputError("Only --association paper uses --appearance. Give both, or neither.")
        analysis, (models, site) = chosen(Analysis, given), models_of(given, WORKERS)
        return Job(
            output,
            Path(given.get("work") or f"{output.resolve()}.work"),
            models,
            chosen(Look, given),
            analysis,
            given.get("keep_audio", False),
            Path(detections) if detections else None,
            site,
            Path(given["zones"]) if given.get("zones") else None,
        )


def models_of(
    given: Mapping[str, Any], callers: int
) -> tuple[Callable[[], Perception], Callable[[Any], Site] | None]:
    """What loads the general models, and the site's. `callers`: the threads that use them."""
    named = ("detector", "pose", "appearance", "device")
    general = partial(
        _general_models,
        not given.get("detections"),
        callers=callers,
        full_precision=bool(given.get("full_precision")),
        **{key: str(given[key]) for key in named if given.get(key)},
    )
    return general, _site(Path(given["site"])) if given.get("site") else None


def head_models(device: str | None) -> Callable[[], Perception]:
    """What loads, once, the network with which `verify` searches for heads."""
    return cache(lambda: _general_models(False, device=device, callers=WORKERS, network=VERIFIER))


def _general_models(finds_bodies: bool, **choices: Any) -> Perception:
    from orveil.models.general import GeneralModels

    return GeneralModels(finds_bodies=finds_bodies, **choices)


def _site(path: Path) -> Callable[[Any], Site]:
    manifest = stored.read(path)

    def load(general: Any) -> Site:
        from orveil.site.models import SiteModels

        return SiteModels(path, manifest, general)

    return load


def run(cameras: Sequence[Camera], job: Job, progress: Progress) -> Report:
    OutputFolder(job.output, job.work).check(cameras)
    given = GivenBodies.read(job.detections, cameras) if job.detections else None
    wanted = zones.read(job.zones, cameras) if job.zones else None
    with folder.opened(job.work, create=True) as work:
        store.read(work.path)  # now, so that a damaged file shows before hours of analysis
        perception = job.models()
        for notice in perception.notices:
            log.warning(notice)
        work.update(look=job.look, cleared=False)
        site = job.site(perception) if job.site else None
        analyse(work, cameras, perception, site, given, job.analysis, progress)
        _keep_zones(work, wanted)
        return _told(render(work, job.output, job.keep_audio, progress), perception.notices)


def repaint(
    path: Path,
    output: Path,
    changes: dict[str, object],
    keep_audio: bool,
    progress: Progress,
    zones_file: Path | None = None,
) -> Report:
    """`changes`: what is to differ from the last render's `Look`."""
    with folder.opened(path) as work:
        if zones_file:
            _keep_zones(work, zones.read(zones_file, [v.camera for v in work.finished_cameras()]))
        work.update(look=work.manifest.look.model_copy(update=changes))
        return _told(render(work, output, keep_audio, progress))


def _keep_zones(work: folder.WorkFolder, wanted: list[Zone | Keep] | None) -> None:
    """With the corrections, so that a later run which forgets the file still covers them."""
    if wanted is not None:
        zones.tell_of_late(wanted, {v.camera.name: v.timeline.seconds for v in work.cameras()})
        clocks = {v.camera.name: (v.camera.offset, store.clock_of(v)) for v in work.cameras()}
        wanted = [zones.on_both_clocks(zone, *clocks[zone.camera]) for zone in wanted]
        summary = f"Zones from a file: {len(wanted)}"
        store.replace(work.path, work.cameras(), summary, wanted, "zones file")


def _told(report: Report, already: Sequence[str] = ()) -> Report:
    for notice in report.notices:
        if notice not in already:
            log.warning("%s", notice)
    return report
