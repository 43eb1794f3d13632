"""A decoded frame of video, whose pixels are converted only on request."""

import threading
from dataclasses import KW_ONLY, dataclass
from fractions import Fraction
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from orveil.core.records import Tile
from orveil.core.scaling import resized

_DEFAULT_TICK = Fraction(1, 90_000)
_PLAIN_LUMA = {"yuv420p", "yuv422p", "yuv444p", "nv12"}
_per_thread = threading.local()  # a converter is costly to set up, and cannot be shared


@dataclass(frozen=True)
class Track:
    """What a stream says of all its frames. `tick`: the unit of its timestamps, in seconds."""

    tick: Fraction
    rate: Fraction
    aspect: Fraction | None
    primaries: int
    transfer: int

    @staticmethod
    def of(stream: av.VideoStream) -> "Track":
        return Track(
            stream.time_base or _DEFAULT_TICK,
            stream.guessed_rate or stream.average_rate or Fraction(25),
            stream.sample_aspect_ratio,
            stream.codec_context.color_primaries,
            stream.codec_context.color_trc,
        )

    @property
    def frame_ticks(self) -> int:
        """How long a frame nominally lasts."""
        return max(1, round(1 / self.rate / self.tick))


@dataclass(frozen=True)
class VideoFrame:
    """`pts` is in the track's ticks. `size` is the first frame's, before it is turned.

    `mirrored`: flipped top to bottom before it is turned. `part` and `seam`: as in `Decoded`.
    `time_in_file`: its `time` before any joining or span.
    """

    source: av.VideoFrame
    track: Track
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
    def stamp(self) -> float:
        """Its timestamp, in seconds."""
        return float(self.pts * self.track.tick)

    @property
    def duration(self) -> float:
        """In seconds, or zero if the file does not say."""
        return float(self.source.duration * (self.source.time_base or 0))

    @property
    def damaged(self) -> bool:
        return self.source.is_corrupt

    @property
    def upright_size(self) -> tuple[int, int]:
        if self.tile:
            return self.tile[2] - self.tile[0], self.tile[3] - self.tile[1]
        return self._turned(self.size)

    def _turned(self, size: tuple[int, int]) -> tuple[int, int]:
        return size[::-1] if self.quarter_turns % 2 else size

    def upright(self, pixels: np.ndarray) -> np.ndarray:
        """Of the whole source at any scale, what the camera shows."""
        pixels = np.rot90(pixels[::-1] if self.mirrored else pixels, self.quarter_turns)
        if not self.tile:
            return pixels
        scale = np.divide(pixels.shape[1::-1], self._turned(self.size))
        x1, y1, x2, y2 = (np.tile(scale, 2) * self.tile).round().astype(int)
        return pixels[y1:y2, x1:x2]

    def converted(
        self, pixels: str, size: tuple[int, int] | None = None, **options: Any
    ) -> av.VideoFrame:
        converter = vars(_per_thread).setdefault(pixels, VideoReformatter())
        return converter.reformat(self.source, *(size or self.size), pixels, threads=1, **options)

    def rgb(self) -> np.ndarray:
        converted = self.converted("rgb24")
        rgb = self.upright(converted.to_ndarray())
        return rgb.copy() if converted is self.source else np.ascontiguousarray(rgb)

    def grey(self, width: int, height: int) -> np.ndarray:
        if self.source.format.name in _PLAIN_LUMA and self.source.color_range != ColorRange.JPEG:
            luma = self._small(self.source.planes[0], width, height)
            return cv2.addWeighted(luma, 255 / 219, luma, 0, -16 * 255 / 219)
        size = None if self.tile else self._turned((width, height))
        grey = self.converted("gray", size, interpolation=Interpolation.AREA)
        return self._small(grey.planes[0], width, height).copy()

    def _small(self, plane: av.video.plane.VideoPlane, width: int, height: int) -> np.ndarray:
        if self.tile:
            return resized(self.upright(pixels_of(plane)), width, height)
        return self.upright(resized(pixels_of(plane), *self._turned((width, height))))

    def small_yuv(self, width: int, height: int) -> np.ndarray:
        planar = self.source if self.source.format.name == "yuv420p" else self.converted("yuv420p")
        return np.dstack([self._small(plane, width, height) for plane in planar.planes])


def pixels_of(plane: av.video.plane.VideoPlane) -> np.ndarray:
    rows = np.frombuffer(memoryview(plane), np.uint8)[: plane.height * plane.line_size]
    return rows.reshape(plane.height, plane.line_size)[:, : plane.width]
