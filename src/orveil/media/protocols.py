"""What video files and picture folders have in common."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from orveil.core.planes import Painter


class Decoded(Protocol):
    """A frame whose pixels are converted only on request. All are upright."""

    @property
    def time(self) -> float: ...

    @property
    def damaged(self) -> bool: ...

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


class Footage(Protocol):
    def files(self) -> list[Path]: ...

    def output_names(self) -> list[str]:
        """What `write` makes, as paths within its folder."""

    def stated_length(self) -> float | None:
        """Seconds from the first frame to the end, if the file says."""

    def frames(self) -> Iterator[Decoded]: ...

    def between(self, start: float, end: float, gap: float) -> Iterator[Decoded]:
        """Frames about `gap` apart, reached by a seek. Good for a sample, and not for covers."""

    def write(self, folder: Path, paint: Painter, ink: tuple[int, ...], keep_audio: bool) -> None:
        """Every frame, painted, and nothing else of the source."""
