"""One camera's three threads. The one that writes never waits for the one that analyses."""

import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

from orveil.core.frame import Perception, Site
from orveil.core.planes import Plane
from orveil.core.records import Camera
from orveil.core.settings import Look, Streaming, Style
from orveil.cover.paint import paint
from orveil.live import outlook
from orveil.live.addresses import Source
from orveil.live.analyst import Analyst
from orveil.live.buffer import Buffer, Shot
from orveil.live.outlets import Outlet
from orveil.live.outlook import Basis, Outlook
from orveil.live.receiving import Receiver
from orveil.live.tally import Tally
from orveil.media import keyframes

_LATENESS = 0.5  # seconds past its turn, after which a frame is dropped
_ANALYSIS_SHARE = 0.5  # of the look-ahead: the most that one round of analysis should take
_ROUND_SHARE = 0.35  # and how long keyframes gather for one, since tracking costs the same for all


class Channel:
    """`faults`: what ended any of its threads."""

    def __init__(
        self, source: Source, outlet: Outlet, tally: Tally, general: Perception, site: Site | None,
        look: Look, streaming: Streaming,
    ) -> None:  # fmt: skip
        self.source, self.tally = source, tally
        self.faults: list[BaseException] = []
        self._outlet, self._general, self._site = outlet, general, site
        self._look, self._streaming = look, streaming
        self._stop, self._buffer = threading.Event(), Buffer(streaming.look_ahead + 2 * _LATENESS)
        self._outlook: Outlook | None = None
        self._released = -1.0
        self._threads = [
            threading.Thread(target=self._guarded, args=[job], daemon=True)
            for job in (self._receive, self._analyse, self._write)
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """The frames in the look-ahead are still written."""
        self._stop.set()

    @property
    def running(self) -> bool:
        return any(thread.is_alive() for thread in self._threads)

    def _guarded(self, job: Callable[[], None]) -> None:
        try:
            job()
        except BaseException as fault:
            self.faults.append(fault)
        self._stop.set()
        self._buffer.close()

    def _receive(self) -> None:
        settings, number, stretch = self._streaming, 0, 0
        most_behind = settings.look_ahead + _LATENESS
        receiver = Receiver(self.source, self.tally, self._stop, settings.patience, most_behind)
        for frames in receiver.connections():
            if first := next(frames, None):
                judged = keyframes.judged(chain([first], frames), *first.upright_size)
                for frame, is_key, jump in judged:
                    number, stretch = number + 1, stretch + is_key + jump
                    self._buffer.add(Shot(number, frame, is_key, stretch))

    def _analyse(self) -> None:
        _give_way(5)
        analyst, ahead = None, self._streaming.look_ahead
        each = 0.0  # seconds that a keyframe has lately taken
        with ThreadPoolExecutor(1, initializer=_give_way, initargs=(10,)) as scanner:
            while keys := self._buffer.new_keyframes():
                began = time.monotonic()
                # Fewer, evenly spread and ending with the newest, if all would take too long.
                keys = keys[::-1][:: int(len(keys) * each / (_ANALYSIS_SHARE * ahead)) + 1][::-1]
                first = analyst is None
                analyst = analyst or Analyst(
                    _camera(self.source, keys[0]), self._general, self._site, scanner, self.tally
                )
                self._outlook = analyst.see(keys, self._released)
                took = time.monotonic() - began
                each = 0.0 if first else (each + took / len(keys)) / 2
                self._stop.wait(_ROUND_SHARE * min(ahead, 1) - took)

    def _write(self) -> None:
        with closing(self._outlet):
            while waiting := self._buffer.waiting():
                frame = waiting[0].decoded
                late = time.monotonic() - frame.arrived - self._streaming.look_ahead
                time.sleep(max(-late, 0))
                self._released = frame.time
                if late > _LATENESS or not self._sent(self._buffer.waiting()):
                    self.tally.dropped += 1
                self._buffer.release_first()

    def _sent(self, waiting: list[Shot]) -> bool:
        shot, tally, shares = waiting[0], self.tally, []
        covers, basis = outlook.whole(shot), Basis.NONE
        if self._outlook:
            covers, basis = self._outlook.covers(waiting, self._look)
        style = Style.FILL if basis is Basis.NONE else self._look.style

        def painter(planes: list[Plane]) -> None:
            shares.append(paint(planes, covers, style))

        if not self._outlet.add(shot.decoded, painter):
            return False
        delay = time.monotonic() - shot.decoded.arrived
        tally.covered_more += basis is not Basis.ANALYSED
        tally.blanked += basis is Basis.NONE
        tally.summed_share += shares[0]
        tally.summed_delay += delay
        tally.worst_delay = max(tally.worst_delay, delay)
        tally.written += 1
        return True


def _camera(source: Source, shot: Shot) -> Camera:
    width, height = shot.decoded.upright_size
    return Camera(
        name=source.name, kind="video", path=Path(), output="", width=width, height=height
    )


def _give_way(niceness: int) -> None:
    """To reading and writing. Only Linux has a priority for each thread."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), niceness)
