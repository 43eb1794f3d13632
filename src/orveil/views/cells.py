"""Divides a camera's picture into the places where people tend to be."""

from dataclasses import dataclass

import numpy as np

from orveil.core import boxes

_ROUNDS = 8
_MOST_POINTS = 2000
_WEIGHTS = (1.0, 0.5, 0.7)  # of x, y and size: the last two both tell how far off someone is


def centres_among(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """K-means from a random start. Unlike SciPy's, it takes any number of equal points."""
    points = rng.permutation(points)[:_MOST_POINTS]
    centres = points[:count]
    for _ in range(_ROUNDS):
        members = np.eye(len(centres))[squared_distances(points, centres).argmin(axis=1)]
        members = members[:, members.any(axis=0)]
        centres = members.T @ points / members.sum(axis=0)[:, None]
    return centres


def squared_distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return (points**2).sum(axis=1)[:, None] - 2 * points @ centres.T + (centres**2).sum(axis=1)


@dataclass(frozen=True)
class Cells:
    """`scale` turns a box's centre and log height into units in which a cell's blur is 1."""

    scale: np.ndarray
    centres: np.ndarray

    @staticmethod
    def of(box: np.ndarray, count: int) -> "Cells":
        places = _places(box)
        scale = _WEIGHTS / (places.std(axis=0) + 0.02)
        centres = centres_among(places * scale, count, np.random.default_rng(0))
        distances = np.sort(squared_distances(places * scale, centres), axis=1)
        blur = max(np.median(distances[:, :2].max(axis=1)), 0.01) ** 0.5
        return Cells(scale / blur, centres / blur)

    def shares(self, box: np.ndarray) -> np.ndarray:
        """(n, cells): how much each box lies in each cell."""
        distances = squared_distances(_places(box) * self.scale, self.centres)
        nearness = np.exp(distances.min(axis=1, keepdims=True) - distances)
        return nearness / nearness.sum(axis=1, keepdims=True)


def _places(box: np.ndarray) -> np.ndarray:
    return np.column_stack([boxes.centres(box), np.log(boxes.sizes(box)[:, 1].clip(1))])
