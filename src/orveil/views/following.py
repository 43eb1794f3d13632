"""Follows the delay between two cameras through a recording, and tells where it jumps."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from orveil.views import clocks, fitting
from orveil.views.readings import Reader, Reading
from orveil.views.relation import Relation
from orveil.views.sampling import Sample, shared_span

_WITNESSES = 2  # readings that must agree on a new delay
_RECENT = 3  # readings whose median is the delay at a time
_LONGEST_JUMP = 30.0  # seconds, as far as is searched once the delay is lost
_MOST_RELATIONS = 4
_SAME, _LEAST_JUMP = 1.75, 2.5  # steps. A smaller change is followed as drift
_FASTEST_DRIFT = 1.2e-3  # a little over that of 30 frames a second against 29.97
_LESSON = 120.0  # seconds: enough to prove a relation on, and too few for drift to blur it
_LONGEST_WAIT = 1800.0  # seconds between lessons that fail


@dataclass
class _Runs:
    """Readings that agree with their neighbours. The rest are chance."""

    step: float
    guess: float
    runs: list[list[Reading]] = field(default_factory=list)
    _pending: list[Reading] = field(default_factory=list)

    @property
    def delay(self) -> float:
        return _middle(self.runs[-1][-_RECENT:])[1] if self.runs else self.guess

    @property
    def in_doubt(self) -> bool:
        return bool(self._pending)

    def add(self, reading: Reading) -> None:
        if self.runs and abs(reading.delay - self.delay) <= _SAME * self.step:
            self.runs[-1].append(reading)
            self._pending = []
            return
        alike = [r for r in self._pending if _beyond_drift([r], [reading]) <= _SAME * self.step]
        self._pending = [*alike, reading]
        if len(self._pending) >= _WITNESSES:
            self.runs.append(self._pending)
            self._pending = []

    def between_jumps(self) -> list[list[Reading]]:
        joined, least = self.runs[:1], _LEAST_JUMP * self.step
        for run in self.runs[1:]:
            if _beyond_drift(joined[-1][-2 * _RECENT :], run[: 2 * _RECENT]) > least:
                joined.append(run)
            else:
                joined[-1] = joined[-1] + run
        return joined


def _middle(readings: list[Reading]) -> tuple[float, float]:
    """Their median time and delay."""
    time, delay = np.median([(r.time, r.delay) for r in readings], axis=0)
    return float(time), float(delay)


def delays_beside(early: list[Reading], late: list[Reading]) -> tuple[float, float]:
    """Just before and just after the jump between them."""
    return _middle(early[-_RECENT:])[1], _middle(late[:_RECENT])[1]


def _beyond_drift(early: list[Reading], late: list[Reading]) -> float:
    seconds, change = np.subtract(_middle(late), _middle(early))
    return float(abs(change) - _FASTEST_DRIFT * seconds)


def followed(reader: Reader, known: list[Relation], guess: float) -> list[list[Reading]]:
    """The trusted readings, with a jump between one list and the next."""
    runs = _Runs(reader.step, guess)
    for reading in _readings(reader, list(known), runs):
        runs.add(reading)
    return runs.between_jumps()


def _readings(reader: Reader, relations: list[Relation], runs: _Runs) -> Iterator[Reading]:
    """Where no known relation gives any, another is learned from what comes next.

    That one then goes back to what is still `unread`.
    """
    now, end = shared_span(reader.a, reader.b)
    # The survey has already tried all of a short recording.
    lesson_from, wait, failures = now if end - now > _LESSON else np.inf, _LESSON, 0
    unread, further = now, replace(reader, reach=max(reader.reach, _LONGEST_JUMP))
    while now < min(reader.a.end, reader.b.end + runs.delay):
        if failures >= 2 * _RECENT * len(relations) and now >= lesson_from:
            lesson_from, wait = now + wait, min(2 * wait, _LONGEST_WAIT)
            if relation := _learned(reader, now, runs.delay):
                relations, failures = [relation, *relations][:_MOST_RELATIONS], 0
                now, unread = unread, now
        if not relations:
            now = lesson_from
            continue
        lost = failures >= len(relations) or runs.in_doubt
        reading = (further if lost else reader).reading(relations[0], now, runs.delay)
        now = reading.end
        if np.isnan(reading.delay):
            failures += 1
            relations.append(relations.pop(0))
        else:
            failures, wait, unread = 0, _LESSON, now
            yield reading


def _learned(reader: Reader, start: float, near: float) -> Relation | None:
    a, b, span = reader.a, reader.b.delayed(near), (start, start + _LESSON)
    sample = Sample.of(a, b, span, reader.reach + 1)
    if len(sample.paired().instants) < fitting.LEAST_INSTANTS:
        return None
    delay = clocks.delay(sample, clocks.Scan.of(sample, reader.reach))
    sample = Sample.of(a, b.delayed(delay), span, fitting.WRONG_DELAY)
    instants = sample.paired().instants
    return fitting.proved(sample, instants) if len(instants) >= fitting.LEAST_INSTANTS else None
