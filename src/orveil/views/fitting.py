"""Learns a relation from nothing, and tells a true one from one that only fits its sample."""

import numpy as np

from orveil.core import boxes
from orveil.views import coincidence
from orveil.views.candidates import Candidates
from orveil.views.cells import Cells
from orveil.views.relation import Fit, Recipe, Relation, Space, learned
from orveil.views.sampling import Sample

LEAST_INSTANTS = 40
WRONG_DELAY = 3.0  # seconds

_ROUGH: Recipe = ((Space.PLAIN, 2), (Space.DEPTH, 2))
_FINE: Recipe = ((Space.PLAIN, 8), (Space.DEPTH, 8), (Space.PLAIN, 5), (Space.DEPTH, 4))
# Sharp hints find a small overlap in a crowd, and soft ones mislead less when footage is short.
_STARTS = ((Space.PLAIN, 0.5), (Space.DEPTH, 0.5), (Space.DEPTH, 1.0))
_MOST_ROUGH, _MOST_FINE = 12_000, 25_000  # candidates
_LEAST_MATCHES = 120  # one person who walks a straight line goes with any other
_WRONG_DELAYS = (-WRONG_DELAY, WRONG_DELAY)
_LEAST_CONTRAST, _LUCK = 0.35, 16.0  # nats: unrelated cameras reach 0.5 in 45 instants
_LEAST_OVERLAP = 0.35  # a vaguer relation is of no use, as with a camera that sways


def cells_of(pair: Candidates) -> tuple[Cells, Cells]:
    return Cells.of(pair.a.box, coincidence.CELLS), Cells.of(pair.b.box, coincidence.CELLS)


def rough(pair: Candidates, covered: np.ndarray) -> Fit:
    """From no knowledge. A single component comes first, since it cannot fit chance."""
    cells = cells_of(pair)
    agreeing = coincidence.agreement(pair, cells, covered)
    pair = _thinned(pair, _MOST_ROUGH)
    hints = coincidence.hints(pair, cells, agreeing)
    starts = [learned(pair, hints**power, [(space, 1)], 14) for space, power in _STARTS]
    return learned(pair, max(starts, key=lambda fit: fit.gain).chances, _ROUGH, 6)


def adjusted(relation: Relation, pair: Candidates) -> Fit:
    """A rough fit to other instants, or to the same ones at another delay."""
    pair = _thinned(pair, _MOST_ROUGH)
    return learned(pair, Fit.of(relation, pair).chances + 1e-12, _ROUGH, 3)


def fine(relation: Relation, pair: Candidates) -> Relation:
    pair = _thinned(pair, _MOST_FINE)
    fit = learned(pair, Fit.of(relation, pair).chances + 1e-12, _ROUGH, 4)
    return learned(pair, fit.chances, _FINE, 8).relation


def _thinned(pair: Candidates, most: int) -> Candidates:
    return pair.only(pair.instants[:: len(pair) // most + 1])


def proved(sample: Sample, instants: np.ndarray) -> Relation | None:
    """What one half teaches must hold in the other, and fail there if the clocks are set wrong.

    Mere fit proves nothing: a mixture can learn a few paths by heart, or who stands where.
    """
    fit = _rough_at(sample, instants)
    if fit.chances.sum() < _LEAST_MATCHES or _overlap(fit) < _LEAST_OVERLAP:
        return None
    halves = np.array_split(instants, 2)
    contrasts = [
        _contrast(_rough_at(sample, taught).relation, sample, tested)
        for taught, tested in (halves, halves[::-1])
    ]
    return fit.relation if np.mean(contrasts) >= _LEAST_CONTRAST + _LUCK / len(instants) else None


def _rough_at(sample: Sample, instants: np.ndarray) -> Fit:
    covered = sample.covered()
    within = covered[(covered >= instants[0]) & (covered <= instants[-1])]
    return rough(sample.paired().only(instants), within)


def _contrast(relation: Relation, sample: Sample, instants: np.ndarray) -> float:
    right, *wrong = (
        Fit.of(relation, _thinned(sample.paired(delay).only(instants), _MOST_ROUGH)).gain
        for delay in (0.0, *_WRONG_DELAYS)
    )
    return right - max(float(np.mean(wrong)), 0)


def _overlap(fit: Fit) -> float:
    """The median IoU of the matches with where they are expected."""
    a, b = fit.matches()
    overlaps = boxes.paired_iou(fit.relation.across(0, a.box), b.box)
    return float(np.median(overlaps)) if len(overlaps) else 0.0
