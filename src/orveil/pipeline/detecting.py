"""The one pass over each keyframe: by a site's student, which is checked, or by the network."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from orveil.core.frame import Findings, Perception, Site
from orveil.core.records import Camera
from orveil.core.settings import Analysis
from orveil.core.tables import Authors, By, Detections, Faces, Poses, Table
from orveil.pipeline.pieces import Key
from orveil.search import changes, following
from orveil.search.known import Known
from orveil.site.asking import Asking

SPOT_CHECK_GAP = 5.0  # seconds


@dataclass(frozen=True)
class Detected:
    """Where a student answers, `found` has the heads of the spot checks too.

    `in_crops`: the heads that second looks at a student's bodies saw.
    """

    authors: Authors = field(default_factory=Authors.empty)
    found: Findings = field(default_factory=Findings)
    in_crops: Detections = field(default_factory=Detections.empty)

    def tables(self) -> dict[str, Table]:
        return {"authors": self.authors, **vars(self.found), "in_crops": self.in_crops}

    @staticmethod
    def read(table: Callable[[str, Any], Any]) -> "Detected":
        found = Findings(table("poses", Poses), table("heads", Detections), table("faces", Faces))
        return Detected(table("authors", Authors), found, table("in_crops", Detections))

    def known(self, number: int) -> Known:
        found = self.found.of_frames([number])
        return Known.to_a_student(found.poses, found.heads)


def detected(keys: list[Key], general: Perception, site: Site | None, camera: Camera) -> Detected:
    if site is None:
        return by_large_models(keys, _assigned(keys, [By.GENERAL] * len(keys)), general, None)
    seen = by_the_student(keys, site, camera, Asking(site.large))
    rows = np.flatnonzero(seen.authors.by == By.STUDENT)
    find = partial(moment, camera=camera, models=site.large, analysis=Analysis())
    moments = [find(keys[row], seen.known(keys[row].number)) for row in rows]
    checks = following.searched(moments, sparingly=True)
    for row, now, found in zip(rows, moments, checks, strict=True):
        if now.known.is_refuted_by(found):
            seen.authors.by[row] = By.SITE
    both = Findings.join([seen.found, Findings(heads=Detections.join(checks))])
    return by_large_models(keys, replace(seen, found=both), general, site)


def _assigned(keys: list[Key], by: list[int]) -> Detected:
    numbers, times = np.reshape([(key.number, key.decoded.time) for key in keys], (-1, 2)).T
    return Detected(Authors(numbers, times, np.array(by)))


def by_the_student(keys: list[Key], site: Site, camera: Camera, ask: Asking) -> Detected:
    """Says who answers for each keyframe, and holds the student's answers."""
    # A picture that stands alone has no other frame to make up for a miss.
    usual = By.STUDENT if site.has_student and camera.kind != "picture" else By.SITE
    authors, found, in_crops = [], [], []
    for frame in (key.frame() for key in keys):
        authors.append(usual if site.knows(frame) else By.GENERAL)
        if authors[-1] == By.STUDENT:
            poses, heads = site.glance(frame)
            poses, closely = ask(frame, poses, heads)
            found.append(Findings(poses, heads))
            in_crops.append(closely)
    seen = _assigned(keys, authors)
    return replace(seen, found=Findings.join(found), in_crops=Detections.join(in_crops))


def by_large_models(
    keys: list[Key], seen: Detected, general: Perception, site: Site | None
) -> Detected:
    """With the keyframes that are not the student's answered anew."""
    by = seen.authors.by
    parts = [seen.found.of_frames(seen.authors.frame[by == By.STUDENT].tolist())]
    for author, models in ((By.GENERAL, general), (By.SITE, site.large if site else general)):
        if len(rows := np.flatnonzero(by == author)):
            parts.append(models.detect(keys[row].frame() for row in rows))
    return replace(seen, found=Findings.join(parts))


def moment(
    key: Key, known: Known, camera: Camera, models: Perception, analysis: Analysis,
    only_finer: bool = False,
) -> following.Moment:  # fmt: skip
    grey = key.decoded.grey(*changes.small_size(camera.width, camera.height))
    smallest = analysis.smallest_head_in(camera)
    return following.Moment(
        key.number, key.decoded.time, changes.Sketch(grey, camera.width), known,
        lambda where: models.heads(key.frame(), smallest, where, only_finer),
    )  # fmt: skip
