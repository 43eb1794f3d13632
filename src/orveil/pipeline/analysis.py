"""The data flow, from footage to everything that a render needs.

    frames -> detections -> bodies -> forward, backward -> tracks -+-> linked (by all) -+-> people
                                                                   +-> poses -----------+-> heads

Every stage does only the chunks that the work folder lacks.
"""

from collections.abc import Sequence

from orveil.core.frame import Perception, Site
from orveil.core.progress import Progress
from orveil.core.records import Camera, ModelRecord
from orveil.core.settings import Analysis, Association
from orveil.media import joining
from orveil.media.footage import fingerprint
from orveil.pipeline import crossing, indexing, looking, tracking
from orveil.pipeline.given import GivenBodies
from orveil.views.association import ONE_CAMERA
from orveil.work.folder import WorkFolder, result_key
from orveil.work.manifest import CameraWork

_Keys = dict[str, str]


def analyse(
    work: WorkFolder,
    cameras: Sequence[Camera],
    perception: Perception,
    site: Site | None,
    given: GivenBodies | None,
    analysis: Analysis,
    notices: Sequence[str],
    progress: Progress,
) -> None:
    models = perception.models | ({"bodies": given.record()} if given else {})
    models |= {"site": site.record} if site else {}
    crossed = analysis.cross_view and len(cameras) > 1
    hashes = [fingerprint(camera) for camera in progress.through("Hashing the sources", cameras)]
    keys = [_keys(*pair, models, given, analysis) for pair in zip(cameras, hashes, strict=True)]
    if crossed:
        keys = _with_shared_keys(keys, cameras, models, analysis.association)
    work.update(
        cameras=[
            CameraWork(camera=camera, nearby=work.way_to(camera.path), sha256=sha256, results=own)
            for camera, sha256, own in zip(cameras, hashes, keys, strict=True)
        ],
        models=models,
        analysis=analysis,
        notices=[
            *notices,
            *(notice for camera in cameras for notice in joining.notices(camera)),
            *[ONE_CAMERA] * (analysis.cross_view and not crossed),
        ],
    )
    views = work.cameras()
    stages = looking.Looking(perception, site, not given, analysis, progress)
    stages.find_bodies(views)
    if given:
        for view in views:
            given.store(view)
    (tracking.track if analysis.tracking else tracking.threshold)(views, progress)
    if crossed:
        stages.describe(views)
        crossing.link(views, analysis.association, progress)
    stages.look_closely(views)


def _keys(
    camera: Camera,
    sha256: str,
    models: dict[str, ModelRecord],
    given: GivenBodies | None,
    analysis: Analysis,
) -> _Keys:
    """Raise a stage's number when it would give other results, so that old ones are redone."""
    model = {role: (m.sha256, m.low, m.high) for role, m in models.items()}
    head_model = model["features"], model["heads"]
    prompted = [models["prompted"].name, model["prompted"]] if "prompted" in model else []
    pose = [model["pose"]] if "pose" in model else []
    span = [camera.start, camera.end] if camera.start or camera.end else []
    all_keys = indexing.all_keys(camera, analysis)
    seen = frames = result_key(2, sha256, camera.stream, camera.fps, all_keys, *span)
    if analysis.full_precision:
        seen = result_key(1, seen, "full precision")
    site = [model["site"]] if "site" in model else []
    seen = result_key(2, seen, head_model, *site, *prompted * len(site))
    bodies = result_key(1, seen, given.fingerprint(camera) if given else model["bodies"])
    passes = result_key(1, bodies)
    tracks = result_key(1, passes) if analysis.tracking else result_key(1, bodies, "threshold")
    poses = result_key(1, tracks, *pose)
    guide = seen if looking.scans_all(camera, analysis, models) else poses
    smallest = float(analysis.smallest_head_in(camera))
    return {
        "frames": frames,
        "detections": seen,
        "bodies": bodies,
        "heads": result_key(1, guide, smallest, *prompted),
        **({"forward": passes, "backward": passes} if analysis.tracking else {}),
        "tracks": tracks,
        "poses": poses,
    }


def _with_shared_keys(
    keys: list[_Keys], cameras: Sequence[Camera], models: dict[str, ModelRecord], way: Association
) -> list[_Keys]:
    """With the stages that depend on every camera."""
    if way is Association.PAPER:
        describer = models.get("appearance", models["features"])
        looks = [result_key(1, own["tracks"], describer.sha256) for own in keys]
        keys = [own | {"appearance": key} for own, key in zip(keys, looks, strict=True)]
    inputs = [own.get("appearance", own["tracks"]) for own in keys]
    everyone = inputs, [(camera.name, camera.offset) for camera in cameras], way
    links = [result_key(2, everyone, place) for place in range(len(keys))]
    return [
        own | {"linked": linked, "people": result_key(1, linked, own["poses"])}
        for own, linked in zip(keys, links, strict=True)
    ]
