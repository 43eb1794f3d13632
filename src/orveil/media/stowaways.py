"""Finds what a released file holds besides its pictures."""

from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from orveil.media import decoding
from orveil.media.video_frames import VideoFrame

# What the encoders write by themselves.
_OWN_TAGS = {"major_brand", "minor_version", "compatible_brands", "encoder", "vendor_id"}
_OWN_VALUES = {
    ("language", "und"),
    ("handler_name", "VideoHandler"),
    ("handler_name", "SoundHandler"),
}
_OWN_INFO = {
    "jfif", "jfif_version", "jfif_unit", "jfif_density", "dpi", "resolution", "compression",
    "loop", "background", "duration", "timestamp",
}  # fmt: skip
_TIFF_LAYOUT = {256, 257, 258, 259, 262, 273, 277, 278, 279, 284}
_OWN_SIDE_DATA = {"SEI_UNREGISTERED"}  # the encoder's settings, in the first frame


def in_video(path: Path, sound: bool) -> Iterator[str]:
    with decoding.opened(path) as container:
        allowed = ["video", *["audio"] * sound]
        for stream in container.streams:
            if stream.type in allowed:
                allowed.remove(stream.type)
            else:
                yield f"a stream of {stream.type}"
        for tags in (container.metadata, *(stream.metadata for stream in container.streams)):
            yield from (
                f"the tag {key!r}"
                for key, value in tags.items()
                if key not in _OWN_TAGS and (key, value) not in _OWN_VALUES
            )
        if container.chapters():
            yield "chapters"


def in_frame(frame: VideoFrame) -> set[str]:
    kinds = {kind.name for kind in frame.source.side_data.keys()}  # noqa: SIM118
    return {f"side data ({kind})" for kind in kinds - _OWN_SIDE_DATA}


def in_picture(path: Path) -> Iterator[str]:
    with Image.open(path) as image:
        image.load()  # a PNG's text may come after its pixels
        yield from (f"the tag {key!r}" for key in image.info if key not in _OWN_INFO)
        yield from (f"the EXIF tag {tag}" for tag in image.getexif() if tag not in _TIFF_LAYOUT)
