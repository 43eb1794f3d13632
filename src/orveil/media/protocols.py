"""What video files and picture folders have in common."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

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


class Footage(Protocol):
    def files(self) -> list[Path]: ...

    def output_names(self) -> list[str]:
        """What `write` makes, as paths within its folder."""

    def stated_length(self) -> float | None:
        """Seconds from the first frame to the end, if the file says."""

    def frames(self) -> Iterator[Decoded]: ...

    def write(self, folder: Path, paint: Painter, ink: tuple[int, ...], keep_audio: bool) -> None:
        """Every frame, painted, and nothing else of the source."""
