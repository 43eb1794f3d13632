"""Reads one video track, frame by frame."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.codec.hwaccel import HWAccel
from av.container import InputContainer
from av.stream import Stream

from orveil.core import limits
from orveil.core.errors import InputError
from orveil.media import nvidia
from orveil.media.video_frames import Track, VideoFrame

# Only for telling a folder's videos from its other files. A file that is named may have any.
SUFFIXES = {
    ".3gp", ".264", ".265", ".asf", ".avi", ".dav", ".dv", ".flv", ".h264", ".h265", ".hevc",
    ".m2t", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv",
    ".ts", ".vob", ".webm", ".wmv",
}  # fmt: skip

# FFmpeg reads these as video too: text as a terminal's screen, and playlists of other files.
_NOT_VIDEO = {"tty", "bin", "xbin", "adf", "idf", "concat", "hls", "dash", "image2"}
# These store only the order of decoding, so with B-frames the times of display are guesses.
_DECODE_ORDER_ONLY = {"avi", "asf"}
_RAW = {"h264", "hevc", "mjpeg", "m4v", "mpegvideo"}  # with no index to seek by
_INDEXED, _LEAD_IN = {"mp4", "matroska"}, 10.0  # seconds
_PACKET_START, _PACKET_SIZES = b"\x47", (188, 204)  # in a transport stream
_TAIL = 0.5  # seconds
LENGTH_SLACK = 0.2  # seconds that a whole file's stated length may be out


@contextmanager
def opened(path: Path, hardware: HWAccel | None = None) -> Iterator[InputContainer]:
    # "file:" keeps a name with a colon a name, and the whitelist keeps FFmpeg off the network.
    try:
        container = av.open(
            f"file:{path}",
            options={"protocol_whitelist": "file"},
            metadata_errors="ignore",
            hwaccel=hardware,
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
            stream
            for stream in container.streams.video
            if not stream.disposition & av.stream.Disposition.attached_pic
        ]
        if not found or kind in _NOT_VIDEO:
            raise InputError(f"{path}: holds no video. Give a video file or a folder of pictures.")
        for stream in found:
            if not stream.codec_context:
                raise InputError(f"{path}: its codec is unknown. Export it as MP4 with H.264.")
            limits.check_size(path, stream.width, stream.height)
        return [stream.index for stream in found]


def video_stream(container: InputContainer, index: int) -> av.VideoStream:
    return next(stream for stream in container.streams.video if stream.index == index)


def frames(path: Path, index: int, start: float = 0.0) -> Iterator[VideoFrame]:
    """With a `start`, those long before it may be left out.

    That is for samples: after a seek, some formats give wrong pictures or times.
    """
    with opened(path, nvidia.decoder()) as container:
        stream, time = video_stream(container, index), None
        stream.codec_context.options = {"max_pixels": str(limits.MOST_PIXELS)}
        ticks = round(start / Track.of(stream).tick)
        try:
            for frame in timed(_decoded(container, stream, ticks), stream):
                time = frame.time
                yield frame
        except av.FFmpegError as error:
            raise InputError(
                f"{path}: damaged after {time or 0:.1f} s ({error.strerror}). "
                "Copy it again, or re-encode what is left with ffmpeg."
            ) from error
        if time is None:
            raise InputError(f"{path}: holds no frame that can be read. Check that it is whole.")


def frames_from(path: Path, index: int, start: float) -> Iterator[VideoFrame]:
    """Fit for covers: it seeks only by an index, and early enough for any picture to be whole."""
    if start > _LEAD_IN:
        with opened(path) as container:
            if not _INDEXED.isdisjoint(container.format.name.split(",")):
                return frames(path, index, start - _LEAD_IN)
    return frames(path, index)


def timed(decoded: Iterable[av.VideoFrame], stream: av.VideoStream) -> Iterator[VideoFrame]:
    track, first = Track.of(stream), None
    stamp: int | None = None
    clock, by_dts = _Clock(track.frame_ticks), stream.container.format.name in _DECODE_ORDER_ONLY
    for frame in decoded:
        before, stamp = stamp, frame.dts if by_dts else frame.pts
        pts, seam = clock.next(stamp), stamp is not None and before is not None and stamp < before
        if first is None:
            first = pts, (frame.width, frame.height), round(frame.rotation / 90) % 4
            mirrored = _is_mirrored(frame)
        time = float((pts - first[0]) * track.tick)
        yield VideoFrame(
            frame, track, pts, time, *first[1:], mirrored=mirrored, seam=seam, time_in_file=time
        )


def _is_mirrored(frame: av.VideoFrame) -> bool:
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return False
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return a * d < b * c


def packets_of(container: InputContainer, stream: Stream) -> Iterator[Any]:
    """From where the container stands."""
    with suppress(IndexError):  # PyAV's, after the last packet, if a stream began in mid-file
        yield from container.demux(stream)


def all_of(container: InputContainer, stream: Stream) -> Iterator[Any]:
    for packet in packets_of(container, stream):
        yield from packet.decode()


def _decoded(
    container: InputContainer, stream: av.VideoStream, ticks: int
) -> Iterator[av.VideoFrame]:
    """The first frame, which sets the clock, and then those from a keyframe before `ticks`."""
    for first in all_of(container, stream):
        yield first
        if ticks > 0 and first.pts is not None and container.format.name not in _RAW:
            break
    else:
        return
    # In a transport stream, pictures begin at the keyframe after a seek, which may be too late.
    for margin in (0, *(Track.of(stream).frame_ticks * 4**power for power in range(3, 7))):
        container.seek(max(first.pts + ticks - margin, 0), stream=stream)
        later = all_of(container, stream)
        if (frame := next(later, None)) and (frame.pts or 0) <= first.pts + ticks:
            yield from (one for one in chain([frame], later) if one.pts != first.pts)
            return


class _Clock:
    """Keeps timestamps as they are, unless they are missing, stand still or start over."""

    def __init__(self, step: int) -> None:
        self._step, self._shift, self._earlier_shift = step, 0, 0
        self._last: int | None = None

    def next(self, stamp: int | None) -> int:
        if self._last is None:
            self._last = stamp or 0
        elif stamp is None:
            self._last += self._step
        else:
            slack, ahead = 4 * self._step, stamp + self._shift - self._last
            if ahead < -slack:
                self._shift, self._earlier_shift = self._last + self._step - stamp, self._shift
            elif abs(stamp + self._earlier_shift - self._last) <= slack < ahead:
                self._shift = self._earlier_shift  # just a stray frame, as damage leaves them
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


def ends_within_a_packet(path: Path) -> bool:
    """A transport stream states no length, so little else shows that it was cut short."""
    with opened(path) as container, path.open("rb") as file:
        file.seek(max(path.stat().st_size - max(_PACKET_SIZES), 0))
        tail = file.read()
        whole = any(tail[-size:].startswith(_PACKET_START) for size in _PACKET_SIZES)
        return container.format.name == "mpegts" and not whole


def length(path: Path, index: int) -> float:
    """Seconds to the end of its last frame. For a file that is cut short, those that it states."""
    stated = stated_length(path, index)
    with opened(path) as container:
        about = stated or (container.duration or 0) / av.time_base
    for start in (max(about - _TAIL, 0), 0):
        last = max(frames(path, index, start), key=lambda frame: frame.time)
        if last.time or not start:
            break
    found = last.time + float(last.track.frame_ticks * last.track.tick)
    return stated if stated and stated > found + LENGTH_SLACK else found


def created(path: Path) -> float | None:
    """By the file's tag, in seconds since 1970. A file system's dates change with every copy."""
    with opened(path) as container:
        tags = {key.lower(): value for key, value in container.metadata.items()}
    try:
        moment = datetime.fromisoformat(tags.get("creation_time", ""))
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
