"""One camera's capture, analysis and writer threads. Writing never waits for analysis."""

import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from itertools import chain

from orveil.core.images import Plane
from orveil.core.protocols import Models, Site
from orveil.core.records import Role
from orveil.core.settings import LiveSettings, RenderSettings
from orveil.core.tables import Covers
from orveil.io.media import keyframes
from orveil.redaction.painting import paint
from orveil.runners.live.addresses import LiveSource
from orveil.runners.live.capture import BufferedFrame, LookAheadBuffer, Receiver
from orveil.runners.live.counters import FrameCounters
from orveil.runners.live.cover_planning import (
    AnalysedWindow,
    CoverBasis,
    LiveCoverPlanner,
    cover_whole_frame,
)
from orveil.runners.live.online_analysis import OnlineAnalyser
from orveil.runners.live.online_content import ContentScan
from orveil.runners.live.sinks import FrameSink

_MAX_LATE_SECONDS = 0.5  # a frame that is this overdue is dropped
_ANALYSIS_SHARE = 0.5  # of the look-ahead: the most that one round of analysis should take
_ROUND_SHARE = 0.35  # of it: how long a round gathers keyframes, as tracking costs the same for all
_SCAN_SHARE = 0.35  # of it: the longest that a scan for other content gathers frames


class CameraWorker:
    """Covers one live source. `errors` holds the exceptions that ended any of its threads."""

    def __init__(
        self, source: LiveSource, sink: FrameSink, counters: FrameCounters, general: Models,
        site: Site | None, scans: dict[str, ContentScan], settings: RenderSettings,
        streaming: LiveSettings,
    ) -> None:  # fmt: skip
        self.source, self.counters, self.scans = source, counters, scans
        self.errors: list[BaseException] = []
        self._sink, self._general, self._site = sink, general, site
        self._settings, self._streaming = settings, streaming
        self._stop = threading.Event()
        self._buffer = LookAheadBuffer(streaming.look_ahead + 2 * _MAX_LATE_SECONDS)
        self._window: AnalysedWindow | None = None
        self._released = -1.0
        jobs = [self._receive, self._write, *(partial(self._scan, s) for s in scans.values())]
        self._planner = None
        if source.role is not Role.ENDOSCOPE:  # organs look like heads, and the room is blacked out
            self._planner = LiveCoverPlanner(settings)
            jobs.append(self._analyse)
        self._threads = [
            threading.Thread(target=self._run_thread, args=[job], daemon=True) for job in jobs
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
                if analyser is None:
                    camera, counters = (
                        self.source.as_camera(*keys[0].decoded.upright_size),
                        self.counters,
                    )
                    analyser = OnlineAnalyser(camera, self._general, self._site, scanner, counters)
                self._window = analyser.analyse(keys, self._released)
                took = time.monotonic() - began
                cost = (cost + took / len(keys)) / 2
                self._stop.wait(_ROUND_SHARE * min(ahead, 1) - took)

    def _scan(self, scan: ContentScan) -> None:
        _lower_priority(2)  # ahead of the heads, since a frame that is late here is lost whole
        gather = min(scan.gap, _SCAN_SHARE * self._streaming.look_ahead)
        number, until = 0, -1.0
        while frames := self._buffer.waiting(after=number):
            self._stop.wait(frames[0].decoded.arrived + gather - time.monotonic())
            frames = self._buffer.waiting(after=number) or frames
            if frames[0].number > number + 1:  # it fell behind, and the oldest would be late too
                frames = frames[-1:]
            frames = [frame for frame in frames if frame.decoded.time <= until] or frames[:1]
            scan.scan(frames, self._released)
            number, until = frames[-1].number, frames[-1].decoded.time + scan.gap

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
        covers, basis = Covers.empty(), CoverBasis.ANALYSED
        if self._planner:
            covers, basis = self._planner.plan_covers(waiting, self._window)
        planned = {kind: scan.plan_covers(waiting) for kind, scan in self.scans.items()}
        content = {kind: own for kind, own in planned.items() if own is not None}
        # Opaque covers come last, so that no blur smears them.
        covers = Covers.join([covers, *content.values()])
        if unscanned := planned.keys() - content.keys():
            covers, basis = cover_whole_frame(buffered), CoverBasis.NONE

        def painter(planes: list[Plane]) -> None:
            shares.append(paint(planes, covers, self._settings.style))

        if not self._sink.add(buffered.decoded, painter):
            return False
        delay = time.monotonic() - buffered.decoded.arrived
        counters.unscanned.update(unscanned)
        counters.with_content.update(kind for kind, own in content.items() if len(own))
        counters.carried += basis is CoverBasis.CARRIED
        counters.covered_more += basis in (CoverBasis.COMPARED, CoverBasis.NONE)
        counters.blanked += basis is CoverBasis.NONE
        counters.summed_share += shares[0]
        counters.summed_delay += delay
        counters.worst_delay = max(counters.worst_delay, delay)
        counters.written += 1
        return True


def _lower_priority(niceness: int) -> None:
    """Lets reading and writing go before this thread. Only Linux has per-thread priorities."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), niceness)
