"""The spans of a camera that are left out of its output."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass

SLACK = 1e-4  # seconds, by which a time may have been rounded


@dataclass(frozen=True)
class Cuts:
    """In order and apart, in the camera's own seconds, with both ends included."""

    spans: tuple[tuple[float, float], ...] = ()

    @staticmethod
    def of(spans: Iterable[tuple[float, float]]) -> "Cuts":
        joined: list[tuple[float, float]] = []
        for start, end in sorted(spans):
            if joined and start <= joined[-1][1]:
                start, before = joined.pop()
                end = max(end, before)
            joined.append((start, end))
        return Cuts(tuple(joined))

    def holds(self, time: float) -> bool:
        place = bisect_right(self.spans, time + SLACK, key=lambda span: span[0])
        return place > 0 and time <= self.spans[place - 1][1] + SLACK
