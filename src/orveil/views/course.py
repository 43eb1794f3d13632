"""From readings of a delay to its course: the simplest drift and jumps that explain them."""

from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
from scipy.ndimage import median_filter
from scipy.special import stdtrit

from orveil.views.jumps import Jump, placed
from orveil.views.readings import Reader, Reading

_LEAST_DRIFT = 1.5  # steps. Less is within the error of a relation, and does no harm
_CERTAINTY = 0.999  # that a drift is not chance
_SMOOTHED = 9  # readings, most of which must be off a straight course for it to bend
_SHORTEST_LEG = 60.0  # seconds between bends
_MOST_BENDS = 60


@dataclass(frozen=True)
class Course:
    """On the first camera's clock. But for the jumps, the delay is `delays` at `times`."""

    times: np.ndarray
    delays: np.ndarray
    jumps: list[Jump]

    @property
    def steady(self) -> bool:
        return len(self.times) == 1 and not self.jumps

    def before(self, time: float) -> float:
        jumped = sum(jump.change for jump in self.jumps if jump.time < time)
        return float(np.interp(time, self.times, self.delays)) + jumped


def course(reader: Reader, runs: list[list[Reading]]) -> Course:
    """`runs` have a jump between each and the next."""
    times, delays = np.array([(r.time, r.delay) for run in runs for r in run]).T
    after = np.repeat(np.tri(len(runs), len(runs) - 1, -1), list(map(len, runs)), axis=0)
    least = _LEAST_DRIFT * reader.step

    knots = ends = np.array([runs[0][0].start, runs[-1][-1].end])
    values, errors, chance = _fitted(knots, times, delays, after)
    short = np.ptp(knots) < _SHORTEST_LEG
    if short or abs(values[1] - values[0]) < max(least, chance):
        knots = knots[:1]
        values, errors, _ = _fitted(knots, times, delays, after)
    for _ in range(_MOST_BENDS if len(times) > _SMOOTHED else 0):
        off = np.abs(median_filter(errors, _SMOOTHED, mode="mirror"))
        if not (bends := _bends(np.union1d(knots, ends), times, off * (off > least))):
            break
        knots = np.union1d(np.union1d(knots, ends), bends)
        values, errors, _ = _fitted(knots, times, delays, after)

    changes = values[len(knots) :].tolist()
    if small := [n for n, change in enumerate(changes) if abs(change) < least]:  # fast drift
        return course(reader, _joined(runs, small))
    jumps = [placed(reader, runs[n], runs[n + 1], change) for n, change in enumerate(changes)]
    return Course(knots, values[: len(knots)], jumps)


def _joined(runs: list[list[Reading]], after: list[int]) -> list[list[Reading]]:
    edges = [0, *(n + 1 for n in range(len(runs)) if n not in after)]
    return [list(chain.from_iterable(runs[start:end])) for start, end in pairwise(edges)]


def _fitted(
    knots: np.ndarray, times: np.ndarray, delays: np.ndarray, after: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The delays at the knots and then the jumps, each reading's error, and a drift by chance."""
    legs = [np.interp(times, knots, one) for one in np.eye(len(knots))]
    design = np.column_stack([*legs, after])
    inverse = np.linalg.pinv(design)
    errors = delays - design @ (values := inverse @ delays)
    if (freedom := len(times) - len(values)) < 1:
        return values, errors, np.inf
    spread = np.linalg.norm(errors) * np.linalg.norm(inverse[len(legs) - 1] - inverse[0])
    return values, errors, float(stdtrit(freedom, _CERTAINTY) * spread / freedom**0.5)


def _bends(knots: np.ndarray, times: np.ndarray, off: np.ndarray) -> list[float]:
    """The reading nearest to where the course is furthest off, of those clear of any knot."""
    clear = times[np.abs(times[:, None] - knots).min(axis=1) >= _SHORTEST_LEG]
    if not off.any() or not len(clear):
        return []
    return [clear[np.abs(clear - times[off.argmax()]).argmin()]]
