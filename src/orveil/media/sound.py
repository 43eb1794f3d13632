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
        self._reached = -math.inf

    def advance_to(self, time: float) -> None:
        while self._reached <= time and (frame := self._next()) is not None:
            self._reached = frame.time or 0.0
            self._output.mux(self._stream.encode(frame))

    def _next(self) -> av.AudioFrame | None:
        try:
            return next(self._frames, None)
        except av.FFmpegError as error:
            raise InputError(
                f"{self._path}: the sound is damaged after {max(self._reached, 0):.1f} s. "
                "Leave out --keep-audio."
            ) from error

    def finish(self) -> None:
        self.advance_to(math.inf)
        self._output.mux(self._stream.encode(None))
