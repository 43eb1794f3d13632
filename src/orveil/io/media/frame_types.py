"""Decoded frames, and the interface that video files and picture folders share."""

import threading
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, Protocol, TypeVar

import av
import cv2
import numpy as np
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from orveil.core.errors import InputError
from orveil.core.images import Painter, resize
from orveil.core.records import Camera, Tile
from orveil.core.settings import RenderSettings
from orveil.core.timing import Spans

_DEFAULT_TICK = Fraction(1, 90_000)
_8BIT_LUMA_FORMATS = {"yuv420p", "yuv422p", "yuv444p", "nv12"}
_per_thread = threading.local()  # a converter is costly to set up, and cannot be shared


class DecodedFrame(Protocol):
    """A frame whose pixels are converted only on request, and always come upright."""

    @property
    def time(self) -> float: ...

    @property
    def part(self) -> int:
        """The index of its file among the camera's consecutive files."""

    @property
    def seam(self) -> bool:
        """Whether a new file or clock starts at this frame, so that time may be lost unnoticed."""

    def rgb(self) -> np.ndarray: ...

    def grey(self, width: int, height: int) -> np.ndarray: ...


_FrameT = TypeVar("_FrameT", bound=DecodedFrame)


def subsample(frames: Iterator[_FrameT], start: float, end: float, gap: float) -> Iterator[_FrameT]:
    due = start
    for frame in frames:
        if frame.time >= end - 1e-3:
            return
        if frame.time >= due - 1e-3:
            due = frame.time + 0.9 * gap
            yield frame


def trim_to_span(frames: Iterator[_FrameT], camera: Camera) -> Iterator[_FrameT]:
    """Yields the frames from the camera's start up to its end, timed from the first of them."""
    base = None
    for frame in frames:
        if camera.end is not None and frame.time >= camera.end - 1e-4:
            break
        if frame.time >= camera.start - 1e-4:
            base = frame.time if base is None else base
            yield replace(frame, time=frame.time - base) if base else frame  # type: ignore[type-var]
    if base is None:
        raise InputError(f"{camera.path}: has no frame between --start and --end.")


def length_in_span(length: float, camera: Camera) -> float:
    return max(min(length, camera.end or length) - camera.start, 0)


class Footage(Protocol):
    """One camera's frames, whether they come from video files or from pictures."""

    def files(self) -> list[Path]: ...

    def output_names(self) -> list[str]:
        """Returns the files that `write` makes, relative to its folder."""

    def stated_length(self) -> float | None:
        """Returns the seconds from the first frame to the end, if the file states them."""

    def frames(self) -> Iterator[DecodedFrame]: ...

    def frames_from(self, time: float) -> Iterator[DecodedFrame]:
        """Yields the very frames that `frames` does, from this time on. It may pass the end."""

    def between(self, start: float, end: float, gap: float) -> Iterator[DecodedFrame]:
        """Seeks, and yields frames about `gap` apart. Exact enough for samples, not for covers."""

    def write(
        self,
        folder: Path,
        paint: Painter,
        settings: RenderSettings,
        silences: Spans | None,
        cuts: Spans,
    ) -> None:
        """Paints and writes every frame that is not cut, and nothing else of the source.

        The sound is kept, silent in `silences`, or dropped if that is None.
        """


@dataclass(frozen=True)
class StreamInfo:
    """The properties that a stream's frames share. `tick` is its time base, in seconds."""

    tick: Fraction
    rate: Fraction
    aspect: Fraction | None
    primaries: int
    transfer: int

    @staticmethod
    def from_stream(stream: av.VideoStream) -> "StreamInfo":
        return StreamInfo(
            stream.time_base or _DEFAULT_TICK,
            stream.guessed_rate or stream.average_rate or Fraction(25),
            stream.sample_aspect_ratio,
            stream.codec_context.color_primaries,
            stream.codec_context.color_trc,
        )

    @property
    def frame_ticks(self) -> int:
        """A frame's nominal duration, in ticks."""
        return max(1, round(1 / self.rate / self.tick))


@dataclass(frozen=True)
class VideoFrame:
    """A `DecodedFrame` from a video file, with its timing and orientation.

    `pts` is in ticks of `track`. `size` is the first frame's, before rotation. `mirrored` flips top
    to bottom before rotation. `time_in_file` is `time` before concatenation and trimming.
    """

    source: av.VideoFrame
    track: StreamInfo
    pts: int
    time: float
    size: tuple[int, int]
    quarter_turns: int
    _: KW_ONLY
    mirrored: bool = False
    tile: Tile | None = None
    part: int = 0
    seam: bool = False
    time_in_file: float = 0.0

    @property
    def timestamp(self) -> float:
        """`pts` in seconds."""
        return float(self.pts * self.track.tick)

    @property
    def duration(self) -> float:
        """The frame's duration in seconds, or zero if the file does not state it."""
        return float(self.source.duration * (self.source.time_base or 0))

    @property
    def damaged(self) -> bool:
        return self.source.is_corrupt

    @property
    def upright_size(self) -> tuple[int, int]:
        if self.tile:
            return self.tile[2] - self.tile[0], self.tile[3] - self.tile[1]
        return self._rotate_size(self.size)

    def _rotate_size(self, size: tuple[int, int]) -> tuple[int, int]:
        return size[::-1] if self.quarter_turns % 2 else size

    def upright(self, pixels: np.ndarray) -> np.ndarray:
        """Flips, rotates and crops the whole source picture, at any scale, to the camera's."""
        pixels = np.rot90(pixels[::-1] if self.mirrored else pixels, self.quarter_turns)
        if not self.tile:
            return pixels
        scale = np.divide(pixels.shape[1::-1], self._rotate_size(self.size))
        x1, y1, x2, y2 = (np.tile(scale, 2) * self.tile).round().astype(int)
        return pixels[y1:y2, x1:x2]

    def convert(
        self, pixels: str, size: tuple[int, int] | None = None, **options: Any
    ) -> av.VideoFrame:
        converter = vars(_per_thread).setdefault(pixels, VideoReformatter())
        return converter.reformat(self.source, *(size or self.size), pixels, threads=1, **options)

    def rgb(self) -> np.ndarray:
        converted = self.convert("rgb24")
        rgb = self.upright(converted.to_ndarray())
        return rgb.copy() if converted is self.source else np.ascontiguousarray(rgb)

    def grey(self, width: int, height: int) -> np.ndarray:
        has_luma = self.source.format.name in _8BIT_LUMA_FORMATS
        if has_luma and self.source.color_range != ColorRange.JPEG:
            luma = self._resize_plane(self.source.planes[0], width, height)
            return cv2.addWeighted(luma, 255 / 219, luma, 0, -16 * 255 / 219)
        size = None if self.tile else self._rotate_size((width, height))
        grey = self.convert("gray", size, interpolation=Interpolation.AREA)
        return self._resize_plane(grey.planes[0], width, height).copy()

    def _resize_plane(self, plane: VideoPlane, width: int, height: int) -> np.ndarray:
        if self.tile:
            return resize(self.upright(plane_pixels(plane)), width, height)
        return self.upright(resize(plane_pixels(plane), *self._rotate_size((width, height))))

    def small_yuv(self, width: int, height: int) -> np.ndarray:
        planar = self.source if self.source.format.name == "yuv420p" else self.convert("yuv420p")
        return np.dstack([self._resize_plane(plane, width, height) for plane in planar.planes])


def plane_pixels(plane: VideoPlane) -> np.ndarray:
    rows = np.frombuffer(memoryview(plane), np.uint8)[: plane.height * plane.line_size]
    return rows.reshape(plane.height, plane.line_size)[:, : plane.width]
