"""Copies a camera's first audio track to the output, in sync with the video."""

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, groupby

import av
import numpy as np
from av.container import OutputContainer

from orveil.core import limits
from orveil.core.errors import InputError
from orveil.core.records import Camera, SourceFile
from orveil.io.media import decoding

_SAMPLE_RATE = 48_000
_MAX_JITTER_SAMPLES = round(0.03 * _SAMPLE_RATE)  # less than this is the rounding of timestamps
_RESTART_SAMPLES = _SAMPLE_RATE // 2  # a step back by more than this is a clock that starts over

_SampleBlock = tuple[int, np.ndarray]  # where it starts, in samples, and (channels, samples)


def audio_layout(camera: Camera) -> str | None:
    """Returns "mono" or "stereo", or None if the camera has no sound."""
    for part in camera.parts:
        with decoding.open_video(part.path) as source:
            if source.streams.audio:
                return "mono" if source.streams.audio[0].channels == 1 else "stereo"
    return None


class AudioCopier:
    """Re-encodes sound as AAC, since MP4 cannot hold every codec and no metadata may come along.

    Times are in seconds, on the clock of the video's timestamps.
    """

    def __init__(self, camera: Camera, layout: str, output: OutputContainer) -> None:
        self._output, self._layout = output, layout
        self._stream = output.add_stream("aac", _SAMPLE_RATE, layout=layout)
        self._blocks = (b for part in camera.parts for b in _read_blocks(camera, part, layout))
        self._pending: _SampleBlock | None = None
        self._start, self._shift = 0, 0
        self._written_to: int | None = None

    def resume(self, start: float, shift: float) -> None:
        """Skips the sound before `start`, and moves the rest `shift` seconds earlier."""
        self._start, self._shift = round(start * _SAMPLE_RATE), round(shift * _SAMPLE_RATE)

    def advance_to(self, time: float) -> None:
        while block := self._pending or next(self._blocks, None):
            (at, samples), self._pending = block, None
            due = int(np.clip(time * _SAMPLE_RATE - at, 0, samples.shape[1]))
            skipped = max(self._start - at, 0)
            if due > skipped:
                self._place(at + skipped - self._shift, samples[:, skipped:due])
            if due < samples.shape[1]:
                self._pending = at + due, samples[:, due:]
                return

    def finish(self, end: float | None) -> None:
        self.advance_to(math.inf if end is None else end)
        self._output.mux(self._stream.encode(None))

    def _place(self, at: int, samples: np.ndarray) -> None:
        """Writes samples at `at`. Gaps become silence, as many players ignore audio timestamps."""
        gap = 0 if self._written_to is None else at - self._written_to
        self._written_to = at - gap
        if gap > _MAX_JITTER_SAMPLES:
            for done in range(0, gap, _SAMPLE_RATE):
                self._write(np.zeros((len(samples), min(gap - done, _SAMPLE_RATE)), np.float32))
        self._write(samples[:, -gap:] if gap < -_MAX_JITTER_SAMPLES else samples)

    def _write(self, samples: np.ndarray) -> None:
        if samples.size and self._written_to is not None:
            frame = av.AudioFrame.from_ndarray(samples.copy(), "fltp", self._layout)
            frame.rate, frame.time_base = _SAMPLE_RATE, Fraction(1, _SAMPLE_RATE)
            frame.pts = self._written_to
            self._output.mux(self._stream.encode(frame))
            self._written_to += frame.samples


def _read_blocks(camera: Camera, part: SourceFile, layout: str) -> Iterator[_SampleBlock]:
    shift = 0.0
    if camera.continued_in:
        shift = part.start - next(decoding.read_frames(part.path, part.stream)).timestamp
    began = end = None
    max_pause = limits.MAX_PAUSE * _SAMPLE_RATE
    try:
        for frame in _resample(part, layout):
            at = (end or 0) if frame.time is None else round((frame.time + shift) * _SAMPLE_RATE)
            if end is not None and not -_RESTART_SAMPLES <= at - end <= max_pause:
                shift, at = shift + (end - at) / _SAMPLE_RATE, end
            began, end = at if began is None else began, at + frame.samples
            yield at, frame.to_ndarray()
    except av.FFmpegError as error:
        seconds = ((end or 0) - (began or 0)) / _SAMPLE_RATE
        raise InputError(
            f"{part.path}: the sound is damaged after {seconds:.1f} s. Leave out --keep-audio."
        ) from error


def _resample(part: SourceFile, layout: str) -> Iterator[av.AudioFrame]:
    with decoding.open_video(part.path) as source:
        streams = source.streams.audio
        frames = decoding.decode_stream(source, streams[0]) if streams else ()
        for _, alike in groupby(frames, lambda f: (f.rate, f.format.name, f.layout.name)):
            resampler = av.AudioResampler("fltp", layout, _SAMPLE_RATE)
            for frame in chain(alike, [None]):
                yield from resampler.resample(frame)
