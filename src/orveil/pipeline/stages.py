"""Declares the stages of the analysis, derives their cache keys and runs them.

    frames -> detections -> bodies -> forward, backward -> tracks -+-> linked (by all) -+-> people
                                                                   +-> poses -----------+-> heads

A stage computes only the chunks that the work folder lacks under its key. `content_stages` has the
stages for all but people.
"""

from collections.abc import Callable
from dataclasses import dataclass

from orveil.core.protocols import ContentDetectors
from orveil.core.records import Camera, Role
from orveil.core.settings import Association
from orveil.io.media import concatenation
from orveil.io.media.footage import fingerprint
from orveil.multiview.association import ONE_CAMERA_NOTICE
from orveil.pipeline import box_stages, content_stages, model_stages
from orveil.pipeline.scheduler import Analysis
from orveil.redaction.cover_rules import RULES_REVISION
from orveil.store.documents import CameraEntry
from orveil.store.work_folder import WorkFolder, constants_of, result_key


@dataclass(frozen=True)
class Stage:
    """Declares one stored result of each camera. Its key is a hash of all that is declared here.

    `run` computes it; stages with the same function share one pass over the footage. `inputs` are
    earlier stages, where those are on, and with `all_cameras` those of all that are joined.
    `models` are roles. `thresholds` are modules, whose numeric constants all count. Raise
    `revision` when any other change of the code alters the result.
    """

    name: str
    revision: int
    run: Callable[[Analysis], None]
    inputs: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    thresholds: tuple[str, ...] = ()
    parameters: Callable[[Analysis, Camera], object] = lambda *_: None
    when: Callable[[Analysis, Camera], bool] = lambda *_: True
    all_cameras: bool = False


_NETWORK = ("models.general", "models.preprocess", "models.builtin.multiscale",
            "models.builtin.postprocess", "models.builtin.incremental")  # fmt: skip
_SEARCH = ("inference.first_pass", "inference.head_search", "inference.rotated_search",
           "inference.motion")  # fmt: skip
_MULTIVIEW = tuple(f"multiview.{name}" for name in (
    "association", "box_grouping", "camera_moves", "camera_sync", "candidates", "offset_tracking",
    "pair_calibration", "pair_sampling", "relation", "relation_associator", "relation_fit",
))  # fmt: skip

# fmt: off
STAGES = (
    Stage("frames", 2, model_stages.detect, thresholds=("io.media.keyframes",),
          parameters=lambda a, c: (c.stream, c.fps, c.start, c.end, a.uses_every_frame(c))),
    Stage("detections", 2, model_stages.detect, ("frames",),
          ("features", "heads", "site"), _NETWORK + _SEARCH,
          lambda a, c: c.role if c.role is Role.ENDOSCOPE
          else (a.settings.full_precision, a.site and a.identify("prompted"))),
    Stage("bodies", 1, model_stages.detect, ("detections",), ("bodies",),
          when=lambda a, c: not a.imports_bodies(c)),
    Stage("bodies", 1, box_stages.import_bodies, ("detections",), (), ("tracking.subsampling",),
          lambda a, c: a.box_files and a.box_files.fingerprint(c), Analysis.imports_bodies),
    *(Stage(direction, 1, box_stages.track_bodies, ("bodies",), (), ("tracking.bytetrack",),
            when=lambda a, _: a.settings.tracking) for direction in ("forward", "backward")),
    Stage("tracks", 1, box_stages.track_bodies, ("bodies", "forward"), (), ("tracking.tracker",)),
    Stage("appearance", 1, model_stages.embed, ("tracks",), ("appearance",),
          when=lambda a, c: a.joins(c) and a.settings.association is Association.PAPER),
    Stage("linked", 2, box_stages.associate, ("tracks", "appearance"), (),
          ("pipeline.box_stages", *_MULTIVIEW), lambda a, c: _association_parameters(a, c),
          Analysis.joins, all_cameras=True),
    Stage("poses", 1, model_stages.estimate_poses, ("tracks",), ("pose",), ("inference.router",)),
    # A search of the whole picture needs no poses to guide it.
    Stage("heads", 1, model_stages.estimate_poses, ("detections",), ("prompted",), (),
          lambda a, c: a.smallest_head(c), Analysis.scans_every_keyframe),
    Stage("heads", 1, model_stages.estimate_poses, ("poses",), (), (),
          lambda a, c: a.smallest_head(c), lambda a, c: not a.scans_every_keyframe(c)),
    Stage("people", 1, model_stages.estimate_poses, ("linked", "poses"),
          when=Analysis.joins),
)
# fmt: on


def analyse(
    work: WorkFolder,
    analysis: Analysis,
    notices: list[str],
    detectors: ContentDetectors,
    keep_audio: bool = False,
) -> None:
    """Records the stages' keys in the manifest, and then runs each stage that is on."""
    cameras, settings = analysis.cameras, analysis.settings
    hashes = list(map(fingerprint, analysis.progress.through("Hashing the sources", cameras)))
    entries = [
        CameraEntry(camera=camera, nearby=work.relative_path(camera.path), sha256=sha, results=keys,
                    cover_rules=RULES_REVISION)
        for camera, sha, keys in zip(cameras, hashes, stage_keys(analysis, hashes), strict=True)
    ]  # fmt: skip
    notices = [*notices, *(notice for c in cameras for notice in concatenation.gap_notices(c))]
    notices += [ONE_CAMERA_NOTICE] * (settings.cross_view and len(analysis.room_cameras) == 1)
    changes = {"cameras": entries, "models": analysis.records, "analysis": settings}
    manifest = work.manifest.model_copy(update=changes)
    work.manifest = content_stages.with_content(manifest, keep_audio, detectors)
    work.update(notices=notices)
    analysis.results = work.cameras()
    for run in dict.fromkeys(s.run for s in STAGES if any(s.when(analysis, c) for c in cameras)):
        run(analysis)
    content_stages.find_content(work, detectors, analysis.progress)


def stage_keys(analysis: Analysis, hashes: list[str]) -> list[dict[str, str]]:
    """Returns each camera's key for each stage that is on. `hashes` are those of the sources."""
    all_keys: list[dict[str, str]] = [{} for _ in hashes]
    joined = [keys for c, keys in zip(analysis.cameras, all_keys, strict=True) if analysis.joins(c)]
    for stage in STAGES:
        shared = stage.revision, analysis.identify(*stage.models), constants_of(*stage.thresholds)
        for camera, source, keys in zip(analysis.cameras, hashes, all_keys, strict=True):
            if stage.when(analysis, camera):
                cameras = joined if stage.all_cameras else [keys]
                inputs = [other.get(name) for other in cameras for name in stage.inputs] or source
                keys[stage.name] = result_key(shared, inputs, stage.parameters(analysis, camera))
    return all_keys


def _association_parameters(analysis: Analysis, camera: Camera) -> object:
    method = analysis.settings.association
    network = None if method is Association.MIXTURE else constants_of("multiview.self_mva")
    return camera.name, [(one.name, one.offset) for one in analysis.room_cameras], method, network
