"""Detects that a camera was moved, and splits a recording into segments between moves.

A relation is validated on the whole span, or else on a half or a quarter. It is extended both ways
up to the first sign of a move, and the rest is fitted anew. Neighbours that agree are then merged.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from orveil.core import boxes
from orveil.multiview import relation_fit
from orveil.multiview.candidates import CandidatePairs
from orveil.multiview.pair_sampling import STEP_SECONDS, Interval, PairSample, TrackedCamera
from orveil.multiview.relation import BoxSpace, Relation, RelationFit, fit_em
from orveil.multiview.relation_fit import MIN_INSTANTS

_MIN_AGREEMENT_SHARE = 0.45  # of the usual agreement
_MAX_SHIFT_WIDTHS = 0.25  # of a body's width
_MIN_MOVE_INSTANTS = 12  # for which the sign of a move must be clear
_MAX_ERROR_RATIO = 1.8
_MIN_COMPARED_BOXES = 20
_MAX_SEGMENT_FITS = 8


def _mean_agreement(relation: Relation, pair: CandidatePairs) -> float:
    nats, expected = _agreement(relation, pair)
    return float(nats.sum() / (expected.sum() + 1e-9))


def _match_surplus(relation: Relation, pair: CandidatePairs, usual: float) -> np.ndarray:
    """Returns each instant's matches beyond the fewest that unmoved cameras would give."""
    nats, expected = _agreement(relation, pair)
    return nats / (usual + 1e-9) - _MIN_AGREEMENT_SHARE * expected


def _detect_moves(relation: Relation, pair: CandidatePairs, validated_at: np.ndarray) -> np.ndarray:
    """Returns whether each instant is in a run of too few matches, or of displaced ones."""
    within = pair.at_instants(validated_at)
    mean_matches = _agreement(relation, within)[1].mean() + 1e-9
    surplus = _match_surplus(relation, pair, _mean_agreement(relation, within))
    lack = -surplus / (_MIN_AGREEMENT_SHARE * mean_matches)
    shifts = _residuals(relation, pair, validated_at) / _MAX_SHIFT_WIDTHS
    signs = [lack, *((sign * axis - 1).clip(-1, 1) for axis in shifts.T for sign in (1, -1))]
    return np.any([_max_sum_runs(sign) for sign in signs], axis=0)


def _relations_differ(one: RelationFit, other: RelationFit) -> bool:
    """Returns whether two relations project the same boxes further apart than their own error."""
    for side in (0, 1):
        box = np.concatenate([fit.matches()[side].box for fit in (one, other)])
        box = box[one.relation.in_support(side, box) & other.relation.in_support(side, box)]
        if len(box) >= _MIN_COMPARED_BOXES:
            apart = _median_distance(*(fit.relation.project(side, box) for fit in (one, other)))
            error = np.mean([_median_error(fit, side) for fit in (one, other)])
            if apart > max(_MAX_SHIFT_WIDTHS, _MAX_ERROR_RATIO * error):
                return True
    return False


def _median_error(fit: RelationFit, side: int) -> float:
    matches = fit.matches()
    return _median_distance(fit.relation.project(side, matches[side].box), matches[1 - side].box)


def _median_distance(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.median(np.linalg.norm(_displacement(one, other), axis=1))) if len(one) else 0.0


def _agreement(relation: Relation, pair: CandidatePairs) -> tuple[np.ndarray, np.ndarray]:
    """Returns, for each instant, the nats of its matches and the expected number of matches.

    Only boxes within the relation's support count, as it says nothing about the others.
    """
    fit = RelationFit.evaluate(relation, pair)
    gains = fit.marginals * fit.information.clip(0, 5)
    nats, expected = np.zeros((2, max(pair.a.frame.max(), pair.b.frame.max()) + 1))
    for side, (rows, index) in enumerate(zip((pair.a, pair.b), pair.rows, strict=True)):
        weight = relation.in_support(side, rows.box) * relation.visibility(side, rows.box)
        np.add.at(nats, rows.frame, weight * np.bincount(index, gains, len(rows)))
        np.add.at(expected, rows.frame, weight)
    return nats[pair.instants], expected[pair.instants]


def _residuals(relation: Relation, pair: CandidatePairs, validated_at: np.ndarray) -> np.ndarray:
    """Returns (instants, 4) mean projection errors less their mode, in x and y of each camera.

    The projection uses one component, since a mixture could fit both positions of a moved camera.
    """
    fit = RelationFit.evaluate(relation, pair)
    weights = fit.marginals * np.isin(pair.instant, validated_at) + 1e-12
    single = fit_em(pair, weights, [(space, 1) for space in BoxSpace], 1).relation
    a, b = fit.matches()
    in_b, in_a = single.project(0, a.box), single.project(1, b.box)
    errors = np.hstack([_displacement(b.box, in_b), _displacement(a.box, in_a)])
    index = np.searchsorted(pair.instants, a.frame)
    sums = np.zeros((len(pair.instants), 4))
    np.add.at(sums, index, errors.clip(-2, 2))
    means = sums / np.bincount(index, minlength=len(sums)).clip(1)[:, None]
    validated = means[np.isin(pair.instants, validated_at)]
    alike = (np.abs(validated[:, None] - validated[::4]) < _MAX_SHIFT_WIDTHS / 2).sum(axis=1)
    return means - validated[alike.argmax(axis=0), range(4)]


def _displacement(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Returns centre offsets in body widths, taken from the area since walking varies the width."""
    width = np.sqrt((boxes.areas(one) + boxes.areas(other)) / 4).clip(1)
    return (boxes.centres(one) - boxes.centres(other)) / width[:, None]


def _max_sum_runs(values: np.ndarray) -> np.ndarray:
    """Returns a mask of the runs whose sum is large enough, taking the greatest first."""
    sums = np.concatenate([[0], np.cumsum(values)])
    end = int((sums - np.minimum.accumulate(sums)).argmax())
    start = int(sums[: end + 1].argmin())
    if sums[end] - sums[start] < _MIN_MOVE_INSTANTS:
        return np.zeros(len(values), bool)
    before, after = _max_sum_runs(values[:start]), _max_sum_runs(values[end:])
    return np.concatenate([before, np.ones(end - start, bool), after])


@dataclass(frozen=True)
class PairSegment:
    """A span of the shared clock without a move. `relation` is None if none passed validation."""

    start: float
    end: float
    relation: Relation | None


@dataclass(frozen=True)
class _Draft:
    """A provisional segment. `fit` is its relation, fitted to a sample of it."""

    start: float
    end: float
    fit: RelationFit | None


def split_at_moves(a: TrackedCamera, b: TrackedCamera, span: Interval) -> list[PairSegment]:
    """Splits a span at camera moves, into consecutive segments that each have their relation."""
    segments = _draft_segments(a, b, span)
    n = 0
    while n + 1 < len(segments):
        if merged := _merge_segments(a, b, *segments[n : n + 2]):
            segments[n : n + 2] = [merged]
            n = max(n - 1, 0)
        else:
            n += 1
    for n in range(len(segments) - 1):
        early, late = segments[n : n + 2]
        edge = _find_boundary(a, b, early, late)
        segments[n : n + 2] = replace(early, end=edge), replace(late, start=edge)
    return [PairSegment(s.start, s.end, _fit_final(a, b, s)) for s in segments]


def _draft_segments(a: TrackedCamera, b: TrackedCamera, span: Interval) -> list[_Draft]:
    done: list[_Draft] = []
    todo = [span]
    while todo and len(done) < _MAX_SEGMENT_FITS:
        start, end = todo.pop()
        done.append(draft := _fit_segment(a, b, (start, end)))
        todo += [(s, e) for s, e in ((start, draft.start), (draft.end, end)) if s < e]
        todo.sort(key=lambda left: left[1] - left[0])
    return sorted([*done, *(_Draft(*left, None) for left in todo)], key=lambda draft: draft.start)


def _fit_segment(a: TrackedCamera, b: TrackedCamera, span: Interval) -> _Draft:
    sample = PairSample.draw(a, b, span, relation_fit.CONTROL_OFFSET)
    pair = sample.candidates()
    for seed in _seed_instants(pair.instants):
        if relation := relation_fit.fit_validated(sample, seed):
            moved = _detect_moves(relation, pair, seed)
            run = np.where(moved, 0, np.cumsum(moved) + 1)
            votes = np.bincount(run, np.isin(pair.instants, seed) & ~moved)
            if votes.max() >= MIN_INSTANTS / 2:
                held = np.flatnonzero(run == votes.argmax())
                times = sample.times[pair.instants]
                edges = [span[0], *((times[1:] + times[:-1]) / 2).tolist(), span[1]]
                fit = relation_fit.refit(relation, pair.at_instants(pair.instants[held]))
                return _Draft(edges[held[0]], edges[held[-1] + 1], fit)
    return _Draft(*span, None)


def _seed_instants(instants: np.ndarray) -> Iterator[np.ndarray]:
    for parts in (1, 2, 4):
        if len(instants) // parts >= MIN_INSTANTS:
            yield from np.array_split(instants, parts)


def _merge_segments(
    a: TrackedCamera, b: TrackedCamera, early: _Draft, late: _Draft
) -> _Draft | None:
    if early.fit and late.fit:
        if _relations_differ(early.fit, late.fit):
            return None
    elif fit := early.fit or late.fit:
        unfitted = late if early.fit else early
        if _surplus_within(a, b, fit, (unfitted.start, unfitted.end))[1].sum() < 0:
            return None
    else:
        return _Draft(early.start, late.end, None)
    longer = max((p for p in (early, late) if p.fit), key=lambda part: part.end - part.start)
    assert longer.fit
    pair = PairSample.draw(a, b, (early.start, late.end)).candidates()
    return _Draft(early.start, late.end, relation_fit.refit(longer.fit.relation, pair))


def _surplus_within(
    a: TrackedCamera, b: TrackedCamera, fit: RelationFit, span: Interval
) -> tuple[np.ndarray, np.ndarray]:
    """Returns sampled times in the span, and how well the fit's relation holds at each."""
    sample = PairSample.draw(a, b, span)
    if not len(pair := sample.candidates()):
        return np.empty(0), np.empty(0)
    usual = _mean_agreement(fit.relation, fit.pair)
    return sample.times[pair.instants], _match_surplus(fit.relation, pair, usual)


def _find_boundary(a: TrackedCamera, b: TrackedCamera, early: _Draft, late: _Draft) -> float:
    """Refines the boundary between two segments, whose samples may have been minutes apart."""
    start, end, edge = early.start, late.end, early.end
    for _ in range(2):
        sides = [(part.fit, sign) for part, sign in ((early, 1), (late, -1)) if part.fit]
        surpluses = [_surplus_within(a, b, fit, (start, end)) for fit, _ in sides]
        times, leads = zip(*surpluses, strict=True)
        if len(times[0]) < 2:
            break
        lead = sum(sign * lead for (_, sign), lead in zip(sides, leads, strict=True))
        last = int(np.cumsum(lead)[:-1].argmax())
        start, end = times[0][last : last + 2].tolist()
        edge = (start + end) / 2
        if end - start < 2 * STEP_SECONDS:
            break
    return edge


def _fit_final(a: TrackedCamera, b: TrackedCamera, part: _Draft) -> Relation | None:
    pair = PairSample.draw(a, b, (part.start, part.end)).candidates()
    return relation_fit.fit_fine(part.fit.relation, pair) if part.fit and len(pair) else None
