"""Encodes painted frames with the source's timestamps, colours and field order."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from threading import Lock
from typing import Literal

import av
import cv2
import numpy as np
from av.container import OutputContainer
from av.filter import Graph
from av.video.frame import PictureType
from av.video.reformatter import ColorRange

from orveil.core.images import Painter, Plane
from orveil.core.records import Camera
from orveil.core.settings import Codec, Preset, RenderSettings
from orveil.core.timing import Spans
from orveil.io.media import nvidia
from orveil.io.media.audio_copy import AudioCopier, silence
from orveil.io.media.audio_decoding import audio_layout, read_blocks
from orveil.io.media.frame_types import VideoFrame, plane_pixels

FieldOrder = Literal["tff", "bff"]  # the top or the bottom field first

# FFmpeg's numbers for colour matrices, and each one's weights of red and blue in brightness.
_RGB, _BT709, _BT601 = 0, 1, 6
_LUMA_WEIGHTS = {_BT709: (0.2126, 0.0722), _BT601: (0.299, 0.114), 9: (0.2627, 0.0593)}
# Lookahead halves the file size, and there are no cuts or fades to search for.
_X264_FIXED_CAMERA = "mbtree=1:rc-lookahead=10:b-adapt=0:scenecut=0:weightp=0:weightb=0"
# Without it, x264's rate control rounds as the CPU at hand does.
_X264_DETERMINISTIC = "cpu-independent=1"
_X264_THREADS = 6  # fixed, since the bytes depend on it, and each thread holds frames
_MIN_PAUSE_FRAMES = 25
_OPENING = Lock()  # a GPU takes only so many streams, so none may come between a trial and its use


# PyAV can neither read nor set a frame's order of fields, but FFmpeg's filters can.
def _apply_filter(frame: av.VideoFrame, name: str, setting: str) -> av.VideoFrame | None:
    graph = Graph()
    graph.threads = 1
    size = frame.width, frame.height
    source = graph.add_buffer(None, *size, frame.format, time_base=frame.time_base)
    graph.link_nodes(source, graph.add(name, setting), graph.add("buffersink")).configure()
    graph.vpush(frame)
    with suppress(av.BlockingIOError):
        return graph.vpull()
    return None


def field_order(frame: av.VideoFrame) -> FieldOrder | None:
    if not frame.interlaced_frame:
        return None
    return "tff" if _apply_filter(frame, "select", "eq(interlace_type,TOPFIRST)") else "bff"


def set_field_order(frame: av.VideoFrame, order: FieldOrder) -> av.VideoFrame:
    return _apply_filter(frame, "setfield", order) or frame


def output_shift(camera: Camera, first: VideoFrame) -> int:
    """Returns the ticks by which the output is earlier than the source. Nothing before is kept."""
    return first.pts if camera.start or first.pts < 0 else 0  # MP4 hides what is before zero


def encode_video(
    camera: Camera,
    frames: Iterator[VideoFrame],
    path: Path,
    paint: Painter,
    settings: RenderSettings,
    silences: Spans | None,
    cuts: Spans,
) -> None:
    """Paints the frames and writes them as MP4, leaving the cuts out of picture and sound."""
    first = next(frames)
    shift = output_shift(camera, first)
    with av.open(f"file:{path}", "w", format="mp4") as output:
        with _OPENING:
            video, tick = VideoEncoder(output, first, settings), first.track.tick
        audio = None
        if silences is not None and (layout := audio_layout(camera)):
            blocks = silence(read_blocks(camera, layout), silences, first.timestamp)
            audio = AudioCopier(blocks, layout, output)
            audio.resume(float(shift * tick), float(shift * tick))
        cut_at = None
        for frame in chain([first], frames):
            cut = cuts.contains(frame.time)
            if cut_at is not None and not cut:
                shift, cut_at = shift + frame.pts - cut_at, None
                if audio:
                    audio.resume(float(frame.pts * tick), float(shift * tick))
            if audio and cut_at is None:
                audio.advance_to(float(frame.pts * tick))
            if not cut:
                video.add(frame, paint, frame.pts - shift)
            elif cut_at is None:
                cut_at = frame.pts
        video.finish()
        if audio:
            end = frame.pts + first.track.frame_ticks if cut_at is None else cut_at
            audio.finish(float(end * tick) if camera.end or cut_at is not None else None)


def _choose_encoder(
    settings: RenderSettings, size: tuple[int, int], pixels: str, at_once: bool, interlaced: bool
) -> tuple[str, dict[str, str]]:
    """Returns FFmpeg's name for the encoder, and its options. Prefers NVENC where it works."""
    names = {Codec.H264: ("libx264", "h264_nvenc"), Codec.H265: ("libx265", "hevc_nvenc")}
    software, hardware = names[settings.codec]
    preset = f"p{min(list(Preset).index(settings.preset) + 1, 7)}"
    options = {"preset": preset, "rc": "vbr", "cq": str(settings.quality), "b": "0"}
    options |= nvidia.encoder_options()
    options |= {"tune": "ll", "delay": "0", "bf": "0"} if at_once else {}
    if not interlaced and nvidia.can_encode(hardware, options, *size, pixels):
        return hardware, options
    options = {"crf": str(settings.quality), "preset": settings.preset.value}
    options |= {"tune": "zerolatency"} if at_once else {}
    if settings.codec is Codec.H265:
        return software, options | {"x265-params": "log-level=none"}
    tuned = [_X264_FIXED_CAMERA] if settings.preset is Preset.SUPERFAST and not at_once else []
    options |= {"flags": "+ildct+ilme"} if interlaced else {}
    return software, options | {"x264-params": ":".join([_X264_DETERMINISTIC, *tuned])}


def _output_field_order(first: VideoFrame, settings: RenderSettings) -> FieldOrder | None:
    """Returns the field order to keep: only with x264, and if the rows keep their parity."""
    top, height = first.tile[1] if first.tile else 0, first.upright_size[1]
    moved = first.quarter_turns or first.mirrored or top % 2 or height % 4
    return None if moved or settings.codec is not Codec.H264 else field_order(first.source)


class _PauseHider:
    """Hides long pauses from the encoder, and puts them back into its packets.

    The encoder would reorder frames across a pause, and players garble so long a reordering.
    """

    def __init__(self, frame_ticks: int) -> None:
        self._frame_ticks, self._hidden, self._restored = frame_ticks, 0, 0
        self._last: int | None = None
        self._pending: deque[tuple[int, int]] = deque()

    def hide(self, frame: av.VideoFrame, pts: int) -> None:
        if self._last is not None and pts - self._last > _MIN_PAUSE_FRAMES * self._frame_ticks:
            self._hidden += pts - self._last - self._frame_ticks
            self._pending.append((pts - self._hidden, self._hidden))
            frame.pict_type = PictureType.I
        self._last, frame.pts = pts, pts - self._hidden

    def restore(self, packet: av.Packet) -> None:
        assert packet.pts is not None
        if self._pending and packet.pts >= self._pending[0][0]:
            _, self._restored = self._pending.popleft()
        packet.pts += self._restored
        if packet.dts is not None:
            packet.dts += self._restored


class VideoEncoder:
    """Paints and encodes frames. `at_once` buffers none, and makes an I-frame every second."""

    def __init__(
        self,
        output: OutputContainer,
        first: VideoFrame,
        settings: RenderSettings,
        at_once: bool = False,
    ) -> None:
        self._output, self._track, size = output, first.track, first.upright_size
        # 4:2:0 plays everywhere, but cannot hold an odd size.
        self._step = 1 if size[0] % 2 or size[1] % 2 else 2
        self._format = {1: "yuv444p", 2: "yuv420p"}[self._step]
        info, self._fields = first.track, None if at_once else _output_field_order(first, settings)
        name, options = _choose_encoder(settings, size, self._format, at_once, bool(self._fields))
        options["forced-idr"], self._pauses = "1", _PauseHider(info.frame_ticks)
        stream = output.add_stream(name, info.rate, options, time_base=info.tick)
        assert isinstance(stream, av.VideoStream)
        self._stream, codec, frame = stream, stream.codec_context, first.source
        codec.width, codec.height, codec.pix_fmt = *size, self._format
        codec.time_base = info.tick  # or PyAV snaps every timestamp to the nominal rate
        if at_once:
            codec.gop_size = max(1, round(info.rate))
        else:
            codec.thread_type = "FRAME"
        if name == "libx264" and not at_once:
            codec.thread_count = _X264_THREADS
        if settings.codec is Codec.H265 and output.format.name == "mp4":
            codec.codec_tag = "hvc1"  # Apple's players know no other
        if aspect := info.aspect:
            codec.sample_aspect_ratio = 1 / aspect if first.quarter_turns % 2 else aspect

        self._from_rgb = frame.format.is_rgb or frame.format.has_palette or frame.colorspace == _RGB
        full = frame.color_range == ColorRange.JPEG and not self._from_rgb
        self._range = ColorRange.JPEG if full else ColorRange.MPEG
        codec.color_range = self._range
        codec.colorspace = _BT601 if self._from_rgb else frame.colorspace
        codec.color_primaries, codec.color_trc = info.primaries, info.transfer
        self._ink = _rgb_to_yuv(settings.rgb, codec.colorspace, full)
        if name.endswith("nvenc"):
            codec.open()

    def add(self, frame: VideoFrame, paint: Painter, pts: int) -> None:
        # A new frame: the decoder still needs its own, which also holds captions and side data.
        painted = av.VideoFrame(self._stream.width, self._stream.height, self._format)
        sources, steps, planes = self._source_planes(frame), (1, self._step, self._step), []
        for plane, source, step, ink in zip(painted.planes, sources, steps, self._ink, strict=True):
            planes.append(Plane(plane_pixels(plane), step, ink))
            planes[-1].pixels[:] = source
        paint(planes)
        painted.time_base = self._track.tick
        self._pauses.hide(painted, pts)
        self._mux(set_field_order(painted, self._fields) if self._fields else painted)

    def _source_planes(self, frame: VideoFrame) -> list[np.ndarray]:
        # A tile may begin between two chroma samples.
        split = self._step == 2 and any(edge % 2 for edge in (*frame.size, *(frame.tile or ())))
        source, pixels = frame.source, "yuv444p" if split else self._format
        unchanged = (source.format.name, source.width, source.height) == (pixels, *frame.size)
        if not unchanged or (source.color_range or ColorRange.MPEG) != self._range:
            matrix = "ITU601" if self._from_rgb else None
            source = frame.convert(pixels, dst_colorspace=matrix, dst_color_range=self._range)
        luma, *chroma = (frame.upright(plane_pixels(plane)) for plane in source.planes)
        if split:
            chroma = [cv2.resize(plane, None, None, 0.5, 0.5, cv2.INTER_AREA) for plane in chroma]
        return [luma, *chroma]

    def finish(self) -> None:
        self._mux(None)

    def _mux(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            self._pauses.restore(packet)
            packet.duration = self._track.frame_ticks  # without one, players drop the last frame
            self._output.mux(packet)


def _rgb_to_yuv(rgb: tuple[int, ...], matrix: int, full_range: bool) -> list[int]:
    red, green, blue = (value / 255 for value in rgb)
    k_red, k_blue = _LUMA_WEIGHTS.get(matrix, _LUMA_WEIGHTS[_BT601])
    luma = k_red * red + (1 - k_red - k_blue) * green + k_blue * blue
    chroma = ((blue - luma) / (1 - k_blue) / 2, (red - luma) / (1 - k_red) / 2)
    floor, luma_span, chroma_span = (0, 255, 254) if full_range else (16, 219, 224)
    return [round(floor + luma * luma_span), *(round(128 + c * chroma_span) for c in chroma)]
