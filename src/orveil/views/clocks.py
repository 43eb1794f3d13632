"""Estimates how far one camera's clock is from another's."""

from dataclasses import dataclass

import numpy as np

from orveil.views import coincidence, fitting
from orveil.views.relation import Fit
from orveil.views.sampling import STEP, Sample

# The gain that a delay needs, as a multiple of that with none. One under a `STEP` is mostly noise.
_CLEARLY_BETTER, _FAR_BETTER = 1.04, 1.25
_PEAKS = 2


@dataclass(frozen=True)
class Scan:
    """How well the counts of two cameras agree, for each delay of the second."""

    delays: np.ndarray
    agreement: np.ndarray

    @staticmethod
    def of(sample: Sample, reach: float) -> "Scan":
        step = max(STEP, *(view.step for view in sample.views))
        delays = np.arange(-(steps := round(reach / step)), steps + 1) * step
        cells = fitting.cells_of(sample.paired())
        agreement = [
            coincidence.agreement(sample.paired(delay), cells, sample.covered(delay)).sum()
            for delay in delays
        ]
        return Scan(delays, np.array(agreement))

    @property
    def clarity(self) -> float:
        return float(self.agreement.max() / (np.median(self.agreement) + 1e-9))

    def peaks(self) -> np.ndarray:
        padded = np.pad(self.agreement, 1)
        tops = np.flatnonzero((self.agreement >= padded[:-2]) & (self.agreement > padded[2:]))
        return self.delays[tops[np.argsort(-self.agreement[tops])][:_PEAKS]]


def delay(sample: Sample, scan: Scan) -> float:
    """What to add to the second camera's offset. Nothing, unless that is clearly better."""
    fits = {
        guess: fitting.rough(pair, sample.covered(guess))
        for guess in {0.0, *scan.peaks().tolist()}
        if len((pair := sample.paired(guess)).instants) >= fitting.LEAST_INSTANTS
    }
    start = max(fits, key=lambda guess: fits[guess].gain)
    best, fit = _climbed(sample, start, fits[start])
    if not best:
        return 0.0
    as_given = max(fits[0.0].gain, fitting.adjusted(fit.relation, sample.paired()).gain)
    needed = _CLEARLY_BETTER if abs(best) > 0.9 * STEP else _FAR_BETTER
    return best if fit.gain > needed * as_given else 0.0


def _climbed(sample: Sample, best: float, fit: Fit) -> tuple[float, Fit]:
    """In whole frames. Each delay gets a fit of its own, as a fit bends to the delay it has."""
    frame = sample.views[1].step
    fit = fitting.adjusted(fit.relation, sample.paired(best))
    tried = {at := round(best / frame)}
    strides = [max(1, round(STEP * part / frame)) for part in (2, 1, 1, 1, 0.4, 0.2)]
    for stride in strides:
        for near in sorted({at - stride, at + stride} - tried):
            tried.add(near)
            if len((pair := sample.paired(near * frame)).instants) >= fitting.LEAST_INSTANTS:
                other = fitting.adjusted(fit.relation, pair)
                at, fit = (near, other) if other.gain > fit.gain else (at, fit)
    return at * frame, fit
