"""Covers one camera's frames in memory, by the steps of a recording, over a sliding window.

The window moves a second at a time. The newest second gets the first pass. The one before gets its
tracks, its crop pass and its search for small heads. An older one gets its covers, and leaves.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from orveil.core import boxes
from orveil.core.errors import InputError
from orveil.core.images import resize
from orveil.core.progress import Progress
from orveil.core.records import Camera
from orveil.core.settings import RunSettings
from orveil.core.tables import HIGH_SCORE, Covers, Detections, Faces, Frames, Poses, Tracks
from orveil.inference import object_scan, router
from orveil.inference.first_pass import FirstPass, Keyframe, run_first_pass
from orveil.inference.router import ModelRouter
from orveil.io.media.keyframes import FlaggedFrame, flag_keyframes
from orveil.pipeline.scheduler import Analysis
from orveil.redaction.content_covers import OBJECT_CATEGORIES
from orveil.redaction.cover_rules import Scene
from orveil.redaction.head_tracking import HEAD_POSE_IOU
from orveil.redaction.object_covers import plan_object_covers
from orveil.redaction.painting import coarsest_step, painted_rgb
from orveil.runners.process_models import LoadedModels, ProcessModels
from orveil.tracking import tracker

_STEP_SECONDS = router.SCAN_GAP
_LOOK_AHEAD_STEPS = 4  # their pixels are held, so this decides the memory that is needed
_HISTORY_STEPS = 5  # only their results are held


@dataclass(frozen=True)
class _ArrayFrame:
    """Implements `DecodedFrame`."""

    pixels: np.ndarray
    time: float
    part: int = 0
    seam: bool = False

    def rgb(self) -> np.ndarray:
        return self.pixels

    def grey(self, width: int, height: int) -> np.ndarray:
        return resize(cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY), width, height)


@dataclass
class _Step:
    """The results of one step's frames. `waiting` has those that are not yet painted."""

    frames: Frames
    waiting: deque[Keyframe]
    first: FirstPass
    bodies: Detections
    objects: dict[str, Tracks]  # by stage
    tracks: Tracks = field(default_factory=Tracks.empty)
    poses: Poses = field(default_factory=Poses.empty)
    heads: Detections = field(default_factory=Detections.empty)  # of the later passes


class _Window:
    """Analyses steps as they are added, and paints them once enough has followed."""

    def __init__(self, camera: Camera, models: LoadedModels, settings: RunSettings) -> None:
        self._camera, self._models, self._look = camera, models, settings.render
        self._analysis = Analysis(
            [camera], models.general, models.site, None, settings.analysis, Progress()
        )
        self._scanners = {
            stage: object_scan.ObjectScanner(models.content[stage], object_scan.POLICIES[stage])
            for stage in settings.render.content_of(camera, keep_audio=False)
        }
        self.steps: deque[_Step] = deque(maxlen=_HISTORY_STEPS + 1 + _LOOK_AHEAD_STEPS)
        self._count = self._last_id = 0

    def add(self, flagged: Iterable[FlaggedFrame]) -> None:
        """Runs the first pass on a step's frames, and the later passes on the step before."""
        camera, models, items = self._camera, self._models, list(flagged)
        numbers = range(self._count, self._count + len(items))
        every = deque(map(Keyframe, numbers, (item.frame for item in items)))
        is_key = np.array([item.key for item in items]) | self._analysis.uses_every_frame(camera)
        frames = Frames(np.array(numbers), np.array([item.frame.time for item in items]), is_key)
        keys = [every[row] for row in np.flatnonzero(is_key)]
        first = run_first_pass(keys, models.general, models.site, camera)
        routed = ModelRouter(models.general, models.site, first)
        bodies = Detections.join(routed.detect_bodies(key.frame()) for key in keys)
        objects = {stage: scanner.scan(every) for stage, scanner in self._scanners.items()}
        self.steps.append(_Step(frames, every, first, bodies, objects))
        self._count += len(items)
        if len(self.steps) > 1:
            self._refine(self.steps[-2], last=-1)

    def finish(self) -> None:
        self._refine(self.steps[-1], last=self._count - 1)

    def _refine(self, step: _Step, last: int) -> None:
        """Tracks a step's bodies, and runs its crop pass and head search."""
        camera, models, analysis = self._camera, self._models, self._analysis
        bodies = Detections.join(one.bodies for one in self.steps)
        earlier = Tracks.join(one.tracks for one in self.steps)
        tracks = tracker.track_bodies(bodies, _keyframes(self.steps))
        tracks = tracker.continue_ids(tracks, earlier, self._last_id)
        step.tracks = tracks.of_frames(step.frames.frame.tolist())
        self._last_id = int(step.tracks.track.max(initial=self._last_id))

        passes = [one.first.tables() for one in self.steps]
        first = FirstPass.read(lambda name, kind: kind.join(tables[name] for tables in passes))
        routed = ModelRouter(models.general, models.site, first, analysis.uses_every_frame(camera))
        keys = [step.waiting[row] for row in np.flatnonzero(step.frames.key)]
        step.poses, in_crops = routed.estimate_batch(keys, step.tracks)
        if analysis.scans_every_keyframe(camera):
            found = routed.scan_heads(keys, camera, analysis.settings)
        else:
            found = routed.search_heads(keys, camera, analysis.settings, step.poses, in_crops, last)
        step.heads = Detections.join([found, in_crops])

    def scene(self, finished: bool) -> Scene:
        steps = list(self.steps)[: None if finished else -1]
        heads = Detections.join(rows for s in steps for rows in (s.first.found.heads, s.heads))
        heads = heads[np.argsort(heads.frame, kind="stable")]
        poses = Poses.join(step.poses for step in steps)
        faces = Faces.join(step.first.found.faces for step in steps)
        return Scene.build(self._camera, _keyframes(steps), poses, heads, faces)

    def paint(self, finished: bool) -> Iterator[np.ndarray]:
        """Yields the frames that have their look-ahead, or all that are left once `finished`."""
        due = [s for s in list(self.steps)[: None if finished else -_LOOK_AHEAD_STEPS] if s.waiting]
        if not due:
            return
        frames, look = Frames.join(step.frames for step in due), self._look
        parts = [self.scene(finished).covers(look.region, frames, look.margin)]
        for stage in self._scanners:
            rows = Tracks.join(step.objects[stage] for step in self.steps)
            parts.append(plan_object_covers(rows, frames, OBJECT_CATEGORIES[stage]))
        covers, grid = Covers.join(parts), coarsest_step(self._camera)
        for step in due:
            while step.waiting:
                frame = step.waiting.popleft()
                own = covers[covers.frame == frame.number]
                yield painted_rgb(frame.decoded.rgb(), own, look, grid)


def _keyframes(steps: Iterable[_Step]) -> Frames:
    return Frames.join(step.frames[step.frames.key] for step in steps)


def _camera(kind: Literal["video", "picture"], rgb: np.ndarray) -> Camera:
    height, width, _ = rgb.shape
    return Camera(name="array", kind=kind, path=Path(), output="", width=width, height=height)


def cover_video(
    frames: Iterator[np.ndarray], fps: float, models: ProcessModels, settings: RunSettings
) -> Iterator[np.ndarray]:
    """Yields each frame covered. Nothing else may write to the `frames`."""
    if (first := next(frames, None)) is None:
        return
    camera = _camera("video", first)
    timed = _timed(chain([first], frames), fps, camera)
    flagged = flag_keyframes(timed, camera.width, camera.height)
    window = _Window(camera, models.for_video(), settings)
    for _, step in groupby(flagged, lambda item: item.frame.time // _STEP_SECONDS):
        window.add(step)
        yield from window.paint(finished=False)
    window.finish()
    yield from window.paint(finished=True)


def _timed(frames: Iterator[np.ndarray], fps: float, camera: Camera) -> Iterator[_ArrayFrame]:
    for number, rgb in enumerate(frames):
        if rgb.shape[:2] != (camera.height, camera.width):
            raise InputError(
                f"Frame {number} is {rgb.shape[1]}x{rgb.shape[0]}, and the first was "
                f"{camera.width}x{camera.height}. For unrelated pictures, use image()."
            )
        yield _ArrayFrame(rgb, number / fps)


def _analyse_picture(rgb: np.ndarray, models: LoadedModels, settings: RunSettings) -> _Window:
    camera = _camera("picture", rgb)
    window = _Window(camera, models, settings)
    window.add(flag_keyframes([_ArrayFrame(rgb, 0.0)], camera.width, camera.height))
    window.finish()
    return window


def cover_picture(rgb: np.ndarray, models: LoadedModels, settings: RunSettings) -> np.ndarray:
    return next(_analyse_picture(rgb, models, settings).paint(finished=True))


def detect_in_picture(
    rgb: np.ndarray, models: LoadedModels, settings: RunSettings
) -> dict[str, Detections]:
    """Returns, by class, what the covers of a picture rest on. Boxes end at the picture's edge."""
    window = _analyse_picture(rgb, models, settings)
    scene, objects = window.scene(finished=True), window.steps[0].objects
    on_head = (boxes.iou(scene.faces.head, scene.heads.box) >= HEAD_POSE_IOU).any(axis=1)
    text, screens = (objects.get(stage, Tracks.empty()) for stage in ("text", "screens"))
    found: dict[str, Detections] = {
        "head": scene.heads,
        "face": scene.faces[on_head & (scene.faces.score >= HIGH_SCORE)],
        "person": scene.poses[scene.poses.accepted],
        "text": text[text.accepted],
        "screen": screens[screens.accepted],
    }
    size = scene.width, scene.height
    return {name: replace(rows, box=boxes.clip(rows.box, *size)) for name, rows in found.items()}
