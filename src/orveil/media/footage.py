"""A camera's frames, whichever way they are stored."""

import hashlib
import json
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path

from orveil.core.cuts import SLACK, Cuts
from orveil.core.errors import InputError
from orveil.core.files import sha256_of_all
from orveil.core.planes import Painter
from orveil.core.records import Camera
from orveil.core.settings import Look
from orveil.media import decoding, encoding
from orveil.media.pictures import Pictures
from orveil.media.protocols import Footage, in_span, length_in_span, spaced
from orveil.media.video_frames import VideoFrame

_JOINED_TICK = Fraction(1, 90_000)  # seconds: files need not share a unit of time

_Reader = Callable[[Path, int, float], Iterator[VideoFrame]]


class _Video:
    def __init__(self, camera: Camera) -> None:
        self._camera = camera

    def files(self) -> list[Path]:
        return [part.path for part in self._camera.parts]

    def output_names(self) -> list[str]:
        return [self._camera.output]

    def stated_length(self) -> float | None:
        last = self._camera.parts[-1]
        length = decoding.stated_length(last.path, last.stream)
        return length and length_in_span(last.start + length, self._camera)

    def frames(self) -> Iterator[VideoFrame]:
        return in_span(self._read(decoding.frames_from, self._camera.start), self._camera)

    def _read(self, read: _Reader, start: float) -> Iterator[VideoFrame]:
        camera = self._camera
        if camera.continued_in:
            frames = _joined(camera, read, start)
        else:
            frames = read(camera.path, camera.stream, start)
        # Mirrored as when it was analysed: earlier versions ignored the tag.
        return (replace(frame, tile=camera.tile, mirrored=camera.mirrored) for frame in frames)

    def between(self, start: float, end: float, gap: float) -> Iterator[VideoFrame]:
        zero = self._zero
        frames = self._read(decoding.frames, start + zero)
        return spaced((replace(f, time=f.time - zero) for f in frames), start, end, gap)

    @cached_property
    def _zero(self) -> float:
        """When the camera's first frame is, in the source."""
        camera = self._camera
        frames = self._read(decoding.frames_from, camera.start)
        return camera.start and next(f.time for f in frames if f.time >= camera.start - SLACK)

    def write(self, folder: Path, paint: Painter, look: Look, keep_audio: bool, cuts: Cuts) -> None:
        path = folder / self._camera.output
        encoding.write(self._camera, self.frames(), path, paint, look, keep_audio, cuts)


def _joined(camera: Camera, read: _Reader, start: float) -> Iterator[VideoFrame]:
    """Each file's frames on the camera's clock, from the file that holds `start`."""
    ends, pts = [*(part.start for part in camera.continued_in), math.inf], -1
    for number, (part, end) in enumerate(zip(camera.parts, ends, strict=True)):
        if end <= start - SLACK:
            continue
        for frame in read(part.path, part.stream, max(start - part.start, 0)):
            if part.start + frame.time >= end:
                raise InputError(
                    f"{part.path}: runs on past the end that its clock gives, at "
                    f"{frame.time:.1f} s. Rewrite it with `ffmpeg -i FILE -c copy NEW.mp4`."
                )
            pts = max(round((part.start + frame.time) / _JOINED_TICK), pts + 1)
            yield replace(
                frame, track=replace(frame.track, tick=_JOINED_TICK), pts=pts, part=number,
                time=float(pts * _JOINED_TICK), seam=frame.seam or not frame.time,
            )  # fmt: skip


def footage_of(camera: Camera) -> Footage:
    return _Video(camera) if camera.kind == "video" else Pictures(camera)


def length_of(camera: Camera) -> float:
    """In seconds."""
    footage = footage_of(camera)
    return footage.stated_length() or max(frame.time for frame in footage.frames())


def fingerprint(camera: Camera) -> str:
    """Of every byte: covers planned for other footage would leave faces clear."""
    files = footage_of(camera).files()
    if gone := next((file for file in files if not file.exists()), None):
        raise InputError(f"{gone}: the source is gone. Put it back.")
    digest = sha256_of_all(files)
    # So an orveil that knows nothing of these refuses the work folder, and misplaces no cover.
    how = camera.tile, camera.mirrored, [part.start for part in camera.continued_in]
    if camera.instants:
        digest = hashlib.sha256(json.dumps([digest, camera.instants]).encode()).hexdigest()
    return hashlib.sha256(json.dumps([digest, *how]).encode()).hexdigest() if any(how) else digest
