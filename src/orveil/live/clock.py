"""Puts a stream's frames on one timeline that runs at the speed of the wall clock."""

_LEAP = 2.0  # seconds by which a timestamp may outrun the wall clock
_LEAST_STEP = 0.001
_CAUGHT_UP = 0.02  # seconds of waiting for a frame: then none was queued


class Clock:
    """Follows the source's timestamps, and the wall clock where they lack, leap or start over."""

    def __init__(self) -> None:
        self._said: float | None = None
        self._last_at: float | None = None
        self._time, self._lag = 0.0, float("inf")

    def reconnected(self) -> None:
        self._said = None

    def stamp(self, said: float | None, now: float, waited: float) -> tuple[float, float]:
        """A frame's time, and when it reached this machine, which is before `now` if it queued."""
        if self._last_at is not None:
            step = 0.0 if said is None or self._said is None else said - self._said
            if not 0 < step <= now - self._last_at + _LEAP:
                step = max(now - self._lag - self._time, _LEAST_STEP)
            self._time += step
        self._said, self._last_at = said, now
        lag = now - self._time
        # Set anew at each wait, since no two clocks run at quite the same speed.
        self._lag = lag if waited >= _CAUGHT_UP else min(self._lag, lag)
        return self._time, self._time + self._lag
