"""Inspects media files for dropped frames, damage and leftover metadata."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from orveil.core.records import Camera, SourceFile
from orveil.io.media import decoding
from orveil.io.media.frame_types import DecodedFrame, VideoFrame

# Frames are missing where a step exceeds both these seconds and this multiple of the usual step.
_MIN_GAP_SECONDS, _MIN_GAP_STEPS = 0.25, 2.5
_LAST_FRAMES = 8  # stored out of order, any of these may hold the last one's duration

# What the encoders write by themselves.
_ENCODER_TAGS = {"major_brand", "minor_version", "compatible_brands", "encoder", "vendor_id"}
_ENCODER_HANDLERS = {("handler_name", "VideoHandler"), ("handler_name", "SoundHandler")}
_ENCODER_VALUES = {("language", "und"), *_ENCODER_HANDLERS}
_ENCODER_INFO = {
    "jfif", "jfif_version", "jfif_unit", "jfif_density", "dpi", "resolution", "compression",
    "loop", "background", "duration", "timestamp",
}  # fmt: skip
_TIFF_LAYOUT_TAGS = {256, 257, 258, 259, 262, 273, 277, 278, 279, 284}
_ENCODER_SIDE_DATA = {"SEI_UNREGISTERED"}  # the encoder's settings, in the first frame


@dataclass
class _FileStats:
    """One file's damage and gaps, on the camera's clock. The file begins at `zero`."""

    zero: float
    last: float
    damaged_at: float | None = None
    gaps: int = 0
    gaps_from: float = 0.0
    gaps_to: float = 0.0
    durations: deque[float] = field(default_factory=lambda: deque(maxlen=_LAST_FRAMES))
    step: float = 0.0

    def update(self, frame: VideoFrame) -> None:
        if frame.damaged and self.damaged_at is None:
            self.damaged_at = frame.time
        step, nominal = frame.time - self.last, float(1 / frame.track.rate)
        if step > max(_MIN_GAP_SECONDS, _MIN_GAP_STEPS * max(self.step, nominal)):
            self.gaps_from = self.gaps_from if self.gaps else self.last
            self.gaps, self.gaps_to = self.gaps + 1, frame.time
        self.durations.append(max(frame.duration, nominal))
        self.last, self.step = frame.time, step

    def notices(self, part: SourceFile, end: float | None) -> Iterator[str]:
        """Describes the file's faults. `end` is the end of the span, in source time."""
        if self.damaged_at is not None:
            yield f"The picture is damaged, first at {self.damaged_at:.1f} s. Check the output."
        if self.gaps:
            span = f"from {self.gaps_from:.1f} s to {self.gaps_to:.1f} s"
            yield f"Frames are missing {span}{f', in {self.gaps} places' * (self.gaps > 1)}."
        stated = decoding.stated_length(part.path, part.stream) or 0
        wanted = stated if end is None else min(stated, end - part.start)
        if self.zero + wanted > self.last + max(self.durations) + decoding.LENGTH_TOLERANCE:
            yield (
                f"The file is cut short: it states {self.zero + stated:.1f} s but ends at "
                f"{self.last:.1f} s."
            )
        elif wanted == stated and decoding.ends_mid_packet(part.path):
            yield f"The file is cut short: it breaks off at {self.last:.1f} s."


class DroppedFrameMonitor:
    """Checks a camera's frames, as they are decoded, for gaps, damage and truncated files."""

    def __init__(self, camera: Camera) -> None:
        self._camera = camera
        self._files: dict[int, _FileStats] = {}

    def update(self, frame: DecodedFrame) -> None:
        if isinstance(frame, VideoFrame):
            if frame.part not in self._files:
                self._files[frame.part] = _FileStats(frame.time - frame.time_in_file, frame.time)
            self._files[frame.part].update(frame)

    def notices(self) -> list[str]:
        """Returns notices for the report, which therefore give a file's number and not its name."""
        parts = self._camera.parts
        return [
            f"File {number + 1} of {len(parts)}: " * (len(parts) > 1) + notice
            for number, file in self._files.items()
            for notice in file.notices(parts[number], self._camera.end)
        ]


def find_video_metadata(path: Path, sound: bool) -> Iterator[str]:
    with decoding.open_video(path) as container:
        allowed = ["video", *["audio"] * sound]
        for stream in container.streams:
            if stream.type in allowed:
                allowed.remove(stream.type)
            else:
                yield f"a stream of {stream.type}"
        for tags in (container.metadata, *(stream.metadata for stream in container.streams)):
            for key, value in tags.items():
                if key not in _ENCODER_TAGS and (key, value) not in _ENCODER_VALUES:
                    yield f"the tag {key!r}"
        if container.chapters():
            yield "chapters"


def find_frame_metadata(frame: VideoFrame) -> set[str]:
    kinds = {kind.name for kind in frame.source.side_data.keys()}  # noqa: SIM118
    return {f"side data ({kind})" for kind in kinds - _ENCODER_SIDE_DATA}


def find_picture_metadata(path: Path) -> Iterator[str]:
    with Image.open(path) as image:
        image.load()  # a PNG's text may come after its pixels
        yield from (f"the tag {key!r}" for key in image.info if key not in _ENCODER_INFO)
        exif = image.getexif()
        yield from (f"the EXIF tag {tag}" for tag in exif if tag not in _TIFF_LAYOUT_TAGS)
