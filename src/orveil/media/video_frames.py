"""A decoded frame of video, whose pixels are converted only on request."""

import threading
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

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
    """`pts` is in the track's ticks. `size` is the first frame's, before it is turned."""

    source: av.VideoFrame
    track: Track
    pts: int
    time: float
    size: tuple[int, int]
    quarter_turns: int

    @property
    def damaged(self) -> bool:
        return self.source.is_corrupt

    @property
    def upright_size(self) -> tuple[int, int]:
        return self.size[::-1] if self.quarter_turns % 2 else self.size

    def upright(self, pixels: np.ndarray) -> np.ndarray:
        return np.rot90(pixels, self.quarter_turns)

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
        size = (height, width) if self.quarter_turns % 2 else (width, height)
        if self.source.format.name in _PLAIN_LUMA and self.source.color_range != ColorRange.JPEG:
            luma = resized(pixels_of(self.source.planes[0]), *size)
            small = cv2.addWeighted(luma, 255 / 219, luma, 0, -16 * 255 / 219)
        else:
            small = self.converted("gray", size, interpolation=Interpolation.AREA).to_ndarray()
        return self.upright(small).copy()

    def small_yuv(self, width: int, height: int) -> np.ndarray:
        size = (height, width) if self.quarter_turns % 2 else (width, height)
        planar = self.source if self.source.format.name == "yuv420p" else self.converted("yuv420p")
        return self.upright(np.dstack([resized(pixels_of(own), *size) for own in planar.planes]))


def pixels_of(plane: av.video.plane.VideoPlane) -> np.ndarray:
    rows = np.frombuffer(memoryview(plane), np.uint8)[: plane.height * plane.line_size]
    return rows.reshape(plane.height, plane.line_size)[:, : plane.width]
