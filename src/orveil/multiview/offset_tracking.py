"""Estimates the offset between two cameras through a recording, from people who move."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from orveil.core import boxes
from orveil.core.interpolation import equal_pairs
from orveil.core.tables import Detections
from orveil.multiview.pair_calibration import OffsetScan, estimate_offset
from orveil.multiview.pair_sampling import STEP_SECONDS, PairSample, TrackedCamera, shared_span
from orveil.multiview.relation import Relation
from orveil.multiview.relation_fit import CONTROL_OFFSET, MIN_INSTANTS, fit_validated

MIN_MOTION = 50.0  # boxes of walking people: one person for ten seconds
_RETRY_FACTOR = 2  # times `MIN_MOTION`, if no delay stands out: boxes may be rough
_GIVE_UP_FACTOR = 5  # times `MIN_MOTION`, counting motion outside the relation's support
_BATCH_INSTANTS, _BATCH_BOXES = 25, 250  # compared at once; this bounds the memory in a crowd
_MOTION_STRIDE = 5  # instants over which motion is measured
_STANDING_IOU, _WALKING_IOU = 0.75, 0.25  # of a box with itself a stride away
_MIN_CONTRAST_IOU = 0.2  # by which the best delay must beat the median; less with more motion
_MIN_AGREEING_ESTIMATES = 2  # to accept a new delay
_MEDIAN_WINDOW = 3  # estimates whose median is the current delay
_MAX_JUMP_SECONDS = 30.0  # the search range once the delay is lost
_MAX_RELATIONS = 4
_TOLERANCE_STEPS, _MIN_JUMP_STEPS = 1.75, 2.5  # a smaller change is treated as drift
_MAX_DRIFT_RATE = 1.2e-3  # a little over that of 30 frames a second against 29.97
_REFIT_SECONDS = 120.0  # enough to validate a relation, and too short for drift to blur it
_MAX_BACKOFF_SECONDS = 1800.0  # between refits that fail


@dataclass(frozen=True)
class OffsetEstimate:
    """An estimate over a span of the first camera's clock, whose motion is centred on `time`.

    `delay`: what to add to the second camera's offset there, or NaN if no delay stood out.
    """

    start: float
    end: float
    time: float
    delay: float
    relation: Relation


@dataclass(frozen=True)
class OffsetScores:
    """The `agreement`, (times, delays): the IoU of moving people with their projected boxes.

    `motion`: how much of it is comparable at each time. `all_motion`: the first camera's total.
    """

    times: np.ndarray
    agreement: np.ndarray
    motion: np.ndarray
    all_motion: float


@dataclass(frozen=True)
class OffsetEstimator:
    """Searches delays a `step` apart, up to `reach` seconds either side of the previous one."""

    a: TrackedCamera
    b: TrackedCamera
    reach: float

    @property
    def step(self) -> float:
        return max(STEP_SECONDS, self.a.step, self.b.step)

    def estimate(self, relation: Relation, start: float, near: float) -> OffsetEstimate:
        """Estimates the delay from `start` on, reading until there has been enough motion."""
        steps = round(self.reach / self.step)
        near = round(near / self.step) * self.step
        curve, motion, all_motion, moment, until = np.zeros(2 * steps + 1), 0.0, 0.0, 0.0, start
        for batch in self.score_offsets(relation, start, self.a.end, near, steps):
            curve += batch.agreement.sum(axis=0)
            motion, all_motion = motion + batch.motion.sum(), all_motion + batch.all_motion
            moment, until = moment + batch.motion @ batch.times, batch.times[-1] + self.step
            if motion >= (1 if _find_peak(curve, motion) else _RETRY_FACTOR) * MIN_MOTION:
                break
            if all_motion >= _GIVE_UP_FACTOR * MIN_MOTION:
                break
        if not (best := _find_peak(curve, motion)):
            return OffsetEstimate(start, until, start, np.nan, relation)
        before, top, after = curve[best - 1 : best + 2]
        peak = best - steps + (after - before) / (2 * (2 * top - before - after))
        return OffsetEstimate(start, until, moment / motion, near + peak * self.step, relation)

    def score_offsets(
        self, relation: Relation, start: float, end: float, near: float, steps: int
    ) -> Iterator[OffsetScores]:
        """Scores the delays within `steps` of `near`, a few seconds of video at a time."""
        count = max(int(np.ceil((end - start) / self.step)), 1)
        for first in range(0, count, _BATCH_INSTANTS):
            times = start + np.arange(first, min(first + _BATCH_INSTANTS, count)) * self.step
            yield self._score_batch(relation, times, near, steps)

    def _score_batch(
        self, relation: Relation, times: np.ndarray, near: float, steps: int
    ) -> OffsetScores:
        agreement, motion = np.zeros((len(times), 2 * steps + 1)), np.zeros(len(times))
        movers, speed = _moving_boxes(self._detections(self.a, times, _MOTION_STRIDE), len(times))
        if not len(movers):
            return OffsetScores(times, agreement, motion, 0.0)
        weight = speed * relation.in_support(0, movers.box) * relation.visibility(0, movers.box)
        np.add.at(motion, movers.frame, weight)
        expected = relation.project(0, movers.box)
        others = self._detections(self.b, times - near, steps)
        instants, firsts = np.unique(others.frame + steps, return_index=True)
        for first in range(0, len(movers) if len(others) else 0, _BATCH_BOXES):
            rows = slice(first, first + _BATCH_BOXES)
            overlaps = boxes.iou(expected[rows].astype(np.float32), others.box)
            best = np.zeros((len(overlaps), len(times) + 2 * steps))
            best[:, instants] = np.maximum.reduceat(overlaps, firsts, axis=1)
            # The greater the delay, the earlier the second camera shows the same moment.
            shown = movers.frame[rows, None] + np.arange(2 * steps, -1, -1)
            found = np.take_along_axis(best, shown, axis=1) * weight[rows, None]
            np.add.at(agreement, movers.frame[rows], found)
        return OffsetScores(times, agreement, motion, float(speed.sum()))

    def _detections(self, camera: TrackedCamera, times: np.ndarray, pad: int) -> Detections:
        """Returns boxes at these times, which `frame` indexes, and `pad` instants either side."""
        wider = times[0] + np.arange(-pad, len(times) + pad) * self.step
        rows = camera.during(wider[0], wider[-1]).at(camera.local_times(wider))
        return Detections(rows.frame - pad, rows.time, rows.box, rows.score)[rows.accepted]


def _find_peak(curve: np.ndarray, motion: float) -> int | None:
    """Returns the index of a clear interior peak, if any. The previous delay is in the middle."""
    best, last = int(curve.argmax()), len(curve) // 2
    # Someone pacing up and down fits several delays, so a distant one must beat the previous one.
    rival = max(np.median(curve), curve[last] if abs(best - last) > _MOTION_STRIDE else 0)
    chance = _MIN_CONTRAST_IOU * np.sqrt(MIN_MOTION * max(motion, MIN_MOTION))
    return best if curve[best] - rival >= chance and 0 < best < len(curve) - 1 else None


def _moving_boxes(rows: Detections, instants: int) -> tuple[Detections, np.ndarray]:
    """Returns the moving boxes, with weights up to 1. Someone standing still fits any delay."""
    now = rows[(rows.frame >= 0) & (rows.frame < instants)]
    overlap = np.zeros(len(now))
    for stride in (-_MOTION_STRIDE, _MOTION_STRIDE):
        i, j = equal_pairs(now.frame + stride, rows.frame)
        np.maximum.at(overlap, i, boxes.paired_iou(now.box[i], rows.box[j]))
    speed = ((_STANDING_IOU - overlap) / (_STANDING_IOU - _WALKING_IOU)).clip(0, 1)
    return now[speed > 0], speed[speed > 0]


@dataclass
class _InlierRuns:
    """Collects runs of estimates that agree with their neighbours, and drops the outliers."""

    step: float
    guess: float
    runs: list[list[OffsetEstimate]] = field(default_factory=list)
    _pending: list[OffsetEstimate] = field(default_factory=list)

    @property
    def delay(self) -> float:
        return _median_estimate(self.runs[-1][-_MEDIAN_WINDOW:])[1] if self.runs else self.guess

    @property
    def has_pending(self) -> bool:
        return bool(self._pending)

    def add(self, estimate: OffsetEstimate) -> None:
        tolerance = _TOLERANCE_STEPS * self.step
        if self.runs and abs(estimate.delay - self.delay) <= tolerance:
            self.runs[-1].append(estimate)
            self._pending = []
            return
        alike = [e for e in self._pending if _excess_change([e], [estimate]) <= tolerance]
        self._pending = [*alike, estimate]
        if len(self._pending) >= _MIN_AGREEING_ESTIMATES:
            self.runs.append(self._pending)
            self._pending = []

    def split_at_jumps(self) -> list[list[OffsetEstimate]]:
        joined, min_jump = self.runs[:1], _MIN_JUMP_STEPS * self.step
        for run in self.runs[1:]:
            early, late = joined[-1][-2 * _MEDIAN_WINDOW :], run[: 2 * _MEDIAN_WINDOW]
            if _excess_change(early, late) > min_jump:
                joined.append(run)
            else:
                joined[-1] = joined[-1] + run
        return joined


def _median_estimate(estimates: list[OffsetEstimate]) -> tuple[float, float]:
    """Returns the median time and the median delay."""
    time, delay = np.median([(e.time, e.delay) for e in estimates], axis=0)
    return float(time), float(delay)


def offsets_around_jump(
    early: list[OffsetEstimate], late: list[OffsetEstimate]
) -> tuple[float, float]:
    """Returns the delays just before and just after the jump between two runs."""
    return _median_estimate(early[-_MEDIAN_WINDOW:])[1], _median_estimate(late[:_MEDIAN_WINDOW])[1]


def _excess_change(early: list[OffsetEstimate], late: list[OffsetEstimate]) -> float:
    seconds, change = np.subtract(_median_estimate(late), _median_estimate(early))
    return float(abs(change) - _MAX_DRIFT_RATE * seconds)


def track_offset(
    estimator: OffsetEstimator, known: list[Relation], guess: float
) -> list[list[OffsetEstimate]]:
    """Returns runs of inlier estimates, with a jump between consecutive runs."""
    runs = _InlierRuns(estimator.step, guess)
    for estimate in _iter_estimates(estimator, list(known), runs):
        runs.add(estimate)
    return runs.split_at_jumps()


def _iter_estimates(
    estimator: OffsetEstimator, relations: list[Relation], runs: _InlierRuns
) -> Iterator[OffsetEstimate]:
    """Yields offset estimates through the recording.

    When all known relations fail, it fits a new one to what follows, and retries the failed span.
    """
    now, end = shared_span(estimator.a, estimator.b)
    # Calibration has already tried all of a short recording.
    refit_from, wait, failures = now if end - now > _REFIT_SECONDS else np.inf, _REFIT_SECONDS, 0
    retry_from, wide = now, replace(estimator, reach=max(estimator.reach, _MAX_JUMP_SECONDS))
    while now < min(estimator.a.end, estimator.b.end + runs.delay):
        if failures >= 2 * _MEDIAN_WINDOW * len(relations) and now >= refit_from:
            refit_from, wait = now + wait, min(2 * wait, _MAX_BACKOFF_SECONDS)
            if relation := _fit_new_relation(estimator, now, runs.delay):
                relations, failures = [relation, *relations][:_MAX_RELATIONS], 0
                now, retry_from = retry_from, now
        if not relations:
            now = refit_from
            continue
        lost = failures >= len(relations) or runs.has_pending
        estimate = (wide if lost else estimator).estimate(relations[0], now, runs.delay)
        now = estimate.end
        if np.isnan(estimate.delay):
            failures += 1
            relations.append(relations.pop(0))
        else:
            failures, wait, retry_from = 0, _REFIT_SECONDS, now
            yield estimate


def _fit_new_relation(estimator: OffsetEstimator, start: float, near: float) -> Relation | None:
    a, b, span = estimator.a, estimator.b.shift(near), (start, start + _REFIT_SECONDS)
    sample = PairSample.draw(a, b, span, estimator.reach + 1)
    if len(sample.candidates().instants) < MIN_INSTANTS:
        return None
    delay = estimate_offset(sample, OffsetScan.compute(sample, estimator.reach))
    sample = PairSample.draw(a, b.shift(delay), span, CONTROL_OFFSET)
    instants = sample.candidates().instants
    return fit_validated(sample, instants) if len(instants) >= MIN_INSTANTS else None
