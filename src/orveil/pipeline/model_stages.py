"""The stages that run networks. Those that can share one decoding of the source do."""

from collections.abc import Callable
from functools import partial

import numpy as np

from orveil.core.interpolation import equal_pairs
from orveil.core.records import Role
from orveil.core.tables import Detections, Embeddings, People, Poses, Table, Tracks
from orveil.inference import first_pass, router
from orveil.inference.first_pass import FirstPass, Keyframe
from orveil.inference.router import ModelRouter
from orveil.multiview.association import confirm_predicted
from orveil.pipeline import indexing, scheduler
from orveil.pipeline.scheduler import Analysis, BatchFunction, StageOutput
from orveil.store.camera_results import CameraResults

_SEARCH_SECONDS = 5 * router.SCAN_GAP  # the scans within this time reuse each other's work


def detect(analysis: Analysis) -> None:
    """Runs the first pass on every keyframe, and detects bodies unless box files give them."""
    sources = indexing.index_cameras(analysis.results, analysis, analysis.progress)
    seconds = first_pass.SPOT_CHECK_GAP if analysis.site else first_pass.REFRESH_GAP
    scheduler.run_chunks(sources, seconds, partial(_detect_batch, analysis), analysis.progress)


def _detect_batch(analysis: Analysis, results: CameraResults, chunk: int) -> BatchFunction:
    if results.camera.role is Role.ENDOSCOPE:  # organs look like heads, and it is blacked out
        return lambda _: {
            "detections": FirstPass().tables(),
            "bodies": {"bodies": Detections.empty()},
        }
    stored = _router(analysis, results, chunk) if results["detections"].has(chunk) else None
    lacks_bodies = not analysis.imports_bodies(results.camera) and not results["bodies"].has(chunk)

    def work(keys: list[Keyframe]) -> StageOutput:
        output: StageOutput = {}
        if not (models := stored):
            first = first_pass.run_first_pass(keys, analysis.models, analysis.site, results.camera)
            output["detections"] = first.tables()
            models = ModelRouter(analysis.models, analysis.site, first)
        if lacks_bodies:
            bodies = Detections.join(models.detect_bodies(key.frame()) for key in keys)
            output["bodies"] = {"bodies": bodies}
        return output

    return work


def _router(analysis: Analysis, results: CameraResults, chunk: int) -> ModelRouter:
    thorough = bool(analysis.box_files) or analysis.uses_every_frame(results.camera)
    first = FirstPass.read(partial(results["detections"].read, chunk))
    return ModelRouter(analysis.models, analysis.site, first, thorough)


def embed(analysis: Analysis) -> None:
    """Computes an appearance embedding for each tracked body."""

    def work(tracks: Tracks, keys: list[Keyframe]) -> StageOutput:
        parts = [
            Embeddings(**rows.columns(), appearance=analysis.models.embed(key.frame(), rows))
            for key in keys
            if len(rows := tracks[tracks.frame == key.number])
        ]
        return {"appearance": {"tracks": Embeddings.join(parts)}}

    def prepare(results: CameraResults, chunk: int) -> BatchFunction:
        return partial(work, results["tracks"].read(chunk, "tracks", Tracks))

    cameras, progress = analysis.results, analysis.progress
    sources = scheduler.missing_chunks(cameras, ["appearance"], "Describing people", progress)
    scheduler.run_chunks(sources, 0, prepare, progress)


def estimate_poses(analysis: Analysis) -> None:
    """Runs the crop pass and the head search, and confirms the people from other cameras."""
    cameras, stages, task = analysis.results, ["poses", "heads", "people"], "Estimating poses"

    def needs_pixels(results: CameraResults, chunk: int) -> Callable[[int], bool]:
        if results.camera.role is Role.ENDOSCOPE:
            return lambda _: False
        return _router(analysis, results, chunk).needs_pixels

    sources = scheduler.missing_chunks(cameras, stages, task, analysis.progress, needs_pixels)
    seconds = 0 if all(map(analysis.scans_every_keyframe, analysis.cameras)) else _SEARCH_SECONDS
    scheduler.run_chunks(sources, seconds, partial(_pose_batch, analysis), analysis.progress)


def _pose_batch(analysis: Analysis, results: CameraResults, chunk: int) -> BatchFunction:
    if results.camera.role is Role.ENDOSCOPE:
        nobody: dict[str, Table] = {"heads": Detections.empty()}
        return lambda _: {"poses": {"poses": Poses.empty(), **nobody}, "heads": nobody}
    models, camera = _router(analysis, results, chunk), results.camera
    last = results.timeline.frames - 1
    tracks = results["tracks"].read(chunk, "tracks", Tracks)
    stored = None
    if results["poses"].has(chunk):
        read = partial(results["poses"].read, chunk)
        stored = read("poses", Poses), read("heads", Detections)
    lacks_heads, linked = not results["heads"].has(chunk), None
    if "people" in results and not results["people"].has(chunk):
        linked = results["linked"].read(chunk, "people", People)

    def work(keys: list[Keyframe]) -> StageOutput:
        output: StageOutput = {}
        numbers = [key.number for key in keys]
        if stored:
            poses, in_crops = stored[0].of_frames(numbers), stored[1].of_frames(numbers)
        else:
            poses, in_crops = models.estimate_batch(keys, tracks)
            output["poses"] = {"poses": poses, "heads": in_crops}
        if lacks_heads and analysis.scans_every_keyframe(camera):
            output["heads"] = {"heads": models.scan_heads(keys, camera, analysis.settings)}
        elif lacks_heads:
            heads = models.search_heads(keys, camera, analysis.settings, poses, in_crops, last)
            output["heads"] = {"heads": heads}
        if linked is not None:
            people = linked.of_frames(numbers)
            people, poses, extra = _confirm_predicted(models, keys, people, poses)
            heads = Detections.join([in_crops, extra])
            output["people"] = {"people": people, "poses": poses, "heads": heads}
        return output

    return work


def _confirm_predicted(
    models: ModelRouter, keys: list[Keyframe], people: People, estimated: Poses
) -> tuple[People, Poses, Detections]:
    """Estimates poses for associated people whom the crop pass skipped, and confirms them."""
    poses, pose_of = Poses.join([estimated]), _pose_rows(estimated, people)
    poses.accepted[pose_of[people.accepted & (pose_of >= 0)]] = True
    new_poses, heads = [], []
    for key in keys:
        rows = np.flatnonzero((people.frame == key.number) & (people.person > 0) & (pose_of < 0))
        if len(rows):
            new, in_crop = models.estimate_poses(key.frame(), Tracks.of(people[rows].columns()))
            known = Poses.join([poses[poses.frame == key.number], new])
            new.accepted[:] |= confirm_predicted(new, known[known.accepted])
            people.accepted[rows] = new.accepted
            new_poses.append(new)
            heads.append(in_crop)
    poses = Poses.join([poses, *new_poses])
    return people, poses[np.argsort(poses.frame, kind="stable")], Detections.join(heads)


def _pose_rows(poses: Poses, people: People) -> np.ndarray:
    """Returns the row in `poses` of each box of `people`, or -1."""
    i, j = equal_pairs(people.frame, poses.frame)
    same = (people.box[i] == poses.box[j]).all(axis=1) & (people.track[i] == poses.track[j])
    rows = np.full(len(people), -1)
    rows[i[same]] = j[same]
    return rows
