"""Computes each frame's covers from a camera's stored results and corrections."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from orveil.core.corrections import (
    Blackout,
    CoverZone,
    Cut,
    InsideBody,
    KeepZone,
    PixelCorrection,
    Silence,
)
from orveil.core.errors import InputError
from orveil.core.settings import Region, RenderSettings
from orveil.core.tables import Covers, Detections, Faces, Frames, Poses, Tracks
from orveil.core.timing import TIME_TOLERANCE, Spans
from orveil.redaction import legacy
from orveil.redaction.apply_edits import NumberedCorrections, correct_covers, time_span
from orveil.redaction.content_covers import plan_content_covers
from orveil.redaction.cover_rules import Scene
from orveil.redaction.head_tracking import track_heads
from orveil.store import edit_log
from orveil.store.camera_results import CONTENT_STAGES, CameraResults
from orveil.store.edit_log import ActiveCorrections
from orveil.store.work_folder import WorkFolder


@dataclass(frozen=True)
class CoverPlan:
    """Decides one camera's covers. `corrections` holds only those that change its output.

    `same_sound`: the plans of the other cameras in its file, whose outputs have the same sound.
    """

    results: CameraResults
    region: Region
    corrections: NumberedCorrections = ()
    margin: float = 1.0
    same_sound: Sequence["CoverPlan"] = ()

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
        by_file = defaultdict(list)
        for plan in plans:
            by_file[plan.results.camera.path].append(plan)
        return [
            replace(
                plan, same_sound=[p for p in by_file[plan.results.camera.path] if p is not plan]
            )
            for plan in plans
        ]

    @cached_property
    def cuts(self) -> Spans:
        return Spans.of((c.start, c.end) for _, c in self.corrections if isinstance(c, Cut))

    @cached_property
    def keep_zones(self) -> list[KeepZone]:
        return [c for _, c in self.corrections if isinstance(c, KeepZone)]

    @cached_property
    def declared_inside(self) -> Spans:
        """The spans in which a reviewer says that an endoscope is inside the body."""
        return Spans.of((c.start, c.end) for _, c in self.corrections if isinstance(c, InsideBody))

    @cached_property
    def outside_body(self) -> Spans:
        """The spans that are blacked out since an endoscope is outside the body."""
        return self.results.spans("scope").without(self.declared_inside)

    @cached_property
    def silences(self) -> Spans:
        """The spans in which kept sound is silenced: speech, blackouts and the reviewers' own."""
        spans = [*self._own_silences, *self.results.spans("speech").spans]
        for other in self.same_sound:  # each hears the speech itself
            early, late = _shift_in_file(other.results, self.results)
            spans += [(start + early, end + late) for start, end in other._own_silences]
        # Sound may reach beyond the frames, where no reviewer can place a span.
        return Spans.of(
            (
                start if start > 0 else -np.inf,
                end if end < self.results.timeline.seconds else np.inf,
            )
            for start, end in spans
        )

    @cached_property
    def _own_silences(self) -> list[tuple[float, float]]:
        """The silences of this camera's blackouts, and those that reviewers added to it."""
        step = self.results.timeline.frame_seconds  # a blackout's last frame lasts
        black = [(c.start, c.end) for _, c in self.corrections if isinstance(c, Blackout)]
        spans = [(start, end + step) for start, end in (*black, *self.outside_body.spans)]
        return spans + [(c.start, c.end) for _, c in self.corrections if isinstance(c, Silence)]

    def check_not_all_cut(self) -> None:
        results, stage = self.results, self.results["frames"]
        chunks = (stage.read(n, "frames", Frames) for n in range(results.timeline.chunks))
        if all(self.cuts.contains(time) for frames in chunks for time in frames.time):
            name = results.camera.name
            raise InputError(f"{name}: the cuts leave no frame of it. Cut less, or black it out.")

    def chunk(self, chunk: int, scene: Scene | None = None) -> tuple[Frames, Covers]:
        frames = self.results["frames"].read(chunk, "frames", Frames)
        scene = scene or load_scene(self.results, chunk)
        covers = correct_covers(scene, self.region, frames, self.corrections, self.margin)
        if any(stage in self.results for stage in CONTENT_STAGES):
            content = plan_content_covers(
                self.results, chunk, frames, self.keep_zones, self.outside_body
            )
            covers = Covers.join([covers, content])
        return frames, covers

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


def _shift_in_file(source: CameraResults, target: CameraResults) -> tuple[float, float]:
    """Returns the least and the most to add to a time, to find its sound in another camera.

    Camera sync is left out, since it aligns pictures and the sound keeps the file's clock.
    """
    a, b = source.camera, target.camera
    if (a.stream, a.start) == (b.stream, b.start):
        return 0, 0
    # Only the offsets say how much later one track of a file begins than another.
    shift = a.start - b.start if a.stream == b.stream else a.offset - b.offset
    # A camera's first frame lies up to one frame after its `start`.
    return (
        shift - target.timeline.frame_seconds * bool(b.start),
        shift + source.timeline.frame_seconds * bool(a.start),
    )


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
    if results.is_legacy:
        tracks = legacy.build_head_tracks(results, window, poses, keyframes)
        size = camera.width, camera.height
        return Scene(*size, keyframes, poses, tracks[tracks.accepted], legacy.plan_covers)
    faces = results["detections"].read(window, "faces", Faces)
    heads = read_head_detections(results, window, poses)
    return Scene.build(camera, keyframes, poses, heads, faces, results.cover_rules)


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
