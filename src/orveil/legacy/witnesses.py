"""Joins what the two witnesses say of heads: the whole frame's, and the close looks'."""

from dataclasses import replace

import numpy as np

from orveil.core import boxes
from orveil.core.tables import HIGH_SCORE, LOW_SCORE, Detections, Poses
from orveil.cover.scene import TRUSTED_HEAD, overlaps

_SAME_HEAD = 0.35  # IoU
_OWN_HEAD = 0.6  # IoU
_LARGE = 0.04  # of the frame's side
_DISCOUNT = 0.35  # just too little for a cover by itself
_SURE = 0.9
_WITHIN = 0.85  # a sighting that sticks out further keeps a cover of its own


def joined(*witnesses: Detections) -> Detections:
    """One row for each head in each frame. Two sightings count for more than either."""
    parts = []
    for frame, seen in Detections.join(witnesses).groups("frame"):
        seen = seen[np.argsort(-seen.score, kind="stable")]
        parts.append(Detections.at(frame, seen.time[0], *_merged(seen.box, seen.score)))
    return Detections.join(parts)


def _merged(found: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of one frame's sightings, the best first."""
    alike, left = boxes.iou(found, found) >= _SAME_HEAD, np.ones(len(found), bool)
    cores, heads, sums = boxes.grown(found, 0.9), [], []
    while left.any():
        same = left & alike[best := left.argmax()]
        left[best], same[best] = False, True
        weights = scores[same] ** 2
        box = weights @ found[same] / weights.sum()
        # Others may pull the box, but not off the best sighting.
        box = np.append(np.minimum(box, cores[best])[:2], np.maximum(box, cores[best])[2:])
        heads.append(box)
        sums.append(1 - np.prod(1 - scores[same][:2]))
        if same.sum() > 1:
            left &= ~(same & _within(found, box, 1.2))
        if scores[best] >= _SURE:
            # Weak echoes around a sure head would start tracks of their own, and wander off.
            left &= ~(_within(found, box, 1.4) & (scores < HIGH_SCORE))
    return np.array(heads), np.array(sums)


def _within(found: np.ndarray, box: np.ndarray, growth: float) -> np.ndarray:
    return boxes.share_inside(found, boxes.grown(box[None], growth))[:, 0] >= _WITHIN


def vouched_for(poses: Poses, score: float) -> Detections:
    """Weak heads on tracked bodies, raised to `score`: each makes the other likely."""
    weak = poses[(poses.track > 0) & (poses.head_score >= LOW_SCORE) & (poses.head_score < score)]
    return Detections(weak.frame, weak.time, weak.head, np.full(len(weak), score))


def discounted(seen_closely: Detections, poses: Poses, frame_side: float) -> Detections:
    """Lowers large heads in a crop that are no body's own. Mostly they are elbows and knees.

    The search of the whole frame sees a head of that size well, and can confirm a true one.
    """
    owned = np.zeros(len(seen_closely), bool)
    for mine, _, overlap in overlaps(seen_closely, poses[poses.head_score >= TRUSTED_HEAD]):
        owned[mine] = overlap.max(axis=1) >= _OWN_HEAD
    large = boxes.sizes(seen_closely.box).max(axis=1) >= _LARGE * frame_side
    return replace(seen_closely, score=seen_closely.score * np.where(large & ~owned, _DISCOUNT, 1))
