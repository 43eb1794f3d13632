"""Computes a camera's doubts from its stored results, and caches them in the work folder."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from orveil.core.files import atomic_write
from orveil.core.progress import Progress
from orveil.core.records import Doubt
from orveil.core.settings import Region
from orveil.core.tables import Detections, Frames
from orveil.redaction.cover_plan import load_scene, read_head_detections
from orveil.redaction.cover_rules import Scene
from orveil.redaction.doubt_evidence import DoubtEvidence
from orveil.redaction.doubt_rules import StageSummary, stage_off_doubts
from orveil.redaction.doubt_spans import DoubtBuilder
from orveil.store.camera_results import CameraResults
from orveil.store.work_folder import result_key

REVISION = 4  # raise it when the same results would give other doubts
_CONTEXT_SECONDS = 1.2  # a cover depends on nothing further away
_DOUBT_LIST = TypeAdapter(list[Doubt])


def find_doubts(results: CameraResults, progress: Progress) -> list[Doubt]:
    """Returns a camera's doubts, highest weight first. `progress` advances by its chunks."""
    if (cached := read_cached(results)) is not None:
        progress.advance(results.timeline.chunks)
        return cached
    collector = DoubtCollector(results)
    for chunk in range(results.timeline.chunks):
        collector.add(chunk, load_scene(results, chunk))
        progress.advance()
    return collector.finish()


def read_cached(results: CameraResults, revision: int = REVISION) -> list[Doubt] | None:
    try:
        return _DOUBT_LIST.validate_json(_cache_path(results, revision).read_bytes())
    except (OSError, ValidationError):
        return None


def _cache_path(results: CameraResults, revision: int = REVISION) -> Path:
    key = result_key(revision, sorted(results.keys.items()))
    return results.root / "doubts" / key / "doubts.json"


class DoubtCollector:
    """Builds and caches a camera's doubts from all of its chunks, added in order."""

    def __init__(self, results: CameraResults) -> None:
        self._results, self._builder = results, DoubtBuilder()
        self._has_motion, self._has_covers = True, False

    def add(self, chunk: int, scene: Scene) -> None:
        results = self._results
        keyframes = scene.keyframes[results.chunk_at(scene.keyframes.time) == chunk]
        if not len(keyframes):
            return
        motion = results["frames"].read_optional(chunk, "motion", Detections)
        self._has_motion &= motion is not None
        if results.camera.kind == "picture":
            motion = None
        heads = read_head_detections(results, chunk, scene.poses)
        evidence = _gather_evidence(scene, keyframes, heads, motion)
        self._builder.add(evidence, results["frames"].read(results.window(chunk), "frames", Frames))
        self._has_covers |= len(evidence.covers) > 0

    def finish(self) -> list[Doubt]:
        results, timeline = self._results, self._results.timeline
        stages = StageSummary(
            results.camera, timeline.seconds, timeline.notices, results.sync, "forward" in results,
            self._has_motion, self._has_covers,
        )  # fmt: skip
        doubts = [*self._builder.finish(), *stage_off_doubts(stages)]
        doubts.sort(key=lambda doubt: (-doubt.weight, doubt.start))
        path = _cache_path(results)
        with suppress(OSError):  # without the cache, the doubts are only computed again
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(path) as file:
                file.write(_DOUBT_LIST.dump_json(doubts))
        return doubts


def _gather_evidence(
    scene: Scene, keyframes: Frames, detections: Detections, motion: Detections | None
) -> DoubtEvidence:
    near = keyframes.time[0] - _CONTEXT_SECONDS, keyframes.time[-1] + _CONTEXT_SECONDS
    nearby = replace(scene, poses=scene.poses.between(*near), heads=scene.heads.between(*near))
    covers = nearby.covers(Region.HEAD, keyframes)
    return DoubtEvidence(
        scene.width, scene.height, keyframes, scene.keyframes, scene.poses, scene.heads,
        detections, motion, covers[np.argsort(covers.frame, kind="stable")], scene.objects,
    )  # fmt: skip
