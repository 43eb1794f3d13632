"""Training hyperparameters, and the time budget that is shared among the phases."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from orveil.core.settings import Schedule

_RESERVE_SECONDS, _RESERVE_SHARE = 10.0, 0.03  # for starting, and for writing the site


@dataclass(frozen=True)
class TimeLimit:
    clock: Callable[[], float]
    start: float
    seconds: float

    @property
    def share_used(self) -> float:
        return min((self.clock() - self.start) / max(self.seconds, 1e-9), 1.0)

    @property
    def remaining(self) -> float:
        return self.start + self.seconds - self.clock()

    def take_share(self, share: float) -> "TimeLimit":
        """Returns a limit that starts now and lasts for `share` of the remaining time."""
        return TimeLimit(self.clock, self.clock(), share * max(self.remaining, 0))

    def shorten(self, seconds: float) -> "TimeLimit":
        return TimeLimit(self.clock, self.start, self.seconds - seconds)


class TimeBudget:
    """Shares the minutes among phases. `spent` is from earlier runs; `begun` has phase starts."""

    def __init__(
        self, minutes: float | None, shares: dict[str, float], spent: float, begun: dict[str, float]
    ) -> None:
        self._seconds = math.inf
        if minutes:
            self._seconds = minutes * 60 * (1 - _RESERVE_SHARE) - _RESERVE_SECONDS
        self._shares, self._begun = shares, begun
        self._zero = time.monotonic() - spent

    def spent(self) -> float:
        return time.monotonic() - self._zero

    def last_phase_seconds(self, name: str) -> float:
        """Returns the last phase's seconds, if phase `name` begins now and none ends early."""
        shares = self._shares_from(name)
        return (self._seconds - self.spent()) * shares[-1] / sum(shares)

    def _shares_from(self, name: str) -> list[float]:
        return list(self._shares.values())[list(self._shares).index(name) :]

    def begin_phase(self, name: str) -> TimeLimit:
        """Returns the phase's time limit. Phases must begin in the order of the shares."""
        start = self._begun.setdefault(name, self.spent())
        shares = self._shares_from(name)
        return TimeLimit(self.spent, start, (self._seconds - start) * shares[0] / sum(shares))


@dataclass(frozen=True)
class Hyperparameters:
    """The training settings of one model. `epochs` is an upper limit.

    The rate drops to a tenth at the share `lr_drop_at` of training, or else decays linearly.
    `anchor` is the pull to the initial weights, per unit of rate, which prevents forgetting.
    """

    lr: float
    epochs: int
    batch: int
    lr_drop_at: float | None = None
    anchor: float = 0.0


@dataclass(frozen=True)
class TrainingRecipe:
    """One schedule. `frozen` fixes the early layers; `min_gap_seconds` spaces training frames."""

    frozen: bool
    min_gap_seconds: float
    max_frames: int
    detector: Hyperparameters
    heads: Hyperparameters
    student: Hyperparameters


RECIPES = {
    Schedule.BUDGET: TrainingRecipe(
        frozen=True,
        min_gap_seconds=0.0,
        max_frames=3000,
        detector=Hyperparameters(3e-4, 8, 4, anchor=1.0),
        heads=Hyperparameters(2e-4, 6, 4, anchor=5.0),
        student=Hyperparameters(2e-3, 120, 8),
    ),
    # The paper has no head model, and gives neither batches nor the student's rate.
    Schedule.PAPER: TrainingRecipe(
        frozen=False,
        min_gap_seconds=10.0,
        max_frames=500_000,
        detector=Hyperparameters(2e-4, 12, 8, lr_drop_at=10 / 12, anchor=1.0),
        heads=Hyperparameters(2e-4, 12, 8, lr_drop_at=10 / 12, anchor=5.0),
        student=Hyperparameters(1e-3, 120, 16),
    ),
}
