"""Searches one camera's keyframes for heads, and tracks them in a sliding window."""

from concurrent.futures import Executor, Future
from dataclasses import dataclass, field, replace

import numpy as np

from orveil.core import boxes
from orveil.core.protocols import Frame, Models, Site
from orveil.core.records import Camera
from orveil.core.settings import AnalysisSettings
from orveil.core.tables import Detections, Faces, Frames, Poses, Route, Tracks
from orveil.inference import first_pass, router
from orveil.inference.first_pass import Keyframe, TeacherFallback
from orveil.inference.head_search import KnownBoxes, SearchFrame, StreamSearch
from orveil.inference.rotated_search import StreamRotatedSearch
from orveil.inference.router import ModelRouter
from orveil.redaction.cover_rules import Scene
from orveil.runners.live.capture import BufferedFrame
from orveil.runners.live.counters import FrameCounters
from orveil.runners.live.cover_planning import AnalysedWindow
from orveil.runners.live.optical_flow import FrameThumbnail
from orveil.tracking import tracker

_HISTORY_SECONDS = 2.3  # kept behind the look-ahead: as long as a track lives undetected
_SAME_BODY_IOU = 0.9


@dataclass
class _KeyframeState:
    """One keyframe's results. `buffered` is freed once written; `in_crops` are crop-pass heads."""

    buffered: BufferedFrame | None
    thumbnail: FrameThumbnail
    router: ModelRouter
    bodies: Detections
    heads: Detections
    in_crops: Detections
    faces: Faces
    poses: Poses = field(default_factory=Poses.empty)


class OnlineAnalyser:
    """Analyses keyframes as they come. `scanner` runs the slow whole-picture head searches."""

    def __init__(
        self, camera: Camera, general: Models, site: Site | None, scanner: Executor,
        counters: FrameCounters,
    ) -> None:  # fmt: skip
        self._camera, self._general, self._site = camera, general, site
        self._scanner, self._counters = scanner, counters
        self._window: list[_KeyframeState] = []
        self._head_search, self._rotated_search = StreamSearch(), StreamRotatedSearch(scanner)
        self._fallback = TeacherFallback(site.teacher if site else general)
        self._scan: tuple[SearchFrame, KnownBoxes | None, Future[Detections]] | None = None
        self._scanned_at: float | None = None
        self._trusts_student = True
        self._cache: dict = {}
        self._refreshed_at = -np.inf

    def analyse(self, keys: list[BufferedFrame], released: float) -> AnalysedWindow:
        """Adds `keys` to the window and tracks it anew. Frames up to time `released` have left."""
        self._window = [s for s in self._window if s.thumbnail.time >= released - _HISTORY_SECONDS]
        for state in self._window:
            state.buffered = state.buffered if state.thumbnail.time > released else None
        frames = [key.frame() for key in keys]
        new = [self._detect(key, frame) for key, frame in zip(keys, frames, strict=True)]
        self._window += [state for state, _ in new]

        thumbnails = [state.thumbnail for state in self._window]
        numbers, times = zip(*((one.number, one.time) for one in thumbnails), strict=True)
        keyframes = Frames(np.array(numbers), np.array(times), np.ones(len(times)))
        bodies = Detections.join(state.bodies for state in self._window)
        tracks = tracker.track_bodies(bodies, keyframes)
        fresh = {frame.number: frame for frame in frames}
        for state in self._window:
            number = state.thumbnail.number
            _update_poses(state, tracks[tracks.frame == number], fresh.get(number))
        for key, (state, claim) in zip(keys, new, strict=True):
            self._search(key, state, claim)
        return AnalysedWindow(self._build_scene(keyframes), thumbnails)

    def _detect(self, key: BufferedFrame, frame: Frame) -> tuple[_KeyframeState, KnownBoxes | None]:
        if frame.time >= self._refreshed_at + first_pass.REFRESH_GAP:
            self._cache, self._refreshed_at = {}, frame.time
        keys, known = [Keyframe(key.number, key.decoded, cache=self._cache)], None
        if self._site:
            result = first_pass.run_student(keys, self._site, self._camera, self._fallback)
            if result.routes.by[0] == Route.STUDENT:
                known = result.known(key.number)
                result.routes.by[0] = Route.STUDENT if self._trusts_student else Route.SITE
            result = first_pass.run_teachers(keys, result, self._general, self._site)
        else:
            result = first_pass.run_first_pass(keys, self._general, None, self._camera)
        models = ModelRouter(self._general, self._site, result)
        self._counters.keyframes += 1
        self._counters.teacher_keyframes += not (known and self._trusts_student)
        bodies, thumbnail = models.detect_bodies(frame), FrameThumbnail.from_frame(key)
        found = bodies, result.found.heads, result.in_crops, result.found.faces
        return _KeyframeState(key, thumbnail, models, *found), known

    def _search(self, key: BufferedFrame, state: _KeyframeState, claim: KnownBoxes | None) -> None:
        """Adds the heads that a search finds. `claim` is what the student found, if it ran."""
        teacher = state.router.teacher(key.number)
        known = state.router.known(key.number, state.poses, state.in_crops)
        if claim and not teacher:
            known = claim
        models = teacher or (self._site.teacher if self._site else self._general)
        # A distrusted student is checked against a search at all scales, as it was at first.
        only_finer = claim is None
        keyframe, analysis = Keyframe(key.number, key.decoded), AnalysisSettings()
        now = first_pass.search_frame(keyframe, known, self._camera, models, analysis, only_finer)

        first = self._scanned_at is None
        gap = router.SCAN_GAP if teacher else first_pass.SPOT_CHECK_GAP
        if not self._scan and (self._scanned_at is None or now.time >= self._scanned_at + gap):
            self._scanned_at = now.time
            self._scan = now, claim, self._scanner.submit(now.find, None)
        # Wait for the first scan: nothing else finds a head that lies still, with no body.
        if self._scan and (first or self._scan[2].done()):
            (then, old_claim, scan), self._scan = self._scan, None
            self._head_search.add_found(then, scan.result())
            self._trusts_student = not (old_claim and old_claim.is_refuted_by(scan.result()))
        found = self._head_search.search(now, sparingly=not teacher)
        heads = Detections.join([state.heads, found])
        turnable = first_pass.rotated_frame(keyframe, self._camera, models)
        turnable = replace(turnable, thumbnail=lambda: now.thumbnail)
        rotated = self._rotated_search.search(turnable, heads, state.faces)
        state.heads = Detections.join([heads, rotated])

    def _build_scene(self, keyframes: Frames) -> Scene:
        poses = Poses.join(state.poses for state in self._window)
        heads = Detections.join(part for s in self._window for part in (s.heads, s.in_crops))
        faces = Faces.join(state.faces for state in self._window)
        return Scene.build(self._camera, keyframes, poses, heads, faces)


def _update_poses(state: _KeyframeState, tracks: Tracks, fresh: Frame | None) -> None:
    """Gives earlier poses their current track ids, and estimates the poses of new bodies."""
    same = boxes.iou(state.poses.box, tracks.box) >= _SAME_BODY_IOU
    rows = np.hstack([same, np.ones((len(same), 1), bool)]).argmax(axis=1)
    state.poses = replace(
        state.poses,
        track=np.append(tracks.track, 0)[rows],
        accepted=state.poses.accepted | np.append(tracks.accepted, False)[rows],
    )
    unposed = tracks.accepted & ~same.any(axis=0)
    wanted = router.select_for_pose(tracks) if fresh else tracks[unposed]
    if state.buffered and len(wanted):
        poses, heads = state.router.estimate_poses(fresh or state.buffered.frame(), wanted)
        state.poses = Poses.join([state.poses, poses])
        state.in_crops = Detections.join([state.in_crops, heads])
