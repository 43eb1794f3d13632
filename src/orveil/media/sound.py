"""Carries a file's first sound track into the output, in step with the pictures."""

import math

from av.container import InputContainer, OutputContainer

_RATE = 48_000


class SoundCopy:
    """Encodes anew as AAC: MP4 cannot hold every codec, and no tag or side data comes along."""

    def __init__(self, source: InputContainer, output: OutputContainer) -> None:
        track = source.streams.audio[0]
        layout = "mono" if track.channels == 1 else "stereo"
        self._stream = output.add_stream("aac", _RATE, layout=layout)
        self._frames = source.decode(track)
        self._output = output
        self._reached = -math.inf

    def advance_to(self, time: float) -> None:
        while self._reached <= time and (frame := next(self._frames, None)) is not None:
            self._reached = frame.time or 0.0
            self._output.mux(self._stream.encode(frame))

    def finish(self) -> None:
        self.advance_to(math.inf)
        self._output.mux(self._stream.encode(None))
