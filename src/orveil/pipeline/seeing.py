"""What the models do with a run of keyframes. Nothing here reads or writes a file."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from orveil.core import boxes
from orveil.core.frame import Frame, Perception, Site
from orveil.core.records import Camera
from orveil.core.settings import Analysis
from orveil.core.tables import COVERED_HEAD, Authors, By, Detections, Poses, Tracks
from orveil.cover import witnesses
from orveil.pipeline.pieces import Key
from orveil.search import changes, following
from orveil.search.known import Known

SCAN_GAP, SPOT_CHECK_GAP = 1.0, 5.0  # seconds between searches of the whole picture
_SAME_BODY = 0.5  # IoU
_SAME_CROP = 0.6  # IoU from which a rejected box within another needs no crop of its own


@dataclass(frozen=True)
class Glanced:
    """A student's word on some keyframes. `heads` has those of the spot checks too."""

    authors: Authors
    poses: Poses
    heads: Detections


def glanced_at(frames: Iterable[Frame], site: Site, camera: Camera) -> Glanced:
    """With no spot check."""
    # A picture that stands alone has no other frame to make up for a miss.
    usual = By.STUDENT if site.has_student and camera.kind != "picture" else By.SITE
    rows, seen = [], []
    for frame in frames:
        rows.append((frame.number, frame.time, by := usual if site.knows(frame) else By.GENERAL))
        if by == By.STUDENT:
            seen.append(site.glance(frame))
    return Glanced(
        Authors(*np.reshape(rows, (-1, 3)).T),
        Poses.join(bodies for bodies, _ in seen),
        Detections.join(heads for _, heads in seen),
    )


def glanced(keys: list[Key], site: Site, camera: Camera) -> Glanced:
    seen = glanced_at((key.frame() for key in keys), site, camera)
    rows = np.flatnonzero(seen.authors.by == By.STUDENT)
    moments = []
    for key in (keys[row] for row in rows):
        known = Known.to_a_student(
            seen.poses.of_frames([key.number]), seen.heads.of_frames([key.number])
        )
        moments.append(moment(key, camera, known, site.large, Analysis()))
    checks = following.searched(moments, sparingly=True)
    for row, now, found in zip(rows, moments, checks, strict=True):
        if now.known.is_refuted_by(found):
            seen.authors.by[row] = By.SITE
    return replace(seen, heads=Detections.join([seen.heads, *checks]))


def known_after(poses: Poses, seen: Detections, camera: Camera) -> Known:
    """After the close looks at one keyframe."""
    believed = witnesses.discounted(seen, poses, (camera.width * camera.height) ** 0.5).score
    return Known.after_looks(poses, seen, believed)


def moment(
    key: Key, camera: Camera, known: Known, models: Perception, analysis: Analysis
) -> following.Moment:
    grey = key.decoded.grey(*changes.small_size(camera.width, camera.height))
    find = partial(_heads, key, models, analysis.smallest_head_in(camera))
    return following.Moment(
        key.number, key.decoded.time, changes.Sketch(grey, camera.width), known, find
    )


def _heads(key: Key, models: Perception, smallest: float, where: np.ndarray | None) -> Detections:
    return models.heads(key.frame(), smallest, where)


class Eyes:
    """The models that answer for each keyframe: the general ones, unless a site's have glanced."""

    def __init__(
        self, general: Perception, site: Site | None = None, seen: Glanced | None = None
    ) -> None:
        self._general, self._site = general, site.large if site else general
        self._seen = seen or Glanced(Authors.empty(), Poses.empty(), Detections.empty())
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

    def look(self, frame: Frame, bodies: Tracks) -> tuple[Poses, Detections]:
        """The large models look at each body whose head the student is unsure of."""
        if large := self.large(frame.number):
            return large.look(frame, bodies)
        own = self._students(frame)
        overlap = np.hstack([boxes.iou(bodies.box, own.box), np.full((len(bodies), 1), _SAME_BODY)])
        best = overlap.argmax(axis=1)
        mutual = overlap[:, best].diagonal() >= overlap[:, best].max(axis=0, initial=0)
        sure = np.append(own.head_score >= COVERED_HEAD, False)[best] & mutual
        # A weak box of the student's own, which nothing vouches for, is let go: its heads stand.
        asked = ~sure & (bodies.accepted | (bodies.track > 0) | (overlap[:, :-1] < 1).all(axis=1))
        closely, heads = self._site.look(frame, bodies[asked])
        answered = ~asked & (best < len(own))
        poses = Poses.join([replace(own[best[answered]], **bodies[answered].columns()), closely])
        order = np.concatenate([np.flatnonzero(answered), np.flatnonzero(asked)])
        return poses[np.argsort(order)], heads

    def first_looks(self, keys: list[Key], tracks: Tracks) -> tuple[Poses, Detections]:
        seen = [self.look(k.frame(), worth_a_look(tracks[tracks.frame == k.number])) for k in keys]
        return Poses.join(poses for poses, _ in seen), Detections.join(heads for _, heads in seen)

    def scanned(self, keys: list[Key], camera: Camera, analysis: Analysis) -> Detections:
        """The heads in the whole of every keyframe."""
        smallest = analysis.smallest_head_in(camera)
        return self._heads(
            keys, lambda own, models: [_heads(k, models, smallest, None) for k in own]
        )

    def searched(
        self, keys: list[Key], camera: Camera, analysis: Analysis, poses: Poses, seen: Detections,
        last: int,
    ) -> Detections:  # fmt: skip
        """The heads that the close looks, which gave `poses` and `seen`, may have missed.

        The first and the `last` frame are scanned too, as no track can bridge a miss there.
        """

        def known(key: Key) -> Known:
            return known_after(poses.of_frames([key.number]), seen.of_frames([key.number]), camera)

        return self._heads(
            keys,
            lambda own, models: following.searched(
                [moment(key, camera, known(key), models, analysis) for key in own], whole=(0, last)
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


def worth_a_look(bodies: Tracks) -> Tracks:
    """Rejected boxes too: dropping a body must never uncover a head."""
    alike = boxes.iou(bodies.box, bodies.box) >= _SAME_CROP
    shown_by = alike & (boxes.share_inside(bodies.box, boxes.grown(bodies.box, 1.1)) > 0.99)
    wanted = bodies.accepted.copy()
    for row in np.argsort(-bodies.score):
        wanted[row] |= not shown_by[row, wanted].any()
    return bodies[wanted]
