"""One camera's capture, analysis and writer threads. Writing never waits for analysis."""

import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

from orveil.core.images import Plane
from orveil.core.protocols import Models, Site
from orveil.core.records import Camera
from orveil.core.settings import LiveSettings, RenderSettings, Style
from orveil.io.media import keyframes
from orveil.redaction.painting import paint
from orveil.runners.live import online_analysis
from orveil.runners.live.addresses import LiveSource
from orveil.runners.live.capture import BufferedFrame, LookAheadBuffer, Receiver
from orveil.runners.live.counters import FrameCounters
from orveil.runners.live.online_analysis import CoverBasis, LiveCoverPlanner, OnlineAnalyser
from orveil.runners.live.sinks import FrameSink

_MAX_LATE_SECONDS = 0.5  # a frame that is this overdue is dropped
_ANALYSIS_SHARE = 0.5  # of the look-ahead: the most that one round of analysis should take
_ROUND_SHARE = 0.35  # of it: how long a round gathers keyframes, as tracking costs the same for all


class CameraWorker:
    """Covers one live source. `errors` holds the exceptions that ended any of its threads."""

    def __init__(
        self, source: LiveSource, sink: FrameSink, counters: FrameCounters, general: Models,
        site: Site | None, settings: RenderSettings, streaming: LiveSettings,
    ) -> None:  # fmt: skip
        self.source, self.counters = source, counters
        self.errors: list[BaseException] = []
        self._sink, self._general, self._site = sink, general, site
        self._settings, self._streaming = settings, streaming
        self._stop = threading.Event()
        self._buffer = LookAheadBuffer(streaming.look_ahead + 2 * _MAX_LATE_SECONDS)
        self._planner: LiveCoverPlanner | None = None
        self._released = -1.0
        self._threads = [
            threading.Thread(target=self._run_thread, args=[job], daemon=True)
            for job in (self._receive, self._analyse, self._write)
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """Stops reading. The frames already in the look-ahead buffer are still written."""
        self._stop.set()

    @property
    def running(self) -> bool:
        return any(thread.is_alive() for thread in self._threads)

    def _run_thread(self, job: Callable[[], None]) -> None:
        try:
            job()
        except BaseException as error:
            self.errors.append(error)
        self._stop.set()
        self._buffer.close()

    def _receive(self) -> None:
        settings, number, stretch = self._streaming, 0, 0
        max_lag = settings.look_ahead + _MAX_LATE_SECONDS
        receiver = Receiver(self.source, self.counters, self._stop, settings.patience, max_lag)
        for frames in receiver.connections():
            if first := next(frames, None):
                size = first.upright_size
                flagged = keyframes.flag_keyframes_online(chain([first], frames), *size)
                for frame, is_key, jump in flagged:
                    number, stretch = number + 1, stretch + is_key + jump
                    self._buffer.add(BufferedFrame(number, frame, is_key, stretch))

    def _analyse(self) -> None:
        _lower_priority(5)
        analyser, ahead = None, self._streaming.look_ahead
        cost = 0.0  # running mean of the seconds that a keyframe takes
        with ThreadPoolExecutor(1, initializer=_lower_priority, initargs=(10,)) as scanner:
            while keys := self._buffer.new_keyframes():
                began = time.monotonic()
                # If all would take too long, take fewer, evenly spread and ending with the newest.
                keys = keys[::-1][:: int(len(keys) * cost / (_ANALYSIS_SHARE * ahead)) + 1][::-1]
                first = analyser is None
                if analyser is None:
                    camera, counters = _describe_camera(self.source.name, keys[0]), self.counters
                    analyser = OnlineAnalyser(camera, self._general, self._site, scanner, counters)
                self._planner = analyser.analyse(keys, self._released)
                took = time.monotonic() - began
                cost = 0.0 if first else (cost + took / len(keys)) / 2
                self._stop.wait(_ROUND_SHARE * min(ahead, 1) - took)

    def _write(self) -> None:
        with closing(self._sink):
            while waiting := self._buffer.waiting():
                frame = waiting[0].decoded
                late = time.monotonic() - frame.arrived - self._streaming.look_ahead
                time.sleep(max(-late, 0))
                self._released = frame.time
                if late > _MAX_LATE_SECONDS or not self._send(self._buffer.waiting()):
                    self.counters.dropped += 1
                self._buffer.release_first()

    def _send(self, waiting: list[BufferedFrame]) -> bool:
        buffered, counters, shares = waiting[0], self.counters, []
        covers, basis = online_analysis.cover_whole_frame(buffered), CoverBasis.NONE
        if self._planner:
            covers, basis = self._planner.plan_covers(waiting, self._settings)
        style = Style.FILL if basis is CoverBasis.NONE else self._settings.style

        def painter(planes: list[Plane]) -> None:
            shares.append(paint(planes, covers, style))

        if not self._sink.add(buffered.decoded, painter):
            return False
        delay = time.monotonic() - buffered.decoded.arrived
        counters.covered_more += basis is not CoverBasis.ANALYSED
        counters.blanked += basis is CoverBasis.NONE
        counters.summed_share += shares[0]
        counters.summed_delay += delay
        counters.worst_delay = max(counters.worst_delay, delay)
        counters.written += 1
        return True


def _describe_camera(name: str, buffered: BufferedFrame) -> Camera:
    width, height = buffered.decoded.upright_size
    return Camera(name=name, kind="video", path=Path(), output="", width=width, height=height)


def _lower_priority(niceness: int) -> None:
    """Lets reading and writing go before this thread. Only Linux has per-thread priorities."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), niceness)
