"""Routes each keyframe to its models for the crop pass and the searches for more heads."""

from collections.abc import Callable
from dataclasses import replace
from itertools import groupby

import numpy as np

from orveil.core import boxes, skeleton
from orveil.core.protocols import Frame, Models, Site
from orveil.core.records import Camera
from orveil.core.settings import AnalysisSettings
from orveil.core.tables import COVER_SCORE, HIGH_SCORE, Detections, Origin, Poses, Route, Tracks
from orveil.inference import head_search
from orveil.inference.first_pass import (
    FirstPass,
    Keyframe,
    find_rotated,
    guess_poses,
    search_frame,
    with_shared_cache,
)
from orveil.inference.head_search import KnownBoxes

SCAN_GAP = 1.0  # seconds between the finer searches of the whole frame
_POSE_MATCH_IOU = 0.5
_LARGE_HEAD = 0.1  # of the frame's mean side; the first pass sees such a head better than a crop
_SAME_HEAD_IOU = 0.4
_CROP_HEAD_VISIBILITY = 0.6  # a missing head this likely to be visible is sought in a crop
# From this IoU, a rejected box inside another needs no pose of its own. The lower value applies
# where other keyframes can make up for a miss.
_NESTED_IOU_THOROUGH, _NESTED_IOU = 0.6, 0.15


class ModelRouter:
    """Picks each keyframe's models from its first pass, and runs the later passes with them."""

    def __init__(
        self, general: Models, site: Site | None, first: FirstPass, thorough: bool = False
    ) -> None:
        """With `thorough`, the crop pass also runs on the uncertain bodies of a student."""
        self._general, self._site = general, site.teacher if site else general
        self._first, self._thorough = first, thorough
        self._routes = dict(zip(first.routes.frame.tolist(), first.routes.by.tolist(), strict=True))

    def teacher(self, number: int) -> Models | None:
        """Returns the models for a keyframe, or None if the student handles it."""
        return {Route.GENERAL: self._general, Route.SITE: self._site}.get(self._routes[number])

    def _first_poses(self, frame: Frame) -> Poses:
        return self._first.found.poses.of_frames([frame.number])

    def detect_bodies(self, frame: Frame) -> Detections:
        teacher = self.teacher(frame.number)
        separate = teacher.detect_bodies(frame) if teacher else None
        return Detections.of(self._first_poses(frame).columns()) if separate is None else separate

    def needs_pixels(self, number: int) -> bool:
        return self._thorough or self.teacher(number) is not None

    def estimate_poses(self, frame: Frame, bodies: Tracks) -> tuple[Poses, Detections]:
        """Returns each body's pose, and the heads found in any crops."""
        found, known = self._first.found, self._first_poses(frame)
        teacher = self.teacher(frame.number)
        no_match = np.full((len(bodies), 1), _POSE_MATCH_IOU)
        overlap = np.hstack([boxes.iou(bodies.box, known.box), no_match])
        best = overlap.argmax(axis=1)
        mutual = overlap[:, best].diagonal() >= overlap[:, best].max(axis=0, initial=0)
        is_matched = mutual & (best < len(known))
        matched = replace(known[best[is_matched]], **bodies[is_matched].columns())
        guessed = guess_poses(bodies[~is_matched], found.poses, found.heads)
        poses = _interleave(is_matched, matched, guessed)
        if not self.needs_pixels(frame.number):
            return poses, Detections.empty()
        cropped = _needs_crop_pass(poses, is_matched, by_student=teacher is None)
        in_crop, heads = (teacher or self._site).estimate_poses(frame, bodies[cropped])
        better = (in_crop.head_score > poses.head_score[cropped]) | ~is_matched[cropped]
        cropped[cropped] = better
        poses = _interleave(cropped, in_crop[better], poses[~cropped])
        if not teacher:
            return poses, heads
        first = found.heads.of_frames([frame.number])
        return teacher.refine_poses(frame, poses), _drop_large_extras(frame, heads, first)

    def estimate_batch(self, keyframes: list[Keyframe], tracks: Tracks) -> tuple[Poses, Detections]:
        results = []
        for keyframe in keyframes:
            bodies = select_for_pose(tracks.of_frames([keyframe.number]), self._thorough)
            results.append(self.estimate_poses(keyframe.frame(), bodies))
        earlier = self._first.in_crops.of_frames([k.number for k in keyframes])
        heads = Detections.join([earlier, *(heads for _, heads in results)])
        return Poses.join(p for p, _ in results), heads[np.argsort(heads.frame, kind="stable")]

    def known(self, number: int, poses: Poses, in_crops: Detections) -> KnownBoxes:
        """Returns what is known in a keyframe after the crop pass gave `poses` and `in_crops`."""
        heads = Detections.join([self._first.found.heads, in_crops])
        return KnownBoxes.from_poses(poses.of_frames([number]), heads.of_frames([number]))

    def scan_heads(
        self, keyframes: list[Keyframe], camera: Camera, analysis: AnalysisSettings
    ) -> Detections:
        """Searches the whole of every keyframe for heads too small for the first pass."""
        smallest = analysis.smallest_head_in(camera)

        def scan(batch: list[Keyframe], models: Models) -> list[Detections]:
            return [models.search_heads(k.frame(), smallest, None, True) for k in batch]

        return self._heads(keyframes, camera, scan)

    def search_heads(
        self, keyframes: list[Keyframe], camera: Camera, analysis: AnalysisSettings, poses: Poses,
        in_crops: Detections, last: int,
    ) -> Detections:  # fmt: skip
        """Searches selectively for heads too small for the first pass.

        The first and the `last` frame are scanned whole, as no track can bridge a miss there.
        """

        def find(batch: list[Keyframe], models: Models) -> list[Detections]:
            found = []
            for _, keys in groupby(with_shared_cache(batch), lambda k: k.decoded.time // SCAN_GAP):
                known = ((k, self.known(k.number, poses, in_crops)) for k in keys)
                frames = [search_frame(*pair, camera, models, analysis, True) for pair in known]
                found += head_search.search_heads(frames, whole=(0, last))
            return found

        return self._heads(keyframes, camera, find)

    def _heads(
        self, keyframes: list[Keyframe], camera: Camera,
        find: Callable[[list[Keyframe], Models], list[Detections]],
    ) -> Detections:  # fmt: skip
        """Returns what `find` gives with each teacher, and what a look at other rotations adds."""
        parts, first = [], self._first.found
        for models in dict.fromkeys([self._general, self._site]):
            own = [k for k in keyframes if self.teacher(k.number) is models]
            small = find(own, models)
            known = replace(first, heads=Detections.join([first.heads, *small]))
            parts += [*small, find_rotated(own, known, camera, models)]
        heads = Detections.join(parts)
        return heads[np.argsort(heads.frame, kind="stable")]


def _interleave(mask: np.ndarray, chosen: Poses, others: Poses) -> Poses:
    """Merges two tables: `chosen` fills the rows where `mask` is set, and `others` the rest."""
    order = np.concatenate([np.flatnonzero(mask), np.flatnonzero(~mask)])
    return Poses.join([chosen, others])[np.argsort(order)]


def _drop_large_extras(frame: Frame, in_crops: Detections, first: Detections) -> Detections:
    """Keeps a large head from a crop only if it is confident and new: it is often a bare trunk."""
    if not len(in_crops):  # the frame's pixels may not have been read
        return in_crops
    large = boxes.sizes(in_crops.box).max(axis=1) >= _LARGE_HEAD * frame.rgb[..., 0].size ** 0.5
    overlap = boxes.iou(in_crops.box, first.box[first.score >= HIGH_SCORE])
    new = (in_crops.score >= HIGH_SCORE) & (overlap < _SAME_HEAD_IOU).all(axis=1)
    return in_crops[new | ~large]


def _needs_crop_pass(poses: Poses, is_matched: np.ndarray, by_student: bool) -> np.ndarray:
    headless = poses.head_score < COVER_SCORE
    if by_student:  # a student's weak box gets no crop unless it is accepted or tracked
        return ~is_matched | (headless & (poses.accepted | (poses.track > 0)))
    may_show = ~is_matched | (poses.points[:, skeleton.HEAD_CENTRE, 2] >= _CROP_HEAD_VISIBILITY)
    return headless & may_show & (poses.accepted | (poses.origin == Origin.PREDICTED))


def select_for_pose(bodies: Tracks, thorough: bool = False) -> Tracks:
    """Returns accepted boxes, and rejected ones not nested in a similar box: doubts need them."""
    alike = boxes.iou(bodies.box, bodies.box) >= (_NESTED_IOU_THOROUGH if thorough else _NESTED_IOU)
    nested = alike & (boxes.ioa(bodies.box, boxes.scale(bodies.box, 1.1)) > 0.99)
    keep = bodies.accepted.copy()
    for row in np.argsort(-bodies.score):
        keep[row] |= not nested[row, keep].any()
    return bodies[keep]
