"""The cover rules for work folders before version 3.

This module reproduces what the reviewers of those folders saw, and so must never be improved.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from orveil.core import boxes
from orveil.core.settings import Region
from orveil.core.tables import (
    HIGH_SCORE,
    LOW_SCORE,
    Covers,
    Detections,
    Frames,
    Poses,
    Shape,
    Tracks,
)
from orveil.redaction import regions
from orveil.redaction.cover_interpolation import CoverGrowth, interpolate_covers
from orveil.redaction.cover_rules import (
    MIN_POSE_HEAD_SCORE,
    KeyframeCovers,
    Scene,
    bridge_head_jumps,
    cover_bodies,
    head_ious,
    stays_clear,
    with_boxes,
)
from orveil.redaction.head_tracking import HEAD_POSE_IOU
from orveil.store.camera_results import CameraResults
from orveil.tracking import bytetrack, tracker

_FUSION_IOU = 0.35
_OWN_HEAD_IOU = 0.6
_LARGE_HEAD_RATIO = 0.04  # share of the frame's side
_DISCOUNT = 0.35  # just too little for a cover by itself
_CONFIDENT_SCORE = 0.9
_ABSORB_IOA = 0.85  # a detection that sticks out further keeps a cover of its own
_FRAGMENT_IOA, _MIN_FRAGMENT_AREA = 0.85, 0.15  # shares of the fragment's area, and of the head's
_HEAD_MARGIN, _EDGE_MARGIN, _EDGE_DISTANCE = 0.4, 0.12, 0.15
_GROWTH = CoverGrowth(linger=0.3, unseen=0.7, lone=1.2, swerve=0.2)
_MIN_EVIDENCE = 0.4
_TRACKING = bytetrack.TrackerConfig(
    max_age=2.2, buffer=2.0, wide_max_age=1.1, wide_buffer=3.2,
    high_iou=0.2, low_iou=0.25, high_score=0.35,
)  # fmt: skip


def fuse_detections(*sources: Detections) -> Detections:
    """Returns one row for each head in each frame. Two detections score higher than either."""
    parts = []
    for frame, group in Detections.join(sources).groups("frame"):
        group = group[np.argsort(-group.score, kind="stable")]
        parts.append(Detections.at(frame, group.time[0], *_fuse_frame(group.box, group.score)))
    return Detections.join(parts)


def _fuse_frame(found: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fuses one frame's detections, which are sorted by falling score."""
    overlaps, left = boxes.iou(found, found) >= _FUSION_IOU, np.ones(len(found), bool)
    cores, heads, sums = boxes.scale(found, 0.9), [], []
    while left.any():
        same = left & overlaps[best := left.argmax()]
        left[best], same[best] = False, True
        weights = scores[same] ** 2
        box = weights @ found[same] / weights.sum()
        # Others may pull the box, but not off the best detection.
        box = np.append(np.minimum(box, cores[best])[:2], np.maximum(box, cores[best])[2:])
        heads.append(box)
        sums.append(1 - np.prod(1 - scores[same][:2]))
        if same.sum() > 1:
            left &= ~(same & _is_inside(found, box, 1.2))
        if scores[best] >= _CONFIDENT_SCORE:
            # Weak duplicates around a confident head would start tracks, and wander off.
            left &= ~(_is_inside(found, box, 1.4) & (scores < HIGH_SCORE))
    return np.array(heads), np.array(sums)


def _is_inside(found: np.ndarray, box: np.ndarray, growth: float) -> np.ndarray:
    return boxes.ioa(found, boxes.scale(box[None], growth))[:, 0] >= _ABSORB_IOA


def boost_by_pose(poses: Poses, score: float) -> Detections:
    """Returns the weak heads on tracked bodies, raised to `score`: each makes the other likely."""
    weak = poses[(poses.track > 0) & (poses.head_score >= LOW_SCORE) & (poses.head_score < score)]
    return Detections(weak.frame, weak.time, weak.head, np.full(len(weak), score))


def discount_large_heads(heads: Detections, poses: Poses, frame_side: float) -> Detections:
    """Lowers the scores of large heads from crops that no body owns: most are elbows and knees.

    The whole-frame search sees a head of that size well, and can confirm a true one.
    """
    owned = np.zeros(len(heads), bool)
    for rows, _, iou in head_ious(heads, poses[poses.head_score >= MIN_POSE_HEAD_SCORE]):
        owned[rows] = iou.max(axis=1) >= _OWN_HEAD_IOU
    large = boxes.sizes(heads.box).max(axis=1) >= _LARGE_HEAD_RATIO * frame_side
    return replace(heads, score=heads.score * np.where(large & ~owned, _DISCOUNT, 1))


def narrow_to_faces(
    scene: Scene, cover: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
) -> tuple[Tracks, Tracks]:
    """Splits the heads into those with a clear face, boxed by `cover`, and those covered whole."""
    heads, poses = scene.heads, scene.poses
    poses = poses[(poses.head_score >= MIN_POSE_HEAD_SCORE) | regions.has_head_point(poses.points)]
    clear, box = np.zeros(len(heads), bool), heads.box.copy()
    pairs = list(head_ious(heads, poses))
    for head_rows, pose_rows, iou in pairs:
        for row, matches in zip(head_rows, iou >= HEAD_POSE_IOU, strict=True):
            # Every pose on this head must agree: they may be two people, one behind the other.
            owners, head = pose_rows[matches], heads.box[row]
            if len(owners) and all(regions.has_face(poses.points[n], head) for n in owners):
                parts = [cover(poses.points[n], head, poses.whole_body[n]) for n in owners]
                clear[row], box[row] = True, boxes.bounds(np.reshape(parts, (-1, 2)))

    narrow, is_part = stays_clear(clear, scene), np.zeros(len(heads), bool)
    for head_rows, _, iou in pairs:
        fragments = _is_fragment(heads.box[head_rows], iou >= HEAD_POSE_IOU)
        is_part[head_rows] = fragments[:, narrow[head_rows]].any(axis=1)
    return replace(heads, box=box)[narrow], heads[~narrow & ~is_part]


def _is_fragment(box: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Returns whether a detection (rows) is a fragment of another (columns), as large heads have.

    It lies within the other, is too large for someone far behind, and has no body of its own.
    """
    inside = boxes.ioa(box, boxes.scale(box, 1.1)) >= _FRAGMENT_IOA
    large = boxes.areas(box)[:, None] >= _MIN_FRAGMENT_AREA * boxes.areas(box)
    return inside & large & (owners[:, None] <= owners).all(axis=-1)


def read_head_detections(
    results: CameraResults, chunks: int | range, poses: Poses
) -> tuple[Detections, Detections]:
    """Returns the heads from whole frames, and the discounted heads from the crop pass."""
    side = (results.camera.width * results.camera.height) ** 0.5
    in_crops = results.crop_pass.read(chunks, "heads", Detections)
    in_frames = results["heads"].read(chunks, "heads", Detections)
    return in_frames, discount_large_heads(in_crops, poses, side)


def build_head_tracks(
    results: CameraResults, chunks: range, poses: Poses, keyframes: Frames
) -> Tracks:
    boosted = boost_by_pose(poses, _TRACKING.high_score + 0.01)
    fused = fuse_detections(*read_head_detections(results, chunks, poses), boosted)
    heads = tracker.track_both_ways(fused, _TRACKING)
    heads = tracker.interpolate_gaps(heads[heads.accepted], keyframes)
    return tracker.reject_weak(heads, _MIN_EVIDENCE)


def plan_covers(scene: Scene, region: Region, frames: Frames) -> Covers:
    covers = [*_cover_headless_bodies(scene), _cover_heads(scene, bridge_head_jumps(scene))]
    if region in (Region.FACE, Region.EYES):
        cover = regions.face_cover if region == Region.FACE else regions.eyes_cover
        shape = Shape.OVAL if region == Region.FACE else Shape.RECTANGLE
        narrow, whole = narrow_to_faces(scene, cover)
        covers += [KeyframeCovers(narrow, shape), _cover_heads(scene, whole, doubtful=True)]
    else:
        covers.append(_cover_heads(scene, scene.heads))
    covers += cover_bodies(scene, region)
    return Covers.join(
        interpolate_covers(c.rows, scene.keyframes, frames, c.shape, c.doubtful, _GROWTH)
        for c in covers
    )


def _cover_heads(scene: Scene, heads: Tracks, doubtful: bool = False) -> KeyframeCovers:
    box = _head_cover(heads.box, scene.width, scene.height)
    return KeyframeCovers(with_boxes(heads, box), Shape.OVAL, doubtful)


def _head_cover(box: np.ndarray, width: int, height: int) -> np.ndarray:
    size = boxes.sizes(box)
    longer = size.max(axis=-1, keepdims=True)
    outward, inward = np.maximum(longer - size, 0.4 * size), _EDGE_MARGIN * longer
    low, high = box[:, :2], box[:, 2:]
    cut_low, cut_high = low < _EDGE_DISTANCE * size, high > (width, height) - _EDGE_DISTANCE * size
    low = low - cut_low * outward - cut_high * inward
    high = high + cut_high * outward + cut_low * inward
    sides = high - low + longer * _HEAD_MARGIN + regions.PADDING_PX
    return boxes.from_centres((low + high) / 2, sides)


def _cover_headless_bodies(scene: Scene) -> Iterator[KeyframeCovers]:
    """Covers the uncovered heads of bodies that are accepted or have a head keypoint."""
    poses = scene.poses[scene.poses.accepted | regions.has_head_point(scene.poses.points)]
    has_point = regions.has_head_point(poses.points)
    covered = np.zeros(len(poses), bool)
    for _, pose_rows, iou in head_ious(scene.heads, poses):
        covered[pose_rows] = iou.max(axis=0) >= HEAD_POSE_IOU
    unsure = ~(covered & (has_point | (poses.head_score >= MIN_POSE_HEAD_SCORE)))

    rows = poses[unsure]
    guesses = list(map(_guess_cover, rows.box, rows.head))
    yield KeyframeCovers(with_boxes(rows, guesses), Shape.OVAL, doubtful=True)
    rows = poses[unsure & ~has_point]
    upright = list(map(regions.upright_head, rows.box))
    yield KeyframeCovers(with_boxes(rows, upright), Shape.OVAL, doubtful=True)


def _guess_cover(body: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """Returns an enlarged cover around the best guess at a head that was not detected."""
    shorter, longer = np.sort(boxes.sizes(body))
    side = np.clip(1.8 * boxes.sizes(guess).max(), min(0.27 * longer, 0.9 * shorter), 0.9 * longer)
    return boxes.from_centres(boxes.centres(guess), side + regions.PADDING_PX)
