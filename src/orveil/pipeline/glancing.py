"""A site's student at some keyframes, and the checks on it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from orveil.core.frame import Frame, Perception, Site
from orveil.core.records import Camera
from orveil.core.settings import Analysis
from orveil.core.tables import Authors, By, Detections, Poses
from orveil.pipeline.pieces import Key
from orveil.search import changes, following
from orveil.search.known import Known
from orveil.site.asking import Asking

SPOT_CHECK_GAP = 5.0  # seconds


@dataclass(frozen=True)
class Glanced:
    """`heads` has those of the spot checks too. `in_crops`: those that close looks saw."""

    authors: Authors = field(default_factory=Authors.empty)
    poses: Poses = field(default_factory=Poses.empty)
    heads: Detections = field(default_factory=Detections.empty)
    in_crops: Detections = field(default_factory=Detections.empty)

    def known(self, number: int) -> Known:
        return Known.to_a_student(self.poses.of_frames([number]), self.heads.of_frames([number]))


def unchecked(frames: Iterable[Frame], site: Site, camera: Camera, ask: Asking) -> Glanced:
    # A picture that stands alone has no other frame to make up for a miss.
    usual = By.STUDENT if site.has_student and camera.kind != "picture" else By.SITE
    rows, seen = [], []
    for frame in frames:
        rows.append((frame.number, frame.time, by := usual if site.knows(frame) else By.GENERAL))
        if by == By.STUDENT:
            poses, heads = site.glance(frame)
            seen.append((heads, *ask(frame, poses, heads)))
    return Glanced(
        Authors(*np.reshape(rows, (-1, 3)).T),
        Poses.join(poses for _, poses, _ in seen),
        Detections.join(heads for heads, _, _ in seen),
        Detections.join(in_crops for _, _, in_crops in seen),
    )


def checked(keys: list[Key], site: Site, camera: Camera) -> Glanced:
    seen = unchecked((key.frame() for key in keys), site, camera, Asking(site.large))
    rows = np.flatnonzero(seen.authors.by == By.STUDENT)
    smallest = Analysis().smallest_head_in(camera)
    moments = [
        moment(keys[row], camera, seen.known(keys[row].number), site.large, smallest)
        for row in rows
    ]
    checks = following.searched(moments, sparingly=True)
    for row, now, found in zip(rows, moments, checks, strict=True):
        if now.known.is_refuted_by(found):
            seen.authors.by[row] = By.SITE
    return replace(seen, heads=Detections.join([seen.heads, *checks]))


def moment(
    key: Key, camera: Camera, known: Known, models: Perception, smallest: float
) -> following.Moment:
    grey = key.decoded.grey(*changes.small_size(camera.width, camera.height))
    sketch = changes.Sketch(grey, camera.width)
    return following.Moment(
        key.number, key.decoded.time, sketch, known,
        lambda where: models.heads(key.frame(), smallest, where),
    )  # fmt: skip
