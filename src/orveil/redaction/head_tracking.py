"""Tracks heads, decides by track which get a cover, and smooths their boxes."""

from dataclasses import replace

import numpy as np

from orveil.core import boxes, skeleton
from orveil.core.interpolation import equal_pairs
from orveil.core.tables import (
    COVER_SCORE,
    HIGH_SCORE,
    LOW_SCORE,
    Detections,
    Frames,
    Origin,
    Poses,
    Tracks,
    rows_by,
)
from orveil.tracking import bytetrack, tracker

HEAD_POSE_IOU = 0.3
_HEAD_NMS_IOU = 0.4
_FUSION_IOU = 0.5  # detections that overlap this much are averaged
_FRAGMENT_IOA = 0.8  # a weak detection this far inside a confident head is part of it, or behind it
_HOLD_SECONDS = 2.0  # a decision holds this long each way; with the evidence's reach, under a chunk
_MIN_EVIDENCE = 0.3
_MAX_UNSEEN_SECONDS = 1.1  # how long a head stays covered without a detection
_MIN_HEAD_VISIBILITY = 0.8  # the mean chance that a body's head shows, from which one is guessed
_MAX_GUESS_IOA = 0.25  # the most of a guessed head that may lie inside a detected one
_MAX_POSE_ERROR = 2.5  # in head sizes: how far from its head a bent body may point
_BOOSTED_SCORE, _MIN_FAINT_SCORE = COVER_SCORE * 1.01, 0.2
_LIMB_JOINTS = slice(skeleton.ELBOWS[0], skeleton.COCO)  # from the elbows to the ankles
_MIN_LIMB_OWNER, _MIN_JOINT_SCORE = 0.4, 0.15  # the scores of a body, and of its joint
_LIMB_REACH = 1.5  # in head sizes: a faint head this near a joint is mostly a hand or a knee
_CENTRE_SIGMA, _SIZE_SIGMA = 0.15, 0.5  # seconds
_MAX_SHIFT = 0.15  # share of a detection's size
_CORE_SCALE = 0.9  # a smoothed box always contains its detection, scaled by this


def track_heads(
    detections: Detections, poses: Poses, keyframes: Frames, faint_up_to: float = 0,
    guess_by_track: bool = True,
) -> Tracks:  # fmt: skip
    """Returns every head track, with a row at each keyframe. The `accepted` rows get a cover.

    `faint_up_to` is for a lone keyframe. A faint head of at most so many pixels then needs no other
    evidence, unless it is by a limb. With `guess_by_track`, a body whose own head is still detected
    gets no guess at another.
    """
    heads = _boost_by_pose(_fuse_detections(detections), poses)
    heads = _boost_faint(heads, poses, faint_up_to) if faint_up_to else heads
    tracks = tracker.track_both_ways(heads, bytetrack.HEADS)
    tracks = tracker.interpolate_gaps(tracks[tracks.accepted], keyframes)
    supported = _nearby_peak(tracks, tracker.smooth_scores(tracks)) >= _MIN_EVIDENCE
    carried = supported & (tracks.seconds_unseen() <= _MAX_UNSEEN_SECONDS)
    tracks = _smooth_boxes(replace(tracks, accepted=carried | is_confident(tracks, within=0)))
    tracks = Tracks.join([tracks, _extend_to_ends(tracks[tracks.accepted], keyframes)])
    last_id = int(tracks.track.max(initial=0))
    guesses = _guess_heads(poses, tracks[tracks.accepted], last_id, guess_by_track)
    tracks = Tracks.join([tracks, guesses])
    return tracks[np.argsort(tracks.frame, kind="stable")]


def is_confident(heads: Tracks, within: float = _HOLD_SECONDS) -> np.ndarray:
    """Returns whether each row's track has a high score at most `within` seconds away."""
    score = np.where(np.isin(heads.origin, (Origin.FILLED, Origin.GUESSED)), 0, heads.score)
    return _nearby_peak(heads, score, within) >= HIGH_SCORE


def claims(
    heads: Tracks, poses: Poses, min_iou: float = HEAD_POSE_IOU
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows of `heads` and of `poses` in which a body has that head for its own."""
    order = np.argsort(poses.frame, kind="stable")
    head_rows, pose_rows = equal_pairs(heads.frame, poses.frame[order])
    pose_rows = order[pose_rows]
    own = boxes.paired_iou(heads.box[head_rows], poses.head[pose_rows]) >= min_iou
    return head_rows[own], pose_rows[own]


def _nearby_peak(tracks: Tracks, values: np.ndarray, within: float = _HOLD_SECONDS) -> np.ndarray:
    peaks = values.copy()
    for _, rows in rows_by(tracks.track):
        near = np.abs(tracks.time[rows, None] - tracks.time[rows]) <= within
        peaks[rows] = (near * values[rows]).max(axis=1)
    return peaks


def _fuse_detections(detections: Detections) -> Detections:
    """Fuses the detections of all passes into one row for each head in each frame."""
    parts = []
    for _, group in detections.groups("frame"):
        heads = group[boxes.nms(group.box, group.score, _HEAD_NMS_IOU)]
        weights = (boxes.iou(heads.box, group.box) >= _FUSION_IOU) * group.score**3
        total = weights.sum(axis=1, keepdims=True)
        box = np.where(total > 0, weights @ group.box / total.clip(1e-9), heads.box)
        # A confident head inside a larger one may be someone far behind, who will come out again.
        inside = np.tril(boxes.ioa(box, box) >= _FRAGMENT_IOA, -1) & (heads.score >= HIGH_SCORE)
        parts.append(replace(heads, box=box)[~inside.any(axis=1) | (heads.score >= HIGH_SCORE)])
    return Detections.join(parts)


def _boost_by_pose(heads: Detections, poses: Poses) -> Detections:
    """Raises a weak head's score above `COVER_SCORE` where a tracked body shows its head."""
    visible = poses.points[:, skeleton.HEAD_CENTRE, 2] >= _MIN_HEAD_VISIBILITY
    owners = poses[poses.accepted & visible & (poses.head_score >= LOW_SCORE)]
    score = heads.score.copy()
    for frame, rows in rows_by(heads.frame):
        matches = boxes.iou(heads.box[rows], owners.head[owners.frame == frame]) >= _FUSION_IOU
        score[rows] = np.maximum(score[rows], _BOOSTED_SCORE * matches.any(axis=1))
    return replace(heads, score=score)


def _boost_faint(heads: Detections, poses: Poses, largest: float) -> Detections:
    joints = poses.points[poses.score >= _MIN_LIMB_OWNER][:, _LIMB_JOINTS].reshape(-1, 3)
    joints, size = joints[joints[:, 2] >= _MIN_JOINT_SCORE, :2], boxes.sizes(heads.box).max(axis=1)
    distance = np.linalg.norm(boxes.centres(heads.box)[:, None] - joints, axis=-1)
    by_limb = (distance < _LIMB_REACH * size[:, None]).any(axis=1)
    wanted = (heads.score >= _MIN_FAINT_SCORE) & (size <= largest) & ~by_limb
    return replace(heads, score=np.maximum(heads.score, _BOOSTED_SCORE * wanted))


def _smooth_boxes(tracks: Tracks) -> Tracks:
    """Smooths centres by a local linear fit and sizes by a local mean, weighted by score."""
    box = tracks.box.copy()
    for _, rows in rows_by(tracks.track):
        track = tracks[rows]
        weight = np.where(track.origin == Origin.FILLED, 1e-3, track.score.astype(float) ** 2)
        lag = track.time - track.time[:, None]
        kernels = [weight * np.exp(-((lag / s) ** 2) / 2) for s in (_CENTRE_SIGMA, _SIZE_SIGMA)]
        w_centre, w_size = (kernel / kernel.sum(axis=1)[:, None] for kernel in kernels)
        centred = lag - (middle := (w_centre * lag).sum(axis=1, keepdims=True))
        slope = w_centre * centred / (w_centre * centred**2).sum(axis=1, keepdims=True).clip(1e-9)
        raw, size = boxes.centres(track.box), boxes.sizes(track.box).clip(1)
        limit = np.where(track.origin == Origin.FILLED, 0, _MAX_SHIFT)[:, None] * size
        centre = raw + ((w_centre - middle * slope) @ raw - raw).clip(-limit, limit)
        smooth = boxes.from_centres(centre, np.exp(w_size @ np.log(size)))
        both = boxes.union(smooth, boxes.scale(track.box, _CORE_SCALE))
        box[rows] = np.where((track.origin == Origin.DETECTED)[:, None], both, smooth)
    return replace(tracks, box=box)


def _extend_to_ends(tracks: Tracks, keyframes: Frames) -> Tracks:
    """Extends confident tracks to the first and last keyframe, where no gap can be bridged."""
    parts, tracks = [], tracks[is_confident(tracks)]
    for end, inner in ((0, 1), (-1, -2)) if len(keyframes) > 1 else ():
        present = tracks.track[tracks.frame == keyframes.frame[end]]
        rows = tracks[(tracks.frame == keyframes.frame[inner]) & ~np.isin(tracks.track, present)]
        at = keyframes[np.full(len(rows), end)]
        origin = np.full(len(at), Origin.FILLED)
        parts.append(replace(rows, frame=at.frame, time=at.time, origin=origin))
    return Tracks.join(parts)


def _guess_heads(poses: Poses, detected: Tracks, last_id: int, by_track: bool) -> Tracks:
    """Guesses a head-sized box for each undetected head, unless it is hidden or out of frame."""
    bodies = poses[poses.accepted]
    chance = bodies.points[:, skeleton.HEAD_CENTRE, 2]
    rows = Tracks.of(bodies.columns() | {"box": bodies.head, "score": chance})
    visible = tracker.smooth_scores(rows) >= _MIN_HEAD_VISIBILITY
    wanted = (chance >= _MIN_HEAD_VISIBILITY / 2) & visible
    for frame, group in rows_by(rows.frame):
        heads = detected.box[detected.frame == frame]
        inside = (boxes.ioa(rows.box[group], heads), boxes.ioa(heads, rows.box[group]).T)
        wanted[group] &= (np.maximum(*inside) <= _MAX_GUESS_IOA).all(axis=1)
        wanted[group] &= ~_has_unclaimed_head(bodies[group], heads)
    if by_track and wanted.any():
        wanted[wanted] = ~_keeps_own_head(bodies[wanted], bodies, detected)
    rows, count = rows[wanted & (boxes.areas(rows.box) > 0)], len(bodies)
    track = last_id + np.where(rows.track > 0, count + rows.track, 1 + np.arange(len(rows)))
    rows = _smooth_boxes(replace(rows, track=track, origin=np.full(len(rows), Origin.WEAK)))
    score, origin = np.tile([[LOW_SCORE], [Origin.GUESSED]], len(rows))
    return replace(rows, score=score, origin=origin)


def _has_unclaimed_head(bodies: Poses, heads: np.ndarray) -> np.ndarray:
    """Returns whether each body with no sure head is next to a covered one that no body claims."""
    claimed = bodies.head[bodies.head_score >= HIGH_SCORE]
    free = heads[(boxes.iou(heads, claimed) < _HEAD_NMS_IOU).all(axis=1)]
    distance = np.linalg.norm(boxes.centres(bodies.head)[:, None] - boxes.centres(free), axis=-1)
    near = distance <= _MAX_POSE_ERROR * boxes.sizes(free).max(axis=1)
    inside = boxes.contains(boxes.scale(bodies.box, 1.3)[:, None], boxes.centres(free))
    return (near & inside).any(axis=1) & (bodies.head_score < HIGH_SCORE)


def _keeps_own_head(unsure: Poses, bodies: Poses, heads: Tracks) -> np.ndarray:
    """Returns whether the head that each body has before and after is confidently detected now."""
    owners = bodies[(bodies.track > 0) & (bodies.head_score >= HIGH_SCORE)]
    heads = heads[(heads.origin == Origin.DETECTED) & (heads.score >= HIGH_SCORE)]
    heads = heads[np.argsort(heads.frame, kind="stable")]
    head_rows, owner_rows = claims(heads, owners, _HEAD_NMS_IOU)
    owners, owned = owners[owner_rows], heads.track[head_rows]

    i, j = equal_pairs(unsure.frame, heads.frame)
    lag = owners.time - unsure.time[i, None]
    same = (owners.track == unsure.track[i, None]) & (owned == heads.track[j, None])
    same &= abs(lag) <= _HOLD_SECONDS
    keeps = (same & (lag < 0)).any(axis=1) & (same & (lag > 0)).any(axis=1)
    return (np.bincount(i, keeps, len(unsure)) > 0) & (unsure.head_score < HIGH_SCORE)
