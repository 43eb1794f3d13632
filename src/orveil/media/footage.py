"""A camera's frames, whichever way they are stored."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from orveil.core.cuts import SLACK, Cuts
from orveil.core.files import sha256_of_all
from orveil.core.planes import Painter
from orveil.core.records import Camera
from orveil.core.settings import Look
from orveil.media import decoding, encoding
from orveil.media.pictures import Pictures
from orveil.media.protocols import Footage, in_span, length_in_span, spaced
from orveil.media.video_frames import VideoFrame


class _Video:
    def __init__(self, camera: Camera) -> None:
        self._camera = camera

    def files(self) -> list[Path]:
        return [self._camera.path]

    def output_names(self) -> list[str]:
        return [self._camera.output]

    def stated_length(self) -> float | None:
        length = decoding.stated_length(self._camera.path, self._camera.stream)
        return length and length_in_span(length, self._camera)

    def frames(self) -> Iterator[VideoFrame]:
        camera = self._camera
        return in_span(decoding.frames_from(camera.path, camera.stream, camera.start), camera)

    def between(self, start: float, end: float, gap: float) -> Iterator[VideoFrame]:
        camera, zero = self._camera, self._zero
        frames = decoding.frames(camera.path, camera.stream, start + zero)
        return spaced((replace(f, time=f.time - zero) for f in frames), start, end, gap)

    @cached_property
    def _zero(self) -> float:
        """When the camera's first frame is, in the source."""
        camera = self._camera
        frames = decoding.frames_from(camera.path, camera.stream, camera.start)
        return camera.start and next(f.time for f in frames if f.time >= camera.start - SLACK)

    def write(self, folder: Path, paint: Painter, look: Look, keep_audio: bool, cuts: Cuts) -> None:
        path = folder / self._camera.output
        encoding.write(self._camera, self.frames(), path, paint, look, keep_audio, cuts)


def footage_of(camera: Camera) -> Footage:
    return _Video(camera) if camera.kind == "video" else Pictures(camera)


def length_of(camera: Camera) -> float:
    """In seconds."""
    footage = footage_of(camera)
    return footage.stated_length() or max(frame.time for frame in footage.frames())


def fingerprint(camera: Camera) -> str:
    """Of every byte: covers planned for other footage would leave faces clear."""
    return sha256_of_all(footage_of(camera).files())
