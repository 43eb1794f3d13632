"""What video files and picture folders have in common."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from orveil.core.cuts import Cuts
from orveil.core.errors import InputError
from orveil.core.planes import Painter
from orveil.core.records import Camera
from orveil.core.settings import Look


class Decoded(Protocol):
    """A frame whose pixels are converted only on request. All are upright."""

    @property
    def time(self) -> float: ...

    @property
    def part(self) -> int:
        """Which of a camera's consecutive files it is in."""

    @property
    def seam(self) -> bool:
        """Whether a file or a clock starts with it: time may be lost, and nothing need show it."""

    def rgb(self) -> np.ndarray: ...

    def grey(self, width: int, height: int) -> np.ndarray: ...


_Decoded = TypeVar("_Decoded", bound=Decoded)


def spaced(frames: Iterator[_Decoded], start: float, end: float, gap: float) -> Iterator[_Decoded]:
    due = start
    for frame in frames:
        if frame.time >= end - 1e-3:
            return
        if frame.time >= due - 1e-3:
            due = frame.time + 0.9 * gap
            yield frame


def in_span(frames: Iterator[_Decoded], camera: Camera) -> Iterator[_Decoded]:
    """From the camera's start up to its end, timed from the first of them."""
    zero = None
    for frame in frames:
        if camera.end is not None and frame.time >= camera.end - 1e-4:
            break
        if frame.time >= camera.start - 1e-4:
            zero = frame.time if zero is None else zero
            yield replace(frame, time=frame.time - zero) if zero else frame  # type: ignore[type-var]
    if zero is None:
        raise InputError(f"{camera.path}: has no frame between --start and --end.")


def length_in_span(length: float, camera: Camera) -> float:
    return max(min(length, camera.end or length) - camera.start, 0)


class Footage(Protocol):
    def files(self) -> list[Path]: ...

    def output_names(self) -> list[str]:
        """What `write` makes, as paths within its folder."""

    def stated_length(self) -> float | None:
        """Seconds from the first frame to the end, if the file says."""

    def frames(self) -> Iterator[Decoded]: ...

    def between(self, start: float, end: float, gap: float) -> Iterator[Decoded]:
        """Frames about `gap` apart, reached by a seek. Good for a sample, and not for covers."""

    def write(self, folder: Path, paint: Painter, look: Look, keep_audio: bool, cuts: Cuts) -> None:
        """Every frame that is not cut, painted, and nothing else of the source."""
