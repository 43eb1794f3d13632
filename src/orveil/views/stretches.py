"""Divides a recording into the stretches in which neither of two cameras was moved.

A relation is proved on the whole, or else on a half or a quarter. It is taken to hold on either
side up to the first doubt, and what lies beyond is learned anew. Neighbours that turn out to agree
are joined again.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from orveil.views import fitting, moves
from orveil.views.fitting import LEAST_INSTANTS
from orveil.views.relation import Fit, Relation
from orveil.views.sampling import STEP, Sample, Span, View

_MOST_TRIES = 8


@dataclass(frozen=True)
class Stretch:
    """From `start` up to `end` on the shared clock. No `relation`: none could be proved."""

    start: float
    end: float
    relation: Relation | None


@dataclass(frozen=True)
class _Part:
    """`fit`: the relation on a sample of the part."""

    start: float
    end: float
    fit: Fit | None


def stretches(a: View, b: View, span: Span) -> list[Stretch]:
    """In order of time, and with no gap."""
    parts = _divided(a, b, span)
    place = 0
    while place + 1 < len(parts):
        if whole := _joined(a, b, *parts[place : place + 2]):
            parts[place : place + 2] = [whole]
            place = max(place - 1, 0)
        else:
            place += 1
    for place in range(len(parts) - 1):
        edge = _edge(a, b, *parts[place : place + 2])
        parts[place : place + 2] = (
            replace(parts[place], end=edge),
            replace(parts[place + 1], start=edge),
        )
    return [Stretch(part.start, part.end, _final(a, b, part)) for part in parts]


def _divided(a: View, b: View, span: Span) -> list[_Part]:
    done: list[_Part] = []
    todo = [span]
    while todo and len(done) < _MOST_TRIES:
        start, end = todo.pop()
        done.append(part := _one_within(a, b, (start, end)))
        todo += [(s, e) for s, e in ((start, part.start), (part.end, end)) if s < e]
        todo.sort(key=lambda left: left[1] - left[0])
    return sorted([*done, *(_Part(*left, None) for left in todo)], key=lambda part: part.start)


def _one_within(a: View, b: View, span: Span) -> _Part:
    sample = Sample.of(a, b, span, fitting.WRONG_DELAY)
    pair = sample.paired()
    for seed in _seeds(pair.instants):
        if relation := fitting.proved(sample, seed):
            doubted = moves.doubted(relation, pair, seed)
            run = np.where(doubted, 0, np.cumsum(doubted) + 1)
            votes = np.bincount(run, np.isin(pair.instants, seed) & ~doubted)
            if votes.max() >= LEAST_INSTANTS / 2:
                held = np.flatnonzero(run == votes.argmax())
                times = sample.times[pair.instants]
                edges = [span[0], *((times[1:] + times[:-1]) / 2).tolist(), span[1]]
                fit = fitting.adjusted(relation, pair.only(pair.instants[held]))
                return _Part(edges[held[0]], edges[held[-1] + 1], fit)
    return _Part(*span, None)


def _seeds(instants: np.ndarray) -> Iterator[np.ndarray]:
    for parts in (1, 2, 4):
        if len(instants) // parts >= LEAST_INSTANTS:
            yield from np.array_split(instants, parts)


def _joined(a: View, b: View, early: _Part, late: _Part) -> _Part | None:
    if early.fit and late.fit:
        if moves.differ(early.fit, late.fit):
            return None
    elif fit := early.fit or late.fit:
        unproved = late if early.fit else early
        if _surplus(a, b, fit, (unproved.start, unproved.end))[1].sum() < 0:
            return None
    else:
        return _Part(early.start, late.end, None)
    longer = max((p for p in (early, late) if p.fit), key=lambda part: part.end - part.start)
    assert longer.fit
    pair = Sample.of(a, b, (early.start, late.end)).paired()
    return _Part(early.start, late.end, fitting.adjusted(longer.fit.relation, pair))


def _surplus(a: View, b: View, fit: Fit, span: Span) -> tuple[np.ndarray, np.ndarray]:
    """Times in the span, and how well the fit's relation holds at each."""
    sample = Sample.of(a, b, span)
    if not len(pair := sample.paired()):
        return np.empty(0), np.empty(0)
    usual = moves.usual_agreement(fit.relation, fit.pair)
    return sample.times[pair.instants], moves.surplus(fit.relation, pair, usual)


def _edge(a: View, b: View, early: _Part, late: _Part) -> float:
    """Where one part gives way to the next. Their samples may have been minutes apart."""
    start, end, edge = early.start, late.end, early.end
    for _ in range(2):
        sides = [(part.fit, sign) for part, sign in ((early, 1), (late, -1)) if part.fit]
        times, leads = zip(*(_surplus(a, b, fit, (start, end)) for fit, _ in sides), strict=True)
        if len(times[0]) < 2:
            break
        lead = sum(sign * lead for (_, sign), lead in zip(sides, leads, strict=True))
        last = int(np.cumsum(lead)[:-1].argmax())
        start, end = times[0][last : last + 2].tolist()
        edge = (start + end) / 2
        if end - start < 2 * STEP:
            break
    return edge


def _final(a: View, b: View, part: _Part) -> Relation | None:
    pair = Sample.of(a, b, (part.start, part.end)).paired()
    return fitting.fine(part.fit.relation, pair) if part.fit and len(pair) else None
