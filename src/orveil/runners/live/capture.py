"""Reads and timestamps a source's frames, reconnects, and buffers them for the look-ahead."""

import logging
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from threading import Condition, Event

import av
import numpy as np
from av.container import InputContainer

from orveil.core.errors import OrveilError
from orveil.core.tables import Frames
from orveil.inference.first_pass import Keyframe
from orveil.io.media import decoding, nvidia
from orveil.io.media.frame_types import StreamInfo, VideoFrame
from orveil.runners.live.addresses import TIMEOUT_SECONDS, LiveSource, StreamAddress
from orveil.runners.live.counters import FrameCounters

log = logging.getLogger("orveil")

_MAX_JUMP_SECONDS = 2.0  # by which a timestamp may outrun the wall clock
_MIN_STEP_SECONDS = 0.001
_IDLE_WAIT_SECONDS = 0.02  # waiting this long for a frame shows that none was queued
_RETRY_SECONDS = (0.5, 1.0, 2.0)  # between tries; the last repeats
_POLL_SECONDS = 0.003
_TIME_BASE = Fraction(1, 90_000)
_UNTIMED_FORMATS = {"mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc"}  # FFmpeg invents their times
_LOGIN_ERRORS = (av.HTTPUnauthorizedError, av.HTTPForbiddenError)
_PROBE_OPTIONS = {"analyzeduration": "500000"}  # microseconds, which all add to the first delay


class StreamClock:
    """Follows the source's timestamps, or the wall clock if they are missing, jump or restart."""

    def __init__(self) -> None:
        self._source_time: float | None = None
        self._last_at: float | None = None
        self._time, self._lag = 0.0, float("inf")

    def reset_source(self) -> None:
        self._source_time = None

    def stamp(self, pts: float | None, now: float, waited: float) -> tuple[float, float]:
        """Returns a frame's time and its arrival, which is before `now` if it was queued."""
        if self._last_at is not None:
            step = 0.0 if pts is None or self._source_time is None else pts - self._source_time
            if not 0 < step <= now - self._last_at + _MAX_JUMP_SECONDS:
                step = max(now - self._lag - self._time, _MIN_STEP_SECONDS)
            self._time += step
        self._source_time, self._last_at = pts, now
        lag = now - self._time
        # Set anew at each wait, since no two clocks run at quite the same speed.
        self._lag = lag if waited >= _IDLE_WAIT_SECONDS else min(self._lag, lag)
        return self._time, self._time + self._lag


@dataclass(frozen=True)
class ReceivedFrame(VideoFrame):
    """A live frame. `arrived` is when it reached this machine, by `time.monotonic`."""

    arrived: float


class Receiver:
    """Reads a source. Waits `timeout` s for a first frame, and skips when `max_lag` s behind."""

    def __init__(
        self, source: LiveSource, counts: FrameCounters, stop: Event, timeout: float, max_lag: float
    ) -> None:
        self._source, self._counters, self._stop = source, counts, stop
        self._timeout, self._max_lag = timeout, max_lag
        self._first: ReceivedFrame | None = None
        self._clock, self._lag = StreamClock(), 0.0

    def connections(self) -> Iterator[Iterator[ReceivedFrame]]:
        """Yields the frames of each connection, all at the size of the very first frame."""
        address = self._source.address
        if isinstance(address, Path):
            yield self._play_file(address)
            return
        name, deadline, failures = self._source.name, time.monotonic() + self._timeout, 0
        while not self._stop.is_set():
            before, self._fault = self._counters.received, "it ended"
            yield self._read_stream(address)
            failures = 0 if self._counters.received > before else failures + 1
            if self._stop.is_set():
                return
            if not self._first and time.monotonic() >= deadline:
                raise OrveilError(f"{name}: gave no picture ({self._fault}). Check its address.")
            if not failures:
                self._counters.connections_lost += 1
                log.warning("%s: the source is lost (%s). Trying again.", name, self._fault)
            elif failures == 1 and not self._first:
                log.warning("%s: no picture yet (%s). Trying again.", name, self._fault)
            self._stop.wait(_RETRY_SECONDS[min(failures, len(_RETRY_SECONDS) - 1)])

    def _play_file(self, path: Path) -> Iterator[ReceivedFrame]:
        with decoding.open_video(path, nvidia.hardware_decoder()) as container:
            stream = decoding.video_stream(container, decoding.list_video_streams(path)[0])
            began = None
            for frame in decoding.timestamp_frames(self._decode(container, stream), stream):
                began = began or time.monotonic()
                if self._stop.wait(began + frame.time - time.monotonic()):
                    return
                yield self._stamp_frame(frame, frame.time, began + frame.time)
        if not self._first and not self._stop.is_set():
            raise OrveilError(f"{path}: holds no frame that can be read. Check that it is whole.")

    def _read_stream(self, address: StreamAddress) -> Iterator[ReceivedFrame]:
        self._clock.reset_source()
        self._lag = 0.0
        options = address.connect_options(self._source.name) | _PROBE_OPTIONS
        try:
            with av.open(
                address.target, "r", address.format, container_options=options,
                metadata_errors="ignore", timeout=(2 * TIMEOUT_SECONDS, TIMEOUT_SECONDS),
                hwaccel=nvidia.hardware_decoder(),
            ) as container:  # fmt: skip
                if not container.streams.video:
                    self._fault = "it holds no video"
                    return
                stream = container.streams.video[0]
                timed = container.format.name not in _UNTIMED_FORMATS
                for frame in decoding.timestamp_frames(self._decode(container, stream), stream):
                    pts = frame.source.time if timed else None
                    at, arrived = self._clock.stamp(pts, time.monotonic(), self._waited)
                    yield self._stamp_frame(frame, at, arrived)
        except (av.FFmpegError, ValueError) as error:
            # Keep only the kind of error, since its full text holds the address.
            self._fault = getattr(error, "strerror", None) or "it cannot be opened here"
            if isinstance(error, av.ExitError):
                self._fault = "it is silent"
            if isinstance(error, _LOGIN_ERRORS):  # more tries could lock the account
                problem = f"{self._source.name}: refuses the login."
                raise OrveilError(f"{problem} Check the user and the password.") from None

    def _decode(self, container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
        skipping, asked = False, time.monotonic()
        for packet in _poll_packets(container, stream):
            self._waited = time.monotonic() - asked
            if self._stop.is_set():
                return
            skipping = not packet.is_keyframe and (skipping or self._lag > self._max_lag)
            if skipping:
                self._counters.received += packet.size > 0
                self._counters.skipped += packet.size > 0
            else:
                with suppress(av.InvalidDataError):  # normal when joining a stream midway
                    yield from stream.decode(packet)
            asked = time.monotonic()

    def _stamp_frame(self, frame: VideoFrame, at: float, arrived: float) -> ReceivedFrame:
        self._lag = time.monotonic() - arrived
        self._counters.received += 1
        first = self._first or replace(frame, track=_normalize_timing(frame.track))
        received = ReceivedFrame(
            frame.source, first.track, round(at / _TIME_BASE), at, first.size, first.quarter_turns,
            arrived, mirrored=first.mirrored,
        )  # fmt: skip
        self._first = self._first or received
        return received


def _poll_packets(container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
    """Yields packets, retrying because a Mac's camera says "try again" until a frame is ready."""
    last = time.monotonic()
    while True:
        try:
            for packet in decoding.demux(container, stream):
                yield packet
                last = time.monotonic()
            return
        except BlockingIOError:
            if time.monotonic() - last > TIMEOUT_SECONDS:
                raise
            time.sleep(_POLL_SECONDS)


def _normalize_timing(track: StreamInfo) -> StreamInfo:
    return replace(track, tick=_TIME_BASE, rate=track.rate if track.rate <= 240 else Fraction(25))


@dataclass(frozen=True)
class BufferedFrame(Keyframe):
    """A frame in the buffer. `stretch` rises by 1 at each keyframe, and by 2 at a cut or gap."""

    decoded: ReceivedFrame
    is_key: bool
    stretch: int


def frame_table(frames: list[BufferedFrame]) -> Frames:
    return Frames(*np.reshape([(f.number, f.decoded.time, f.is_key) for f in frames], (-1, 3)).T)


class LookAheadBuffer:
    def __init__(self, max_seconds: float) -> None:
        self._max_seconds, self._changed = max_seconds, Condition()
        self._frames: deque[BufferedFrame] = deque()
        self._unanalysed: deque[BufferedFrame] = deque()
        self._closed = False

    def add(self, frame: BufferedFrame) -> None:
        """Appends a frame, waiting while the buffer is full."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._seconds() <= self._max_seconds)
            self._frames.append(frame)
            if frame.is_key:
                self._unanalysed.append(frame)
            self._changed.notify_all()

    def _seconds(self) -> float:
        return self._frames[-1].decoded.time - self._frames[0].decoded.time if self._frames else 0

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def new_keyframes(self) -> list[BufferedFrame]:
        """Waits for unanalysed keyframes and takes them. Returns none only once closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._unanalysed or self._closed)
            keys, self._unanalysed = list(self._unanalysed), deque()
            return keys

    def waiting(self, after: int = 0) -> list[BufferedFrame]:
        """Waits for frames numbered above `after`, and returns them, leaving them buffered.

        Returns none only at the end.
        """

        def frames() -> list[BufferedFrame]:
            return [frame for frame in self._frames if frame.number > after]

        with self._changed:
            self._changed.wait_for(lambda: frames() or self._closed)
            return frames()

    def release_first(self) -> None:
        with self._changed:
            released = self._frames.popleft()
            while len(self._unanalysed) > 1 and self._unanalysed[0].number <= released.number:
                self._unanalysed.popleft()
            self._changed.notify_all()
