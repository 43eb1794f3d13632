"""Hands what is known at keyframes on to a detector's boxes in all frames."""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from orveil.core import boxes
from orveil.core.instants import Watched
from orveil.core.tables import HIGH_SCORE, Detections, Frames, Origin, People, Tracks, rows_by

_SURE_OVERLAP, _WEAK_OVERLAP = 0.2, 0.5  # IoU


def inherited(found: Detections, people: People, keyframes: Frames, highest: int) -> Tracks:
    """The boxes that are someone's, with that person's id as `track`.

    A high score that is nobody's is kept too, under a new id above `highest`.
    """
    known = Watched(people.by_person(), keyframes)
    frames, first = np.unique(found.frame, return_index=True)
    high = found.score >= HIGH_SCORE
    track, score = np.zeros(len(found), np.int64), found.score.copy()
    origin = np.where(high, Origin.DETECTED, Origin.WEAK)
    times, mine_at = found.time[first], dict(rows_by(found.frame))
    # Who comes or goes is in only one of the two keyframes beside a frame.
    for choice, beside in enumerate((times, *_keyframes_beside(keyframes, times))):
        sightings = known.at(beside)
        theirs_at = dict(rows_by(frames[sightings.frame]))
        for frame in np.unique(found.frame[(track == 0) & (high | (choice == 0))]).tolist():
            rows, theirs = mine_at[frame], theirs_at.get(frame, np.empty(0, int))
            theirs = theirs[~(sightings.track[theirs, None] == track[rows]).any(axis=1)]
            rows = rows[track[rows] == 0]
            overlap = boxes.iou(found.box[rows], sightings.box[theirs])
            overlap *= overlap >= np.where(high[rows], _SURE_OVERLAP, _WEAK_OVERLAP)[:, None]
            i, j = linear_sum_assignment(overlap * (1 + 0.01 * score[rows, None]), maximize=True)
            rows, theirs = rows[i[overlap[i, j] > 0]], theirs[j[overlap[i, j] > 0]]
            track[rows], score[rows] = sightings.track[theirs], sightings.score[theirs]
            origin[rows[~high[rows] & (sightings.origin[theirs] == Origin.VOUCHED)]] = (
                Origin.VOUCHED
            )
    strangers = high & (track == 0)
    track[strangers] = highest + 1 + np.arange(strangers.sum())
    kept = Tracks(**found.columns(), track=track, origin=origin, accepted=track > 0)
    return replace(kept, score=score)[kept.accepted]


def _keyframes_beside(keyframes: Frames, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    before = np.searchsorted(keyframes.time, times, "right") - 1
    after = np.searchsorted(keyframes.time, times).clip(max=len(keyframes) - 1)
    return keyframes.time[before.clip(0)], keyframes.time[after]
