"""Defers the loading of models until a run's inputs are known to be good."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

from orveil.core.errors import InputError
from orveil.core.parallel import WORKERS
from orveil.core.protocols import ContentDetectors, Models, Site
from orveil.core.settings import Association, RunSettings
from orveil.io.media import nvidia
from orveil.models import catalogue, hub, site_store
from orveil.models.content.loading import ContentModels

ModelLoader = Callable[[], Models]
SiteLoader = Callable[[Any], Site]  # takes the general models


def load_models(finds_bodies: bool, **choices: Any) -> Models:
    from orveil.models.general import GeneralModels

    models = GeneralModels(finds_bodies=finds_bodies, **choices)
    nvidia.set_device(models.engine.device)
    return models


def model_loader(settings: RunSettings, callers: int = WORKERS) -> ModelLoader:
    """Returns a picklable loader of the general models, which `callers` threads will share."""
    choices = vars(settings.models) | {"full_precision": settings.analysis.full_precision}
    return partial(load_models, not settings.detections, callers=callers, **choices)


def verifier_loader(device: str | None) -> ModelLoader:
    """Returns a cached loader of the network with which `verify` searches for heads."""
    network = catalogue.VERIFIER
    return cache(lambda: load_models(False, device=device, callers=WORKERS, network=network))


def content_models(
    device: str | None, full_precision: bool = False, callers: int = WORKERS
) -> ContentDetectors:
    return ContentModels(device, full_precision, callers)


def site_loader(settings: RunSettings) -> SiteLoader | None:
    """Checks the site's files, if there is a site, and returns a loader of its models."""
    if not (path := settings.site):
        return None
    manifest = site_store.read_manifest(path)

    def load(general: Any) -> Site:
        from orveil.models.site_models import SiteModels

        return SiteModels(path, manifest, general)

    return load


def apply_paper(settings: RunSettings) -> RunSettings:
    """Selects the paper's method if `--paper` is set. Models that the user named are kept."""
    if not settings.paper:
        return settings
    if settings.analysis.association is Association.SMALL:
        raise InputError("--paper joins cameras in the paper's way. Leave out --association.")

    def if_local(model: catalogue.ModelSpec) -> str | None:  # a failed download changes nothing
        return model.name if hub.find_local(model) else None

    named, detector = settings.models, if_local(catalogue.DEFORMABLE_DETR) or catalogue.DETR.name
    models = replace(
        named,
        detector=named.detector or (None if settings.detections else detector),
        pose=named.pose or if_local(catalogue.RTMW),
        appearance=named.appearance or if_local(catalogue.OSNET),
    )
    method = {"association": Association.PAPER, "every_frame": True}
    return replace(settings, models=models, analysis=settings.analysis.model_copy(update=method))


def paper_differences(settings: RunSettings) -> list[str]:
    """Lists what still differs from the paper. The text goes into the report, so names no file."""
    if not settings.paper:
        return []
    models = settings.models
    differences = ["the covers are orveil's, on every head that either path finds"]
    if models.detector in (catalogue.DEFORMABLE_DETR.name, catalogue.DETR.name):
        differences.append(
            f"bodies come from {models.detector}, trained on COCO's visible parts, and not from "
            "Progressive Deformable DETR, trained on CrowdHuman's whole bodies"
        )
    if not models.pose:
        differences.append("keypoints are orveil-net's 20 and not RTMPose's 133 (fetch rtmw)")
    if not models.appearance:
        differences.append("appearance comes from DINOv2 and not from OSNet (fetch osnet)")
    if not settings.site:
        differences.append("no model is fine-tuned (see `orveil adapt --paper`)")
    differences.append("the tracker is orveil's own two-way ByteTrack, which also fills gaps")
    return [f"This run differs from the paper: {'; '.join(differences)}."]
