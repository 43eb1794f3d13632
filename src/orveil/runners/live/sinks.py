"""Writes covered frames to numbered files or to a stream."""

import logging
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import av
from av.container import OutputContainer

from orveil.core.files import sha256
from orveil.core.images import Painter
from orveil.core.settings import RenderSettings
from orveil.io.media.encoding import VideoEncoder
from orveil.io.media.frame_types import VideoFrame
from orveil.runners.live.addresses import StreamAddress
from orveil.runners.live.counters import FrameCounters, SegmentRecord

log = logging.getLogger("orveil")

# Fragmented, so that a file plays while it grows, and after a power cut.
_FRAGMENTED_MP4 = {"movflags": "frag_keyframe+empty_moov+default_base_moof", "flush_packets": "1"}
_RETRY_SECONDS = 1.0


class FrameSink(Protocol):
    def add(self, frame: VideoFrame, paint: Painter) -> bool:
        """Paints and writes a frame. Returns False if it was dropped."""

    def close(self) -> None: ...


class _OpenContainer:
    def __init__(self, output: OutputContainer, first: VideoFrame, render: RenderSettings) -> None:
        self._container, self._zero = output, first.pts
        self._encoder = VideoEncoder(output, first, render, at_once=True)
        self.start = self.end = first.time

    def add(self, frame: VideoFrame, paint: Painter) -> None:
        self._encoder.add(frame, paint, frame.pts - self._zero)
        self.end = frame.time + float(1 / frame.track.rate)

    def close(self) -> None:
        with self._container:
            self._encoder.finish()


class SegmentSink:
    """Writes numbered MP4 files. Existing files stay, and the numbering continues after them."""

    def __init__(
        self, folder: Path, name: str, seconds: float, render: RenderSettings, counts: FrameCounters
    ) -> None:
        self._folder, self._name, self._seconds = folder, name, seconds
        self._settings, self._counters = render, counts
        pattern = re.compile(rf"{re.escape(name)}-(\d{{6,}})\.mp4")
        matches = (pattern.fullmatch(path.name) for path in folder.iterdir())
        self._number = max((int(match[1]) for match in matches if match), default=0)
        self._open: _OpenContainer | None = None

    @property
    def _path(self) -> Path:
        return self._folder / f"{self._name}-{self._number:06}.mp4"

    def add(self, frame: VideoFrame, paint: Painter) -> bool:
        if self._open and frame.time >= self._open.start + self._seconds - 1e-3:
            self.close()
        if not self._open:
            self._number += 1
            self._path.touch(exist_ok=False)
            container = av.open(f"file:{self._path}", "w", "mp4", container_options=_FRAGMENTED_MP4)
            self._open = _OpenContainer(container, frame, self._settings)
        self._open.add(frame, paint)
        return True

    def close(self) -> None:
        done, self._open = self._open, None
        if done:
            done.close()
            path, start, length = self._path, round(done.start, 3), round(done.end - done.start, 3)
            record = SegmentRecord(file=path.name, start=start, seconds=length, sha256=sha256(path))
            self._counters.segments.append(record)


class StreamSink:
    """Sends frames to an address, and drops them while no connection can be made."""

    def __init__(self, address: StreamAddress, name: str, render: RenderSettings) -> None:
        self._address, self._name, self._settings = address, name, render
        self._open: _OpenContainer | None = None
        self._next_try: float | None = None

    def add(self, frame: VideoFrame, paint: Painter) -> bool:
        if (began := time.monotonic()) < (self._next_try or 0):
            return False
        try:
            if not self._open:
                address = self._address
                options = address.connect_options(self._name) | {"flush_packets": "1"}
                container = av.open(address.target, "w", address.format, container_options=options)
                self._open = _OpenContainer(container, frame, self._settings)
            self._open.add(frame, paint)
        except av.FFmpegError as error:
            if not self._next_try:  # the error's own text holds the address
                log.warning("%s: cannot send (%s). Trying again.", self._name, error.strerror)
            self.close()
            # PyAV lets no other thread run while it connects, so slow tries must be rare.
            self._next_try = began + _RETRY_SECONDS + 6 * (time.monotonic() - began)
            return False
        self._next_try = None
        return True

    def close(self) -> None:
        done, self._open = self._open, None
        if done:
            with suppress(av.FFmpegError):
                done.close()
