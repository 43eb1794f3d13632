"""The stages that show keyframes to the networks. Those that can share one reading do."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import partial

import numpy as np

from orveil.core.frame import Perception, Site
from orveil.core.instants import equal_pairs
from orveil.core.progress import Progress
from orveil.core.records import Camera
from orveil.core.settings import Analysis
from orveil.core.tables import Described, Detections, People, Poses, Tracks
from orveil.pipeline import detecting, indexing, pieces, seeing
from orveil.pipeline.detecting import Detected
from orveil.pipeline.pieces import Key, Made, Work
from orveil.pipeline.seeing import Eyes
from orveil.views.confirming import confirmed
from orveil.work.results import Results

_BATCH = 0.5  # seconds of keyframes that go through the network together


@dataclass(frozen=True)
class Looking:
    """`detects`: false where the bodies come from box files."""

    general: Perception
    site: Site | None
    detects: bool
    analysis: Analysis
    progress: Progress

    def find_bodies(self, views: list[Results]) -> None:
        stages = ["detections"] + ["bodies"] * self.detects
        chunks = indexing.indexed(views, stages, self.analysis, self.progress)
        pieces.store(chunks, detecting.SPOT_CHECK_GAP if self.site else _BATCH, self._bodies)

    def _bodies(self, view: Results, chunk: int) -> Work:
        stored = self._eyes(view, chunk) if view["detections"].has(chunk) else None
        detects = self.detects and not view["bodies"].has(chunk)

        def work(keys: list[Key]) -> Made:
            made: Made = {}
            if not (eyes := stored):
                seen = detecting.detected(keys, self.general, self.site, view.camera)
                made["detections"], eyes = seen.tables(), Eyes(self.general, self.site, seen)
            if detects:
                made["bodies"] = {"bodies": Detections.join(eyes.bodies(k.frame()) for k in keys)}
            return made

        return work

    def _eyes(self, view: Results, chunk: int) -> Eyes:
        thorough = not self.detects or indexing.all_keys(view.camera, self.analysis)
        seen = Detected.read(partial(view["detections"].read, chunk))
        return Eyes(self.general, self.site, seen, thorough)

    def describe(self, views: list[Results]) -> None:
        def described(tracks: Tracks, keys: list[Key]) -> Made:
            parts = [
                Described(**rows.columns(), appearance=self.general.appearance(key.frame(), rows))
                for key in keys
                if len(rows := tracks[tracks.frame == key.number])
            ]
            return {"appearance": {"tracks": Described.join(parts)}}

        pieces.store(
            pieces.lacking(views, ["appearance"], "Describing people", self.progress),
            0,
            lambda view, chunk: partial(described, view["tracks"].read(chunk, "tracks", Tracks)),
        )

    def look_closely(self, views: list[Results]) -> None:
        stages = ["poses", "heads", "people"]
        chunks = pieces.lacking(views, stages, "Looking closely", self.progress, self._needed)
        pieces.store(
            chunks, 0 if all(map(self._scans_all, views)) else seeing.SCAN_GAP, self._closely
        )

    def _needed(self, view: Results, chunk: int) -> Callable[[int], bool]:
        return self._eyes(view, chunk).needs_pixels

    def _scans_all(self, view: Results) -> bool:
        return scans_all(view.camera, self.analysis, self.general.models)

    def _closely(self, view: Results, chunk: int) -> Work:
        eyes, camera, last = self._eyes(view, chunk), view.camera, view.timeline.frames - 1
        tracks = view["tracks"].read(chunk, "tracks", Tracks)
        stored = None
        if view["poses"].has(chunk):
            read = partial(view["poses"].read, chunk)
            stored = read("poses", Poses), read("heads", Detections)
        lacks_heads, linked = not view["heads"].has(chunk), None
        if "people" in view and not view["people"].has(chunk):
            linked = view["linked"].read(chunk, "people", People)

        def work(keys: list[Key]) -> Made:
            made: Made = {}
            numbers = [key.number for key in keys]
            if stored:
                poses, seen = stored[0].of_frames(numbers), stored[1].of_frames(numbers)
            else:
                poses, seen = eyes.first_looks(keys, tracks)
                made["poses"] = {"poses": poses, "heads": seen}
            if lacks_heads and self._scans_all(view):
                made["heads"] = {"heads": eyes.scanned(keys, camera, self.analysis)}
            elif lacks_heads:
                heads = eyes.searched(keys, camera, self.analysis, poses, seen, last)
                made["heads"] = {"heads": heads}
            if linked is not None:
                people, poses, more = _second_looks(eyes, keys, linked.of_frames(numbers), poses)
                heads = Detections.join([seen, more])
                made["people"] = {"people": people, "poses": poses, "heads": heads}
            return made

        return work


def scans_all(camera: Camera, analysis: Analysis, models: Container[str]) -> bool:
    """Whether every keyframe is searched whole for heads."""
    return indexing.all_keys(camera, analysis) or "prompted" in models


def _second_looks(
    eyes: Eyes, keys: list[Key], people: People, first: Poses
) -> tuple[People, Poses, Detections]:
    """Wherever another camera vouches for someone whom the first look passed over."""
    poses, pose_of = Poses.join([first]), _row_in(first, people)
    poses.accepted[pose_of[people.accepted & (pose_of >= 0)]] = True
    new_poses, heads = [], []
    for key in keys:
        rows = np.flatnonzero((people.frame == key.number) & (people.person > 0) & (pose_of < 0))
        if len(rows):
            found, seen = eyes.look(key.frame(), Tracks.of(people[rows].columns()))
            known = Poses.join([poses[poses.frame == key.number], found])
            found.accepted[:] |= confirmed(found, known[known.accepted])
            people.accepted[rows] = found.accepted
            new_poses.append(found)
            heads.append(seen)
    poses = Poses.join([poses, *new_poses])
    return people, poses[np.argsort(poses.frame, kind="stable")], Detections.join(heads)


def _row_in(poses: Poses, people: People) -> np.ndarray:
    """The pose that the first look found for each box, or -1."""
    i, j = equal_pairs(people.frame, poses.frame)
    same = (people.box[i] == poses.box[j]).all(axis=1) & (people.track[i] == poses.track[j])
    rows = np.full(len(people), -1)
    rows[i[same]] = j[same]
    return rows
