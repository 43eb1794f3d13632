"""The look-ahead: one camera's frames between their arrival and their release."""

from collections import deque
from dataclasses import dataclass
from threading import Condition

from orveil.live.receiving import Arrival
from orveil.pipeline.pieces import Key


@dataclass(frozen=True)
class Shot(Key):
    """`stretch` rises by one at each keyframe, and by two across a cut or a gap."""

    decoded: Arrival
    is_key: bool
    stretch: int


class Buffer:
    def __init__(self, most_seconds: float) -> None:
        self._most_seconds, self._changed = most_seconds, Condition()
        self._shots: deque[Shot] = deque()
        self._unseen: deque[Shot] = deque()
        self._closed = False

    def add(self, shot: Shot) -> None:
        """Waits while it is full."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._seconds() <= self._most_seconds)
            self._shots.append(shot)
            if shot.is_key:
                self._unseen.append(shot)
            self._changed.notify_all()

    def _seconds(self) -> float:
        return self._shots[-1].decoded.time - self._shots[0].decoded.time if self._shots else 0

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def new_keyframes(self) -> list[Shot]:
        """Waits for one. None are left only at the end."""
        with self._changed:
            self._changed.wait_for(lambda: self._unseen or self._closed)
            keys, self._unseen = list(self._unseen), deque()
            return keys

    def waiting(self) -> list[Shot]:
        """The same for all the frames, which stay."""
        with self._changed:
            self._changed.wait_for(lambda: self._shots or self._closed)
            return list(self._shots)

    def release_first(self) -> None:
        with self._changed:
            gone = self._shots.popleft()
            while len(self._unseen) > 1 and self._unseen[0].number <= gone.number:
                self._unseen.popleft()
            self._changed.notify_all()
