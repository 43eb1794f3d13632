"""Reads one video track, frame by frame."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import Interpolation

from orveil.core.errors import InputError

DEFAULT_TICK = Fraction(1, 90_000)

# FFmpeg reads these as video too: text as a terminal's screen, and playlists of other files.
_NOT_VIDEO = {"tty", "bin", "xbin", "adf", "idf", "concat", "hls", "dash", "image2"}
# These store only the order of decoding, so with B-frames the times of display are guesses.
_DECODE_ORDER_ONLY = {"avi", "asf"}
_RAW = {"h264", "hevc", "mjpeg", "m4v", "mpegvideo"}  # with no index to seek by


@contextmanager
def opened(path: Path) -> Iterator[InputContainer]:
    # "file:" keeps a name with a colon a name, and the whitelist keeps FFmpeg off the network.
    try:
        container = av.open(
            f"file:{path}", options={"protocol_whitelist": "file"}, metadata_errors="ignore"
        )
    except av.FFmpegError as error:
        raise InputError(
            f"{path}: not a readable video ({error.strerror}). Check that the file is whole."
        ) from error
    with container:
        yield container


def tracks(path: Path) -> list[int]:
    """The file's video streams, less any cover picture."""
    with opened(path) as container:
        kind = container.format.name
        found = [
            stream.index
            for stream in container.streams.video
            if not stream.disposition & av.stream.Disposition.attached_pic
        ]
    if not found or kind in _NOT_VIDEO:
        raise InputError(f"{path}: holds no video. Give a video file or a folder of pictures.")
    return found


@dataclass(frozen=True)
class VideoFrame:
    """`pts` is in the stream's time base. `size` is the first frame's, before it is turned."""

    source: av.VideoFrame
    pts: int
    time: float
    size: tuple[int, int]
    quarter_turns: int

    @property
    def damaged(self) -> bool:
        return self.source.is_corrupt

    def upright(self, pixels: np.ndarray) -> np.ndarray:
        return np.rot90(pixels, self.quarter_turns).copy()

    def rgb(self) -> np.ndarray:
        return self.upright(self.source.reformat(*self.size, "rgb24").to_ndarray())

    def grey(self, width: int, height: int) -> np.ndarray:
        if self.quarter_turns % 2:
            width, height = height, width
        small = self.source.reformat(width, height, "gray", interpolation=Interpolation.AREA)
        return self.upright(small.to_ndarray())


def video_stream(container: InputContainer, index: int) -> av.VideoStream:
    return next(stream for stream in container.streams.video if stream.index == index)


def frame_rate(stream: av.VideoStream) -> Fraction:
    return stream.guessed_rate or stream.average_rate or Fraction(25)


def frame_ticks(stream: av.VideoStream) -> int:
    """How long a frame nominally lasts, in the stream's time base."""
    return max(1, round(1 / frame_rate(stream) / (stream.time_base or DEFAULT_TICK)))


def frames(path: Path, index: int, start: float = 0.0) -> Iterator[VideoFrame]:
    """Covers need them from the first: after a seek, some formats give wrong pictures.

    With a `start`, those long before it may be left out.
    """
    with opened(path) as container:
        stream = video_stream(container, index)
        tick = stream.time_base or DEFAULT_TICK
        clock = _Clock(frame_ticks(stream))
        by_dts = container.format.name in _DECODE_ORDER_ONLY
        first, time = None, 0.0
        try:
            for frame in _decoded(container, stream, round(start / tick)):
                pts = clock.next(frame.dts if by_dts else frame.pts)
                if first is None:
                    turns = round(frame.rotation / 90) % 4
                    first = VideoFrame(frame, pts, 0.0, (frame.width, frame.height), turns)
                time = float((pts - first.pts) * tick)
                yield VideoFrame(frame, pts, time, first.size, first.quarter_turns)
        except av.FFmpegError as error:
            raise InputError(
                f"{path}: damaged after {time:.1f} s ({error.strerror}). "
                "Copy it again, or re-encode what is left with ffmpeg."
            ) from error
        if first is None:
            raise InputError(f"{path}: holds no frame that can be read. Check that it is whole.")


def _decoded(
    container: InputContainer, stream: av.VideoStream, ticks: int
) -> Iterator[av.VideoFrame]:
    """The first frame, which sets the clock, and then those from a keyframe before `ticks`."""
    for first in container.decode(stream):
        yield first
        if ticks > 0 and first.pts is not None and container.format.name not in _RAW:
            break
    else:
        return
    # In a transport stream, pictures begin at the keyframe after a seek, which may be too late.
    for margin in (0, *(frame_ticks(stream) * 4**power for power in range(3, 7))):
        container.seek(max(first.pts + ticks - margin, 0), stream=stream)
        later = container.decode(stream)
        if (frame := next(later, None)) and (frame.pts or 0) <= first.pts + ticks:
            yield from (one for one in chain([frame], later) if one.pts != first.pts)
            return


class _Clock:
    """Keeps timestamps as they are, unless they are missing, stand still or start over."""

    def __init__(self, step: int) -> None:
        self._step, self._shift = step, 0
        self._last: int | None = None

    def next(self, stamp: int | None) -> int:
        if self._last is None:
            self._last = stamp or 0
        elif stamp is None:
            self._last += self._step
        else:
            if stamp + self._shift < self._last - 4 * self._step:
                self._shift = self._last + self._step - stamp
            self._last = max(stamp + self._shift, self._last + 1)
        return self._last


def stated_length(path: Path, index: int) -> float | None:
    with opened(path) as container:
        stream = video_stream(container, index)
        if container.format.name == "avi" and stream.frames and stream.time_base:
            return float(stream.frames * stream.time_base)  # its duration shrinks with the file
        if stream.duration and stream.time_base and container.format.name != "asf":
            return float(stream.duration * stream.time_base)
        start = float((stream.start_time or 0) * (stream.time_base or 0))
        if clock := stream.metadata.get("DURATION"):  # Matroska's, which counts from zero
            hours, minutes, seconds = map(float, clock.split(":"))
            return hours * 3600 + minutes * 60 + seconds - start
        # With other streams, the container's length may be theirs.
        if container.duration and len(container.streams) == 1:
            return container.duration / av.time_base - start
    return None
