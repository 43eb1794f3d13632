"""Frames by their time, for someone who jumps about in a recording."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from av.video.reformatter import Interpolation

from orveil.core.errors import InputError
from orveil.core.records import Camera
from orveil.core.scaling import resized
from orveil.media.decoding import LENGTH_SLACK
from orveil.media.footage import footage_of
from orveil.media.protocols import Decoded
from orveil.media.video_frames import VideoFrame

_READ_ON = 4.0  # seconds ahead, up to which decoding on is quicker than a seek
_SAME = 1e-3  # seconds


def _scaled(size: tuple[int, int], scale: float) -> tuple[int, int]:
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


class Seeker:
    """For one thread at a time. `seconds`: the time of the last frame that the analysis read."""

    def __init__(self, camera: Camera, seconds: float) -> None:
        self._camera, self._footage = camera, footage_of(camera)
        self._frames: Iterator[Decoded] = iter(())
        self._held: Decoded | None = None
        # A file that outlasts its own clock has timestamps that start over. A seek then finds a
        # frame with the right time, from another part of the recording.
        self._can_seek = seconds < (self._footage.stated_length() or math.inf) + LENGTH_SLACK

    def at(self, times: Iterable[float]) -> Iterator[Decoded]:
        """The times are those that the analysis read, so a seek that lands wrong is noticed."""
        for time in times:
            frame = self._find(time)
            if frame is None and self._can_seek:
                self._can_seek, self._held = False, None
                frame = self._find(time)
            if frame is None:
                raise InputError(f"{self._camera.path}: has no frame at {time:.2f} s any more.")
            yield frame

    def pictures(self, times: Iterable[float], scale: float) -> Iterator[np.ndarray]:
        """RGB, at no more than full size."""
        size = _scaled((self._camera.width, self._camera.height), scale)
        for frame in self.at(times):
            if scale >= 1:
                yield frame.rgb()
            elif isinstance(frame, VideoFrame):  # several times as fast as shrinking afterwards
                whole = _scaled(frame.size, scale)
                small = frame.converted("rgb24", whole, interpolation=Interpolation.AREA)
                yield resized(frame.upright(small.to_ndarray()), *size)
            else:
                yield resized(frame.rgb(), *size)

    def _find(self, time: float) -> Decoded | None:
        ahead = time - self._held.time if self._held else -1
        if ahead < -_SAME or (ahead > _READ_ON and self._can_seek):
            self._held = None  # in case the source cannot be opened
            self._frames = (
                self._footage.between(time, math.inf, 0)
                if self._can_seek
                else self._footage.frames()
            )
            self._held = next(self._frames, None)
        while self._held and self._held.time < time - _SAME:
            self._held = next(self._frames, None)
        return self._held if self._held and self._held.time <= time + _SAME else None
