"""What is known of a keyframe before the search, and what that leaves unexplained."""

from dataclasses import dataclass

import numpy as np

from orveil.core import boxes
from orveil.core.tables import COVERED_HEAD, HIGH_SCORE, Detections, Poses

SLACK = 1.3  # by which boxes are grown before they explain anything
SURE = 0.8  # a head with this score is sought even past a keyframe that does not show it
_SEEN = 0.5  # of a head, inside one that is known


@dataclass(frozen=True)
class Known:
    """Boxes. What is too weak to get a cover is in none of them.

    `unsure`: bodies whose head is not known.
    """

    heads: np.ndarray
    people: np.ndarray
    unsure: np.ndarray

    @staticmethod
    def to_a_student(bodies: Poses, heads: Detections) -> "Known":
        sure = bodies[bodies.head_score >= HIGH_SCORE]  # perhaps after a second look
        return Known(
            np.unique(np.vstack([heads.box[heads.score >= COVERED_HEAD], sure.head]), axis=0),
            bodies.box[np.maximum(bodies.score, bodies.head_score) >= HIGH_SCORE],
            bodies.box[(bodies.score >= HIGH_SCORE) & (bodies.head_score < COVERED_HEAD)],
        )

    @staticmethod
    def after_looks(poses: Poses, seen: Detections) -> "Known":
        people = poses.box[poses.accepted | (poses.head_score >= HIGH_SCORE)]
        return Known(seen.box[seen.score >= COVERED_HEAD], people, np.empty((0, 4)))

    def noticed(self, heads: np.ndarray) -> np.ndarray:
        inside = boxes.share_inside(heads, boxes.grown(self.heads, SLACK)) >= _SEEN
        return np.asarray(inside.any(axis=1))

    def accounted_for(self, heads: np.ndarray) -> np.ndarray:
        on_unsure = boxes.holds(self.unsure, boxes.centres(heads)[:, None]).any(axis=1)
        return self.noticed(heads) | on_unsure

    def on_someone(self, heads: np.ndarray) -> np.ndarray:
        return np.asarray(boxes.holds(self.people, boxes.centres(heads)[:, None]).any(axis=1))

    def matters(self, heads: Detections) -> np.ndarray:
        """Which are worth following. A weak head on someone who is known is mostly an elbow."""
        return heads.score >= np.where(self.on_someone(heads.box), HIGH_SCORE, COVERED_HEAD)

    def is_refuted_by(self, found: Detections) -> bool:
        """One missed head among many is followed. With more, a student is not to be trusted."""
        missed = ~self.accounted_for(found.box[found.score >= SURE])
        return bool(missed.sum() >= max(len(self.heads), 1))
