"""When the large models are asked about a student's bodies, and what is assumed otherwise."""

import numpy as np

from orveil.core import boxes, skeleton
from orveil.core.frame import Frame, Perception
from orveil.core.tables import COVERED_HEAD, HIGH_SCORE, Detections, Poses, Tracks

_REST = 1.0  # seconds after a look that found nothing new. Mostly the head is behind another
_SAME_PLACE = 0.3  # IoU
_KNOWN_HEAD = 0.5  # of a head, inside one of the student's
_NEARBY = 2.0  # seconds
_UPRIGHT = np.array([0.35, 0.0, 0.65, 0.16])  # a head, in shares of its body's box


class Asking:
    """Takes keyframes in order. A body gets look after look for as long as they find its head."""

    def __init__(self, large: Perception) -> None:
        self._large, self._in_vain = large, Poses.empty()

    def __call__(self, frame: Frame, poses: Poses, heads: Detections) -> tuple[Poses, Detections]:
        """The same bodies, and the heads that the looks saw."""
        resting = self._in_vain[self._in_vain.time > frame.time - _REST]
        asked = (poses.score >= HIGH_SCORE) & (poses.head_score < COVERED_HEAD)
        asked &= (boxes.iou(poses.box, resting.box) < _SAME_PLACE).all(axis=1)
        closely, seen = self._large.look(frame, Tracks.of(poses[asked].columns()))
        known = boxes.grown(heads.box[heads.score >= COVERED_HEAD], 1.3)
        new = (boxes.share_inside(closely.head, known) < _KNOWN_HEAD).all(axis=1)
        self._in_vain = Poses.join([resting, closely[~new | (closely.head_score < COVERED_HEAD)]])
        order = np.argsort(np.concatenate([np.flatnonzero(~asked), np.flatnonzero(asked)]))
        return Poses.join([poses[~asked], closely])[order], seen


def guessed(bodies: Tracks, poses: Poses, heads: Detections) -> Poses:
    """For bodies that the student did not see: the head is where the likest body had its own.

    That is a guess, and gets a larger cover, unless the student saw a head there with no body.
    """
    overlap = boxes.iou(bodies.box, poses.box) * (abs(bodies.time[:, None] - poses.time) <= _NEARBY)
    overlap = np.hstack([overlap, np.full((len(bodies), 1), _SAME_PLACE)])
    shares = np.vstack([(poses.head - _corners(poses)) / _sides(poses), _UPRIGHT])
    head = _corners(bodies) + shares[overlap.argmax(axis=1)] * _sides(bodies)

    score = np.zeros(len(bodies))
    for row, frame in enumerate(bodies.frame.tolist()):
        here, owners = heads[heads.frame == frame], poses[poses.frame == frame]
        free = (boxes.iou(here.box, owners.head[owners.head_score > 0]) < 0.5).all(axis=1)
        if len(near := here[free & (boxes.iou(here.box, head[[row]])[:, 0] >= _SAME_PLACE)]):
            head[row], score[row] = near.box[near.score.argmax()], near.score.max()
    points = np.zeros((len(bodies), len(skeleton.NAMES), 3))
    points[..., :2] = boxes.centres(head)[:, None]
    return Poses(**bodies.columns(), points=points, head=head, head_score=score)


def _corners(rows: Tracks) -> np.ndarray:
    return np.tile(rows.box[:, :2], 2)


def _sides(rows: Tracks) -> np.ndarray:
    return np.tile(boxes.sizes(rows.box), 2)
