"""Reads the delay between two cameras at one time, from the people who move then."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from orveil.core import boxes
from orveil.core.instants import equal_pairs
from orveil.core.tables import Detections
from orveil.views.relation import Relation
from orveil.views.sampling import STEP, View

_PIECE = 25  # instants that are compared at once
_AT_ONCE = 250  # boxes, which bounds the memory in a crowd
_STRIDE = 5  # instants over which motion is judged
_STANDING, _WALKING = 0.75, 0.25  # IoU of a box with itself a stride away
ENOUGH_MOTION = 50.0  # boxes of walking people: one person for ten seconds
_SECOND_CHANCE = 2  # times that much motion, if no delay stands out: boxes may be rough
_PATIENCE = 5  # times that much, in places that the relation does not know
_LEAST_CONTRAST = 0.2  # IoU, by which the best delay must beat the usual one. Less with more motion


@dataclass(frozen=True)
class Reading:
    """Over a span of the first camera's clock, with its motion centred on `time`.

    `delay`: what to add to the second camera's offset there. NaN if none stood out.
    """

    start: float
    end: float
    time: float
    delay: float
    relation: Relation


@dataclass(frozen=True)
class Comparison:
    """`agreement`: (times, delays), the IoU of moving people with where they are expected.

    `motion`: at each time, how much there is to compare. `all_motion`: in the whole first picture.
    """

    times: np.ndarray
    agreement: np.ndarray
    motion: np.ndarray
    all_motion: float


@dataclass(frozen=True)
class Reader:
    """Delays are tried a `step` apart, as far as `reach` to either side of the last one."""

    a: View
    b: View
    reach: float

    @property
    def step(self) -> float:
        return max(STEP, self.a.step, self.b.step)

    def reading(self, relation: Relation, start: float, near: float) -> Reading:
        """From `start` for as long as it takes to see enough motion."""
        steps = round(self.reach / self.step)
        near = round(near / self.step) * self.step
        curve, motion, all_motion, moment, until = np.zeros(2 * steps + 1), 0.0, 0.0, 0.0, start
        for piece in self.comparisons(relation, start, self.a.end, near, steps):
            curve += piece.agreement.sum(axis=0)
            motion, all_motion = motion + piece.motion.sum(), all_motion + piece.all_motion
            moment, until = moment + piece.motion @ piece.times, piece.times[-1] + self.step
            if motion >= (1 if _peak(curve, motion) else _SECOND_CHANCE) * ENOUGH_MOTION:
                break
            if all_motion >= _PATIENCE * ENOUGH_MOTION:
                break
        if not (best := _peak(curve, motion)):
            return Reading(start, until, start, np.nan, relation)
        before, top, after = curve[best - 1 : best + 2]
        summit = best - steps + (after - before) / (2 * (2 * top - before - after))
        return Reading(start, until, moment / motion, near + summit * self.step, relation)

    def comparisons(
        self, relation: Relation, start: float, end: float, near: float, steps: int
    ) -> Iterator[Comparison]:
        """A few seconds at a time, for the delays up to so many `steps` from `near`."""
        count = max(int(np.ceil((end - start) / self.step)), 1)
        for first in range(0, count, _PIECE):
            times = start + np.arange(first, min(first + _PIECE, count)) * self.step
            yield self._compared(relation, times, near, steps)

    def _compared(
        self, relation: Relation, times: np.ndarray, near: float, steps: int
    ) -> Comparison:
        agreement, motion = np.zeros((len(times), 2 * steps + 1)), np.zeros(len(times))
        movers, speed = _movers(self._seen(self.a, times, _STRIDE), len(times))
        if not len(movers):
            return Comparison(times, agreement, motion, 0.0)
        weight = speed * relation.knows(0, movers.box) * relation.seen_too(0, movers.box)
        np.add.at(motion, movers.frame, weight)
        expected, others = relation.across(0, movers.box), self._seen(self.b, times - near, steps)
        instants, firsts = np.unique(others.frame + steps, return_index=True)
        for first in range(0, len(movers) if len(others) else 0, _AT_ONCE):
            rows = slice(first, first + _AT_ONCE)
            overlaps = boxes.iou(expected[rows].astype(np.float32), others.box)
            best = np.zeros((len(overlaps), len(times) + 2 * steps))
            best[:, instants] = np.maximum.reduceat(overlaps, firsts, axis=1)
            # The greater the delay, the earlier the second camera shows the same moment.
            shown = movers.frame[rows, None] + np.arange(2 * steps, -1, -1)
            found = np.take_along_axis(best, shown, axis=1) * weight[rows, None]
            np.add.at(agreement, movers.frame[rows], found)
        return Comparison(times, agreement, motion, float(speed.sum()))

    def _seen(self, view: View, times: np.ndarray, beside: int) -> Detections:
        """At these times, which `frame` numbers, and at so many instants to either side."""
        wider = times[0] + np.arange(-beside, len(times) + beside) * self.step
        rows = view.during(wider[0], wider[-1]).at(view.own(wider))
        return Detections(rows.frame - beside, rows.time, rows.box, rows.score)[rows.accepted]


def _peak(curve: np.ndarray, motion: float) -> int | None:
    """The place of the delay that stands out, which is at neither end. The last one is midway."""
    best, last = int(curve.argmax()), len(curve) // 2
    # Who paces up and down agrees with several delays, so a far one must beat the last one.
    rival = max(np.median(curve), curve[last] if abs(best - last) > _STRIDE else 0)
    chance = _LEAST_CONTRAST * np.sqrt(ENOUGH_MOTION * max(motion, ENOUGH_MOTION))
    return best if curve[best] - rival >= chance and 0 < best < len(curve) - 1 else None


def _movers(seen: Detections, instants: int) -> tuple[Detections, np.ndarray]:
    """Who stands still agrees with any delay. Each of the others, with a weight up to 1."""
    now = seen[(seen.frame >= 0) & (seen.frame < instants)]
    overlap = np.zeros(len(now))
    for stride in (-_STRIDE, _STRIDE):
        i, j = equal_pairs(now.frame + stride, seen.frame)
        np.maximum.at(overlap, i, boxes.paired_iou(now.box[i], seen.box[j]))
    speed = ((_STANDING - overlap) / (_STANDING - _WALKING)).clip(0, 1)
    return now[speed > 0], speed[speed > 0]
