"""Where covered frames go: a row of files, or a stream."""

import logging
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import av
from av.container import OutputContainer

from orveil.core.files import sha256
from orveil.core.planes import Painter
from orveil.core.settings import Look
from orveil.live.addresses import Address
from orveil.live.tally import Segment, Tally
from orveil.media.encoding import Encoder
from orveil.media.video_frames import VideoFrame

log = logging.getLogger("orveil")

# In fragments, so that a file plays while it grows, and after a power cut.
_FRAGMENTED = {"movflags": "frag_keyframe+empty_moov+default_base_moof", "flush_packets": "1"}
_RETRY = 1.0  # seconds


class Outlet(Protocol):
    def add(self, frame: VideoFrame, paint: Painter) -> bool:
        """Whether the frame went out."""

    def close(self) -> None: ...


class _Open:
    def __init__(self, container: OutputContainer, first: VideoFrame, look: Look) -> None:
        self._container, self._zero = container, first.pts
        self._encoder = Encoder(container, first, look, at_once=True)
        self.start = self.end = first.time

    def add(self, frame: VideoFrame, paint: Painter) -> None:
        self._encoder.add(frame, paint, frame.pts - self._zero)
        self.end = frame.time + float(1 / frame.track.rate)

    def close(self) -> None:
        with self._container:
            self._encoder.finish()


class Segments:
    """Numbered on from the files that are there, none of which is touched."""

    def __init__(self, folder: Path, name: str, seconds: float, look: Look, tally: Tally) -> None:
        self._folder, self._name, self._seconds = folder, name, seconds
        self._look, self._tally = look, tally
        named = (
            re.fullmatch(rf"{re.escape(name)}-(\d{{6,}})\.mp4", p.name) for p in folder.iterdir()
        )
        self._number = max((int(match[1]) for match in named if match), default=0)
        self._open: _Open | None = None

    @property
    def _path(self) -> Path:
        return self._folder / f"{self._name}-{self._number:06}.mp4"

    def add(self, frame: VideoFrame, paint: Painter) -> bool:
        if self._open and frame.time >= self._open.start + self._seconds - 1e-3:
            self.close()
        if not self._open:
            self._number += 1
            self._path.touch(exist_ok=False)
            container = av.open(f"file:{self._path}", "w", "mp4", container_options=_FRAGMENTED)
            self._open = _Open(container, frame, self._look)
        self._open.add(frame, paint)
        return True

    def close(self) -> None:
        done, self._open = self._open, None
        if done:
            done.close()
            self._tally.segments.append(
                Segment(
                    file=self._path.name, start=round(done.start, 3),
                    seconds=round(done.end - done.start, 3), sha256=sha256(self._path),
                )
            )  # fmt: skip


class Stream:
    """Frames are dropped for as long as nobody takes them."""

    def __init__(self, address: Address, name: str, look: Look) -> None:
        self._address, self._name, self._look = address, name, look
        self._open: _Open | None = None
        self._next_try: float | None = None

    def add(self, frame: VideoFrame, paint: Painter) -> bool:
        if (began := time.monotonic()) < (self._next_try or 0):
            return False
        try:
            if not self._open:
                address = self._address
                options = address.options_now(self._name) | {"flush_packets": "1"}
                container = av.open(address.target, "w", address.format, container_options=options)
                self._open = _Open(container, frame, self._look)
            self._open.add(frame, paint)
        except av.FFmpegError as error:
            if not self._next_try:  # the error's own text holds the address
                log.warning("%s: cannot send (%s). Trying again.", self._name, error.strerror)
            self.close()
            # PyAV lets no other thread run while it connects, so slow tries must be rare.
            self._next_try = began + _RETRY + 6 * (time.monotonic() - began)
            return False
        self._next_try = None
        return True

    def close(self) -> None:
        done, self._open = self._open, None
        if done:
            with suppress(av.FFmpegError):
                done.close()
