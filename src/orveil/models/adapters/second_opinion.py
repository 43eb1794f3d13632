"""Puts another pose model's points in place of those from the built-in network.

Other models are sure of eyes on the back of a head, and their thresholds are not measured. So a
point may narrow a cover only where the other model is sure and orveil's own puts it there too.
"""

from dataclasses import replace

import numpy as np

from orveil.core import boxes, skeleton
from orveil.core.tables import Poses
from orveil.models.catalogue import Model

_DISPUTED = 0.2  # a score that still places a point, but is too low for any region to trust
# The points that narrow a cover, and how far apart two opinions may be, in heads.
_AGREEMENT = (
    (skeleton.EYES, 0.2),
    ([skeleton.CHIN], 0.2),
    (skeleton.SHOULDERS, 1.0),
    (skeleton.HIPS, 1.0),
)


def with_points(poses: Poses, raw: np.ndarray, model: Model) -> Poses:
    """`raw`: (x, y, raw score) for each pose's points, COCO's first. Invalid ones score 0."""
    theirs = np.where(np.isfinite(raw).all(axis=-1, keepdims=True), raw, 0)
    theirs[..., 2] = model.on_common_scale(theirs[..., 2])
    points = poses.points.copy()
    points[:, : skeleton.COCO] = theirs[:, : skeleton.COCO]
    if whole := theirs.shape[1] == skeleton.WHOLE_BODY:
        points[:, skeleton.CHIN] = theirs[:, skeleton.WHOLE_CHIN]
    # Elbows only ever add to a cover, so doubt about them must not take it away.
    own, other = poses.points[:, skeleton.ELBOWS], points[:, skeleton.ELBOWS]
    points[:, skeleton.ELBOWS] = np.where(own[..., 2:] > other[..., 2:], own, other)
    head = boxes.sizes(poses.head).max(axis=-1)
    for group, heads_apart in _AGREEMENT:
        disputed = _apart(points[:, group, :2], poses.points[:, group, :2]) > heads_apart * head
        points[:, group, 2] = np.minimum(
            points[:, group, 2], np.where(disputed, _DISPUTED, 1)[:, None]
        )
    return replace(poses, points=points, whole_body=theirs if whole else poses.whole_body)


def _apart(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The larger distance in each pair, where left and right may have been taken for each other."""
    return np.minimum(*(np.linalg.norm(a - c, axis=-1).max(axis=-1) for c in (b, b[:, ::-1])))
