"""Decides by track, and not by keyframe, which heads get a cover, and steadies their boxes."""

from dataclasses import replace

import numpy as np

from orveil.core import boxes, skeleton
from orveil.core.tables import (
    COVERED_HEAD,
    HIGH_SCORE,
    LOW_SCORE,
    Detections,
    Frames,
    Origin,
    Poses,
    Tracks,
    rows_by,
)
from orveil.tracking import bytetrack, judging, merging

_SAME_HEAD = 0.4  # IoU of two sightings in one frame
_AVERAGED = 0.5  # IoU from which they are averaged
_WITHIN = 0.8  # of a weaker sighting, inside a surer head: a piece of it, or hidden with it
_HELD = 2.0  # seconds each way that a verdict holds. With the evidence's reach, under a chunk
_LEAST_EVIDENCE = 0.3
_LONGEST_UNSEEN = 1.1  # seconds from a sighting, for which a head is carried
_SHOWS = 0.8  # the mean chance that a body's head shows, from which it is guessed at
_FREE = 0.25  # the most of a guessed head that may lie inside a found one
_PLACE_SPREAD, _SIZE_SPREAD = 0.15, 0.5  # seconds
_MOST_SHIFT = 0.15  # of a sighting's size
_CORE = 0.9  # of a sighting's sides, which smoothing never leaves


def tracked(sightings: Detections, poses: Poses, keyframes: Frames) -> Tracks:
    """Every track of heads, with a row at each keyframe. The `accepted` rows get a cover."""
    tracks = merging.two_way(_vouched(_distinct(sightings), poses), bytetrack.HEADS)
    tracks = merging.filled(tracks[tracks.accepted], keyframes)
    borne_out = _nearby_peak(tracks, judging.evidence(tracks)) >= _LEAST_EVIDENCE
    carried = borne_out & (tracks.unseen() <= _LONGEST_UNSEEN)
    tracks = _smoothed(replace(tracks, accepted=carried | sure(tracks, within=0)))
    tracks = Tracks.join([tracks, _to_the_ends(tracks[tracks.accepted], keyframes)])
    guesses = _guesses(poses, tracks[tracks.accepted], int(tracks.track.max(initial=0)))
    every = Tracks.join([tracks, guesses])
    return every[np.argsort(every.frame, kind="stable")]


def sure(heads: Tracks, within: float = _HELD) -> np.ndarray:
    """Whether a row's track has a high score at most so many seconds away."""
    seen = np.where(np.isin(heads.origin, (Origin.FILLED, Origin.GUESSED)), 0, heads.score)
    return _nearby_peak(heads, seen, within) >= HIGH_SCORE


def _nearby_peak(tracks: Tracks, values: np.ndarray, within: float = _HELD) -> np.ndarray:
    peaks = values.copy()
    for _, rows in rows_by(tracks.track):
        near = np.abs(tracks.time[rows, None] - tracks.time[rows]) <= within
        peaks[rows] = (near * values[rows]).max(axis=1)
    return peaks


def _distinct(sightings: Detections) -> Detections:
    """One row for each head in each frame, whichever searches saw it."""
    parts = []
    for _, seen in sightings.groups("frame"):
        heads = seen[boxes.suppress(seen.box, seen.score, _SAME_HEAD)]
        weights = (boxes.iou(heads.box, seen.box) >= _AVERAGED) * seen.score**3
        total = weights.sum(axis=1, keepdims=True)
        box = np.where(total > 0, weights @ seen.box / total.clip(1e-9), heads.box)
        # A sure head within a larger one may be someone far behind, who will come out again.
        pieces = np.tril(boxes.share_inside(box, box) >= _WITHIN, -1) & (heads.score >= HIGH_SCORE)
        parts.append(replace(heads, box=box)[~pieces.any(axis=1) | (heads.score >= HIGH_SCORE)])
    return Detections.join(parts)


def _vouched(heads: Detections, poses: Poses) -> Detections:
    """A faint head is believed where a tracked body shows its own."""
    shows = poses.points[:, skeleton.HEAD_CENTRE, 2] >= _SHOWS
    owners, score = (
        poses[poses.accepted & shows & (poses.head_score >= LOW_SCORE)],
        heads.score.copy(),
    )
    for frame, rows in rows_by(heads.frame):
        own = boxes.iou(heads.box[rows], owners.head[owners.frame == frame]) >= _AVERAGED
        score[rows] = np.maximum(score[rows], COVERED_HEAD * 1.01 * own.any(axis=1))
    return replace(heads, score=score)


def _smoothed(tracks: Tracks) -> Tracks:
    """Places by a local line through time, and sizes by a local mean. Sure sightings weigh most."""
    box = tracks.box.copy()
    for _, rows in rows_by(tracks.track):
        own = tracks[rows]
        trust = np.where(own.origin == Origin.FILLED, 1e-3, own.score.astype(float) ** 2)
        apart = own.time - own.time[:, None]
        by_place, by_size = (
            (weights := trust * np.exp(-((apart / spread) ** 2) / 2)) / weights.sum(axis=1)[:, None]
            for spread in (_PLACE_SPREAD, _SIZE_SPREAD)
        )
        centred = apart - (middle := (by_place * apart).sum(axis=1, keepdims=True))
        slope = by_place * centred / (by_place * centred**2).sum(axis=1, keepdims=True).clip(1e-9)
        seen, size = boxes.centres(own.box), boxes.sizes(own.box).clip(1)
        most = np.where(own.origin == Origin.FILLED, 0, _MOST_SHIFT)[:, None] * size
        centre = seen + ((by_place - middle * slope) @ seen - seen).clip(-most, most)
        smooth = boxes.around(centre, np.exp(by_size @ np.log(size)))
        both = boxes.bounds(np.hstack([smooth, boxes.grown(own.box, _CORE)]).reshape(-1, 4, 2))
        box[rows] = np.where((own.origin == Origin.DETECTED)[:, None], both, smooth)
    return replace(tracks, box=box)


def _to_the_ends(tracks: Tracks, keyframes: Frames) -> Tracks:
    """No track can bridge a miss in the first or the last keyframe, so a sure one is held there."""
    parts, tracks = [], tracks[sure(tracks)]
    for end, beside in ((0, 1), (-1, -2)) if len(keyframes) > 1 else ():
        there = tracks.track[tracks.frame == keyframes.frame[end]]
        rows = tracks[(tracks.frame == keyframes.frame[beside]) & ~np.isin(tracks.track, there)]
        at = keyframes[np.full(len(rows), end)]
        parts.append(
            replace(rows, frame=at.frame, time=at.time, origin=np.full(len(at), Origin.FILLED))
        )
    return Tracks.join(parts)


def _guesses(poses: Poses, found: Tracks, highest: int) -> Tracks:
    """A head-sized place on each body that seems to show a head which was not found.

    A body whose head is hidden, or outside the picture, gets none.
    """
    bodies = poses[poses.accepted]
    chance = bodies.points[:, skeleton.HEAD_CENTRE, 2]
    rows = Tracks.of(bodies.columns() | {"box": bodies.head, "score": chance})
    wanted = (chance >= _SHOWS / 2) & (judging.evidence(rows) >= _SHOWS)
    for frame, own in rows_by(rows.frame):
        heads = found.box[found.frame == frame]
        inside = (
            boxes.share_inside(rows.box[own], heads),
            boxes.share_inside(heads, rows.box[own]).T,
        )
        wanted[own] &= (np.maximum(*inside) <= _FREE).all(axis=1)
    rows, count = rows[wanted & (boxes.areas(rows.box) > 0)], len(bodies)
    track = highest + np.where(rows.track > 0, count + rows.track, 1 + np.arange(len(rows)))
    rows = _smoothed(replace(rows, track=track, origin=np.full(len(rows), Origin.WEAK)))
    score, origin = np.tile([[LOW_SCORE], [Origin.GUESSED]], len(rows))
    return replace(rows, score=score, origin=origin)
