"""Fits a relation between two cameras without labels, and cross-validates it.

When a person steps into a cell of the first camera, the count also rises in a matching cell of the
second. Everybody else moves independently, so over many instants only that pair of counts agrees.
"""

import numpy as np

from orveil.core import boxes
from orveil.core.tables import Detections
from orveil.multiview.candidates import CandidatePairs, Cells
from orveil.multiview.pair_sampling import PairSample
from orveil.multiview.relation import BoxSpace, MixtureSpec, Relation, RelationFit, fit_em

MIN_INSTANTS = 40
CONTROL_OFFSET = 3.0  # seconds by which validation sets the clocks wrong
_CELL_COUNT = 32
_CHANGE_INSTANTS = 3  # over which a count is differenced: people standing still tell nothing
_COARSE_SPEC: MixtureSpec = ((BoxSpace.PLAIN, 2), (BoxSpace.DEPTH, 2))
_FINE_SPEC: MixtureSpec = (
    (BoxSpace.PLAIN, 8),
    (BoxSpace.DEPTH, 8),
    (BoxSpace.PLAIN, 5),
    (BoxSpace.DEPTH, 4),
)
# Sharp weights find a small overlap in a crowd, and soft ones mislead less when footage is short.
_EM_STARTS = ((BoxSpace.PLAIN, 0.5), (BoxSpace.DEPTH, 0.5), (BoxSpace.DEPTH, 1.0))
_MAX_COARSE_PAIRS, _MAX_FINE_PAIRS = 12_000, 25_000
_MIN_MATCHES = 120  # one person who walks a straight line goes with any other
_CONTROL_OFFSETS = (-CONTROL_OFFSET, CONTROL_OFFSET)
_MIN_CONTRAST_NATS, _CHANCE_NATS = 0.35, 16.0  # unrelated cameras reach 0.5 nats in 45 instants
_MIN_MEDIAN_IOU = 0.35  # a vaguer relation is of no use, as with a camera that sways


def correlate_cells(
    pair: CandidatePairs, cells: tuple[Cells, Cells], instants: np.ndarray
) -> np.ndarray:
    """Scores how strongly the counts correlate, for each cell of one camera and of the other."""
    a, b = (_count_changes(*side, instants) for side in zip((pair.a, pair.b), cells, strict=True))
    return ((a.T @ b).clip(0) / max(len(a), 1) ** 0.5) ** 3


def _initial_weights(
    pair: CandidatePairs, cells: tuple[Cells, Cells], correlation: np.ndarray
) -> np.ndarray:
    i, j = pair.rows
    a, b = cells[0].soft_assign(pair.a.box), cells[1].soft_assign(pair.b.box)
    weights = np.einsum("nc,nc->n", (a @ correlation)[i], b[j])
    return (weights + 1e-12) / (weights.max() + 1e-12)


def _count_changes(rows: Detections, cells: Cells, instants: np.ndarray) -> np.ndarray:
    counts = np.zeros((max(instants.max(initial=0), rows.frame.max(initial=0)) + 1, _CELL_COUNT))
    np.add.at(counts[:, : len(cells.centres)], rows.frame, cells.soft_assign(rows.box))
    counts = counts[instants, : len(cells.centres)]
    changes = counts[_CHANGE_INSTANTS:] - counts[:-_CHANGE_INSTANTS]
    return changes / (np.sqrt((changes**2).sum(axis=0) / max(len(changes), 1)) + 0.02)


def fit_cells(pair: CandidatePairs) -> tuple[Cells, Cells]:
    return Cells.fit(pair.a.box, _CELL_COUNT), Cells.fit(pair.b.box, _CELL_COUNT)


def fit_coarse(pair: CandidatePairs, shared: np.ndarray) -> RelationFit:
    """Fits a relation from scratch. It starts with one component, which cannot overfit."""
    cells = fit_cells(pair)
    correlation = correlate_cells(pair, cells, shared)
    pair = _subsample(pair, _MAX_COARSE_PAIRS)
    weights = _initial_weights(pair, cells, correlation)
    starts = [fit_em(pair, weights**power, [(space, 1)], 14) for space, power in _EM_STARTS]
    return fit_em(pair, max(starts, key=lambda fit: fit.gain).marginals, _COARSE_SPEC, 6)


def refit(relation: Relation, pair: CandidatePairs) -> RelationFit:
    """Roughly refits a relation to other instants, or to the same ones at another delay."""
    pair = _subsample(pair, _MAX_COARSE_PAIRS)
    return fit_em(pair, RelationFit.evaluate(relation, pair).marginals + 1e-12, _COARSE_SPEC, 3)


def fit_fine(relation: Relation, pair: CandidatePairs) -> Relation:
    pair = _subsample(pair, _MAX_FINE_PAIRS)
    fit = fit_em(pair, RelationFit.evaluate(relation, pair).marginals + 1e-12, _COARSE_SPEC, 4)
    return fit_em(pair, fit.marginals, _FINE_SPEC, 8).relation


def _subsample(pair: CandidatePairs, limit: int) -> CandidatePairs:
    return pair.at_instants(pair.instants[:: len(pair) // limit + 1])


def fit_validated(sample: PairSample, instants: np.ndarray) -> Relation | None:
    """Fits a relation, or returns None unless it passes two-fold cross-validation.

    It must hold on the other half, and fail there when the clocks are set wrong. A good fit alone
    proves nothing: a mixture can memorize a few paths, or who stands where.
    """
    fit = _fit_coarse_at(sample, instants)
    if fit.marginals.sum() < _MIN_MATCHES or _median_iou(fit) < _MIN_MEDIAN_IOU:
        return None
    halves = np.array_split(instants, 2)
    contrasts = [
        _contrast(_fit_coarse_at(sample, train).relation, sample, test)
        for train, test in (halves, halves[::-1])
    ]
    needed = _MIN_CONTRAST_NATS + _CHANCE_NATS / len(instants)
    return fit.relation if np.mean(contrasts) >= needed else None


def _fit_coarse_at(sample: PairSample, instants: np.ndarray) -> RelationFit:
    shared = sample.shared_instants()
    within = shared[(shared >= instants[0]) & (shared <= instants[-1])]
    return fit_coarse(sample.candidates().at_instants(instants), within)


def _contrast(relation: Relation, sample: PairSample, instants: np.ndarray) -> float:
    pairs = (sample.candidates(delay).at_instants(instants) for delay in (0.0, *_CONTROL_OFFSETS))
    fits = (RelationFit.evaluate(relation, _subsample(pair, _MAX_COARSE_PAIRS)) for pair in pairs)
    right, *wrong = (fit.gain for fit in fits)
    return right - max(float(np.mean(wrong)), 0)


def _median_iou(fit: RelationFit) -> float:
    """Returns the median IoU of the matches with their projected boxes."""
    a, b = fit.matches()
    overlaps = boxes.paired_iou(fit.relation.project(0, a.box), b.box)
    return float(np.median(overlaps)) if len(overlaps) else 0.0
