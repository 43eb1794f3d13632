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
from orveil.media import nvidia
from orveil.models.catalogue import VERIFIER
from orveil.pipeline import paper
from orveil.pipeline.analysis import analyse
from orveil.pipeline.covering import holds_a_frame
from orveil.pipeline.given import GivenBodies
from orveil.pipeline.rendering import render
from orveil.release.output import OutputFolder
from orveil.release.report import Report
from orveil.site import stored
from orveil.work import folder

log = logging.getLogger("orveil")


@dataclass(frozen=True)
class Job:
    """`models` is called only once the inputs are known to be good, and `site` with its result.

    `case`: the recording's names in a batch. `notices`: what is known before the run.
    """

    output: Path
    work: Path
    models: Callable[[], Perception]
    look: Look
    analysis: Analysis
    keep_audio: bool = False
    detections: Path | None = None
    site: Callable[[Any], Site] | None = None
    zones: Path | None = None
    case: tuple[str, ...] = ()
    notices: Sequence[str] = ()

    @staticmethod
    def of(given: Mapping[str, Any]) -> "Job":
        """From the parameters of `orveil.anonymize` or of a command, which are named alike."""
        given = paper.options({"cross_view": True, **given})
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
            notices=paper.differences(given),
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

    models = GeneralModels(finds_bodies=finds_bodies, **choices)
    nvidia.use(models.engine.device)
    return models


def _site(path: Path) -> Callable[[Any], Site]:
    manifest = stored.read(path)

    def load(general: Any) -> Site:
        from orveil.site.models import SiteModels

        return SiteModels(path, manifest, general)

    return load


def run(cameras: Sequence[Camera], job: Job, progress: Progress) -> Report:
    OutputFolder(job.output, job.work).check(cameras)
    given = GivenBodies.read(job.detections, cameras) if job.detections else None
    wanted = zones.read(job.zones, cameras, job.case) if job.zones else None
    with folder.opened(job.work, create=True) as work:
        store.read(work.path)  # now, so that a damaged file shows before hours of analysis
        perception = job.models()
        notices = [*perception.notices, *job.notices]
        for notice in notices:
            log.warning(notice)
        work.update(look=job.look, cleared=False)
        site = job.site(perception) if job.site else None
        analyse(work, cameras, perception, site, given, job.analysis, notices, progress)
        _keep_zones(work, wanted)
        return _told(render(work, job.output, job.keep_audio, progress), notices)


def repaint(
    path: Path,
    output: Path,
    changes: dict[str, object],
    keep_audio: bool,
    progress: Progress,
    zones_file: Path | None = None,
    case: tuple[str, ...] = (),
) -> Report:
    """`changes`: what is to differ from the last render's `Look`."""
    with folder.opened(path) as work:
        if zones_file:
            cameras = [view.camera for view in work.finished_cameras()]
            _keep_zones(work, zones.read(zones_file, cameras, case))
        work.update(look=work.manifest.look.model_copy(update=changes))
        return _told(render(work, output, keep_audio, progress))


def check_zones(batch: Path, zones_file: Path) -> None:
    """Before any case of a `batch`'s work folder is painted."""
    manifests = {p.relative_to(batch): folder.WorkFolder(p).manifest for p in folder.among(batch)}
    cases = [([p.as_posix()], [one.camera for one in m.cameras]) for p, m in manifests.items()]
    zones.check_all_used(zones_file, cases)


def _keep_zones(work: folder.WorkFolder, wanted: list[Zone | Keep] | None) -> None:
    """With the corrections, so that a later run which forgets the file still covers them."""
    if wanted is not None:
        views = {view.camera.name: view for view in work.cameras()}
        clocks = {v.camera.name: (v.camera.offset, store.clock_of(v)) for v in views.values()}
        wanted = [zones.on_both_clocks(zone, *clocks[zone.camera]) for zone in wanted]
        summary = f"Zones from a file: {sum(holds_a_frame(views[z.camera], z) for z in wanted)}"
        store.replace(work.path, work.cameras(), summary, wanted, "zones file")


def _told(report: Report, already: Sequence[str] = ()) -> Report:
    for notice in report.notices:
        if notice not in already:
            log.warning("%s", notice)
    return report
