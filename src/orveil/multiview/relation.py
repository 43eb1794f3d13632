"""Models one person's boxes in two cameras with Student's t mixtures, fitted by EM.

The components need heavy tails. A detector often boxes half a body, and such outliers stretch plain
Gaussians so wide that they learn nothing from a short recording.

The two boxes are stacked into one vector. A candidate's score is its pointwise mutual information:
how much likelier the boxes are together than apart. EM alternates between fitting the mixtures and
updating each candidate's probability.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from math import lgamma

import numpy as np
from scipy.special import softmax

from orveil.core import boxes
from orveil.core.tables import Detections
from orveil.multiview.candidates import CandidatePairs, Cells, kmeans, squared_distances

_FIRST_HALF, _SECOND_HALF = slice(0, 4), slice(4, 8)
_HALVES = (_FIRST_HALF, _SECOND_HALF)
_T_DOF = 4.0
_MIN_VARIANCE_SHARE = 5e-4  # of the whole sample's
_PRIOR_POINTS = 2.0  # a small component leans towards the whole sample's shape
_UNIT_PX = 100.0
_VISIBILITY_RANGE = (0.03, 0.9)  # anyone may be hidden, and anyone may turn up
_MIN_WEIGHT_SHARE = 2e-3
_MATCHES_PER_COMPONENT = 60
_SOFTMAX_SCALE = 1.0  # for each nat by which one mixture is better than another
_MAX_SQ_MAHALANOBIS = 10.0  # most boxes lie within this


@dataclass(frozen=True)
class Mixture:
    """A Student's t mixture, with `weight` (k,), `mean` (k, d) and `scatter` (k, d, d)."""

    weight: np.ndarray
    mean: np.ndarray
    scatter: np.ndarray

    @staticmethod
    def m_step(points: np.ndarray, resp: np.ndarray) -> "Mixture":
        """Fits a mixture to `resp`, (k, n): how much each point counts for each component."""
        count = resp.sum(axis=1) + 1e-9
        mean = resp @ points / count[:, None]
        offsets = points - mean[:, None]
        summed = (offsets * resp[..., None]).mT @ offsets
        whole = np.cov(points.T, aweights=resp.sum(axis=0) + 1e-12, ddof=0)
        scatter = (summed + _PRIOR_POINTS * whole) / (count + _PRIOR_POINTS)[:, None, None]
        floor = np.diag(_MIN_VARIANCE_SHARE * whole.diagonal() + 0.01)
        return Mixture(count / count.sum(), mean, scatter + floor)

    def marginal(self, side: slice) -> "Mixture":
        return Mixture(self.weight, self.mean[:, side], self.scatter[:, side, side])

    def swap_halves(self) -> "Mixture":
        order = np.r_[_SECOND_HALF, _FIRST_HALF]
        return Mixture(self.weight, self.mean[:, order], self.scatter[:, order][:, :, order])

    @cached_property
    def _whitening(self) -> np.ndarray:
        return np.linalg.inv(np.linalg.cholesky(self.scatter))

    def distances(self, points: np.ndarray) -> np.ndarray:
        """Returns squared Mahalanobis distances, (k, n)."""
        white = self._whitening @ points.T
        white -= self._whitening @ self.mean[..., None]
        return np.einsum("kdn,kdn->kn", white, white)

    def e_step(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns each point's log density, less a constant per dimension, and its `resp`."""
        power = (_T_DOF + points.shape[1]) / 2
        log_norms = np.log(self.weight) + np.log(self._whitening.diagonal(0, 1, 2)).sum(axis=1)
        nearness = _T_DOF / (_T_DOF + self.distances(points))
        parts = np.exp(log_norms[:, None] + power * np.log(nearness))
        total = parts.sum(axis=0) + 1e-300
        density = np.log(total) + lgamma(power) - lgamma(_T_DOF / 2)
        return density, parts * nearness * (2 * power / _T_DOF / total)

    def conditional_mean(self, points: np.ndarray, given: slice, wanted: slice) -> np.ndarray:
        """Returns the expected `wanted` half for points of the `given` half."""
        slope = np.linalg.solve(self.scatter[:, given, given], self.scatter[:, given, wanted])
        means = self.mean[:, None, wanted] + (points - self.mean[:, None, given]) @ slope
        resp = self.marginal(given).e_step(points)[1] + 1e-300
        return np.einsum("kn,knd->nd", resp / resp.sum(axis=0), means)


class BoxSpace(StrEnum):
    """A parametrization of a box as four numbers."""

    PLAIN = "plain"  # centre and size, which suits bodies cut off by a table or the frame
    DEPTH = "depth"  # divided by height: a whole body's place in the room, linear between cameras

    def from_boxes(self, box: np.ndarray) -> np.ndarray:
        plain = np.hstack([boxes.centres(box), boxes.sizes(box).clip(1)]).astype(float)
        return self._transform(plain)

    def to_boxes(self, points: np.ndarray) -> np.ndarray:
        plain = self._transform(np.column_stack([points[:, :3], points[:, 3].clip(1)]))
        return boxes.from_centres(plain[:, :2], plain[:, 2:].clip(1))

    def _transform(self, points: np.ndarray) -> np.ndarray:
        """Converts between the plain space and this one. It is its own inverse."""
        if self is BoxSpace.PLAIN:
            return points
        numerators = np.column_stack([points[:, :3], np.full(len(points), _UNIT_PX)])
        return numerators * _UNIT_PX / points[:, 3:]


MixtureSpec = Sequence[tuple[BoxSpace, int]]  # each mixture's space and maximum components


@dataclass(frozen=True)
class Relation:
    """Models one person's boxes in two cameras: side 0 is the first, and side 1 the second.

    `weights`: of the mixtures. `cell_visibility`: for each of a side's `cells`, the share of people
    there whom the other side sees too. `mean_matches`: the mean number of matches at an instant.
    """

    mixtures: list[tuple[BoxSpace, Mixture]]
    weights: np.ndarray
    cells: tuple[Cells, Cells]
    cell_visibility: tuple[np.ndarray, np.ndarray]
    mean_matches: float

    def swap_sides(self) -> "Relation":
        mixtures = [(space, mixture.swap_halves()) for space, mixture in self.mixtures]
        cells, visibility = self.cells[::-1], self.cell_visibility[::-1]
        return Relation(mixtures, self.weights, cells, visibility, self.mean_matches)

    def information(self, pair: CandidatePairs) -> np.ndarray:
        """Returns each candidate's pointwise mutual information, in nats."""
        return self.weights @ [_StackedBoxes(pair, s).e_step(g)[0] for s, g in self.mixtures]

    def prior(self, pair: CandidatePairs) -> np.ndarray:
        """Returns what to add to the information to get the log odds of a match."""
        shares = [self.visibility(side, rows.box) for side, rows in enumerate((pair.a, pair.b))]
        return _prior_log_odds(pair, shares, self.mean_matches)

    def visibility(self, side: int, box: np.ndarray) -> np.ndarray:
        return self.cells[side].soft_assign(box) @ self.cell_visibility[side]

    def project(self, side: int, box: np.ndarray) -> np.ndarray:
        """Predicts the other side's boxes for the people in these boxes."""
        given, wanted = _HALVES[side], _HALVES[1 - side]
        projected = [
            s.to_boxes(g.conditional_mean(s.from_boxes(box), given, wanted))
            for s, g in self.mixtures
        ]
        return np.average(projected, axis=0, weights=self.weights)

    def in_support(self, side: int, box: np.ndarray) -> np.ndarray:
        """Returns whether each box is like those that the relation was fitted to."""
        apart = [
            g.marginal(_HALVES[side]).distances(s.from_boxes(box)).min(axis=0)
            for s, g in self.mixtures
        ]
        return self.weights @ apart <= _MAX_SQ_MAHALANOBIS


@dataclass(frozen=True)
class RelationFit:
    """A relation, with each candidate's information and marginal probability under it."""

    relation: Relation
    pair: CandidatePairs
    information: np.ndarray
    marginals: np.ndarray

    @staticmethod
    def evaluate(relation: Relation, pair: CandidatePairs) -> "RelationFit":
        information = relation.information(pair)
        marginals = pair.marginals(information + relation.prior(pair))
        return RelationFit(relation, pair, information, marginals)

    def matches(self) -> tuple[Detections, Detections]:
        """Returns the likely matches, as aligned rows of the two cameras."""
        i, j = (rows[self.marginals > 0.5] for rows in self.pair.rows)
        return self.pair.a[i], self.pair.b[j]

    @property
    def gain(self) -> float:
        """The nats per box that could have a match, beyond what a random choice would give."""
        choices = np.sqrt(np.prod([np.bincount(rows)[rows] for rows in self.pair.rows], axis=0))
        nats = self.marginals @ (self.information.clip(max=8) - np.log(choices) / 2)
        return float(nats / max(min(len(self.pair.a), len(self.pair.b)), 1))


def fit_em(pair: CandidatePairs, weights: np.ndarray, spec: MixtureSpec, iters: int) -> RelationFit:
    """Fits a relation by EM, from an initial weight for each candidate."""
    stacks = [_StackedBoxes(pair, space) for space, _ in spec]
    rng = np.random.default_rng(0)
    resp = [s.init_clusters(weights, k, rng) for s, (_, k) in zip(stacks, spec, strict=True)]
    cells = pair.cells
    within = cells[0].soft_assign(pair.a.box), cells[1].soft_assign(pair.b.box)
    for _ in range(iters):
        used = weights >= _MIN_WEIGHT_SHARE * weights.max()
        mixtures = [
            Mixture.m_step(stack.points[used], r[:, used] * weights[used])
            for stack, r in zip(stacks, resp, strict=True)
        ]
        e_steps = [s.e_step(g) for s, g in zip(stacks, mixtures, strict=True)]
        scores = np.array([nats for nats, _ in e_steps])
        mix_weights = softmax(_SOFTMAX_SCALE * scores.clip(-10, 10) @ weights / weights.sum())
        information = mix_weights @ scores
        resp = [r for _, r in e_steps]
        first, second = map(_cell_visibility, within, pair.matched(weights))
        matches = max(weights.sum() / len(pair.instants), 0.1)
        prior = _prior_log_odds(pair, [within[0] @ first, within[1] @ second], matches)
        weights = pair.marginals(information + prior) + 1e-12
    fitted = [(space, mixture) for (space, _), mixture in zip(spec, mixtures, strict=True)]
    relation = Relation(fitted, mix_weights, cells, (first, second), matches)
    return RelationFit(relation, pair, information, weights)


def _cell_visibility(within: np.ndarray, matched: np.ndarray) -> np.ndarray:
    return (matched.clip(max=1) @ within + 1) / (within.sum(axis=0) + 2)


def _prior_log_odds(pair: CandidatePairs, shares: list[np.ndarray], matches: float) -> np.ndarray:
    a, b = (np.log(s.clip(*_VISIBILITY_RANGE) / (1 - s.clip(*_VISIBILITY_RANGE))) for s in shares)
    return a[pair.rows[0]] + b[pair.rows[1]] - np.log(matches)


class _StackedBoxes:
    """Each candidate's two boxes, stacked into one vector of a `BoxSpace`."""

    def __init__(self, pair: CandidatePairs, space: BoxSpace) -> None:
        self._rows = pair.rows
        self._halves = space.from_boxes(pair.a.box), space.from_boxes(pair.b.box)
        self.points = np.hstack([h[rows] for h, rows in zip(self._halves, pair.rows, strict=True)])

    def e_step(self, mixture: Mixture) -> tuple[np.ndarray, np.ndarray]:
        """Returns each candidate's information, and its responsibilities."""
        information, resp = mixture.e_step(self.points)
        for half, points, rows in zip(_HALVES, self._halves, self._rows, strict=True):
            information -= mixture.marginal(half).e_step(points)[0][rows]
        return information, resp

    def init_clusters(self, weights: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
        """Returns initial responsibilities: at most `k` clusters of the likely candidates."""
        count = int(np.clip(weights.sum() // _MATCHES_PER_COMPONENT, 1, k))
        likely = self.points[rng.choice(len(weights), 1000, p=weights / weights.sum())]
        scale = likely.std(axis=0) + 1e-6
        centres = kmeans(likely / scale, count, rng)
        return np.eye(len(centres))[:, squared_distances(self.points / scale, centres).argmin(1)]
