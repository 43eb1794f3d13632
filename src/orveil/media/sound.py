"""Carries a camera's first sound track into the output, in step with the pictures."""

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, groupby

import av
import numpy as np
from av.container import OutputContainer

from orveil.core import limits
from orveil.core.errors import InputError
from orveil.core.records import Camera, Part
from orveil.media import decoding

_RATE = 48_000
_OUT_OF_STEP = round(0.03 * _RATE)  # less than this is the rounding of timestamps
_RESTART = _RATE // 2  # a step back by more than this is a clock that starts over

_Block = tuple[int, np.ndarray]  # where it starts, in samples, and (channels, samples)


def layout_of(camera: Camera) -> str | None:
    """None if it has no sound."""
    for part in camera.parts:
        with decoding.opened(part.path) as source:
            if source.streams.audio:
                return "mono" if source.streams.audio[0].channels == 1 else "stereo"
    return None


class SoundCopy:
    """Encodes anew as AAC: MP4 cannot hold every codec, and no tag or side data comes along.

    Times are those of the video's timestamps.
    """

    def __init__(self, camera: Camera, layout: str, output: OutputContainer) -> None:
        self._output, self._layout = output, layout
        self._stream = output.add_stream("aac", _RATE, layout=layout)
        self._blocks = chain.from_iterable(_placed(camera, part, layout) for part in camera.parts)
        self._waiting: _Block | None = None
        self._start, self._shift = 0, 0
        self._written_to: int | None = None

    def resume(self, start: float, shift: float) -> None:
        """Leaves out all up to `start`, and puts the rest `shift` early."""
        self._start, self._shift = round(start * _RATE), round(shift * _RATE)

    def advance_to(self, time: float) -> None:
        while block := self._waiting or next(self._blocks, None):
            (at, samples), self._waiting = block, None
            due = int(np.clip(time * _RATE - at, 0, samples.shape[1]))
            skipped = max(self._start - at, 0)
            if due > skipped:
                self._place(at + skipped - self._shift, samples[:, skipped:due])
            if due < samples.shape[1]:
                self._waiting = at + due, samples[:, due:]
                return

    def finish(self, end: float | None) -> None:
        self.advance_to(math.inf if end is None else end)
        self._output.mux(self._stream.encode(None))

    def _place(self, at: int, samples: np.ndarray) -> None:
        """Many players ignore the timestamps of sound, so a gap must be filled with silence."""
        gap = 0 if self._written_to is None else at - self._written_to
        self._written_to = at - gap
        if gap > _OUT_OF_STEP:
            for done in range(0, gap, _RATE):
                self._write(np.zeros((len(samples), min(gap - done, _RATE)), np.float32))
        self._write(samples[:, -gap:] if gap < -_OUT_OF_STEP else samples)

    def _write(self, samples: np.ndarray) -> None:
        if samples.size and self._written_to is not None:
            frame = av.AudioFrame.from_ndarray(samples.copy(), "fltp", self._layout)
            frame.rate, frame.pts, frame.time_base = _RATE, self._written_to, Fraction(1, _RATE)
            self._output.mux(self._stream.encode(frame))
            self._written_to += frame.samples


def _placed(camera: Camera, part: Part, layout: str) -> Iterator[_Block]:
    shift = 0.0
    if camera.continued_in:
        shift = part.start - next(decoding.frames(part.path, part.stream)).stamp
    began = end = None
    try:
        for frame in _resampled(part, layout):
            at = (end or 0) if frame.time is None else round((frame.time + shift) * _RATE)
            if end is not None and not -_RESTART <= at - end <= limits.LONGEST_PAUSE * _RATE:
                shift, at = shift + (end - at) / _RATE, end
            began, end = at if began is None else began, at + frame.samples
            yield at, frame.to_ndarray()
    except av.FFmpegError as error:
        raise InputError(
            f"{part.path}: the sound is damaged after {((end or 0) - (began or 0)) / _RATE:.1f} s. "
            "Leave out --keep-audio."
        ) from error


def _resampled(part: Part, layout: str) -> Iterator[av.AudioFrame]:
    with decoding.opened(part.path) as source:
        frames = decoding.all_of(source, source.streams.audio[0]) if source.streams.audio else ()
        for _, alike in groupby(frames, lambda f: (f.rate, f.format.name, f.layout.name)):
            resampler = av.AudioResampler("fltp", layout, _RATE)
            for frame in chain(alike, [None]):
                yield from resampler.resample(frame)
