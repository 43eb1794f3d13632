"""Encodes painted frames, with the source's timestamps and colours."""

from collections import deque
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import OutputContainer
from av.video.frame import PictureType
from av.video.reformatter import ColorRange

from orveil.core.cuts import Cuts
from orveil.core.planes import Painter, Plane
from orveil.core.records import Camera
from orveil.core.settings import Codec, Look, Preset
from orveil.media import fields, nvidia
from orveil.media.sound import SoundCopy, layout_of
from orveil.media.video_frames import VideoFrame, pixels_of

# FFmpeg's numbers for colour matrices, and each one's weights of red and blue in brightness.
_RGB, _BT709, _BT601 = 0, 1, 6
_WEIGHTS = {_BT709: (0.2126, 0.0722), _BT601: (0.299, 0.114), 9: (0.2627, 0.0593)}
# Looking ahead halves the size, and there are no cuts or fades to search for.
_FIXED_CAMERA = "mbtree=1:rc-lookahead=10:b-adapt=0:scenecut=0:weightp=0:weightb=0"
# Without it, x264's rate control rounds as the CPU at hand does.
_REPEATABLE = "cpu-independent=1"
_PAUSE = 25  # frames


def write(
    camera: Camera,
    frames: Iterator[VideoFrame],
    path: Path,
    paint: Painter,
    look: Look,
    sound: bool,
    cuts: Cuts,
) -> None:
    first = next(frames)
    shift = first.pts if camera.start or first.pts < 0 else 0  # MP4 hides what is before zero
    layout = layout_of(camera) if sound else None
    with av.open(f"file:{path}", "w", format="mp4") as output:
        video, tick = Encoder(output, first, look), first.track.tick
        audio = SoundCopy(camera, layout, output) if layout else None
        if audio:
            audio.resume(float(shift * tick), float(shift * tick))
        cut_at = None
        for frame in chain([first], frames):
            cut = cuts.holds(frame.time)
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


def _chosen(
    look: Look, size: tuple[int, int], pixels: str, at_once: bool, interlaced: bool
) -> tuple[str, dict[str, str]]:
    """FFmpeg's name of the encoder, and its options."""
    software, hardware = {
        Codec.H264: ("libx264", "h264_nvenc"),
        Codec.H265: ("libx265", "hevc_nvenc"),
    }[look.codec]
    options = {
        "preset": f"p{min(list(Preset).index(look.preset) + 1, 7)}",
        "rc": "vbr",
        "cq": str(look.quality),
        "b": "0",
        **nvidia.encoder_options(),
    } | ({"tune": "ll", "delay": "0", "bf": "0"} if at_once else {})
    if not interlaced and nvidia.encodes(hardware, options, *size, pixels):
        return hardware, options
    options = {"crf": str(look.quality), "preset": look.preset.value}
    options |= {"tune": "zerolatency"} if at_once else {}
    if look.codec is Codec.H265:
        return software, options | {"x265-params": "log-level=none"}
    tuned = [_FIXED_CAMERA] if look.preset is Preset.SUPERFAST and not at_once else []
    options |= {"flags": "+ildct+ilme"} if interlaced else {}
    return software, options | {"x264-params": ":".join([_REPEATABLE, *tuned])}


def _fields_kept(first: VideoFrame, look: Look) -> fields.Order | None:
    """Only x264 encodes fields, and only where they are still the even and the odd rows."""
    top, height = first.tile[1] if first.tile else 0, first.upright_size[1]
    moved = first.quarter_turns or first.mirrored or top % 2 or height % 4
    return None if moved or look.codec is not Codec.H264 else fields.order_of(first.source)


class _Pauses:
    """Hides long pauses from the encoder, and puts them back into its packets.

    It would reorder frames across a pause, and players garble a file with so long a reordering.
    """

    def __init__(self, frame_ticks: int) -> None:
        self._frame_ticks, self._hidden, self._restored = frame_ticks, 0, 0
        self._last: int | None = None
        self._waiting: deque[tuple[int, int]] = deque()

    def hide(self, frame: av.VideoFrame, pts: int) -> None:
        if self._last is not None and pts - self._last > _PAUSE * self._frame_ticks:
            self._hidden += pts - self._last - self._frame_ticks
            self._waiting.append((pts - self._hidden, self._hidden))
            frame.pict_type = PictureType.I
        self._last, frame.pts = pts, pts - self._hidden

    def restore(self, packet: av.Packet) -> None:
        assert packet.pts is not None
        if self._waiting and packet.pts >= self._waiting[0][0]:
            _, self._restored = self._waiting.popleft()
        packet.pts += self._restored
        if packet.dts is not None:
            packet.dts += self._restored


class Encoder:
    """`at_once`: no frame is held back, and every second has one that stands alone."""

    def __init__(
        self, output: OutputContainer, first: VideoFrame, look: Look, at_once: bool = False
    ) -> None:
        self._output, self._track, size = output, first.track, first.upright_size
        # 4:2:0 plays everywhere, but cannot hold an odd size.
        self._step = 1 if size[0] % 2 or size[1] % 2 else 2
        self._format = {1: "yuv444p", 2: "yuv420p"}[self._step]
        track, self._fields = first.track, None if at_once else _fields_kept(first, look)
        name, options = _chosen(look, size, self._format, at_once, bool(self._fields))
        options["forced-idr"], self._pauses = "1", _Pauses(track.frame_ticks)
        stream = output.add_stream(name, track.rate, options, time_base=track.tick)
        assert isinstance(stream, av.VideoStream)
        self._stream, codec, frame = stream, stream.codec_context, first.source
        codec.width, codec.height, codec.pix_fmt = *size, self._format
        codec.time_base = track.tick  # or PyAV snaps every timestamp to the nominal rate
        if at_once:
            codec.gop_size = max(1, round(track.rate))
        else:
            codec.thread_type = "FRAME"
        if look.codec is Codec.H265 and output.format.name == "mp4":
            codec.codec_tag = "hvc1"  # Apple's players know no other
        if track.aspect:
            codec.sample_aspect_ratio = (
                1 / track.aspect if first.quarter_turns % 2 else track.aspect
            )

        self._from_rgb = frame.format.is_rgb or frame.format.has_palette or frame.colorspace == _RGB
        full = frame.color_range == ColorRange.JPEG and not self._from_rgb
        self._range = ColorRange.JPEG if full else ColorRange.MPEG
        codec.color_range = self._range
        codec.colorspace = _BT601 if self._from_rgb else frame.colorspace
        codec.color_primaries, codec.color_trc = track.primaries, track.transfer
        self._ink = _as_yuv(look.rgb, codec.colorspace, full)

    def add(self, frame: VideoFrame, paint: Painter, pts: int) -> None:
        # A new frame: the decoder still needs its own, which also holds captions and side data.
        painted = av.VideoFrame(self._stream.width, self._stream.height, self._format)
        planes = []
        for own, theirs, step, ink in zip(
            painted.planes,
            self._planes_of(frame),
            (1, self._step, self._step),
            self._ink,
            strict=True,
        ):
            planes.append(Plane(pixels_of(own), step, ink))
            planes[-1].pixels[:] = theirs
        paint(planes)
        painted.time_base = self._track.tick
        self._pauses.hide(painted, pts)
        self._mux(fields.marked(painted, self._fields) if self._fields else painted)

    def _planes_of(self, frame: VideoFrame) -> list[np.ndarray]:
        # A tile may begin between two samples of colour.
        split = self._step == 2 and any(edge % 2 for edge in (*frame.size, *(frame.tile or ())))
        source, pixels = frame.source, "yuv444p" if split else self._format
        as_it_is = (source.format.name, source.width, source.height) == (pixels, *frame.size)
        if not as_it_is or (source.color_range or ColorRange.MPEG) != self._range:
            source = frame.converted(
                pixels,
                dst_colorspace="ITU601" if self._from_rgb else None,
                dst_color_range=self._range,
            )
        luma, *colour = (frame.upright(pixels_of(plane)) for plane in source.planes)
        if split:
            colour = [cv2.resize(plane, None, None, 0.5, 0.5, cv2.INTER_AREA) for plane in colour]
        return [luma, *colour]

    def finish(self) -> None:
        self._mux(None)

    def _mux(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            self._pauses.restore(packet)
            packet.duration = self._track.frame_ticks  # without one, players drop the last frame
            self._output.mux(packet)


def _as_yuv(rgb: tuple[int, ...], matrix: int, full_range: bool) -> list[int]:
    red, green, blue = (value / 255 for value in rgb)
    of_red, of_blue = _WEIGHTS.get(matrix, _WEIGHTS[_BT601])
    luma = of_red * red + (1 - of_red - of_blue) * green + of_blue * blue
    chroma = ((blue - luma) / (1 - of_blue) / 2, (red - luma) / (1 - of_red) / 2)
    floor, luma_span, chroma_span = (0, 255, 254) if full_range else (16, 219, 224)
    return [round(floor + luma * luma_span), *(round(128 + c * chroma_span) for c in chroma)]
