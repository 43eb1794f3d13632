"""ByteTrack with a constant-velocity Kalman filter, run forward or backward in time.

A state is (2, 4): the value and the rate of centre x, centre y, width and height. The four move
independently with equal noise, so one (2, 2) covariance, in units of the box's size, serves all.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from orveil.core import boxes
from orveil.core.tables import COVER_SCORE, HIGH_SCORE, Detections, Links, Tracklets, rows_by

_MEASUREMENT_NOISE = 0.05**2
_ACCELERATION_NOISE = 0.4**2  # per second cubed
_INITIAL_RATE_NOISE = 0.7**2
_MOMENTUM_SECONDS = 1.2  # how long a motion is trusted: people in a room soon stop or turn


def _to_cxcywh(box: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes.centres(box), boxes.sizes(box)], axis=-1)


def _state_to_box(state: np.ndarray) -> np.ndarray:
    return boxes.from_centres(state[:, 0, :2], np.maximum(state[:, 0, 2:], 1))


def _kalman_init(box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    state = np.stack([_to_cxcywh(box), np.zeros_like(box)], axis=1)
    return state, np.tile(np.diag([_MEASUREMENT_NOISE, _INITIAL_RATE_NOISE]), (len(box), 1, 1))


def _kalman_predict(
    state: np.ndarray, covariance: np.ndarray, seconds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Predicts each state `seconds` later. Rates are per second in the direction of the pass."""
    motion = np.tile(np.eye(2), (len(state), 1, 1))
    motion[:, 0, 1] = _MOMENTUM_SECONDS * (1 - np.exp(-seconds / _MOMENTUM_SECONDS))
    noise = np.array([[seconds**3 / 3, seconds**2 / 2], [seconds**2 / 2, seconds]]).T
    return motion @ state, motion @ covariance @ motion.mT + noise * _ACCELERATION_NOISE


def _kalman_update(
    state: np.ndarray, covariance: np.ndarray, box: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    gain = covariance[:, :, :1] / (covariance[:, :1, :1] + _MEASUREMENT_NOISE)
    state = state + gain * (_to_cxcywh(box)[:, None] - state[:, :1])
    # A box jumps in size when a body is half hidden, and that must not go on as a trend.
    state[:, 1, 2:] *= 0.3
    return state, covariance - gain @ covariance[:, :1]


@dataclass(frozen=True)
class TrackerConfig:
    """The thresholds of ByteTrack. `high_iou` and `low_iou` are the least IoU for a match.

    `max_age`: seconds that a track lives unmatched. It is under half a chunk, and for heads enough
    to bridge one missed keyframe of a still picture. `buffer` enlarges boxes before matching, as at
    five keyframes a second a box can move by its own width. Unmatched tracks up to `wide_max_age`
    old and unmatched high scores try again with `wide_buffer`.
    """

    max_age: float
    buffer: float
    wide_max_age: float
    wide_buffer: float
    high_iou: float
    low_iou: float
    high_score: float


BODIES = TrackerConfig(
    max_age=2.0,
    buffer=1.3,
    wide_max_age=2.0,
    wide_buffer=2.5,
    high_iou=0.2,
    low_iou=0.4,
    high_score=HIGH_SCORE,
)
HEADS = TrackerConfig(
    max_age=2.2,
    buffer=2.0,
    wide_max_age=1.1,
    wide_buffer=3.2,
    high_iou=0.2,
    low_iou=0.25,
    high_score=COVER_SCORE,
)


def run_pass(
    found: Detections, alive: Tracklets, cfg: TrackerConfig, backward: bool = False
) -> tuple[Links, Tracklets]:
    """Links each detection to its predecessor on its track, and returns the tracks still alive.

    Passing those on with the next chunk of detections gives the same result as one long pass.
    """
    to_frame, to_rank = np.full(len(found), Links.NONE), np.full(len(found), Links.NONE)
    for _, rows in list(rows_by(found.frame))[:: -1 if backward else 1]:
        now = found[rows]
        alive = alive[np.abs(now.time[0] - alive.time) <= cfg.max_age]
        age = np.abs(now.time[0] - alive.time)
        state, covariance = _kalman_predict(alive.state, alive.covariance, age)
        tracks, ranks = _match(_state_to_box(state), age, now, cfg)
        to_frame[rows[ranks]], to_rank[rows[ranks]] = alive.frame[tracks], alive.rank[tracks]
        updated = _kalman_update(state[tracks], covariance[tracks], now.box[ranks])

        new = np.setdiff1d(np.flatnonzero(now.score >= cfg.high_score), ranks)
        continued = Tracklets(now.frame[ranks], now.time[ranks], ranks, *updated)
        started = Tracklets(now.frame[new], now.time[new], new, *_kalman_init(now.box[new]))
        unmatched = alive[np.setdiff1d(np.arange(len(alive)), tracks)]
        alive = Tracklets.join([continued, started, unmatched])
    return Links(found.frame, found.time, to_frame, to_rank), alive


def _match(
    predicted: np.ndarray, age: np.ndarray, now: Detections, cfg: TrackerConfig
) -> tuple[np.ndarray, np.ndarray]:
    high = now.score >= cfg.high_score
    rounds = (
        (cfg.buffer, cfg.high_iou, high),
        (cfg.buffer, cfg.low_iou, ~high),
        (cfg.wide_buffer, cfg.high_iou, high & (age[:, None] <= cfg.wide_max_age)),
    )
    tracks = ranks = np.empty(0, np.intp)
    for buffer, min_iou, allowed in rounds:
        overlap = boxes.iou(boxes.scale(predicted, buffer), boxes.scale(now.box, buffer))
        overlap *= allowed & (overlap >= min_iou)
        overlap[tracks] = overlap[:, ranks] = 0
        rows, columns = linear_sum_assignment(overlap, maximize=True)
        matched = overlap[rows, columns] > 0
        tracks, ranks = np.append(tracks, rows[matched]), np.append(ranks, columns[matched])
    return tracks, ranks
