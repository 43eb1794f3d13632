"""Carries a file's first sound track into the output, in step with the pictures."""

import math

import av
from av.container import InputContainer, OutputContainer

from orveil.core.errors import InputError

_RATE = 48_000


class SoundCopy:
    """Encodes anew as AAC: MP4 cannot hold every codec, and no tag or side data comes along."""

    def __init__(self, source: InputContainer, output: OutputContainer) -> None:
        track = source.streams.audio[0]
        layout = "mono" if track.channels == 1 else "stereo"
        self._stream = output.add_stream("aac", _RATE, layout=layout)
        self._frames = source.decode(track)
        self._path, self._output = source.name.removeprefix("file:"), output
        self._reached, self._shift = -math.inf, 0.0
        self._start: float | None = None
        self._waiting: av.AudioFrame | None = None

    def resume(self, start: float, shift: float) -> None:
        """Leaves out all up to `start`, on the source's clock, and puts the rest `shift` early."""
        self._start, self._shift = start, shift

    def advance_to(self, time: float) -> None:
        """Copies the blocks of sound that have ended by then."""
        while frame := self._waiting or self._next():
            self._waiting, self._reached = frame, frame.time or 0.0
            if self._reached + frame.samples / frame.rate > time + 1e-4:
                return
            self._waiting = None
            if self._start is not None:
                if self._reached < self._start - 1e-4 or frame.pts is None or not frame.time_base:
                    continue
                frame.pts -= round(self._shift / frame.time_base)
            self._output.mux(self._stream.encode(frame))

    def _next(self) -> av.AudioFrame | None:
        try:
            return next(self._frames, None)
        except av.FFmpegError as error:
            raise InputError(
                f"{self._path}: the sound is damaged after {max(self._reached, 0):.1f} s. "
                "Leave out --keep-audio."
            ) from error

    def finish(self, end: float | None) -> None:
        self.advance_to(math.inf if end is None else end)
        self._output.mux(self._stream.encode(None))
