"""Computes a camera's doubts from its stored results, and caches them in the work folder."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from orveil.core.files import atomic_write
from orveil.core.progress import Progress
from orveil.core.records import Camera, Doubt, Role
from orveil.core.settings import Region
from orveil.core.tables import Detections, Frames, People
from orveil.redaction.content_doubts import find_content_doubts
from orveil.redaction.cover_plan import load_scene, read_head_detections
from orveil.redaction.cover_rules import Scene
from orveil.redaction.doubt_evidence import DoubtEvidence
from orveil.redaction.doubt_rules import StageSummary, stage_off_doubts
from orveil.redaction.doubt_spans import DoubtBuilder
from orveil.store.camera_results import CameraResults
from orveil.store.work_folder import result_key

REVISION = 5  # raise it when the same results would give other doubts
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
    """Returns the doubts that this `revision` of the rules stored for these results, if any."""
    try:
        return _DOUBT_LIST.validate_json(_cache_path(results, revision).read_bytes())
    except (OSError, ValidationError):
        return None


def store(results: CameraResults, doubts: list[Doubt]) -> None:
    path = _cache_path(results, REVISION)
    with suppress(OSError):  # without the cache, the doubts are only computed again
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(_DOUBT_LIST.dump_json(doubts))


def _cache_path(results: CameraResults, revision: int) -> Path:
    key = result_key(revision, sorted(results.keys.items()), *results.role_key)
    return results.root / "doubts" / key / "doubts.json"


class DoubtCollector:
    """Builds and caches a camera's doubts from all of its chunks, added in order."""

    def __init__(self, results: CameraResults) -> None:
        self._results = results
        self._builder = DoubtBuilder(results.camera.name, results.timeline.seconds)
        self._has_motion, self._has_covers = True, False

    def add(self, chunk: int, scene: Scene) -> None:
        results = self._results
        if results.camera.role is Role.ENDOSCOPE:
            return
        if (evidence := gather_evidence(results, chunk, scene)) is None:
            return
        self._has_motion &= evidence.motion is not None or not _motion_counts(results.camera)
        self._builder.add(evidence, results["frames"].read(results.window(chunk), "frames", Frames))
        self._has_covers |= len(evidence.covers) > 0

    def finish(self) -> list[Doubt]:
        results, timeline = self._results, self._results.timeline
        stages = StageSummary(
            results.camera, timeline.seconds, timeline.notices, "forward" in results,
            self._has_motion, self._has_covers,
        )  # fmt: skip
        doubts = [*self._builder.finish(), *stage_off_doubts(stages), *find_content_doubts(results)]
        doubts.sort(key=lambda doubt: (-doubt.weight, doubt.start))
        store(results, doubts)
        return doubts


def _motion_counts(camera: Camera) -> bool:
    """Returns whether motion is a sign of a person. On a screen, it is a waveform."""
    return camera.kind != "picture" and camera.role is Role.ROOM


def gather_evidence(results: CameraResults, chunk: int, scene: Scene) -> DoubtEvidence | None:
    """Returns the evidence at a chunk's keyframes, or None if it has none."""
    keyframes = scene.keyframes[results.chunk_at(scene.keyframes.time) == chunk]
    if not len(keyframes):
        return None
    motion = results["frames"].read_optional(chunk, "motion", Detections)
    near = keyframes.time[0] - _CONTEXT_SECONDS, keyframes.time[-1] + _CONTEXT_SECONDS
    nearby = replace(scene, poses=scene.poses.between(*near), heads=scene.heads.between(*near))
    covers, people = nearby.covers(Region.HEAD, keyframes), People.empty()
    if "people" in results:
        people = results["people"].read(results.window(chunk), "people", People)
    return DoubtEvidence(
        scene.width, scene.height, keyframes, scene.keyframes, scene.poses, scene.heads,
        read_head_detections(results, chunk, scene.poses),
        motion if _motion_counts(results.camera) else None,
        covers[np.argsort(covers.frame, kind="stable")], people,
    )  # fmt: skip
