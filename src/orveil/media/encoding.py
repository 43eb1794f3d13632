"""Writes a painted video as H.264 in MP4, with the source's timestamps and colours."""

from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange

from orveil.core.planes import Painter, Plane
from orveil.core.records import Camera
from orveil.media import decoding
from orveil.media.sound import SoundCopy

_QUALITY = {"crf": "18", "preset": "veryfast"}

# FFmpeg's numbers for colour matrices, and each one's weights of red and blue in brightness.
_RGB, _BT709, _BT601 = 0, 1, 6
_WEIGHTS = {_BT709: (0.2126, 0.0722), _BT601: (0.299, 0.114), 9: (0.2627, 0.0593)}


def write(camera: Camera, path: Path, paint: Painter, ink: tuple[int, ...], sound: bool) -> None:
    frames = decoding.frames(camera.path, camera.stream)
    first = next(frames)
    with ExitStack() as stack:
        source = stack.enter_context(decoding.opened(camera.path))
        output = stack.enter_context(av.open(f"file:{path}", "w", format="mp4"))
        video = _Video(output, decoding.video_stream(source, camera.stream), first, camera, ink)
        audio = SoundCopy(source, output) if sound and source.streams.audio else None
        for frame in chain([first], frames):
            planes = video.planes(frame)
            paint(planes)
            video.add(planes, frame.pts)
            if audio:
                audio.advance_to(float(frame.pts * video.tick))
        video.finish()
        if audio:
            audio.finish()


class _Video:
    def __init__(
        self,
        output: OutputContainer,
        source: av.VideoStream,
        first: decoding.VideoFrame,
        camera: Camera,
        ink: tuple[int, ...],
    ) -> None:
        # 4:2:0 plays everywhere, but cannot hold an odd size.
        self._step = 1 if camera.width % 2 or camera.height % 2 else 2
        self._format = {1: "yuv444p", 2: "yuv420p"}[self._step]
        self._output = output
        self.tick = source.time_base or decoding.DEFAULT_TICK

        rate = decoding.frame_rate(source)
        self._duration = decoding.frame_ticks(source)
        self._stream = output.add_stream("libx264", rate, _QUALITY, time_base=self.tick)
        codec, frame = self._stream.codec_context, first.source
        codec.width, codec.height, codec.pix_fmt = camera.width, camera.height, self._format
        codec.time_base = self.tick  # or PyAV snaps every timestamp to the nominal rate
        if aspect := source.sample_aspect_ratio:
            codec.sample_aspect_ratio = 1 / aspect if first.quarter_turns % 2 else aspect

        self._from_rgb = frame.format.is_rgb or frame.format.has_palette or frame.colorspace == _RGB
        full = frame.color_range == ColorRange.JPEG and not self._from_rgb
        self._range = ColorRange.JPEG if full else ColorRange.MPEG
        codec.color_range = self._range
        codec.colorspace = _BT601 if self._from_rgb else frame.colorspace
        codec.color_primaries = source.codec_context.color_primaries
        codec.color_trc = source.codec_context.color_trc
        self._ink = _as_yuv(ink, codec.colorspace, full)

    def planes(self, frame: decoding.VideoFrame) -> list[Plane]:
        """Copies, since the decoder still needs its own pixels to predict later frames."""
        converted = frame.source.reformat(
            *frame.size,
            self._format,
            dst_colorspace="ITU601" if self._from_rgb else None,
            dst_color_range=self._range,
        )
        return [
            Plane(frame.upright(_pixels(plane)), step, ink)
            for plane, step, ink in zip(
                converted.planes, (1, self._step, self._step), self._ink, strict=True
            )
        ]

    def add(self, planes: list[Plane], pts: int) -> None:
        # A new frame, since a decoded one would bring its captions and other side data along.
        frame = av.VideoFrame(self._stream.width, self._stream.height, self._format)
        for target, plane in zip(frame.planes, planes, strict=True):
            _pixels(target)[:] = plane.pixels
        frame.pts, frame.time_base = pts, self.tick
        self._mux(frame)

    def finish(self) -> None:
        self._mux(None)

    def _mux(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._duration  # without one, players drop the last frame
            self._output.mux(packet)


def _pixels(plane: av.video.plane.VideoPlane) -> np.ndarray:
    rows = np.frombuffer(memoryview(plane), np.uint8)[: plane.height * plane.line_size]
    return rows.reshape(plane.height, plane.line_size)[:, : plane.width]


def _as_yuv(rgb: tuple[int, ...], matrix: int, full_range: bool) -> list[int]:
    red, green, blue = (value / 255 for value in rgb)
    of_red, of_blue = _WEIGHTS.get(matrix, _WEIGHTS[_BT601])
    luma = of_red * red + (1 - of_red - of_blue) * green + of_blue * blue
    chroma = ((blue - luma) / (1 - of_blue) / 2, (red - luma) / (1 - of_red) / 2)
    floor, luma_span, chroma_span = (0, 255, 254) if full_range else (16, 219, 224)
    return [round(floor + luma * luma_span), *(round(128 + c * chroma_span) for c in chroma)]
