"""From a camera's own time to the clock that all cameras share, and back."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeVar

import numpy as np

Slips = tuple[tuple[float, float], ...]
_Times = TypeVar("_Times", float, np.ndarray)
_ROUNDING = 1e-3  # seconds


@dataclass(frozen=True)
class SharedClock:
    """As one camera stands to it. `offset`: when its first frame is.

    `slips`: (own time, seconds to add to the offset there), in order. The value changes evenly
    between two of them, and holds beyond the ends. Two at one time are a jump: the camera recorded
    nothing for that long. A later frame is always later on the shared clock too.
    """

    offset: float = 0.0
    slips: Slips = ()

    def shared(self, own: _Times) -> _Times:
        return own + self.offset + self._slip(own)

    def own(self, shared: _Times) -> _Times:
        """A moment that the camera missed gives the time of that jump."""
        since_start = shared - self.offset
        if not self.slips:
            return since_start
        times, slips = np.transpose(self.slips)
        return since_start - np.interp(since_start, times + slips, slips)

    def on(self, other: "SharedClock", own: _Times) -> _Times:
        """The other camera's own time at the same moment."""
        return own if other == self else other.own(self.shared(own))

    def missed(self, shared: np.ndarray) -> np.ndarray:
        """Whether each of these moments falls within a jump."""
        within = np.zeros(len(shared), bool)
        for at, lost in self.jumps:
            within |= np.abs(shared - (self.shared(at) - lost / 2)) < lost / 2 - _ROUNDING
        return within

    @property
    def jumps(self) -> list[tuple[float, float]]:
        """The own time of each, and the seconds lost."""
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

    def _slip(self, own: _Times) -> _Times:
        times, slips = np.transpose(self.slips or [(0.0, 0.0)])
        return np.interp(own, times, slips)
