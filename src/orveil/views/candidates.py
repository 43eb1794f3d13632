"""The possible matches between two cameras, and how likely each is given its rivals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from orveil.core.instants import equal_pairs
from orveil.core.tables import Detections
from orveil.views.cells import Cells

_ROUNDS = 6
_CELLS = 24
_LOG_LIMIT = 25.0


@dataclass(frozen=True)
class Candidates:
    """Every box of `a` with every box of `b` at the same instant, which `frame` numbers."""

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
        """Those at which both cameras see someone."""
        return np.unique(self.instant)

    @cached_property
    def cells(self) -> tuple[Cells, Cells]:
        return Cells.of(self.a.box, _CELLS), Cells.of(self.b.box, _CELLS)

    def only(self, instants: np.ndarray) -> "Candidates":
        return Candidates(*(side[np.isin(side.frame, instants)] for side in (self.a, self.b)))

    def chances(self, log_odds: np.ndarray) -> np.ndarray:
        """That each candidate is true, given its odds against both boxes having no match.

        A box has at most one match. Belief propagation finds these in a few rounds.
        """
        (i, j), odds = self.rows, np.exp(log_odds.clip(-_LOG_LIMIT, _LOG_LIMIT), dtype=float)
        claim = odds
        for _ in range(_ROUNDS):
            offer = odds / (1 + np.bincount(i, claim)[i] - claim)
            claim = odds / (1 + np.bincount(j, offer)[j] - offer)
        return claim / (1 + np.bincount(i, claim)[i])

    def matched(self, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each box of `a`, and of `b`, the chance that it has a match."""
        i, j = self.rows
        return np.bincount(i, chances, len(self.a)), np.bincount(j, chances, len(self.b))
