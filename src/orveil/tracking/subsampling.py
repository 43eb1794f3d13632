"""Chooses a keyframe stride for box files, and propagates ids back to all their frames."""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from orveil.core import boxes
from orveil.core.interpolation import KeyframeTracks, equal_pairs
from orveil.core.tables import HIGH_SCORE, Detections, Frames, Origin, People, Tracks, rows_by

_MIN_CONTINUOUS_IOU = 0.5  # mean IoU of a box with its best match in the next frame
_MIN_DENSE_IOU = 0.7  # that mean IoU, from which frames may be skipped
_MAX_IOU_DROP = 0.19  # how much of it may be lost between keyframes
_MAX_STRIDE = 5
_SAMPLED_BOXES = 3000
_HIGH_MATCH_IOU, _LOW_MATCH_IOU = 0.2, 0.5  # for boxes with a high and a low score


def frame_step(frames: np.ndarray) -> int:
    """Returns the usual step between the frames a detector ran on, given those with a box."""
    steps, counts = np.unique(np.diff(np.unique(frames)), return_counts=True)
    # A few stray boxes far apart are no sign of a detector that skips frames.
    return int(steps[counts.argmax()]) if counts.max(initial=0) >= max(3, counts.sum() / 3) else 1


def processed_frames(frames: np.ndarray, first: int, last: int) -> np.ndarray:
    """Returns the frames from `first` to `last` that the detector ran on, with or without a box."""
    if not len(present := np.unique(frames)):
        return np.arange(first, last + 1)
    step = frame_step(present)
    gaps = np.flatnonzero(np.diff(present) >= 2 * step)
    empty = [np.arange(present[gap], present[gap + 1] - step + 1, step) for gap in gaps]
    ends = [np.arange(present[0], first - 1, -step), np.arange(present[-1], last + 1, step)]
    return np.sort(np.concatenate([present, *empty, *(beyond[1:] for beyond in ends)]))


def choose_stride(cameras: list[Detections], step: int) -> int | None:
    """Returns the keyframe stride in `step`s, or None if the frames are unrelated instants."""
    overlaps = [_mean_iou_after(cameras, step * n) for n in range(1, _MAX_STRIDE + 1)]
    if overlaps[0] < _MIN_CONTINUOUS_IOU:
        return None
    near = np.cumprod(np.array(overlaps) >= overlaps[0] - _MAX_IOU_DROP)
    return int(near.sum()) if overlaps[0] >= _MIN_DENSE_IOU else 1


def _mean_iou_after(cameras: list[Detections], frames: int) -> float:
    best = []
    for found in cameras:
        sure = found[found.score >= HIGH_SCORE]
        sure = sure[:: len(sure) // _SAMPLED_BOXES + 1]
        i, j = equal_pairs(sure.frame + frames, found.frame)
        np.maximum.at(ious := np.zeros(len(sure)), i, boxes.paired_iou(sure.box[i], found.box[j]))
        best.append(ious)
    return float(np.concatenate(best).sum() / max(sum(map(len, best)), 1))


def propagate_ids(found: Detections, people: People, keyframes: Frames, max_id: int) -> Tracks:
    """Returns the boxes that match a person, with that person's id as `track`.

    An unmatched box with a high score is kept too, under a new id above `max_id`.
    """
    known = KeyframeTracks(people.by_person(), keyframes)
    frames, first = np.unique(found.frame, return_index=True)
    high = found.score >= HIGH_SCORE
    track, score = np.zeros(len(found), np.int64), found.score.copy()
    origin = np.where(high, Origin.DETECTED, Origin.WEAK)
    times, rows_at = found.time[first], dict(rows_by(found.frame))
    # Someone who enters or leaves is in only one of the two keyframes beside a frame.
    for attempt, query_times in enumerate((times, *_adjacent_keyframes(keyframes, times))):
        tracked = known.at(query_times)
        refs_at = dict(rows_by(frames[tracked.frame]))
        for frame in np.unique(found.frame[(track == 0) & (high | (attempt == 0))]).tolist():
            rows, refs = rows_at[frame], refs_at.get(frame, np.empty(0, int))
            refs = refs[~(tracked.track[refs, None] == track[rows]).any(axis=1)]
            rows = rows[track[rows] == 0]
            overlap = boxes.iou(found.box[rows], tracked.box[refs])
            overlap *= overlap >= np.where(high[rows], _HIGH_MATCH_IOU, _LOW_MATCH_IOU)[:, None]
            i, j = linear_sum_assignment(overlap * (1 + 0.01 * score[rows, None]), maximize=True)
            rows, refs = rows[i[overlap[i, j] > 0]], refs[j[overlap[i, j] > 0]]
            track[rows], score[rows] = tracked.track[refs], tracked.score[refs]
            recovered = ~high[rows] & (tracked.origin[refs] == Origin.VOUCHED)
            origin[rows[recovered]] = Origin.VOUCHED
    unmatched = high & (track == 0)
    track[unmatched] = max_id + 1 + np.arange(unmatched.sum())
    kept = Tracks(**found.columns(), track=track, origin=origin, accepted=track > 0)
    return replace(kept, score=score)[kept.accepted]


def _adjacent_keyframes(keyframes: Frames, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    before = np.searchsorted(keyframes.time, times, "right") - 1
    after = np.searchsorted(keyframes.time, times).clip(max=len(keyframes) - 1)
    return keyframes.time[before.clip(0)], keyframes.time[after]
