"""ByteTrack: high scores start tracks, and tracks vouch for low scores. Runs either way in time."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from orveil.core import boxes
from orveil.core.tables import COVERED_HEAD, HIGH_SCORE, Detections, Links, Tracklets, rows_by
from orveil.tracking import kalman


@dataclass(frozen=True)
class Rules:
    """`patience`: seconds that a track lives unseen; under half a chunk, and for heads
    enough to bridge one missed keyframe of a still picture.

    `buffer` enlarges boxes before they are compared, as at five keyframes a second a thing can
    move by its own width. A track and a high score that are left over try again with
    `wide_buffer`, for `wide_patience` seconds. The overlaps are the least IoU for a match.
    """

    patience: float
    buffer: float
    wide_patience: float
    wide_buffer: float
    high_overlap: float
    low_overlap: float
    high_score: float


BODIES = Rules(
    patience=2.0,
    buffer=1.3,
    wide_patience=2.0,
    wide_buffer=2.5,
    high_overlap=0.2,
    low_overlap=0.4,
    high_score=HIGH_SCORE,
)
HEADS = Rules(
    patience=2.2,
    buffer=2.0,
    wide_patience=1.1,
    wide_buffer=3.2,
    high_overlap=0.2,
    low_overlap=0.25,
    high_score=COVERED_HEAD,
)


def follow(
    found: Detections, alive: Tracklets, rules: Rules, backward: bool = False
) -> tuple[Links, Tracklets]:
    """For each row of `found`, the detection before it on its track; and the tracks left alive.

    Passing those on with the next stretch of detections gives the same as one long pass.
    """
    to_frame, to_rank = np.full(len(found), Links.NONE), np.full(len(found), Links.NONE)
    for _, rows in list(rows_by(found.frame))[:: -1 if backward else 1]:
        now = found[rows]
        alive = alive[np.abs(now.time[0] - alive.time) <= rules.patience]
        unseen = np.abs(now.time[0] - alive.time)
        state, covariance = kalman.predict(alive.state, alive.covariance, unseen)
        tracks, ranks = _match(kalman.box_of(state), unseen, now, rules)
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


def _match(
    predicted: np.ndarray, unseen: np.ndarray, now: Detections, rules: Rules
) -> tuple[np.ndarray, np.ndarray]:
    high = now.score >= rules.high_score
    rounds = (
        (rules.buffer, rules.high_overlap, high),
        (rules.buffer, rules.low_overlap, ~high),
        (rules.wide_buffer, rules.high_overlap, high & (unseen[:, None] <= rules.wide_patience)),
    )
    tracks = ranks = np.empty(0, np.intp)
    for buffer, least, allowed in rounds:
        overlap = boxes.iou(boxes.grown(predicted, buffer), boxes.grown(now.box, buffer))
        overlap *= allowed & (overlap >= least)
        overlap[tracks] = overlap[:, ranks] = 0
        rows, columns = linear_sum_assignment(overlap, maximize=True)
        matched = overlap[rows, columns] > 0
        tracks, ranks = np.append(tracks, rows[matched]), np.append(ranks, columns[matched])
    return tracks, ranks
