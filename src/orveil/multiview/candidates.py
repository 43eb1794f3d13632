"""Candidate matches between two cameras' boxes, and their marginal probabilities."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from orveil.core import boxes
from orveil.core.interpolation import equal_pairs
from orveil.core.tables import Detections

_KMEANS_ROUNDS = 8
_MAX_KMEANS_POINTS = 2000
_FEATURE_WEIGHTS = (1.0, 0.5, 0.7)  # of x, y and size: the last two both reflect distance
_BELIEF_ROUNDS = 6
_CELL_COUNT = 24
_MAX_LOG_ODDS = 25.0


def kmeans(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Returns k-means centres from a random start. Unlike SciPy's, it accepts repeated points."""
    points = rng.permutation(points)[:_MAX_KMEANS_POINTS]
    centres = points[:count]
    for _ in range(_KMEANS_ROUNDS):
        members = np.eye(len(centres))[squared_distances(points, centres).argmin(axis=1)]
        members = members[:, members.any(axis=0)]
        centres = members.T @ points / members.sum(axis=0)[:, None]
    return centres


def squared_distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return (points**2).sum(axis=1)[:, None] - 2 * points @ centres.T + (centres**2).sum(axis=1)


@dataclass(frozen=True)
class Cells:
    """Soft clusters of boxes by centre and log height. `scale` makes a cell's bandwidth 1."""

    scale: np.ndarray
    centres: np.ndarray

    @staticmethod
    def fit(box: np.ndarray, count: int) -> "Cells":
        features = _box_features(box)
        scale = _FEATURE_WEIGHTS / (features.std(axis=0) + 0.02)
        centres = kmeans(features * scale, count, np.random.default_rng(0))
        distances = np.sort(squared_distances(features * scale, centres), axis=1)
        bandwidth = max(np.median(distances[:, :2].max(axis=1)), 0.01) ** 0.5
        return Cells(scale / bandwidth, centres / bandwidth)

    def soft_assign(self, box: np.ndarray) -> np.ndarray:
        """Returns each box's membership of each cell, (n, cells)."""
        distances = squared_distances(_box_features(box) * self.scale, self.centres)
        nearness = np.exp(distances.min(axis=1, keepdims=True) - distances)
        return nearness / nearness.sum(axis=1, keepdims=True)


def _box_features(box: np.ndarray) -> np.ndarray:
    return np.column_stack([boxes.centres(box), np.log(boxes.sizes(box)[:, 1].clip(1))])


@dataclass(frozen=True)
class CandidatePairs:
    """Pairs every box of `a` with every box of `b` at the same instant, which `frame` numbers."""

    a: Detections
    b: Detections

    @cached_property
    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        """For each candidate, its row in `a` and its row in `b`."""
        return equal_pairs(self.a.frame, self.b.frame)

    def __len__(self) -> int:
        return len(self.rows[0])

    @cached_property
    def instant(self) -> np.ndarray:
        return self.a.frame[self.rows[0]]

    @cached_property
    def instants(self) -> np.ndarray:
        """The instants at which both cameras see someone."""
        return np.unique(self.instant)

    @cached_property
    def cells(self) -> tuple[Cells, Cells]:
        return Cells.fit(self.a.box, _CELL_COUNT), Cells.fit(self.b.box, _CELL_COUNT)

    def at_instants(self, instants: np.ndarray) -> "CandidatePairs":
        return CandidatePairs(*(side[np.isin(side.frame, instants)] for side in (self.a, self.b)))

    def marginals(self, log_odds: np.ndarray) -> np.ndarray:
        """Returns each candidate's probability, given its odds against both boxes being unmatched.

        A box has at most one match. Belief propagation finds the marginals in a few rounds.
        """
        (i, j), odds = self.rows, np.exp(log_odds.clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS), dtype=float)
        claim = odds
        for _ in range(_BELIEF_ROUNDS):
            offer = odds / (1 + np.bincount(i, claim)[i] - claim)
            claim = odds / (1 + np.bincount(j, offer)[j] - offer)
        return claim / (1 + np.bincount(i, claim)[i])

    def matched(self, marginals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the probability of having a match for each box of `a`, and of `b`."""
        i, j = self.rows
        return np.bincount(i, marginals, len(self.a)), np.bincount(j, marginals, len(self.b))
