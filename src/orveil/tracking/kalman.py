"""A constant-velocity Kalman filter for boxes, stepped by seconds since keyframes are uneven.

A state is (2, 4): the value and the rate of centre x, centre y, width and height. The four move
independently with equal noise, so one (2, 2) covariance, in units of the box's size, serves all.
"""

import numpy as np

from orveil.core import boxes

_MEASUREMENT_NOISE = 0.05**2
_ACCELERATION_NOISE = 0.4**2  # per second cubed
_FIRST_RATE_NOISE = 0.7**2
_MOMENTUM = 1.2  # seconds that a motion is trusted to last: people in a room soon stop or turn


def _measured(box: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes.centres(box), boxes.sizes(box)], axis=-1)


def box_of(state: np.ndarray) -> np.ndarray:
    return boxes.around(state[:, 0, :2], np.maximum(state[:, 0, 2:], 1))


def start(box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    state = np.stack([_measured(box), np.zeros_like(box)], axis=1)
    return state, np.tile(np.diag([_MEASUREMENT_NOISE, _FIRST_RATE_NOISE]), (len(box), 1, 1))


def predict(
    state: np.ndarray, covariance: np.ndarray, seconds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each state `seconds` later. A rate is per second of the pass, whichever way that runs."""
    motion = np.tile(np.eye(2), (len(state), 1, 1))
    motion[:, 0, 1] = _MOMENTUM * (1 - np.exp(-seconds / _MOMENTUM))
    noise = np.array([[seconds**3 / 3, seconds**2 / 2], [seconds**2 / 2, seconds]]).T
    return motion @ state, motion @ covariance @ motion.mT + noise * _ACCELERATION_NOISE


def update(
    state: np.ndarray, covariance: np.ndarray, box: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    gain = covariance[:, :, :1] / (covariance[:, :1, :1] + _MEASUREMENT_NOISE)
    state = state + gain * (_measured(box)[:, None] - state[:, :1])
    # A box jumps in size when a body is half hidden, and that must not go on as a trend.
    state[:, 1, 2:] *= 0.3
    return state, covariance - gain @ covariance[:, :1]
