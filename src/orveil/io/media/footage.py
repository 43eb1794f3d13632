"""Reads a camera's frames, in order or by time, from video files or pictures."""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from itertools import dropwhile
from pathlib import Path

import numpy as np
from av.video.reformatter import Interpolation

from orveil.core.errors import InputError
from orveil.core.files import sha256_of_all
from orveil.core.images import Painter, resize
from orveil.core.records import Camera
from orveil.core.settings import RenderSettings
from orveil.core.timing import TIME_TOLERANCE, Spans
from orveil.io.media import decoding, encoding, frame_types
from orveil.io.media.decoding import LENGTH_TOLERANCE
from orveil.io.media.frame_types import DecodedFrame, Footage, VideoFrame
from orveil.io.media.pictures import PictureFootage

_CONCAT_TICK = Fraction(1, 90_000)  # seconds; consecutive files need not share a time base
_MAX_READ_AHEAD_SECONDS = 4.0  # up to this far ahead, decoding on is quicker than a seek
_TIME_TOLERANCE = 1e-3  # seconds

_FrameReader = Callable[[Path, int, float], Iterator[VideoFrame]]


class _VideoFootage:
    def __init__(self, camera: Camera) -> None:
        self._camera = camera

    def files(self) -> list[Path]:
        return [part.path for part in self._camera.parts]

    def output_names(self) -> list[str]:
        return [self._camera.output]

    def stated_length(self) -> float | None:
        last = self._camera.parts[-1]
        length = decoding.stated_length(last.path, last.stream)
        return length and frame_types.length_in_span(last.start + length, self._camera)

    def frames(self) -> Iterator[VideoFrame]:
        frames = self._read(decoding.read_frames_exact, self._camera.start)
        return frame_types.trim_to_span(frames, self._camera)

    def frames_from(self, time: float) -> Iterator[VideoFrame]:
        frames = self._read(decoding.read_frames_exact, time + self._origin)
        shifted = (replace(frame, time=frame.time - self._origin) for frame in frames)
        return dropwhile(lambda frame: frame.time < time, shifted)

    def _read(self, read: _FrameReader, start: float) -> Iterator[VideoFrame]:
        camera = self._camera
        if camera.continued_in:
            frames = _concatenate(camera, read, start)
        else:
            frames = read(camera.path, camera.stream, start)
        # Mirror as the analysis did: an older work folder was made without reading the tag.
        return (replace(frame, tile=camera.tile, mirrored=camera.mirrored) for frame in frames)

    def between(self, start: float, end: float, gap: float) -> Iterator[VideoFrame]:
        frames = self._read(decoding.read_frames, start + self._origin)
        shifted = (replace(frame, time=frame.time - self._origin) for frame in frames)
        return frame_types.subsample(shifted, start, end, gap)

    @cached_property
    def _origin(self) -> float:
        """The source time of the camera's first frame."""
        start = self._camera.start
        frames = self._read(decoding.read_frames_exact, start)
        return start and next(f.time for f in frames if f.time >= start - TIME_TOLERANCE)

    def write(
        self,
        folder: Path,
        paint: Painter,
        settings: RenderSettings,
        silences: Spans | None,
        cuts: Spans,
    ) -> None:
        path = folder / self._camera.output
        encoding.encode_video(self._camera, self.frames(), path, paint, settings, silences, cuts)


def _concatenate(camera: Camera, read: _FrameReader, start: float) -> Iterator[VideoFrame]:
    """Yields consecutive files' frames on the camera's clock, from the file that holds `start`."""
    ends, pts = [*(part.start for part in camera.continued_in), math.inf], -1
    for number, (part, end) in enumerate(zip(camera.parts, ends, strict=True)):
        if end <= start - TIME_TOLERANCE:
            continue
        for frame in read(part.path, part.stream, max(start - part.start, 0)):
            if part.start + frame.time >= end:
                raise InputError(
                    f"{part.path}: runs on past the end that its clock gives, at "
                    f"{frame.time:.1f} s. Rewrite it with `ffmpeg -i FILE -c copy NEW.mp4`."
                )
            pts = max(round((part.start + frame.time) / _CONCAT_TICK), pts + 1)
            yield replace(
                frame, track=replace(frame.track, tick=_CONCAT_TICK), pts=pts, part=number,
                time=float(pts * _CONCAT_TICK), seam=frame.seam or not frame.time,
            )  # fmt: skip


def open_footage(camera: Camera) -> Footage:
    return _VideoFootage(camera) if camera.kind == "video" else PictureFootage(camera)


def footage_length(camera: Camera) -> float:
    """Returns the camera's length in seconds."""
    footage = open_footage(camera)
    return footage.stated_length() or max(frame.time for frame in footage.frames())


def fingerprint(camera: Camera) -> str:
    """Hashes every byte of the source: covers planned for other footage would leave faces clear."""
    files = open_footage(camera).files()
    if missing := next((file for file in files if not file.exists()), None):
        raise InputError(f"{missing}: the source is gone. Put it back.")
    digest = sha256_of_all(files)
    # With these in the hash, a version that ignores them refuses the folder and misplaces no cover.
    extra = camera.tile, camera.mirrored, [part.start for part in camera.continued_in]
    if camera.instants:
        digest = hashlib.sha256(json.dumps([digest, camera.instants]).encode()).hexdigest()
    return (
        hashlib.sha256(json.dumps([digest, *extra]).encode()).hexdigest() if any(extra) else digest
    )


def _scale_size(size: tuple[int, int], scale: float) -> tuple[int, int]:
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


class FrameSeeker:
    """Finds frames by time, up to `seconds`, the last analysed frame's time. Not thread-safe."""

    def __init__(self, camera: Camera, seconds: float) -> None:
        self._camera, self._footage = camera, open_footage(camera)
        self._frames: Iterator[DecodedFrame] = iter(())
        self._frame: DecodedFrame | None = None
        # A file that outlasts its own clock has timestamps that start over. A seek then finds a
        # frame with the right time, from another part of the recording.
        self._can_seek = seconds < (self._footage.stated_length() or math.inf) + LENGTH_TOLERANCE

    def frames_at(self, times: Iterable[float]) -> Iterator[DecodedFrame]:
        """Yields the frames at times that the analysis read, so that a wrong seek is noticed."""
        for time in times:
            frame = self._find(time)
            if frame is None and self._can_seek:
                self._can_seek, self._frame = False, None
                frame = self._find(time)
            if frame is None:
                raise InputError(f"{self._camera.path}: has no frame at {time:.2f} s any more.")
            yield frame

    def pictures(self, times: Iterable[float], scale: float) -> Iterator[np.ndarray]:
        """Yields the frames at `times` as RGB, scaled but never enlarged."""
        size = _scale_size((self._camera.width, self._camera.height), scale)
        for frame in self.frames_at(times):
            if scale >= 1:
                yield frame.rgb()
            elif isinstance(frame, VideoFrame):  # several times as fast as shrinking afterwards
                whole = _scale_size(frame.size, scale)
                small = frame.convert("rgb24", whole, interpolation=Interpolation.AREA)
                yield resize(frame.upright(small.to_ndarray()), *size)
            else:
                yield resize(frame.rgb(), *size)

    def _find(self, time: float) -> DecodedFrame | None:
        ahead = time - self._frame.time if self._frame else -1
        if ahead < -_TIME_TOLERANCE or (ahead > _MAX_READ_AHEAD_SECONDS and self._can_seek):
            self._frame = None  # in case the source cannot be opened
            source = self._footage
            self._frames = source.between(time, math.inf, 0) if self._can_seek else source.frames()
            self._frame = next(self._frames, None)
        while self._frame and self._frame.time < time - _TIME_TOLERANCE:
            self._frame = next(self._frames, None)
        return self._frame if self._frame and self._frame.time <= time + _TIME_TOLERANCE else None
