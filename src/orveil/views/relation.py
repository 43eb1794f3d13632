"""How one person's boxes in two cameras go together, learned from boxes alone.

The two boxes are stacked into one vector, which mixtures describe. A candidate's score
is its pointwise mutual information: how much likelier the boxes are together than apart. EM
alternates between the mixtures and the chance of each candidate.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy.special import softmax

from orveil.core import boxes
from orveil.core.tables import Detections
from orveil.views.candidates import Candidates
from orveil.views.cells import Cells, centres_among, squared_distances
from orveil.views.mixture import FIRST, SECOND, Mixture

_HALVES = (FIRST, SECOND)
_UNIT = 100.0  # px
_SEEN_RANGE = (0.03, 0.9)  # anyone may be hidden, and anyone may turn up
_NEGLIGIBLE = 2e-3
_MATCHES_PER_COMPONENT = 60
_DECISIVENESS = 1.0  # for each nat by which one mixture is better than another
_FAMILIAR = 10.0  # squared Mahalanobis distance, within which most boxes lie


class Space(StrEnum):
    """How a box is written as four numbers."""

    PLAIN = "plain"  # centre and size, which suits bodies cut off by a table or the frame
    DEPTH = "depth"  # over its height: a whole body's place in the room, so views differ linearly

    def of(self, box: np.ndarray) -> np.ndarray:
        plain = np.hstack([boxes.centres(box), boxes.sizes(box).clip(1)]).astype(float)
        return self._turned(plain)

    def box(self, points: np.ndarray) -> np.ndarray:
        plain = self._turned(np.column_stack([points[:, :3], points[:, 3].clip(1)]))
        return boxes.around(plain[:, :2], plain[:, 2:].clip(1))

    def _turned(self, points: np.ndarray) -> np.ndarray:
        """Its own inverse."""
        if self is Space.PLAIN:
            return points
        return np.column_stack([points[:, :3], np.full(len(points), _UNIT)]) * _UNIT / points[:, 3:]


Recipe = Sequence[tuple[Space, int]]  # each mixture's space, and its most components


@dataclass(frozen=True)
class Relation:
    """Side 0 is the first camera, and side 1 the second.

    `merits`: each mixture's part in the verdict. `seen`: for each of a side's `cells`, the share
    of people there whom the other side sees too. `crowd`: the mean number of matches at an instant.
    """

    mixtures: list[tuple[Space, Mixture]]
    merits: np.ndarray
    cells: tuple[Cells, Cells]
    seen: tuple[np.ndarray, np.ndarray]
    crowd: float

    def mirrored(self) -> "Relation":
        """With the sides exchanged."""
        mixtures = [(space, mixture.mirrored()) for space, mixture in self.mixtures]
        return Relation(mixtures, self.merits, self.cells[::-1], self.seen[::-1], self.crowd)

    def information(self, pair: Candidates) -> np.ndarray:
        """In nats, for each candidate."""
        return self.merits @ [_Stacked(pair, s).explained(g)[0] for s, g in self.mixtures]

    def prior(self, pair: Candidates) -> np.ndarray:
        """What to add to the information for the log odds of a match."""
        shares = [self.seen_too(side, rows.box) for side, rows in enumerate((pair.a, pair.b))]
        return _prior(pair, shares, self.crowd)

    def seen_too(self, side: int, box: np.ndarray) -> np.ndarray:
        return self.cells[side].shares(box) @ self.seen[side]

    def across(self, side: int, box: np.ndarray) -> np.ndarray:
        """Where the other side should see the people in these boxes."""
        given, wanted = _HALVES[side], _HALVES[1 - side]
        guesses = [s.box(g.expected(s.of(box), given, wanted)) for s, g in self.mixtures]
        return np.average(guesses, axis=0, weights=self.merits)

    def knows(self, side: int, box: np.ndarray) -> np.ndarray:
        """Whether boxes like these were among the matches that it learned from."""
        apart = [g.half(_HALVES[side]).distances(s.of(box)).min(axis=0) for s, g in self.mixtures]
        return self.merits @ apart <= _FAMILIAR


@dataclass(frozen=True)
class Fit:
    """A relation, with what it makes of each candidate."""

    relation: Relation
    pair: Candidates
    information: np.ndarray
    chances: np.ndarray

    @staticmethod
    def of(relation: Relation, pair: Candidates) -> "Fit":
        information = relation.information(pair)
        return Fit(relation, pair, information, pair.chances(information + relation.prior(pair)))

    def matches(self) -> tuple[Detections, Detections]:
        """The likely ones: a row in each camera for each."""
        i, j = (rows[self.chances > 0.5] for rows in self.pair.rows)
        return self.pair.a[i], self.pair.b[j]

    @property
    def gain(self) -> float:
        """Nats for each box that could have a match, beyond what picking any would give."""
        choices = np.sqrt(np.prod([np.bincount(rows)[rows] for rows in self.pair.rows], axis=0))
        nats = self.chances @ (self.information.clip(max=8) - np.log(choices) / 2)
        return float(nats / max(min(len(self.pair.a), len(self.pair.b)), 1))


def learned(pair: Candidates, weights: np.ndarray, recipe: Recipe, rounds: int) -> Fit:
    """By EM, from a first weight for each candidate."""
    stacks = [_Stacked(pair, space) for space, _ in recipe]
    rng = np.random.default_rng(0)
    pulls = [s.split(weights, most, rng) for s, (_, most) in zip(stacks, recipe, strict=True)]
    cells = pair.cells
    within = cells[0].shares(pair.a.box), cells[1].shares(pair.b.box)
    for _ in range(rounds):
        used = weights >= _NEGLIGIBLE * weights.max()
        mixtures = [
            Mixture.of(stack.points[used], pull[:, used] * weights[used])
            for stack, pull in zip(stacks, pulls, strict=True)
        ]
        explained = [s.explained(g) for s, g in zip(stacks, mixtures, strict=True)]
        opinions = np.array([nats for nats, _ in explained])
        merits = softmax(_DECISIVENESS * opinions.clip(-10, 10) @ weights / weights.sum())
        information = merits @ opinions
        pulls = [pull for _, pull in explained]
        first, second = map(_seen, within, pair.matched(weights))
        crowd = max(weights.sum() / len(pair.instants), 0.1)
        prior = _prior(pair, [within[0] @ first, within[1] @ second], crowd)
        weights = pair.chances(information + prior) + 1e-12
    spaces = [space for space, _ in recipe]
    relation = Relation(
        list(zip(spaces, mixtures, strict=True)), merits, cells, (first, second), crowd
    )
    return Fit(relation, pair, information, weights)


def _seen(within: np.ndarray, matched: np.ndarray) -> np.ndarray:
    return (matched.clip(max=1) @ within + 1) / (within.sum(axis=0) + 2)


def _prior(pair: Candidates, seen: list[np.ndarray], crowd: float) -> np.ndarray:
    a, b = (np.log(s.clip(*_SEEN_RANGE) / (1 - s.clip(*_SEEN_RANGE))) for s in seen)
    return a[pair.rows[0]] + b[pair.rows[1]] - np.log(crowd)


class _Stacked:
    """The candidates as vectors of one space."""

    def __init__(self, pair: Candidates, space: Space) -> None:
        self._rows = pair.rows
        self._halves = space.of(pair.a.box), space.of(pair.b.box)
        self.points = np.hstack([h[rows] for h, rows in zip(self._halves, pair.rows, strict=True)])

    def explained(self, mixture: Mixture) -> tuple[np.ndarray, np.ndarray]:
        """Each candidate's information, and its pulls on the components."""
        together, pulls = mixture.explain(self.points)
        for half, points, rows in zip(_HALVES, self._halves, self._rows, strict=True):
            together -= mixture.half(half).explain(points)[0][rows]
        return together, pulls

    def split(self, weights: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
        """First pulls: clusters of the likely candidates."""
        count = int(np.clip(weights.sum() // _MATCHES_PER_COMPONENT, 1, most))
        likely = self.points[rng.choice(len(weights), 1000, p=weights / weights.sum())]
        scale = likely.std(axis=0) + 1e-6
        centres = centres_among(likely / scale, count, rng)
        return np.eye(len(centres))[:, squared_distances(self.points / scale, centres).argmin(1)]
