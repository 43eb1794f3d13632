"""Shares the user's minutes among the phases. What one leaves goes to those after it."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

_RESERVE_SECONDS, _RESERVE_SHARE = 10.0, 0.03  # for starting, and for writing the site


@dataclass(frozen=True)
class Allowance:
    clock: Callable[[], float]
    start: float
    seconds: float

    @property
    def used(self) -> float:
        """The share, from 0 to 1."""
        return min((self.clock() - self.start) / max(self.seconds, 1e-9), 1.0)

    @property
    def left(self) -> float:
        return self.start + self.seconds - self.clock()

    def part(self, share: float) -> "Allowance":
        """Of what is left, from now on."""
        return Allowance(self.clock, self.clock(), share * max(self.left, 0))

    def less(self, seconds: float) -> "Allowance":
        return Allowance(self.clock, self.start, self.seconds - seconds)


class Budget:
    """`spent`: the seconds of earlier, interrupted runs. `begun`: when each phase began."""

    def __init__(
        self, minutes: float | None, shares: dict[str, float], spent: float, begun: dict[str, float]
    ) -> None:
        self._seconds = (
            minutes * 60 * (1 - _RESERVE_SHARE) - _RESERVE_SECONDS if minutes else math.inf
        )
        self._shares, self._begun = shares, begun
        self._zero = time.monotonic() - spent

    def spent(self) -> float:
        return time.monotonic() - self._zero

    def in_store(self, name: str) -> float:
        """The seconds that the last phase will have, if `name` begins now and none ends early."""
        to_come = self._from(name)
        return (self._seconds - self.spent()) * to_come[-1] / sum(to_come)

    def _from(self, name: str) -> list[float]:
        return list(self._shares.values())[list(self._shares).index(name) :]

    def phase(self, name: str) -> Allowance:
        """Phases come in the order of the shares."""
        start = self._begun.setdefault(name, self.spent())
        to_come = self._from(name)
        return Allowance(self.spent, start, (self._seconds - start) * to_come[0] / sum(to_come))
