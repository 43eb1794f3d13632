"""Learns how all the cameras of a recording relate: their clocks, their overlap, their moves."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from orveil.core.progress import Progress
from orveil.views import clocks
from orveil.views.fitting import LEAST_INSTANTS
from orveil.views.relation import Relation
from orveil.views.sampling import Sample, View, shared_span
from orveil.views.stretches import Stretch, stretches

_RESTLESS_COUNT, _RESTLESS_SECONDS = 4, 60.0  # this many stretches, this short on average
_LEAST_SHARE, _ENOUGH_SECONDS = 0.4, 60.0  # a short agreement in a long recording is chance

Pair = tuple[int, int]


@dataclass(frozen=True)
class Survey:
    """`views` have their offsets corrected, by `delays` of up to `reach` seconds.

    `related`: the stretches of the pairs that can be used. `tried`: the pairs with enough footage,
    the clearest first, each with whatever relations held at any time. `leaders`: for each camera,
    the first of those that it is in step with.
    """

    views: list[View]
    delays: list[float]
    related: dict[Pair, list[Stretch]]
    tried: dict[Pair, list[Relation]]
    reach: float
    leaders: list[int]


@dataclass(frozen=True)
class InStep:
    """After their `delays`, cameras with one leader are in step with each other."""

    leaders: list[int]
    delays: list[float]


def survey(
    views: list[View], reach: float, progress: Progress, known: InStep | None = None
) -> Survey:
    pairs = list(combinations(range(len(views)), 2))
    progress.begin("Relating the cameras", 2 * len(pairs))
    scans = {}
    for p, q in pairs:
        sample = _sample(views[p], views[q], reach)
        if len(sample.paired().instants) >= LEAST_INSTANTS:
            scans[p, q] = clocks.Scan.of(sample, reach)
        progress.advance(1 if (p, q) in scans else 2)

    # The clearest pairs set the clocks. Cameras with one `clock` are in step with each other.
    known = known or InStep(list(range(len(views))), [0.0] * len(views))
    clock, delays = np.array(known.leaders), np.array(known.delays)
    tried: dict[Pair, list[Relation]] = {}
    found: dict[Pair, list[Stretch]] = {}
    for p, q in sorted(scans, key=lambda pair: -scans[pair].clarity):
        delay = delays[q] - delays[p]
        if clock[p] != clock[q]:
            delay = clocks.delay(_sample(views[p], views[q], reach), scans[p, q])
        a, b = views[p], views[q].delayed(delay)
        parts = stretches(a, b, shared_span(a, b))
        tried[p, q] = [part.relation for part in parts if part.relation]
        if _steady(parts):
            found[p, q] = parts
            delays[clock == clock[q]] += delays[p] + delay - delays[q]
            clock[np.isin(clock, clock[[p, q]])] = clock[[p, q]].min()
        progress.advance()

    for shared in np.unique(clock):  # most cameras are taken to be right; of two, the first
        own = delays[clock == shared]
        delays[clock == shared] -= own[np.abs(own[:, None] - own).sum(axis=1).round(6).argmin()]
    delays = delays.round(6)
    related = {
        (p, q): [Stretch(s.start + delays[p], s.end + delays[p], s.relation) for s in parts]
        for (p, q), parts in sorted(found.items())
    }
    corrected = [view.delayed(delay) for view, delay in zip(views, delays.tolist(), strict=True)]
    return Survey(corrected, delays.tolist(), related, tried, reach, clock.tolist())


def _sample(a: View, b: View, reach: float) -> Sample:
    return Sample.of(a, b, shared_span(a, b), reach + 1)


def related_seconds(parts: list[Stretch]) -> float:
    return sum(part.end - part.start for part in parts if part.relation)


def _steady(parts: list[Stretch]) -> bool:
    seconds = parts[-1].end - parts[0].start
    restless = len(parts) >= _RESTLESS_COUNT and seconds / len(parts) < _RESTLESS_SECONDS
    return related_seconds(parts) >= min(_LEAST_SHARE * seconds, _ENOUGH_SECONDS) and not restless
