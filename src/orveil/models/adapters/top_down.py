"""Crops bodies for a top-down pose model, and merges its keypoints with the built-in ones.

Third-party models confidently put eyes on the back of a head, and their thresholds are unmeasured.
So a point may narrow a cover only if that model is confident and the built-in network agrees.
"""

from dataclasses import replace

import cv2
import numpy as np

from orveil.core import boxes, skeleton
from orveil.core.tables import Poses
from orveil.models.catalogue import ModelSpec

POINT_COUNTS = (skeleton.COCO, 26, skeleton.WHOLE_BODY)  # Halpe's 26 also begin with COCO's
_CROP_SCALE = 1.25
_DISPUTED_SCORE = 0.2  # a score that still places a point, but is too low for any region to trust
# The points that narrow a cover, and how far apart the two models may put them, in head sizes.
_MAX_DISAGREEMENT = (
    (skeleton.EYES, 0.2),
    ([skeleton.CHIN], 0.2),
    (skeleton.SHOULDERS, 1.0),
    (skeleton.HIPS, 1.0),
)


def crop_boxes(bodies: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Returns each box with some context, extended to the aspect ratio of the model's input."""
    scale = (np.maximum(boxes.sizes(bodies), 2) / size).max(axis=-1, keepdims=True)
    return boxes.from_centres(boxes.centres(bodies), scale * size * _CROP_SCALE)


def warp_crops(
    rgb: np.ndarray, windows: np.ndarray, size: tuple[int, int], inset: int = 0
) -> np.ndarray:
    """Warps each window to `size`, its far corner `inset` pixels short of it. Pads with black."""
    images = []
    for window in windows:
        scale = np.subtract(size, inset) / boxes.sizes(window)
        matrix = np.column_stack([np.diag(scale), -window[:2] * scale])
        images.append(cv2.warpAffine(rgb, matrix, size, flags=cv2.INTER_LINEAR))
    return np.stack(images)


def points_to_frame(windows: np.ndarray, shares: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Converts points given as shares of their window to (x, y, score) in the frame."""
    xy = windows[:, None, :2] + shares * boxes.sizes(windows)[:, None]
    return np.dstack([xy, scores])


def merge_keypoints(poses: Poses, raw: np.ndarray, model: ModelSpec) -> Poses:
    """Merges in a pose model's (x, y, raw score) points, COCO's first. Invalid ones score 0."""
    external = np.where(np.isfinite(raw).all(axis=-1, keepdims=True), raw, 0)
    external[..., 2] = model.calibrate_scores(external[..., 2])
    points = poses.points.copy()
    points[:, : skeleton.COCO] = external[:, : skeleton.COCO]
    if whole := external.shape[1] == skeleton.WHOLE_BODY:
        points[:, skeleton.CHIN] = external[:, skeleton.WHOLE_CHIN]
    # Elbows only ever add to a cover, so the more confident estimate is kept.
    built_in, other = poses.points[:, skeleton.ELBOWS], points[:, skeleton.ELBOWS]
    points[:, skeleton.ELBOWS] = np.where(built_in[..., 2:] > other[..., 2:], built_in, other)
    head = boxes.sizes(poses.head).max(axis=-1)
    for group, limit in _MAX_DISAGREEMENT:
        distance = _pair_distance(points[:, group, :2], poses.points[:, group, :2])
        max_score = np.where(distance > limit * head, _DISPUTED_SCORE, 1)
        points[:, group, 2] = np.minimum(points[:, group, 2], max_score[:, None])
    return replace(poses, points=points, whole_body=external if whole else poses.whole_body)


def _pair_distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Returns the larger distance in each pair of points, allowing for a left-right swap."""
    return np.minimum(*(np.linalg.norm(a - c, axis=-1).max(axis=-1) for c in (b, b[:, ::-1])))
