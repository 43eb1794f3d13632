"""A mixture over two halves of a vector, and what one half says of the other.

The components are Gaussians with heavy tails (Student's t). A detector often boxes half a body,
and plain Gaussians are pulled so wide by those that they learn nothing from a short recording.
"""

from dataclasses import dataclass
from functools import cached_property
from math import lgamma

import numpy as np

FIRST, SECOND = slice(0, 4), slice(4, 8)

_FREEDOM = 4.0
_LEAST_VARIANCE = 5e-4  # of the whole sample's
_PRIOR_POINTS = 2.0  # a small component leans towards the whole sample's shape


@dataclass(frozen=True)
class Mixture:
    """`weight`: (k,). `mean`: (k, d). `scatter`: (k, d, d)."""

    weight: np.ndarray
    mean: np.ndarray
    scatter: np.ndarray

    @staticmethod
    def of(points: np.ndarray, pulls: np.ndarray) -> "Mixture":
        """The M step. `pulls`: (k, n), how much each point counts for each component."""
        count = pulls.sum(axis=1) + 1e-9
        mean = pulls @ points / count[:, None]
        offsets = points - mean[:, None]
        summed = (offsets * pulls[..., None]).mT @ offsets
        whole = np.cov(points.T, aweights=pulls.sum(axis=0) + 1e-12, ddof=0)
        scatter = (summed + _PRIOR_POINTS * whole) / (count + _PRIOR_POINTS)[:, None, None]
        floor = np.diag(_LEAST_VARIANCE * whole.diagonal() + 0.01)
        return Mixture(count / count.sum(), mean, scatter + floor)

    def half(self, side: slice) -> "Mixture":
        return Mixture(self.weight, self.mean[:, side], self.scatter[:, side, side])

    def mirrored(self) -> "Mixture":
        """With the halves exchanged."""
        order = np.r_[SECOND, FIRST]
        return Mixture(self.weight, self.mean[:, order], self.scatter[:, order][:, :, order])

    @cached_property
    def _whitening(self) -> np.ndarray:
        return np.linalg.inv(np.linalg.cholesky(self.scatter))

    def distances(self, points: np.ndarray) -> np.ndarray:
        """Squared Mahalanobis distances, (k, n)."""
        white = self._whitening @ points.T
        white -= self._whitening @ self.mean[..., None]
        return np.einsum("kdn,kdn->kn", white, white)

    def explain(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The E step: each point's log density, less a constant per number, and its pulls."""
        power = (_FREEDOM + points.shape[1]) / 2
        heights = np.log(self.weight) + np.log(self._whitening.diagonal(0, 1, 2)).sum(axis=1)
        nearness = _FREEDOM / (_FREEDOM + self.distances(points))
        parts = np.exp(heights[:, None] + power * np.log(nearness))
        total = parts.sum(axis=0) + 1e-300
        density = np.log(total) + lgamma(power) - lgamma(_FREEDOM / 2)
        return density, parts * nearness * (2 * power / _FREEDOM / total)

    def expected(self, points: np.ndarray, given: slice, wanted: slice) -> np.ndarray:
        """The centre of the `wanted` half, for points of the `given` half."""
        slope = np.linalg.solve(self.scatter[:, given, given], self.scatter[:, given, wanted])
        means = self.mean[:, None, wanted] + (points - self.mean[:, None, given]) @ slope
        pulls = self.half(given).explain(points)[1] + 1e-300
        return np.einsum("kn,knd->nd", pulls / pulls.sum(axis=0), means)
