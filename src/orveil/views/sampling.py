"""What is learned from: a sample of two cameras that is as large for hours as for minutes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from orveil.core.instants import Watched
from orveil.core.shared_clock import SharedClock, Slips
from orveil.core.tables import Detections
from orveil.views.candidates import Candidates

STEP = 0.2  # seconds; instants closer than this say much the same
BESIDE = 1.1  # seconds within which the next keyframe comes

_RUN = 16  # instants in a row
_MOST_RUNS, _MOST_PROBES = 80, 240

Span = tuple[float, float]


@dataclass(frozen=True)
class View:
    """A camera, as the others meet it. `offset` and `slips` make its `clock`.

    `seconds`: its last frame's time. `step`: the usual time between its frames.
    `read(starts, ends)` gives at least the keyframes in and beside those spans of its own time.
    In its own time too, `joins`: where one of its files follows another, and `unsure`: the spans
    in which its clock could not be followed.
    """

    name: str
    size: tuple[int, int]
    offset: float
    seconds: float
    step: float
    read: Callable[[np.ndarray, np.ndarray], Watched]
    joins: tuple[float, ...] = ()
    slips: Slips = ()
    unsure: tuple[Span, ...] = ()

    @staticmethod
    def of(name: str, size: tuple[int, int], whole: Watched, step: float) -> "View":
        """Of a camera that is held in memory."""

        def read(starts: np.ndarray, ends: np.ndarray) -> Watched:
            spans = starts - BESIDE, ends + BESIDE
            return Watched(whole.rows.within(*spans), whole.keyframes.within(*spans))

        return View(name, size, 0.0, float(whole.keyframes.time.max(initial=0)), step, read)

    @property
    def clock(self) -> SharedClock:
        return SharedClock(self.offset, self.slips)

    @property
    def end(self) -> float:
        """Its last frame, on the shared clock."""
        return float(self.clock.shared(self.seconds))

    def own(self, times: np.ndarray) -> np.ndarray:
        """For instants of the shared clock. One that it missed is at no time of its own."""
        return np.where(self.clock.missed(times), np.inf, self.clock.own(times))

    def in_step(self, times: np.ndarray) -> np.ndarray:
        """Whether its own time is known at these instants of the shared clock."""
        own, spans = self.clock.own(times)[:, None], np.reshape(self.unsure, (-1, 2))
        return np.asarray(~((spans[:, 0] <= own) & (own < spans[:, 1])).any(axis=1))

    def delayed(self, seconds: float) -> "View":
        return replace(self, offset=self.offset + seconds)

    def during(self, starts: np.ndarray | float, ends: np.ndarray | float) -> Watched:
        """For spans of the shared clock. The rows keep the camera's own."""
        return self.read(*(self.clock.own(np.atleast_1d(times)) for times in (starts, ends)))


def shared_span(a: View, b: View) -> Span:
    return max(a.offset, b.offset), min(a.end, b.end) + 1e-3


def runs_within(views: list[View], start: float, end: float) -> tuple[np.ndarray, np.ndarray]:
    """Starts and ends of short spans, evenly spread, in which two cameras or more see someone."""
    length = _RUN * max(STEP, *(view.step for view in views))
    count = int(np.clip(np.ceil((end - start) / length), 0, _MOST_PROBES))
    starts = start + np.arange(count) * max(length, (end - start) / max(count, 1))
    ends = np.minimum(starts + length, end)
    busy = np.zeros(count, int)
    for view in views:
        rows = view.during(starts, ends).rows
        times = view.clock.shared(rows.time[rows.accepted])
        busy += np.searchsorted(times, starts) < np.searchsorted(times, ends)
    chosen = spread(np.flatnonzero(busy >= 2), _MOST_RUNS)
    return starts[chosen], ends[chosen]


def instants_within(view: View, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The view's keyframes in these spans, on the shared clock, about a `STEP` apart."""
    times = view.clock.shared(view.during(starts, ends).keyframes.time)
    times = times[np.searchsorted(starts, times, "right") > np.searchsorted(ends, times, "right")]
    return times[np.unique(np.floor(times / STEP + 0.01), return_index=True)[1]]


def spread(items: np.ndarray, most: int) -> np.ndarray:
    count = min(len(items), max(most, 1))
    return items[np.linspace(0, len(items) - 1, count).round().astype(int)]


@dataclass(frozen=True)
class Sample:
    """Two cameras at `times` of the shared clock. The second can be tried at other delays."""

    views: tuple[View, View]
    watched: tuple[Watched, Watched]
    times: np.ndarray

    @staticmethod
    def of(a: View, b: View, span: Span, slack: float = 0.0) -> "Sample":
        """`slack`: the greatest delay that will be tried."""
        starts, ends = runs_within([a, b], *span)
        watched = a.during(starts, ends), b.during(starts - slack, ends + slack)
        first, second = (replace(w, rows=w.rows[w.rows.accepted]) for w in watched)
        times = instants_within(a, starts, ends)
        return Sample((a, b), (first, second), times[a.in_step(times) & b.in_step(times)])

    def covered(self, delay: float = 0.0) -> np.ndarray:
        """The instants at which the second camera was looking too."""
        return np.flatnonzero(self.watched[1].covers(self.views[1].own(self.times) - delay))

    def paired(self, delay: float = 0.0) -> Candidates:
        """The rows' `time` is that of the shared clock."""
        first = self._first[np.isin(self._first.frame, self.covered(delay))]
        return Candidates(first, self._seen(1, delay))

    @cached_property
    def _first(self) -> Detections:
        return self._seen(0, 0.0)

    def _seen(self, side: int, delay: float) -> Detections:
        rows = self.watched[side].at(self.views[side].own(self.times) - delay)
        return Detections(rows.frame, self.times[rows.frame], rows.box, rows.score)
