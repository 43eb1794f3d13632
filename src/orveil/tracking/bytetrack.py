"""ByteTrack: high scores start tracks, and tracks vouch for low scores. Runs either way in time."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from orveil.core import boxes
from orveil.core.tables import HIGH_SCORE, Detections, Links, Tracklets
from orveil.tracking import kalman


@dataclass(frozen=True)
class Rules:
    """`patience`: seconds that a track lives unseen; under half a chunk.

    `buffer` enlarges boxes before they are compared, as at five keyframes a second a thing can
    move by its own width. The overlaps are the least IoU for a match with a high or a low score.
    """

    patience: float
    buffer: float
    high_overlap: float
    low_overlap: float
    high_score: float = HIGH_SCORE


BODIES = Rules(patience=2.0, buffer=1.3, high_overlap=0.2, low_overlap=0.4)
HEADS = Rules(patience=1.2, buffer=3.0, high_overlap=0.15, low_overlap=0.3, high_score=0.35)


def follow(
    found: Detections, alive: Tracklets, rules: Rules, backward: bool = False
) -> tuple[Links, Tracklets]:
    """For each row of `found`, the detection before it on its track; and the tracks left alive.

    Passing those on with the next stretch of detections gives the same as one long pass.
    """
    to_frame, to_rank = np.full(len(found), Links.NONE), np.full(len(found), Links.NONE)
    for frame in np.unique(found.frame)[:: -1 if backward else 1]:
        rows = np.flatnonzero(found.frame == frame)
        now = found[rows]
        alive = alive[np.abs(now.time[0] - alive.time) <= rules.patience]
        state, covariance = kalman.predict(
            alive.state, alive.covariance, np.abs(now.time[0] - alive.time)
        )
        tracks, ranks = _match(kalman.box_of(state), now, rules)
        to_frame[rows[ranks]], to_rank[rows[ranks]] = alive.frame[tracks], alive.rank[tracks]
        updated = kalman.update(state[tracks], covariance[tracks], now.box[ranks])

        new = np.setdiff1d(np.flatnonzero(now.score >= rules.high_score), ranks)
        alive = Tracklets.join(
            [
                Tracklets(now.frame[ranks], now.time[ranks], ranks, *updated),
                Tracklets(now.frame[new], now.time[new], new, *kalman.start(now.box[new])),
                alive[np.setdiff1d(np.arange(len(alive)), tracks)],
            ]
        )
    return Links(found.frame, found.time, to_frame, to_rank), alive


def _match(predicted: np.ndarray, now: Detections, rules: Rules) -> tuple[np.ndarray, np.ndarray]:
    overlap = boxes.iou(boxes.grown(predicted, rules.buffer), boxes.grown(now.box, rules.buffer))
    high = now.score >= rules.high_score
    tracks, ranks = _assign(overlap * (high & (overlap >= rules.high_overlap)))
    overlap[tracks] = 0
    more_tracks, more_ranks = _assign(overlap * (~high & (overlap >= rules.low_overlap)))
    return np.concatenate([tracks, more_tracks]), np.concatenate([ranks, more_ranks])


def _assign(overlap: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = linear_sum_assignment(overlap, maximize=True)
    matched = overlap[rows, columns] > 0
    return rows[matched], columns[matched]
