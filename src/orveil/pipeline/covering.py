"""From a camera's stored results and corrections to each frame's covers. No network runs here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from orveil.core.cuts import SLACK, Cuts
from orveil.core.errors import InputError
from orveil.core.settings import Look, Region
from orveil.core.tables import Covers, Detections, Faces, Frames, Poses, Tracks
from orveil.corrections import store
from orveil.corrections.applying import Numbered, corrected, span_of
from orveil.corrections.marks import Cut, Keep, Painted, Zone
from orveil.corrections.store import Applied
from orveil.cover import heads
from orveil.cover.plan import plan
from orveil.cover.scene import Scene
from orveil.legacy import covers as legacy
from orveil.work.folder import WorkFolder
from orveil.work.results import Results


@dataclass(frozen=True)
class Plan:
    """What one camera's output is to show. `marks`: those that change it, with their edits' ids."""

    view: Results
    region: Region
    marks: Numbered = ()
    margin: float = 1.0

    @staticmethod
    def of(work: WorkFolder) -> list["Plan"]:
        views = work.finished_cameras()
        return Plan.each(views, work.manifest.look, store.read(work.path).on(views))

    @staticmethod
    def each(views: list[Results], look: Look, applied: Applied) -> list["Plan"]:
        own = (applied.by_camera[view.camera.name] for view in views)
        return [
            Plan(view, look.region, [m for m in marks if isinstance(m[1], Painted)], look.margin)
            for view, marks in zip(views, own, strict=True)
        ]

    @cached_property
    def cuts(self) -> Cuts:
        return Cuts.of((m.start, m.end) for _, m in self.marks if isinstance(m, Cut))

    def check_something_is_left(self) -> None:
        view = self.view
        chunks = (view["frames"].read(n, "frames", Frames) for n in range(view.timeline.chunks))
        if all(self.cuts.holds(time) for frames in chunks for time in frames.time):
            raise InputError(
                f"{view.camera.name}: the cuts leave no frame of it. Cut less, or black it out."
            )

    def chunk(self, chunk: int, scene: Scene | None = None) -> tuple[Frames, Covers]:
        frames = self.view["frames"].read(chunk, "frames", Frames)
        scene = scene or scene_around(self.view, chunk)
        return frames, corrected(scene, self.region, frames, self.marks, self.margin)

    def by_frame(
        self, also: Callable[[int, Scene], None] | None = None
    ) -> Iterator[tuple[Frames, Covers]]:
        """Each frame that is not cut. `also` is shown each chunk's scene."""
        for chunk in range(self.view.timeline.chunks):
            scene = scene_around(self.view, chunk)
            if also:
                also(chunk, scene)
            frames, covers = self.chunk(chunk, scene)
            for row, (number, time) in enumerate(zip(frames.frame, frames.time, strict=True)):
                if not self.cuts.holds(time):
                    yield frames[row : row + 1], covers[covers.frame == number]


def holds_a_frame(view: Results, zone: Zone | Keep) -> bool:
    span, last = span_of(zone), view.timeline.chunks - 1
    first = int(np.clip(view.chunk_at(max(span.start - SLACK, 0)), 0, last))
    for chunk in range(first, last + 1):
        times = view["frames"].read(chunk, "frames", Frames).time
        if (times >= span.start - SLACK).any():
            return bool(span.holds(times).any())
    return False


def scene_around(view: Results, chunk: int) -> Scene:
    window, size = view.around(chunk), (view.camera.width, view.camera.height)
    keyframes, poses = view.keyframes(window), view.close_looks.read(window, "poses", Poses)
    tracks = head_tracks(view, window, poses, keyframes)
    if view.is_legacy:
        return Scene(*size, keyframes, poses, tracks[tracks.accepted], legacy.plan)
    faces = view["detections"].read(window, "faces", Faces)
    return Scene(*size, keyframes, poses, tracks[tracks.accepted], plan, faces)


def head_tracks(view: Results, chunks: range, poses: Poses, keyframes: Frames) -> Tracks:
    if view.is_legacy:
        return legacy.head_tracks(view, chunks, poses, keyframes)
    return heads.tracked(sightings(view, chunks, poses), poses, keyframes)


def sightings(view: Results, chunks: int | range, poses: Poses) -> Detections:
    """All that looked like a head, however faintly, in order of frame."""
    if view.is_legacy:
        every = Detections.join(legacy.sightings(view, chunks, poses))
    else:
        stages = view["detections"], view["heads"], view.close_looks
        every = Detections.join(stage.read(chunks, "heads", Detections) for stage in stages)
    return every[np.argsort(every.frame, kind="stable")]
