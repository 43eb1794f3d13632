"""Reads a source for as long as it lasts, and comes back to it when it drops out."""

import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from threading import Event

import av
from av.container import InputContainer

from orveil.core.errors import OrveilError
from orveil.live.addresses import SILENCE, Address, Source
from orveil.live.clock import Clock
from orveil.live.tally import Tally
from orveil.media import decoding, nvidia
from orveil.media.video_frames import Track, VideoFrame

log = logging.getLogger("orveil")

_TICK = Fraction(1, 90_000)
_UNTIMED = {"mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc"}  # FFmpeg invents their timestamps
_REFUSALS = (av.HTTPUnauthorizedError, av.HTTPForbiddenError)
_PAUSES = (0.5, 1.0, 2.0)  # seconds between tries; the last repeats
_POLL = 0.003  # seconds
_PROBING = {"analyzeduration": "500000"}  # microseconds, which all add to the first delay


@dataclass(frozen=True)
class Arrival(VideoFrame):
    """`arrived`: by `time.monotonic`."""

    arrived: float


class Receiver:
    """`patience`: seconds to wait for the first frame. `most_behind`: before frames are skipped."""

    def __init__(
        self, source: Source, tally: Tally, stop: Event, patience: float, most_behind: float
    ) -> None:
        self._source, self._tally, self._stop = source, tally, stop
        self._patience, self._most_behind = patience, most_behind
        self._first: Arrival | None = None
        self._clock, self._behind = Clock(), 0.0

    def connections(self) -> Iterator[Iterator[Arrival]]:
        """The frames of each, all with the size of the very first."""
        address = self._source.address
        if isinstance(address, Path):
            yield self._played(address)
            return
        name, deadline, failures = self._source.name, time.monotonic() + self._patience, 0
        while not self._stop.is_set():
            before, self._fault = self._tally.received, "it ended"
            yield self._streamed(address)
            failures = 0 if self._tally.received > before else failures + 1
            if self._stop.is_set():
                return
            if not self._first and time.monotonic() >= deadline:
                raise OrveilError(f"{name}: gave no picture ({self._fault}). Check its address.")
            if not failures:
                self._tally.connections_lost += 1
                log.warning("%s: the source is lost (%s). Trying again.", name, self._fault)
            elif failures == 1 and not self._first:
                log.warning("%s: no picture yet (%s). Trying again.", name, self._fault)
            self._stop.wait(_PAUSES[min(failures, len(_PAUSES) - 1)])

    def _played(self, path: Path) -> Iterator[Arrival]:
        with decoding.opened(path, nvidia.decoder()) as container:
            stream, began = decoding.video_stream(container, decoding.tracks(path)[0]), None
            for frame in decoding.timed(self._decoded(container, stream), stream):
                began = began or time.monotonic()
                if self._stop.wait(began + frame.time - time.monotonic()):
                    return
                yield self._arrival(frame, frame.time, began + frame.time)
        if not self._first and not self._stop.is_set():
            raise OrveilError(f"{path}: holds no frame that can be read. Check that it is whole.")

    def _streamed(self, address: Address) -> Iterator[Arrival]:
        self._clock.reconnected()
        self._behind = 0.0
        options = address.options_now(self._source.name) | _PROBING
        try:
            with av.open(
                address.target, "r", address.format, container_options=options,
                metadata_errors="ignore", timeout=(2 * SILENCE, SILENCE), hwaccel=nvidia.decoder(),
            ) as container:  # fmt: skip
                if not container.streams.video:
                    self._fault = "it holds no video"
                    return
                stream, timed = container.streams.video[0], container.format.name not in _UNTIMED
                for frame in decoding.timed(self._decoded(container, stream), stream):
                    said = frame.source.time if timed else None
                    yield self._arrival(
                        frame, *self._clock.stamp(said, time.monotonic(), self._waited)
                    )
        except (av.FFmpegError, ValueError) as error:
            # Only its kind: the error's own text holds the address.
            self._fault = getattr(error, "strerror", None) or "it cannot be opened here"
            if isinstance(error, av.ExitError):
                self._fault = "it is silent"
            if isinstance(error, _REFUSALS):  # and more tries could lock the account
                raise OrveilError(
                    f"{self._source.name}: refuses the login. Check the user and the password."
                ) from None

    def _decoded(
        self, container: InputContainer, stream: av.VideoStream
    ) -> Iterator[av.VideoFrame]:
        skipping, asked = False, time.monotonic()
        for packet in _patiently(container, stream):
            self._waited = time.monotonic() - asked
            if self._stop.is_set():
                return
            skipping = not packet.is_keyframe and (skipping or self._behind > self._most_behind)
            if skipping:
                self._tally.received += packet.size > 0
                self._tally.skipped += packet.size > 0
            else:
                with suppress(av.InvalidDataError):  # a stream that is joined midway begins so
                    yield from stream.decode(packet)
            asked = time.monotonic()

    def _arrival(self, frame: VideoFrame, at: float, arrived: float) -> Arrival:
        self._behind = time.monotonic() - arrived
        self._tally.received += 1
        first = self._first or replace(frame, track=_plausible(frame.track))
        arrival = Arrival(
            frame.source, first.track, round(at / _TICK), at, first.size, first.quarter_turns,
            arrived, mirrored=first.mirrored,
        )  # fmt: skip
        self._first = self._first or arrival
        return arrival


def _patiently(container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
    """A Mac's camera answers "try again" whenever its next frame is not ready."""
    last = time.monotonic()
    while True:
        try:
            for packet in decoding.packets_of(container, stream):
                yield packet
                last = time.monotonic()
            return
        except BlockingIOError:
            if time.monotonic() - last > SILENCE:
                raise
            time.sleep(_POLL)


def _plausible(track: Track) -> Track:
    return replace(track, tick=_TICK, rate=track.rate if track.rate <= 240 else Fraction(25))
