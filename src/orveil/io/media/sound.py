"""Reads the sound that a render would keep, in the camera's own seconds."""

import io
import math
import wave
from collections.abc import Iterable, Iterator
from itertools import chain

import av
import numpy as np

from orveil.core.records import Camera
from orveil.core.timing import Spans
from orveil.io.media.audio_copy import audio_frame, silence
from orveil.io.media.audio_decoding import (
    SAMPLE_RATE,
    SampleBlock,
    audio_layout,
    read_blocks,
    trim_blocks,
)
from orveil.io.media.encoding import output_shift
from orveil.io.media.footage import open_footage
from orveil.io.media.frame_types import VideoFrame

_PCM_MAX = 32_767


def read_sound(
    camera: Camera, rate: int, start: float = -math.inf, end: float = math.inf
) -> Iterator[tuple[float, np.ndarray]]:
    """Yields (time, (channels, samples)) with no gaps, or nothing if the camera has no sound.

    Sound may begin before the first frame, and go on after the last. With a `start` it seeks, and
    its times may then be off by the rounding of the file's timestamps.
    """
    if not (layout := audio_layout(camera)):
        return
    origin, blocks = _kept_blocks(camera, layout, start, end)
    if first := next(blocks, None):
        time, done = first[0] / SAMPLE_RATE - origin, 0
        for samples in _resample(chain([first], blocks), layout, rate):
            yield time + done / rate, samples
            done += samples.shape[1]


def wav_clip(camera: Camera, start: float, end: float, silences: Spans) -> bytes:
    """Returns a WAV file of exactly this span, as a render with these silences would sound."""
    layout = audio_layout(camera)
    length = max(round((end - start) * SAMPLE_RATE), 0)
    clip = np.zeros((length, 2 if layout == "stereo" else 1), "<i2")
    if layout:
        origin, blocks = _kept_blocks(camera, layout, start, end)
        first = round((origin + start) * SAMPLE_RATE)
        for at, samples in silence(trim_blocks(blocks, first, first + length), silences, origin):
            clip[at - first :][: samples.shape[1]] = np.clip(samples.T, -1, 1) * _PCM_MAX
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((clip.shape[1], clip.itemsize, SAMPLE_RATE, length, "NONE", ""))
        writer.writeframes(clip.tobytes())
    return file.getvalue()


def _kept_blocks(
    camera: Camera, layout: str, start: float, end: float
) -> tuple[float, Iterator[SampleBlock]]:
    """Returns the first frame's timestamp, and the blocks between two of the camera's times."""
    first = next(open_footage(camera).frames())
    assert isinstance(first, VideoFrame)
    origin, tick = first.timestamp, first.track.tick
    if camera.end:  # the last frame begins before this, and its sound is kept whole
        end = min(end, camera.end - camera.start + float(first.track.frame_ticks * tick))
    blocks = read_blocks(camera, layout, origin + start)
    kept_from = max(origin + start, float(output_shift(camera, first) * tick))
    return origin, trim_blocks(blocks, kept_from * SAMPLE_RATE, (origin + end) * SAMPLE_RATE)


def _resample(blocks: Iterable[SampleBlock], layout: str, rate: int) -> Iterator[np.ndarray]:
    resampler = av.AudioResampler("fltp", layout, rate)
    for frame in chain((audio_frame(*block, layout) for block in blocks), [None]):
        yield from (resampled.to_ndarray() for resampled in resampler.resample(frame))
