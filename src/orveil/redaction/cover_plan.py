"""Computes each frame's covers from a camera's stored results and corrections."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from orveil.core.corrections import CoverZone, Cut, KeepZone, PixelCorrection
from orveil.core.errors import InputError
from orveil.core.settings import Region, RenderSettings
from orveil.core.tables import Covers, Detections, Faces, Frames, Poses, Tracks
from orveil.core.timing import TIME_TOLERANCE, Spans
from orveil.redaction import legacy
from orveil.redaction.apply_edits import NumberedCorrections, correct_covers, time_span
from orveil.redaction.cover_rules import Scene, plan_covers
from orveil.redaction.head_tracking import track_heads
from orveil.store import edit_log
from orveil.store.camera_results import CameraResults
from orveil.store.edit_log import ActiveCorrections
from orveil.store.work_folder import WorkFolder


@dataclass(frozen=True)
class CoverPlan:
    """Decides one camera's covers. `corrections` holds only those that change its pixels."""

    results: CameraResults
    region: Region
    corrections: NumberedCorrections = ()
    margin: float = 1.0

    @staticmethod
    def load_all(work: WorkFolder) -> list["CoverPlan"]:
        cameras = work.finished_cameras()
        active = edit_log.read(work.path).resolve(cameras)
        return CoverPlan.per_camera(cameras, work.manifest.look, active)

    @staticmethod
    def per_camera(
        cameras: list[CameraResults], settings: RenderSettings, active: ActiveCorrections
    ) -> list["CoverPlan"]:
        plans = []
        for results in cameras:
            corrections = active.by_camera[results.camera.name]
            visible = [pair for pair in corrections if isinstance(pair[1], PixelCorrection)]
            plans.append(CoverPlan(results, settings.region, visible, settings.margin))
        return plans

    @cached_property
    def cuts(self) -> Spans:
        return Spans.of((c.start, c.end) for _, c in self.corrections if isinstance(c, Cut))

    def check_not_all_cut(self) -> None:
        results, stage = self.results, self.results["frames"]
        chunks = (stage.read(n, "frames", Frames) for n in range(results.timeline.chunks))
        if all(self.cuts.contains(time) for frames in chunks for time in frames.time):
            name = results.camera.name
            raise InputError(f"{name}: the cuts leave no frame of it. Cut less, or black it out.")

    def chunk(self, chunk: int, scene: Scene | None = None) -> tuple[Frames, Covers]:
        frames = self.results["frames"].read(chunk, "frames", Frames)
        scene = scene or load_scene(self.results, chunk)
        return frames, correct_covers(scene, self.region, frames, self.corrections, self.margin)

    def by_frame(
        self, on_scene: Callable[[int, Scene], None] | None = None
    ) -> Iterator[tuple[Frames, Covers]]:
        """Yields each uncut frame with its covers, and calls `on_scene` for each chunk."""
        for chunk in range(self.results.timeline.chunks):
            scene = load_scene(self.results, chunk)
            if on_scene:
                on_scene(chunk, scene)
            frames, covers = self.chunk(chunk, scene)
            for row, (number, time) in enumerate(zip(frames.frame, frames.time, strict=True)):
                if not self.cuts.contains(time):
                    yield frames[row : row + 1], covers[covers.frame == number]


def zone_has_frames(results: CameraResults, zone: CoverZone | KeepZone) -> bool:
    span, last = time_span(zone), results.timeline.chunks - 1
    first = int(np.clip(results.chunk_at(max(span.start - TIME_TOLERANCE, 0)), 0, last))
    for chunk in range(first, last + 1):
        times = results["frames"].read(chunk, "frames", Frames).time
        if (times >= span.start - TIME_TOLERANCE).any():
            return bool(span.contains(times).any())
    return False


def load_scene(results: CameraResults, chunk: int) -> Scene:
    """Loads the scene of a chunk and its neighbours."""
    window, camera = results.window(chunk), results.camera
    keyframes, poses = results.keyframes(window), results.crop_pass.read(window, "poses", Poses)
    tracks = build_head_tracks(results, window, poses, keyframes)
    found = camera.width, camera.height, keyframes, poses, tracks[tracks.accepted]
    if results.is_legacy:
        return Scene(*found, legacy.plan_covers)
    return Scene(*found, plan_covers, results["detections"].read(window, "faces", Faces))


def build_head_tracks(
    results: CameraResults, chunks: range, poses: Poses, keyframes: Frames
) -> Tracks:
    if results.is_legacy:
        return legacy.build_head_tracks(results, chunks, poses, keyframes)
    return track_heads(read_head_detections(results, chunks, poses), poses, keyframes)


def read_head_detections(results: CameraResults, chunks: int | range, poses: Poses) -> Detections:
    """Returns every head detection, however low its score, in order of frame."""
    if results.is_legacy:
        heads = Detections.join(legacy.read_head_detections(results, chunks, poses))
    else:
        stages = results["detections"], results["heads"], results.crop_pass
        heads = Detections.join(stage.read(chunks, "heads", Detections) for stage in stages)
    return heads[np.argsort(heads.frame, kind="stable")]
