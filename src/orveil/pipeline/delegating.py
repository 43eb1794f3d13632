"""With a site: its student goes first, and the later stages take its word where that holds."""

from dataclasses import replace

import numpy as np

from orveil.core import boxes
from orveil.core.frame import Frame, Perception, Site
from orveil.core.progress import Progress
from orveil.core.tables import COVERED_HEAD, Authors, By, Detections, Poses, Tracks
from orveil.pipeline import looking
from orveil.site import checking
from orveil.work.results import Results

_SAME_BODY = 0.5  # IoU


def glance(views: list[Results], site: Site, progress: Progress) -> None:
    for view, chunk, frames in looking.to_do(views, "glance", "Running the student", progress):
        seen, by = [], []
        # A picture that stands alone has no other frame to make up for a miss.
        usual = By.STUDENT if site.has_student and view.camera.kind != "picture" else By.SITE
        for frame in frames:
            by.append(usual if site.knows(frame) else By.GENERAL)
            if by[-1] == By.STUDENT:
                seen.append(checking.Seen.of(frame, *site.glance(frame)))
        checks, failed = checking.checked(seen, site.large)
        keyframes = view.keyframes(chunk)
        authors = np.where(np.isin(keyframes.frame, list(failed)), By.SITE, by)
        view["glance"].write(
            chunk,
            authors=Authors(keyframes.frame, keyframes.time, authors),
            poses=Poses.join(now.bodies for now in seen),
            heads=Detections.join([*(now.heads for now in seen), checks]),
        )


class Delegated:
    """The `Perception` of one chunk of one camera."""

    def __init__(self, general: Perception, site: Site, view: Results, chunk: int) -> None:
        self.models, self.notices = general.models, general.notices
        self.appearance = general.appearance
        self._general, self._site = general, site
        authors = view["glance"].read(chunk, "authors", Authors)
        self._by = dict(zip(authors.frame.tolist(), authors.by.tolist(), strict=True))
        self._poses = view["glance"].read(chunk, "poses", Poses)
        self._heads = view["glance"].read(chunk, "heads", Detections)

    def _large(self, frame: Frame) -> Perception | None:
        """The models that answer for this frame, unless the student does."""
        return {By.GENERAL: self._general, By.SITE: self._site.large}.get(self._by[frame.number])

    def bodies(self, frame: Frame) -> Detections:
        if large := self._large(frame):
            return large.bodies(frame)
        return Detections.of(self._poses[self._poses.frame == frame.number].columns())

    def heads(self, frame: Frame, smallest: float) -> Detections:
        own = self._heads[self._heads.frame == frame.number]
        return large.heads(frame, smallest) if (large := self._large(frame)) else own

    def look(self, frame: Frame, bodies: Tracks) -> tuple[Poses, Detections]:
        """The large models look at each body whose head the student is unsure of."""
        if large := self._large(frame):
            return large.look(frame, bodies)
        own = self._poses[self._poses.frame == frame.number]
        overlap = np.hstack([boxes.iou(bodies.box, own.box), np.full((len(bodies), 1), _SAME_BODY)])
        best = overlap.argmax(axis=1)
        mutual = overlap[:, best].diagonal() >= overlap[:, best].max(axis=0, initial=0)
        sure = np.append(own.head_score >= COVERED_HEAD, False)[best] & mutual
        # A weak box of the student's own, which nothing vouches for, is let go: its heads stand.
        asked = ~sure & (bodies.accepted | (bodies.track > 0) | (overlap[:, :-1] < 1).all(axis=1))
        closely, heads = self._site.large.look(frame, bodies[asked])
        answered = ~asked & (best < len(own))
        poses = Poses.join([replace(own[best[answered]], **bodies[answered].columns()), closely])
        order = np.concatenate([np.flatnonzero(answered), np.flatnonzero(asked)])
        return poses[np.argsort(order)], heads
