"""What the models add to the first pass over a run of keyframes. Nothing here touches a file."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from orveil.core import boxes, skeleton
from orveil.core.frame import Frame, Perception, Site
from orveil.core.records import Camera
from orveil.core.settings import Analysis
from orveil.core.tables import COVERED_HEAD, By, Detections, Origin, Poses, Tracks
from orveil.pipeline.detecting import Detected, moment
from orveil.pipeline.pieces import Key
from orveil.search import following
from orveil.search.known import Known
from orveil.site import asking

SCAN_GAP = 1.0  # seconds between the finer searches of the whole picture
_SAME_BODY = 0.5  # IoU
_MAY_SHOW = 0.6  # the chance that a body's head shows, from which it is sought in a crop
# The IoU from which a rejected box within another needs no pose of its own, and that where a miss
# in one keyframe can be made up for.
_SAME_CROP, _CLOSE_ENOUGH = 0.6, 0.15


class Eyes:
    """The models that answer for each keyframe, and what their first pass has `seen` there."""

    def __init__(
        self, general: Perception, site: Site | None, seen: Detected, thorough: bool = False
    ) -> None:
        """`thorough`: no second look is saved, so a student's unsure bodies all get one."""
        self._general, self._site = general, site.large if site else general
        self._seen, self._thorough = seen, thorough
        self._by = dict(zip(seen.authors.frame.tolist(), seen.authors.by.tolist(), strict=True))

    def large(self, number: int) -> Perception | None:
        """None where the student answers."""
        return {By.GENERAL: self._general, By.SITE: self._site}.get(self._by[number])

    def _own(self, frame: Frame) -> Poses:
        return self._seen.found.poses.of_frames([frame.number])

    def bodies(self, frame: Frame) -> Detections:
        large = self.large(frame.number)
        separate = large.bodies(frame) if large else None
        return Detections.of(self._own(frame).columns()) if separate is None else separate

    def needs_pixels(self, number: int) -> bool:
        return self._thorough or self.large(number) is not None

    def look(self, frame: Frame, bodies: Tracks) -> tuple[Poses, Detections]:
        """Each body's pose, and the heads that any second looks saw."""
        found, own, large = self._seen.found, self._own(frame), self.large(frame.number)
        overlap = np.hstack([boxes.iou(bodies.box, own.box), np.full((len(bodies), 1), _SAME_BODY)])
        best = overlap.argmax(axis=1)
        mutual = overlap[:, best].diagonal() >= overlap[:, best].max(axis=0, initial=0)
        answered = mutual & (best < len(own))
        matched = replace(own[best[answered]], **bodies[answered].columns())
        poses = _in_order(
            answered, matched, asking.guessed(bodies[~answered], found.poses, found.heads)
        )
        if not self.needs_pixels(frame.number):
            return poses, Detections.empty()
        again = _needs_a_second_look(poses, answered, by_a_student=large is None)
        closely, heads = (large or self._site).look(frame, bodies[again])
        better = (closely.head_score > poses.head_score[again]) | ~answered[again]
        again[again] = better
        poses = _in_order(again, closely[better], poses[~again])
        return large.posed(frame, poses) if large else poses, heads

    def first_looks(self, keys: list[Key], tracks: Tracks) -> tuple[Poses, Detections]:
        seen = [
            self.look(k.frame(), worth_a_look(tracks.of_frames([k.number]), self._thorough))
            for k in keys
        ]
        earlier = self._seen.in_crops.of_frames([key.number for key in keys])
        heads = Detections.join([earlier, *(heads for _, heads in seen)])
        return Poses.join(poses for poses, _ in seen), heads[np.argsort(heads.frame, kind="stable")]

    def known(self, number: int, poses: Poses, in_crops: Detections) -> Known:
        """After the looks, which gave `poses` and `in_crops`."""
        heads = Detections.join([self._seen.found.heads, in_crops])
        return Known.after_looks(poses.of_frames([number]), heads.of_frames([number]))

    def scanned(self, keys: list[Key], camera: Camera, analysis: Analysis) -> Detections:
        """The smaller heads in the whole of every keyframe."""
        smallest = analysis.smallest_head_in(camera)
        return self._heads(
            keys, lambda own, models: [models.heads(k.frame(), smallest, None, True) for k in own]
        )

    def searched(
        self, keys: list[Key], camera: Camera, analysis: Analysis, poses: Poses,
        in_crops: Detections, last: int,
    ) -> Detections:  # fmt: skip
        """The heads that are too small for the first pass.

        The first and the `last` frame are scanned too, as no track can bridge a miss there.
        """

        def find(own: list[Key], models: Perception) -> list[Detections]:
            moments = [
                moment(key, self.known(key.number, poses, in_crops), camera, models, analysis, True)
                for key in own
            ]
            return following.searched(moments, whole=(0, last))

        return self._heads(keys, find)

    def _heads(
        self, keys: list[Key], find: Callable[[list[Key], Perception], list[Detections]]
    ) -> Detections:
        parts = []
        for models in dict.fromkeys([self._general, self._site]):
            parts += find([key for key in keys if self.large(key.number) is models], models)
        heads = Detections.join(parts)
        return heads[np.argsort(heads.frame, kind="stable")]


def _in_order(mask: np.ndarray, chosen: Poses, others: Poses) -> Poses:
    """The rows where `mask` is set, and the rest, back in one table."""
    order = np.concatenate([np.flatnonzero(mask), np.flatnonzero(~mask)])
    return Poses.join([chosen, others])[np.argsort(order)]


def _needs_a_second_look(poses: Poses, answered: np.ndarray, by_a_student: bool) -> np.ndarray:
    headless = poses.head_score < COVERED_HEAD
    if by_a_student:  # a weak box of its own, which nothing vouches for, is let go
        return ~answered | (headless & (poses.accepted | (poses.track > 0)))
    may_show = ~answered | (poses.points[:, skeleton.HEAD_CENTRE, 2] >= _MAY_SHOW)
    return headless & may_show & (poses.accepted | (poses.origin == Origin.PREDICTED))


def worth_a_look(bodies: Tracks, thorough: bool = False) -> Tracks:
    """Rejected boxes too, unless they lie within a like one: doubts are drawn from them."""
    alike = boxes.iou(bodies.box, bodies.box) >= (_SAME_CROP if thorough else _CLOSE_ENOUGH)
    shown_by = alike & (boxes.share_inside(bodies.box, boxes.grown(bodies.box, 1.1)) > 0.99)
    wanted = bodies.accepted.copy()
    for row in np.argsort(-bodies.score):
        wanted[row] |= not shown_by[row, wanted].any()
    return bodies[wanted]
