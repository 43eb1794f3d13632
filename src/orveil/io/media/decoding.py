"""Opens video files, decodes their frames and reads their durations."""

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
from orveil.io.media import nvidia
from orveil.io.media.frame_types import StreamInfo, VideoFrame

# Used only to pick out a folder's videos. A file that the user names may have any suffix.
SUFFIXES = {
    ".3gp", ".264", ".265", ".asf", ".avi", ".dav", ".dv", ".flv", ".h264", ".h265", ".hevc",
    ".m2t", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv",
    ".ts", ".vob", ".webm", ".wmv",
}  # fmt: skip

# FFmpeg reads these as video too: text as a terminal's screen, and playlists of other files.
_NOT_VIDEO = {"tty", "bin", "xbin", "adf", "idf", "concat", "hls", "dash", "image2"}
# These store only the order of decoding, so with B-frames the times of display are guesses.
_DECODE_ORDER_ONLY = {"avi", "asf"}
_RAW_FORMATS = {"h264", "hevc", "mjpeg", "m4v", "mpegvideo"}  # with no index to seek by
_INDEXED_FORMATS = {"mp4", "matroska"}
_PREROLL_SECONDS, _TAIL_SECONDS = 10.0, 0.5  # decoded before a seek's target, and before the end
_TS_SYNC_BYTE, _TS_PACKET_SIZES = b"\x47", (188, 204)  # in a transport stream
LENGTH_TOLERANCE = 0.2  # seconds by which an intact file's stated length may be wrong


@contextmanager
def open_video(path: Path, hwaccel: HWAccel | None = None) -> Iterator[InputContainer]:
    # "file:" keeps a name with a colon a name, and the whitelist keeps FFmpeg off the network.
    url, options = f"file:{path}", {"protocol_whitelist": "file"}
    try:
        container = av.open(url, options=options, metadata_errors="ignore", hwaccel=hwaccel)
    except av.FFmpegError as error:
        raise InputError(
            f"{path}: not a readable video ({error.strerror}). Check that the file is whole."
        ) from error
    with container:
        yield container


def list_video_streams(path: Path) -> list[int]:
    """Returns the indices of the file's video streams, without any attached thumbnail."""
    with open_video(path) as container:
        thumbnail = av.stream.Disposition.attached_pic
        found = [stream for stream in container.streams.video if not stream.disposition & thumbnail]
        if not found or container.format.name in _NOT_VIDEO:
            raise InputError(f"{path}: holds no video. Give a video file or a folder of pictures.")
        for stream in found:
            if not stream.codec_context:
                raise InputError(f"{path}: its codec is unknown. Export it as MP4 with H.264.")
            limits.check_size(path, stream.width, stream.height)
        return [stream.index for stream in found]


def video_stream(container: InputContainer, index: int) -> av.VideoStream:
    return next(stream for stream in container.streams.video if stream.index == index)


def read_frames(path: Path, index: int, start: float = 0.0) -> Iterator[VideoFrame]:
    """Yields a stream's frames, and may skip those well before `start`.

    A `start` is only for sampling: after a seek, some formats give wrong pictures or times.
    """
    with open_video(path, nvidia.hardware_decoder()) as container:
        stream, time = video_stream(container, index), None
        stream.codec_context.options = {"max_pixels": str(limits.MAX_PIXELS)}
        ticks = round(start / StreamInfo.from_stream(stream).tick)
        try:
            for frame in timestamp_frames(_seek_and_decode(container, stream, ticks), stream):
                time = frame.time
                yield frame
        except av.FFmpegError as error:
            raise InputError(
                f"{path}: damaged after {time or 0:.1f} s ({error.strerror}). "
                "Copy it again, or re-encode what is left with ffmpeg."
            ) from error
        if time is None:
            raise InputError(f"{path}: holds no frame that can be read. Check that it is whole.")


def read_frames_exact(path: Path, index: int, start: float) -> Iterator[VideoFrame]:
    """Reads frames fit for covers: seeks only by an index, early enough to decode them intact."""
    if start > _PREROLL_SECONDS:
        with open_video(path) as container:
            if not _INDEXED_FORMATS.isdisjoint(container.format.name.split(",")):
                return read_frames(path, index, start - _PREROLL_SECONDS)
    return read_frames(path, index)


def timestamp_frames(
    decoded: Iterable[av.VideoFrame], stream: av.VideoStream
) -> Iterator[VideoFrame]:
    """Gives decoded frames increasing timestamps, and the first frame's size and orientation."""
    info, first = StreamInfo.from_stream(stream), None
    stamp: int | None = None
    clock = _MonotonicPts(info.frame_ticks)
    by_dts = stream.container.format.name in _DECODE_ORDER_ONLY
    for frame in decoded:
        before, stamp = stamp, frame.dts if by_dts else frame.pts
        pts, seam = clock.next(stamp), stamp is not None and before is not None and stamp < before
        if first is None:
            first = pts, (frame.width, frame.height), round(frame.rotation / 90) % 4
            mirrored = _is_mirrored(frame)
        time = float((pts - first[0]) * info.tick)
        yield VideoFrame(
            frame, info, pts, time, *first[1:], mirrored=mirrored, seam=seam, time_in_file=time
        )


def _is_mirrored(frame: av.VideoFrame) -> bool:
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return False
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return a * d < b * c


def demux(container: InputContainer, stream: Stream) -> Iterator[Any]:
    """Yields the stream's packets from the container's current position."""
    with suppress(IndexError):  # PyAV's, after the last packet, if a stream began in mid-file
        yield from container.demux(stream)


def decode_stream(container: InputContainer, stream: Stream) -> Iterator[Any]:
    for packet in demux(container, stream):
        yield from packet.decode()


def _seek_and_decode(
    container: InputContainer, stream: av.VideoStream, ticks: int
) -> Iterator[av.VideoFrame]:
    """Yields the first frame, which sets the clock, then those from a keyframe before `ticks`."""
    for first in decode_stream(container, stream):
        yield first
        if ticks > 0 and first.pts is not None and container.format.name not in _RAW_FORMATS:
            break
    else:
        return
    # In a transport stream, pictures begin at the keyframe after a seek, which may be too late.
    frame_ticks = StreamInfo.from_stream(stream).frame_ticks
    for margin in (0, *(frame_ticks * 4**power for power in range(3, 7))):
        container.seek(max(first.pts + ticks - margin, 0), stream=stream)
        later = decode_stream(container, stream)
        if (frame := next(later, None)) and (frame.pts or 0) <= first.pts + ticks:
            yield from (one for one in chain([frame], later) if one.pts != first.pts)
            return


class _MonotonicPts:
    """Repairs timestamps that are missing, stand still or start over, and keeps the others."""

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
                self._shift = self._earlier_shift  # the step back was one damaged frame
            self._last = max(stamp + self._shift, self._last + 1)
        return self._last


def stated_length(path: Path, index: int) -> float | None:
    with open_video(path) as container:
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


def ends_mid_packet(path: Path) -> bool:
    """Returns whether a transport stream, which states no length, was cut off within a packet."""
    with open_video(path) as container, path.open("rb") as file:
        file.seek(max(path.stat().st_size - max(_TS_PACKET_SIZES), 0))
        tail = file.read()
        whole = any(tail[-size:].startswith(_TS_SYNC_BYTE) for size in _TS_PACKET_SIZES)
        return container.format.name == "mpegts" and not whole


def measure_length(path: Path, index: int) -> float:
    """Returns the seconds to the end of the last frame, or a truncated file's stated length."""
    stated = stated_length(path, index)
    with open_video(path) as container:
        estimate = stated or (container.duration or 0) / av.time_base
    for start in (max(estimate - _TAIL_SECONDS, 0), 0):
        last = max(read_frames(path, index, start), key=lambda frame: frame.time)
        if last.time or not start:
            break
    measured = last.time + float(last.track.frame_ticks * last.track.tick)
    return stated if stated and stated > measured + LENGTH_TOLERANCE else measured


def creation_time(path: Path) -> float | None:
    """Returns the creation tag as Unix time. File system dates change with every copy."""
    with open_video(path) as container:
        tags = {key.lower(): value for key, value in container.metadata.items()}
    try:
        moment = datetime.fromisoformat(tags.get("creation_time", ""))
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
