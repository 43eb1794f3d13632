"""Who is reviewing, which doubts each of them holds, and how fast they get on."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from orveil.review.open_study import DoubtKey

_HOLD_SECONDS = 150.0  # with no request; a browser lets a hidden tab make only one a minute
_BREAK_SECONDS = 120.0  # a longer wait between two acceptances is no work
_ASSUMED_PACE = 2.0  # seconds a doubt
_MIN_PACE_DOUBTS, _PACE_WINDOW = 10, 50  # doubts; acceptances


@dataclass
class Tab:
    """One browser tab. `sampling`: the recording whose random frame it is checking."""

    reviewer: str
    seen_at: float
    doubts: set[DoubtKey] = field(default_factory=set)
    sampling: int | None = None
    is_named: bool = False
    edits: set[tuple[int, int]] = field(default_factory=set)  # its recordings' indices and ids
    accepted_at: float | None = None


class Reviewers:
    """Hold `lock` from reading what others hold until taking something."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.lock = threading.RLock()
        self._clock, self._tabs = clock, dict[str, Tab]()
        self._recent = deque[tuple[float, int]](maxlen=_PACE_WINDOW)

    def tab(self, session: str, reviewer: str) -> Tab:
        """Returns the tab that a request came from, and forgets those that have gone quiet."""
        with self.lock:
            now = self._clock()
            self._tabs = {k: t for k, t in self._tabs.items() if now - t.seen_at < _HOLD_SECONDS}
            tab = self._tabs.setdefault(session, Tab(reviewer, now))
            tab.reviewer, tab.seen_at = reviewer, now
            return tab

    def _others(self, tab: Tab) -> list[Tab]:
        with self.lock:
            return [other for other in self._tabs.values() if other is not tab]

    @property
    def names(self) -> list[str]:
        """The reviewers who have a page open. A request with no session is a picture or a link."""
        with self.lock:
            return sorted({tab.reviewer for session, tab in self._tabs.items() if session})

    def held_by_others(self, tab: Tab) -> set[DoubtKey]:
        return set().union(*(other.doubts for other in self._others(tab)))

    def made_by_other(self, tab: Tab, recording: int, edit: int) -> bool:
        return any((recording, edit) in other.edits for other in self._others(tab))

    def sampled_by_others(self, tab: Tab) -> set[int | None]:
        return {other.sampling for other in self._others(tab)}

    def claim(self, tab: Tab, doubts: Iterable[DoubtKey]) -> set[DoubtKey]:
        """Replaces what a tab holds, and returns the doubts that another has already."""
        with self.lock:
            wanted, held = set(doubts), self.held_by_others(tab)
            tab.doubts = wanted - held
            return wanted & held

    def count_accepted(self, tab: Tab, doubts: int) -> None:
        with self.lock:
            now = self._clock()
            if tab.accepted_at is not None and now - tab.accepted_at < _BREAK_SECONDS:
                self._recent.append((now - tab.accepted_at, doubts))
            tab.accepted_at = now

    @property
    def pace(self) -> tuple[float, bool]:
        """One reviewer's seconds for a doubt, and whether that was measured or is assumed."""
        with self.lock:
            seconds, doubts = (sum(pair[n] for pair in self._recent) for n in (0, 1))
        return (seconds / doubts, True) if doubts >= _MIN_PACE_DOUBTS else (_ASSUMED_PACE, False)
