"""Notices what a camera's video has lost, from its frames as they are read."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from orveil.core.records import Camera, Part
from orveil.media import decoding
from orveil.media.protocols import Decoded
from orveil.media.video_frames import VideoFrame

_HOLE, _HOLE_STEPS = 0.25, 2.5  # a step of so many seconds, and times the usual, lacks frames
_LAST_FRAMES = 8  # stored out of order, any of these may hold the last one's duration


@dataclass
class _File:
    """All times are the camera's. `zero`: when the file begins."""

    zero: float
    last: float
    damaged_at: float | None = None
    holes: int = 0
    holes_from: float = 0.0
    holes_to: float = 0.0
    durations: deque[float] = field(default_factory=lambda: deque(maxlen=_LAST_FRAMES))
    step: float = 0.0

    def see(self, frame: VideoFrame) -> None:
        if frame.damaged and self.damaged_at is None:
            self.damaged_at = frame.time
        step, nominal = frame.time - self.last, float(1 / frame.track.rate)
        if step > max(_HOLE, _HOLE_STEPS * max(self.step, nominal)):
            self.holes_from = self.holes_from if self.holes else self.last
            self.holes, self.holes_to = self.holes + 1, frame.time
        self.durations.append(max(frame.duration, nominal))
        self.last, self.step = frame.time, step

    def notices(self, part: Part, end: float | None) -> Iterator[str]:
        """`end`: of the span, in the source's seconds."""
        if self.damaged_at is not None:
            yield f"The picture is damaged, first at {self.damaged_at:.1f} s. Check the output."
        if self.holes:
            span = f"from {self.holes_from:.1f} s to {self.holes_to:.1f} s"
            yield f"Frames are missing {span}{f', in {self.holes} places' * (self.holes > 1)}."
        stated = decoding.stated_length(part.path, part.stream) or 0
        wanted = stated if end is None else min(stated, end - part.start)
        if self.zero + wanted > self.last + max(self.durations) + decoding.LENGTH_SLACK:
            yield (
                f"The file is cut short: it states {self.zero + stated:.1f} s but ends at "
                f"{self.last:.1f} s."
            )
        elif wanted == stated and decoding.ends_within_a_packet(part.path):
            yield f"The file is cut short: it breaks off at {self.last:.1f} s."


class Losses:
    def __init__(self, camera: Camera) -> None:
        self._camera = camera
        self._files: dict[int, _File] = {}

    def see(self, frame: Decoded) -> None:
        if isinstance(frame, VideoFrame):
            if frame.part not in self._files:
                self._files[frame.part] = _File(frame.time - frame.time_in_file, frame.time)
            self._files[frame.part].see(frame)

    def notices(self) -> list[str]:
        """They go into the report, so a file has a number and no name."""
        parts = self._camera.parts
        return [
            f"File {number + 1} of {len(parts)}: " * (len(parts) > 1) + notice
            for number, file in self._files.items()
            for notice in file.notices(parts[number], self._camera.end)
        ]
