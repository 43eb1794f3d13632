"""Decodes a camera's first audio track into unbroken samples, on the clock of its video."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, groupby

import av
import numpy as np

from orveil.core import limits
from orveil.core.errors import InputError
from orveil.core.records import Camera, SourceFile
from orveil.io.media import decoding

SAMPLE_RATE = 48_000
_MAX_JITTER_SAMPLES = round(0.03 * SAMPLE_RATE)  # less than this is the rounding of timestamps
_RESTART_SAMPLES = SAMPLE_RATE // 2  # a step back by more than this is a clock that starts over
_PREROLL_SECONDS = 2.0  # decoded before a seek's target
_INDEXED_FORMATS = {"mp4", "matroska"}  # in others, a timestamp may occur twice

SampleBlock = tuple[int, np.ndarray]  # where it starts, in samples, and (channels, samples)


def audio_layout(camera: Camera) -> str | None:
    """Returns "mono" or "stereo", or None if the camera has no sound."""
    for part in camera.parts if camera.kind == "video" else ():
        with decoding.open_video(part.path) as source:
            if source.streams.audio:
                return "mono" if source.streams.audio[0].channels == 1 else "stereo"
    return None


def read_blocks(camera: Camera, layout: str, start: float = -math.inf) -> Iterator[SampleBlock]:
    """Yields blocks that follow each other exactly, placed by the video's timestamps.

    Gaps become silence, as many players ignore audio timestamps. What lies well before the
    timestamp `start` may be skipped, and the rest is then only as exact as its timestamps.
    """
    ends = [*(part.start for part in camera.continued_in), math.inf]
    parts = [p for p, end in zip(camera.parts, ends, strict=True) if end + _PREROLL_SECONDS > start]
    end = None
    for part in parts:
        jitter = 0  # a file starts exactly, or the codec's padding of each would add up
        for at, samples in _read_part(camera, part, layout, start):
            end = at if end is None else end
            if at - end > jitter:
                for gap in range(end, at, SAMPLE_RATE):
                    yield gap, np.zeros((len(samples), min(at - gap, SAMPLE_RATE)), np.float32)
                end = at
            elif end - at > jitter:
                samples = samples[:, end - at :]
            if samples.size:
                yield end, np.nan_to_num(samples, posinf=0, neginf=0)
                end, jitter = end + samples.shape[1], _MAX_JITTER_SAMPLES


def trim_blocks(blocks: Iterable[SampleBlock], start: float, end: float) -> Iterator[SampleBlock]:
    """Yields the samples from number `start` up to number `end`."""
    for at, samples in blocks:
        if at >= end:
            return
        first, stop = (round(min(max(edge - at, 0), samples.shape[1])) for edge in (start, end))
        if stop > first:
            yield at + first, samples[:, first:stop]


def _read_part(
    camera: Camera, part: SourceFile, layout: str, start: float
) -> Iterator[SampleBlock]:
    shift = 0.0
    if camera.continued_in:
        shift = part.start - next(decoding.read_frames(part.path, part.stream)).timestamp
    began = end = None
    max_pause = limits.MAX_PAUSE * SAMPLE_RATE
    try:
        for frame in _resample(part, layout, start - shift):
            at = (end or 0) if frame.time is None else round((frame.time + shift) * SAMPLE_RATE)
            if end is not None and not -_RESTART_SAMPLES <= at - end <= max_pause:
                shift, at = shift + (end - at) / SAMPLE_RATE, end
            began, end = at if began is None else began, at + frame.samples
            yield at, frame.to_ndarray()
    except av.FFmpegError as error:
        seconds = ((end or 0) - (began or 0)) / SAMPLE_RATE
        raise InputError(
            f"{part.path}: the sound is damaged after {seconds:.1f} s. Leave out --keep-audio."
        ) from error


def _resample(part: SourceFile, layout: str, start: float) -> Iterator[av.AudioFrame]:
    with decoding.open_video(part.path) as source:
        streams = source.streams.audio
        indexed = not _INDEXED_FORMATS.isdisjoint(source.format.name.split(","))
        if indexed and start - _PREROLL_SECONDS > (source.start_time or 0) / av.time_base:
            source.seek(round((start - _PREROLL_SECONDS) * av.time_base))
        frames = decoding.decode_stream(source, streams[0]) if streams else ()
        for _, alike in groupby(frames, lambda f: (f.rate, f.format.name, f.layout.name)):
            resampler = av.AudioResampler("fltp", layout, SAMPLE_RATE)
            for frame in chain(alike, [None]):
                yield from resampler.resample(frame)
