"""`load`, which opens a finished run to read its covers."""

import operator
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from orveil.api.recording import as_path
from orveil.core.errors import InputError

if TYPE_CHECKING:
    from orveil.release.stored_covers import StoredCovers


@dataclass(frozen=True, kw_only=True)
class CameraInfo:
    """The size of a camera's upright picture, and the number of frames that were analysed."""

    width: int
    height: int
    frames: int


@dataclass(frozen=True, kw_only=True)
class Cover:
    """One painted place. `box`: (x1, y1, x2, y2) in pixels, which may reach outside the picture.

    `shape`: "oval" or "rectangle". `kind`: "head", "face", "body", "text", "screen", "drawn",
    "zone", "blackout" or "cut", or "person" in a work folder that is too old to say more.
    """

    box: tuple[float, float, float, float]
    shape: str
    kind: str


class Run:
    """A finished run, with the corrections that it had when `load` opened it.

    Frames count from 0, as in the source. Threads may share it, and it can be pickled.
    """

    def __init__(self, stored: "dict[str, StoredCovers]") -> None:
        self._stored = stored
        self._cameras = {
            name: CameraInfo(width=one.camera.width, height=one.camera.height, frames=one.frames)
            for name, one in stored.items()
        }

    @property
    def cameras(self) -> Mapping[str, CameraInfo]:
        """The cameras by name, in the order in which they were given."""
        return dict(self._cameras)

    def covers(self, camera: str, frame: int) -> list[Cover]:
        """Returns what a render paints on this frame."""
        stored, number = self._find(camera, frame)
        return [Cover(box=b, shape=shape, kind=kind) for b, shape, kind in stored.describe(number)]

    def mask(self, camera: str, frame: int) -> NDArray[np.bool_]:
        """Returns a new (height, width) array that is true at every pixel that a render paints."""
        stored, number = self._find(camera, frame)
        return stored.mask(number)

    def _find(self, camera: Any, frame: Any) -> "tuple[StoredCovers, int]":
        if not isinstance(camera, str) or camera not in self._stored:
            names = textwrap.shorten(", ".join(map(repr, self._stored)), 200, placeholder=" ...")
            raise InputError(f"This run has no camera {camera!r}. It has {names}.")
        stored = self._stored[camera]
        try:
            number = -1 if isinstance(frame, bool) else operator.index(frame)
        except TypeError:
            number = -1
        if not 0 <= number < stored.frames:
            raise InputError(
                f"{camera} has no frame {frame!r}. Give an integer from 0 to {stored.frames - 1}."
            )
        return stored, number


def load(work: str | PathLike[str]) -> Run:
    """Opens a finished run by its work folder, or by the output folder that lies beside that.

    It writes nothing, and needs neither the sources nor a model. Raises `InputError` otherwise.
    """
    from orveil.release import stored_covers

    return Run(stored_covers.open_run(as_path(work, "work")))
