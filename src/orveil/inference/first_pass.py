"""The first pass over each keyframe: by the general models, or by a site's student."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np

from orveil.core import boxes, skeleton
from orveil.core.protocols import Findings, Frame, Models, Site
from orveil.core.records import Camera
from orveil.core.settings import AnalysisSettings
from orveil.core.tables import (
    COVER_SCORE,
    HIGH_SCORE,
    Detections,
    Faces,
    Poses,
    Route,
    Routes,
    Table,
    Tracks,
)
from orveil.inference import motion
from orveil.inference.head_search import KnownBoxes, SearchFrame, search_heads
from orveil.inference.rotated_search import RotatedFrame, search_rotated
from orveil.io.media.frame_types import DecodedFrame

SPOT_CHECK_GAP = 5.0  # seconds
REFRESH_GAP = 2.5  # seconds after which the first pass computes unchanged patches again
_COOLDOWN_SECONDS = 1.0  # after a crop that found nothing new; mostly the head is behind another
_SAME_PLACE_IOU = 0.3
_KNOWN_HEAD_IOA = 0.5  # of a head, inside one of the student's
_NEARBY_SECONDS = 2.0
_UPRIGHT_HEAD = np.array([0.35, 0.0, 0.65, 0.16])  # a head, in shares of its body's box


class _LazyFrame(Frame):
    def __init__(self, keyframe: "Keyframe") -> None:
        vars(self).update(vars(keyframe), time=keyframe.decoded.time)

    @property  # in Python 3.11, `cached_property` has one lock for all frames
    def rgb(self) -> np.ndarray:
        if "rgb" not in (own := vars(self)):
            own["rgb"] = own["decoded"].rgb()
        return own["rgb"]


@dataclass(frozen=True)
class Keyframe:
    """A decoded frame that the models run on. `cache` is that of its `Frame`."""

    number: int
    decoded: DecodedFrame
    cache: dict | None = field(default=None, kw_only=True)

    def frame(self) -> Frame:
        """Returns it as a `Frame`, whose pixels are converted only if a model reads them."""
        return _LazyFrame(self)


def with_shared_cache(keyframes: list[Keyframe]) -> list[Keyframe]:
    cache: dict = {}
    return [replace(one, cache=cache) for one in keyframes] if len(keyframes) > 1 else keyframes


class TeacherFallback:
    """Runs the teacher on crops of confident bodies whose head the student missed.

    It takes keyframes in order, and keeps cropping a body for as long as that finds its head.
    """

    def __init__(self, teacher: Models) -> None:
        self._teacher, self._failed = teacher, Poses.empty()

    def __call__(self, frame: Frame, poses: Poses, heads: Detections) -> tuple[Poses, Detections]:
        """Returns the same bodies with better poses, and the heads found in the crops."""
        recent = self._failed[self._failed.time > frame.time - _COOLDOWN_SECONDS]
        cropped = (poses.score >= HIGH_SCORE) & (poses.head_score < COVER_SCORE)
        cropped &= (boxes.iou(poses.box, recent.box) < _SAME_PLACE_IOU).all(axis=1)
        bodies = Tracks.of(poses[cropped].columns())
        refined, in_crops = self._teacher.estimate_poses(frame, bodies)
        known = boxes.scale(heads.box[heads.score >= COVER_SCORE], 1.3)
        new = (boxes.ioa(refined.head, known) < _KNOWN_HEAD_IOA).all(axis=1)
        self._failed = Poses.join([recent, refined[~new | (refined.head_score < COVER_SCORE)]])
        order = np.argsort(np.concatenate([np.flatnonzero(~cropped), np.flatnonzero(cropped)]))
        return Poses.join([poses[~cropped], refined])[order], in_crops


def guess_poses(bodies: Tracks, poses: Poses, heads: Detections) -> Poses:
    """Guesses the heads of bodies that the student missed, from the most similar body nearby.

    A guess gets a larger cover, unless the student found a head there that has no body.
    """
    nearby = abs(bodies.time[:, None] - poses.time) <= _NEARBY_SECONDS
    overlap = boxes.iou(bodies.box, poses.box) * nearby
    overlap = np.hstack([overlap, np.full((len(bodies), 1), _SAME_PLACE_IOU)])
    shares = np.vstack([(poses.head - _corners(poses)) / _sides(poses), _UPRIGHT_HEAD])
    head = _corners(bodies) + shares[overlap.argmax(axis=1)] * _sides(bodies)

    score = np.zeros(len(bodies))
    for row, frame in enumerate(bodies.frame.tolist()):
        here, owners = heads[heads.frame == frame], poses[poses.frame == frame]
        free = (boxes.iou(here.box, owners.head[owners.head_score > 0]) < 0.5).all(axis=1)
        if len(near := here[free & (boxes.iou(here.box, head[[row]])[:, 0] >= _SAME_PLACE_IOU)]):
            head[row], score[row] = near.box[near.score.argmax()], near.score.max()
    points = np.zeros((len(bodies), len(skeleton.NAMES), 3))
    points[..., :2] = boxes.centres(head)[:, None]
    return Poses(**bodies.columns(), points=points, head=head, head_score=score)


def _corners(rows: Tracks) -> np.ndarray:
    return np.tile(rows.box[:, :2], 2)


def _sides(rows: Tracks) -> np.ndarray:
    return np.tile(boxes.sizes(rows.box), 2)


@dataclass(frozen=True)
class FirstPass:
    """The first pass's results. On a student's keyframes, `found` includes spot-check heads."""

    routes: Routes = field(default_factory=Routes.empty)
    found: Findings = field(default_factory=Findings)
    in_crops: Detections = field(default_factory=Detections.empty)  # from `TeacherFallback`

    def tables(self) -> dict[str, Table]:
        return vars(self.found) | {"authors": self.routes, "in_crops": self.in_crops}

    @staticmethod
    def read(table: Callable[[str, Any], Any]) -> "FirstPass":
        found = Findings(table("poses", Poses), table("heads", Detections), table("faces", Faces))
        return FirstPass(table("authors", Routes), found, table("in_crops", Detections))

    def known(self, number: int) -> KnownBoxes:
        found = self.found.of_frames([number])
        return KnownBoxes.from_student(found.poses, found.heads)


def run_first_pass(
    keyframes: list[Keyframe], general: Models, site: Site | None, camera: Camera
) -> FirstPass:
    """Detects in each keyframe. The teacher redoes those where the student fails a spot check."""
    if site is None:
        routed = _with_routes(keyframes, [Route.GENERAL] * len(keyframes))
        return run_teachers(keyframes, routed, general, None)
    result = run_student(keyframes, site, camera, TeacherFallback(site.teacher))
    rows = np.flatnonzero(result.routes.by == Route.STUDENT)
    find = partial(search_frame, camera=camera, models=site.teacher, analysis=AnalysisSettings())
    frames = [find(keyframes[row], result.known(keyframes[row].number)) for row in rows]
    checks = search_heads(frames, sparingly=True)
    for row, frame, found in zip(rows, frames, checks, strict=True):
        if frame.known.is_refuted_by(found):
            result.routes.by[row] = Route.SITE
    both = Findings.join([result.found, Findings(heads=Detections.join(checks))])
    kept = [keyframes[row] for row in np.flatnonzero(result.routes.by == Route.STUDENT)]
    both = Findings.join([both, Findings(heads=find_rotated(kept, both, camera, site.teacher))])
    return run_teachers(keyframes, replace(result, found=both), general, site)


def _with_routes(keyframes: list[Keyframe], by: list[int]) -> FirstPass:
    numbers, times = np.reshape([(k.number, k.decoded.time) for k in keyframes], (-1, 2)).T
    return FirstPass(Routes(numbers, times, np.array(by)))


def run_student(
    keyframes: list[Keyframe], site: Site, camera: Camera, fallback: TeacherFallback
) -> FirstPass:
    """Routes each keyframe, and runs the student on those that are routed to it."""
    # A still image has no other frame to make up for a miss.
    default = Route.STUDENT if site.has_student and camera.kind != "picture" else Route.SITE
    routes, found, in_crops = [], [], []
    for frame in (keyframe.frame() for keyframe in keyframes):
        routes.append(default if site.knows_camera(frame) else Route.GENERAL)
        if routes[-1] == Route.STUDENT:
            poses, heads = site.run_student(frame)
            poses, heads_in_crops = fallback(frame, poses, heads)
            found.append(Findings(poses, heads))
            in_crops.append(heads_in_crops)
    result = _with_routes(keyframes, routes)
    return replace(result, found=Findings.join(found), in_crops=Detections.join(in_crops))


def run_teachers(
    keyframes: list[Keyframe], result: FirstPass, general: Models, site: Site | None
) -> FirstPass:
    """Runs the teacher or the general models on the keyframes not routed to the student."""
    by = result.routes.by
    parts = [result.found.of_frames(result.routes.frame[by == Route.STUDENT].tolist())]
    teacher = site.teacher if site else general
    for route, models in ((Route.GENERAL, general), (Route.SITE, teacher)):
        if len(rows := np.flatnonzero(by == route)):
            routed = with_shared_cache([keyframes[row] for row in rows])
            parts.append(models.detect(keyframe.frame() for keyframe in routed))
    return replace(result, found=Findings.join(parts))


def search_frame(
    keyframe: Keyframe, known: KnownBoxes, camera: Camera, models: Models,
    analysis: AnalysisSettings, only_finer: bool = False,
) -> SearchFrame:  # fmt: skip
    smallest = analysis.smallest_head_in(camera)
    return SearchFrame(
        keyframe.number, keyframe.decoded.time, _thumbnail(keyframe, camera), known,
        lambda where: models.search_heads(keyframe.frame(), smallest, where, only_finer),
    )  # fmt: skip


def find_rotated(
    keyframes: list[Keyframe], found: Findings, camera: Camera, models: Models
) -> Detections:
    """Returns the heads that a look at other rotations adds to those `found`."""
    frames = [rotated_frame(keyframe, camera, models) for keyframe in keyframes]
    return search_rotated(frames, found.heads, found.faces)


def rotated_frame(key: Keyframe, camera: Camera, models: Models) -> RotatedFrame:
    return RotatedFrame(
        key.number, key.decoded.time, cache(partial(_thumbnail, key, camera)),
        lambda window, turns: models.search_rotated(key.frame(), window, turns),
    )  # fmt: skip


def _thumbnail(keyframe: Keyframe, camera: Camera) -> motion.Thumbnail:
    grey = keyframe.decoded.grey(*motion.thumbnail_size(camera.width, camera.height))
    return motion.Thumbnail(grey, camera.width)
