"""Copies a camera's first audio track to the output, in sync with the video, with silences."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction

import av
import numpy as np
from av.container import OutputContainer

from orveil.core.timing import Spans
from orveil.io.media.audio_decoding import SAMPLE_RATE, SampleBlock

# Seconds of silence on each side of a span. AAC spreads a sound over a window of 43 ms.
GUARD_SECONDS = 0.05
_FADE_SECONDS = 0.01  # beyond the guard, against clicks


def silence(blocks: Iterable[SampleBlock], spans: Spans, origin: float) -> Iterator[SampleBlock]:
    """Zeroes the samples in the spans, whose seconds count from the timestamp `origin`."""
    reach = GUARD_SECONDS + _FADE_SECONDS
    for at, samples in blocks:
        times = (at + np.arange(samples.shape[1])) / SAMPLE_RATE - origin
        for start, end in spans.overlapping(times[0] - reach, times[-1] + reach):
            outside = np.maximum(start - times, times - end) - GUARD_SECONDS
            samples = samples * np.clip(outside / _FADE_SECONDS, 0, 1).astype(np.float32)
        yield at, samples


def audio_frame(at: int, samples: np.ndarray, layout: str) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(samples.copy(), "fltp", layout)
    frame.rate, frame.time_base, frame.pts = SAMPLE_RATE, Fraction(1, SAMPLE_RATE), at
    return frame


class AudioCopier:
    """Re-encodes sound as AAC, since MP4 cannot hold every codec and no metadata may come along.

    Times are in seconds, on the clock of the video's timestamps.
    """

    def __init__(self, blocks: Iterator[SampleBlock], layout: str, output: OutputContainer) -> None:
        self._blocks, self._output, self._layout = blocks, output, layout
        self._stream = output.add_stream("aac", SAMPLE_RATE, layout=layout)
        # By default, MP4 rounds the start of a track to milliseconds.
        output.container_options["movie_timescale"] = str(SAMPLE_RATE)
        self._pending: SampleBlock | None = None
        self._start, self._shift = 0, 0
        self._written_to: int | None = None

    def resume(self, start: float, shift: float) -> None:
        """Skips the sound before `start`, and moves the rest `shift` seconds earlier."""
        self._start, self._shift = round(start * SAMPLE_RATE), round(shift * SAMPLE_RATE)

    def advance_to(self, time: float) -> None:
        while block := self._pending or next(self._blocks, None):
            (at, samples), self._pending = block, None
            due = int(np.clip(time * SAMPLE_RATE - at, 0, samples.shape[1]))
            skipped = max(self._start - at, 0)
            if due > skipped:
                self._write(at + skipped - self._shift, samples[:, skipped:due])
            if due < samples.shape[1]:
                self._pending = at + due, samples[:, due:]
                return

    def finish(self, end: float | None) -> None:
        self.advance_to(math.inf if end is None else end)
        self._output.mux(self._stream.encode(None))

    def _write(self, at: int, samples: np.ndarray) -> None:
        """Writes samples at `at`. Rounding may leave a sample too few or too many at a cut."""
        end = at if self._written_to is None else self._written_to
        samples = np.pad(samples, ((0, 0), (at - end, 0))) if at > end else samples[:, end - at :]
        if samples.size:
            self._output.mux(self._stream.encode(audio_frame(end, samples, self._layout)))
            self._written_to = end + samples.shape[1]
