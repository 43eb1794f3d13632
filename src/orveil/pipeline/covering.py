"""From a camera's stored results and corrections to each frame's covers. No network runs here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from orveil.core.cuts import Cuts
from orveil.core.errors import InputError
from orveil.core.settings import Region
from orveil.core.tables import Covers, Detections, Frames, Poses, Tracks
from orveil.corrections import store
from orveil.corrections.applying import Numbered, corrected
from orveil.corrections.marks import Cut, Painted
from orveil.corrections.store import Applied
from orveil.cover import witnesses
from orveil.cover.scene import Scene
from orveil.tracking import bytetrack, judging, merging
from orveil.work.folder import WorkFolder
from orveil.work.results import Results

_HEAD_EVIDENCE = 0.4  # clutter passes the heads' low bar now and then, and must not be kept alive


@dataclass(frozen=True)
class Plan:
    """What one camera's output is to show. `marks`: those that change it, with their edits' ids."""

    view: Results
    region: Region
    marks: Numbered = ()

    @staticmethod
    def of(work: WorkFolder) -> list["Plan"]:
        views = work.finished_cameras()
        return Plan.each(views, work.manifest.look.region, store.read(work.path).on(views))

    @staticmethod
    def each(views: list[Results], region: Region, applied: Applied) -> list["Plan"]:
        own = (applied.by_camera[view.camera.name] for view in views)
        return [
            Plan(view, region, [pair for pair in marks if isinstance(pair[1], Painted)])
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
        return frames, corrected(scene, self.region, frames, self.marks)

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


def scene_around(view: Results, chunk: int) -> Scene:
    window = view.around(chunk)
    keyframes = view.keyframes(window)
    poses = view.close_looks.read(window, "poses", Poses)
    camera = view.camera
    heads = head_tracks(
        view["heads"].read(window, "heads", Detections),
        view.close_looks.read(window, "heads", Detections),
        poses,
        keyframes,
        (camera.width * camera.height) ** 0.5,
    )
    return Scene(camera.width, camera.height, keyframes, poses, heads[heads.accepted])


def head_tracks(
    in_frames: Detections, in_crops: Detections, poses: Poses, keyframes: Frames, frame_side: float
) -> Tracks:
    sightings = witnesses.joined(
        in_frames,
        witnesses.discounted(in_crops, poses, frame_side),
        witnesses.vouched_for(poses, bytetrack.HEADS.high_score + 0.01),
    )
    heads = merging.two_way(sightings, bytetrack.HEADS)
    return judging.supported(merging.filled(heads[heads.accepted], keyframes), _HEAD_EVIDENCE)
