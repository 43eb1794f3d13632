"""Time formatting, sets of time spans, and the cameras' shared clock."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeVar

import numpy as np

OffsetKnots = tuple[tuple[float, float], ...]
_Times = TypeVar("_Times", float, np.ndarray)

TIME_TOLERANCE = 1e-4  # seconds by which a time may have been rounded
_ROUNDING = 1e-3  # seconds


def format_time(time: float) -> str:
    """Formats seconds like 1:05.2 or 2:01:05.2."""
    minutes, tenths = divmod(round(max(time, 0) * 10), 600)
    hours = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)
    return f"{hours}:{tenths / 10:04.1f}"


@dataclass(frozen=True)
class Spans:
    """Sorted, disjoint spans in the camera's own seconds, with both ends included."""

    spans: tuple[tuple[float, float], ...] = ()

    @staticmethod
    def of(spans: Iterable[tuple[float, float]]) -> "Spans":
        merged: list[tuple[float, float]] = []
        for start, end in sorted(spans):
            if merged and start <= merged[-1][1]:
                start, before = merged.pop()
                end = max(end, before)
            merged.append((start, end))
        return Spans(tuple(merged))

    def contains(self, time: float) -> bool:
        index = bisect_right(self.spans, time + TIME_TOLERANCE, key=lambda span: span[0])
        return index > 0 and time <= self.spans[index - 1][1] + TIME_TOLERANCE

    def mask(self, times: np.ndarray) -> np.ndarray:
        """Returns whether each of `times` lies in a span."""
        near = self.overlapping(times.min(initial=np.inf), times.max(initial=-np.inf))
        starts, ends = np.reshape([(-np.inf, -np.inf), *near], (-1, 2)).T
        before = np.searchsorted(starts, times + TIME_TOLERANCE, side="right") - 1
        return np.asarray(times <= ends[before] + TIME_TOLERANCE)

    def without(self, others: "Spans") -> "Spans":
        """Returns what is left when the `others` are taken out, ends included."""
        left, clear = [], 3 * TIME_TOLERANCE
        for start, end in self.spans:
            for since, until in others.overlapping(start, end):
                left.append((start, since - clear))
                start = until + clear
            left.append((start, end))
        return Spans(tuple((start, end) for start, end in left if start <= end))

    def seconds_within(self, start: float, end: float) -> float:
        return sum(max(min(b, end) - max(a, start), 0) for a, b in self.overlapping(start, end))

    def overlapping(self, start: float, end: float) -> tuple[tuple[float, float], ...]:
        first = bisect_left(self.spans, start - TIME_TOLERANCE, key=lambda span: span[1])
        stop = bisect_right(self.spans, end + TIME_TOLERANCE, key=lambda span: span[0])
        return self.spans[first:stop]


@dataclass(frozen=True)
class SharedClock:
    """Maps one camera's time to and from the shared clock, on which it starts at `offset`.

    `slips` are the offset knots: (camera time, seconds to add to the offset), in order. The value
    is linear between knots and constant beyond the ends. Two knots at one time are a jump: the
    camera recorded nothing for that long. The mapping always keeps frames in order.
    """

    offset: float = 0.0
    slips: OffsetKnots = ()

    def to_shared(self, local: _Times) -> _Times:
        return local + self.offset + self._slip(local)

    def to_camera(self, shared: _Times) -> _Times:
        """Converts to camera time. A moment within a jump maps to the time of that jump."""
        since_start = shared - self.offset
        if not self.slips:
            return since_start
        times, slips = np.transpose(self.slips)
        return since_start - np.interp(since_start, times + slips, slips)

    def to_other(self, other: "SharedClock", local: _Times) -> _Times:
        """Converts this camera's time to another camera's."""
        return local if other == self else other.to_camera(self.to_shared(local))

    def missed(self, shared: np.ndarray) -> np.ndarray:
        """Returns whether each of these shared times falls within a jump."""
        within = np.zeros(len(shared), bool)
        for at, lost in self.jumps:
            within |= np.abs(shared - (self.to_shared(at) - lost / 2)) < lost / 2 - _ROUNDING
        return within

    @property
    def jumps(self) -> list[tuple[float, float]]:
        """The camera time of each jump, and the seconds lost in it."""
        return [(at, new - old) for (at, old), (then, new) in pairwise(self.slips) if at == then]

    @property
    def drift(self) -> float:
        """How far the camera has fallen behind by its end, apart from jumps."""
        return self._slip(np.inf) - sum(lost for _, lost in self.jumps)

    def with_jump(self, at: float, lost: float) -> "SharedClock":
        before = [slip for slip in self.slips if slip[0] < at]
        here = [slip for time, slip in self.slips if time == at] or [float(self._slip(at))]
        after = [(time, slip + lost) for time, slip in self.slips if time > at]
        return replace(self, slips=(*before, (at, here[0]), (at, here[-1] + lost), *after))

    def _slip(self, local: _Times) -> _Times:
        times, slips = np.transpose(self.slips or [(0.0, 0.0)])
        return np.interp(local, times, slips)
