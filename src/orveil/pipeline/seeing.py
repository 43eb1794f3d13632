"""What the models do with a run of keyframes. Nothing here reads or writes a file."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from orveil.core import boxes
from orveil.core.frame import Frame, Perception, Site
from orveil.core.records import Camera
from orveil.core.settings import Analysis
from orveil.core.tables import COVERED_HEAD, By, Detections, Poses, Tracks
from orveil.cover import witnesses
from orveil.pipeline.glancing import Glanced, moment
from orveil.pipeline.pieces import Key
from orveil.search import following
from orveil.search.known import Known
from orveil.site import asking

SCAN_GAP = 1.0  # seconds between searches of the whole picture
_SAME_BODY = 0.5  # IoU
# The IoU from which a rejected box within another needs no crop of its own, and that where a miss
# in one keyframe can be made up for.
_SAME_CROP, _CLOSE_ENOUGH = 0.6, 0.15


def known_after(poses: Poses, seen: Detections, camera: Camera) -> Known:
    """After the close looks at one keyframe."""
    believed = witnesses.discounted(seen, poses, (camera.width * camera.height) ** 0.5).score
    return Known.after_looks(poses, seen, believed)


class Eyes:
    """The models that answer for each keyframe: the general ones, unless a site's have glanced."""

    def __init__(
        self, general: Perception, site: Site | None = None, seen: Glanced | None = None,
        thorough: bool = False,
    ) -> None:  # fmt: skip
        """`thorough`: no close look is saved, so each body that a student is unsure of gets one."""
        self._general, self._site = general, site.large if site else general
        self._seen, self._thorough = seen or Glanced(), thorough
        authors = self._seen.authors
        self._by = dict(zip(authors.frame.tolist(), authors.by.tolist(), strict=True))

    def large(self, number: int) -> Perception | None:
        """None where the student answers."""
        return {By.GENERAL: self._general, By.SITE: self._site}.get(
            self._by.get(number, By.GENERAL)
        )

    def _students(self, frame: Frame) -> Poses:
        return self._seen.poses[self._seen.poses.frame == frame.number]

    def bodies(self, frame: Frame) -> Detections:
        if large := self.large(frame.number):
            return large.bodies(frame)
        return Detections.of(self._students(frame).columns())

    def needs_pixels(self, number: int) -> bool:
        return self._thorough or self.large(number) is not None

    def look(self, frame: Frame, bodies: Tracks) -> tuple[Poses, Detections]:
        if large := self.large(frame.number):
            return large.look(frame, bodies)
        own = self._students(frame)
        overlap = np.hstack([boxes.iou(bodies.box, own.box), np.full((len(bodies), 1), _SAME_BODY)])
        best = overlap.argmax(axis=1)
        mutual = overlap[:, best].diagonal() >= overlap[:, best].max(axis=0, initial=0)
        answered = mutual & (best < len(own))
        if self._thorough:
            # A weak box of the student's own, which nothing vouches for, is let go.
            answered &= (np.append(own.head_score, 0)[best] >= COVERED_HEAD) | (
                ~bodies.accepted & (bodies.track == 0)
            )
            others, heads = self._site.look(frame, bodies[~answered])
        else:
            others = asking.guessed(bodies[~answered], self._seen.poses, self._seen.heads)
            heads = Detections.empty()
        poses = Poses.join([replace(own[best[answered]], **bodies[answered].columns()), others])
        order = np.concatenate([np.flatnonzero(answered), np.flatnonzero(~answered)])
        return poses[np.argsort(order)], heads

    def first_looks(self, keys: list[Key], tracks: Tracks) -> tuple[Poses, Detections]:
        seen = [
            self.look(k.frame(), worth_a_look(tracks.of_frames([k.number]), self._thorough))
            for k in keys
        ]
        earlier = self._seen.in_crops.of_frames(
            [k.number for k in keys if not self.needs_pixels(k.number)]
        )
        heads = Detections.join([earlier, *(heads for _, heads in seen)])
        return Poses.join(poses for poses, _ in seen), heads[np.argsort(heads.frame, kind="stable")]

    def scanned(self, keys: list[Key], camera: Camera, analysis: Analysis) -> Detections:
        """The heads in the whole of every keyframe."""
        smallest = analysis.smallest_head_in(camera)
        return self._heads(
            keys, lambda own, models: [models.heads(key.frame(), smallest) for key in own]
        )

    def searched(
        self, keys: list[Key], camera: Camera, analysis: Analysis, poses: Poses, seen: Detections,
        last: int,
    ) -> Detections:  # fmt: skip
        """The heads that the close looks, which gave `poses` and `seen`, may have missed.

        The first and the `last` frame are scanned too, as no track can bridge a miss there.
        """
        smallest = analysis.smallest_head_in(camera)

        def known(key: Key) -> Known:
            return known_after(poses.of_frames([key.number]), seen.of_frames([key.number]), camera)

        return self._heads(
            keys,
            lambda own, models: following.searched(
                [moment(key, camera, known(key), models, smallest) for key in own], whole=(0, last)
            ),
        )

    def _heads(
        self, keys: list[Key], find: Callable[[list[Key], Perception], list[Detections]]
    ) -> Detections:
        parts = [self._seen.heads.of_frames([k.number for k in keys if not self.large(k.number)])]
        for models in dict.fromkeys([self._general, self._site]):
            parts += find([key for key in keys if self.large(key.number) is models], models)
        heads = Detections.join(parts)
        return heads[np.argsort(heads.frame, kind="stable")]


def worth_a_look(bodies: Tracks, thorough: bool = False) -> Tracks:
    """Rejected boxes too: dropping a body must never uncover a head."""
    alike = boxes.iou(bodies.box, bodies.box) >= (_SAME_CROP if thorough else _CLOSE_ENOUGH)
    shown_by = alike & (boxes.share_inside(bodies.box, boxes.grown(bodies.box, 1.1)) > 0.99)
    wanted = bodies.accepted.copy()
    for row in np.argsort(-bodies.score):
        wanted[row] |= not shown_by[row, wanted].any()
    return bodies[wanted]
