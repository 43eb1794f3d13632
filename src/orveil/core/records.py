"""What a work folder and a report say about cameras and models."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from orveil.core.shared_clock import Slips

Box = tuple[float, float, float, float]  # (x1, y1, x2, y2), in pixels of the upright frame
Tile = tuple[int, int, int, int]  # the same, in whole pixels


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Part(Record):
    """One of a camera's consecutive files. `start`: seconds from the first file's first frame.

    `lost`: the seconds just before it that no file holds, if the files tell.
    """

    path: Path
    stream: int = 0
    start: float = 0.0
    lost: float | None = None


class Camera(Record):
    """A video track, a folder of numbered pictures, or one picture that stands alone.

    `width` and `height` are those of the upright frame. `output` is its name in the output folder.
    Adding `offset` to a frame's time puts it on the clock that all cameras share. `shares_folder`:
    its pictures lie among other cameras', as in 4D-OR, and this is its name there.
    `instants`: when each of those was taken, in steps of 1 / `fps`, unless its number says so.

    With `start` or `end`, in the source's own seconds, the camera is only the frames between them,
    and its times and numbers count from the first of those.

    `source_name`: the name that it would have had, if it was given a neutral one.
    `continued_in`: the files that follow `path`. `tile`: its place in the source's upright frame,
    if that shows several cameras. `mirrored`: the source is tagged to be shown so.
    """

    name: str
    kind: Literal["video", "folder", "picture"]
    path: Path
    output: str
    width: int
    height: int
    stream: int = 0
    fps: float | None = None
    offset: float = 0.0
    shares_folder: str | None = None
    start: float = 0.0
    end: float | None = None
    source_name: str | None = None
    continued_in: tuple[Part, ...] = ()
    tile: Tile | None = None
    mirrored: bool = False
    instants: tuple[float, ...] = ()

    @property
    def parts(self) -> list[Part]:
        return [Part(path=self.path, stream=self.stream), *self.continued_in]

    def moved_to(self, path: Path) -> "Camera":
        """With any later files as they lay to the first."""
        later = tuple(
            part.model_copy(update={"path": _moved(part.path, self.path.parent, path.parent)})
            for part in self.continued_in
        )
        return self.model_copy(update={"path": path, "continued_in": later})


def _moved(path: Path, before: Path, now: Path) -> Path:
    if path.drive != before.drive:
        return path
    return Path(os.path.normpath(now / os.path.relpath(path, before)))


def by_any_name(cameras: Sequence[Camera]) -> dict[str, Camera]:
    """A source's own name comes first, and wins over another camera's neutral one."""
    own = {camera.source_name or camera.name: camera for camera in cameras}
    return own | {camera.name: camera for camera in cameras if camera.name not in own}


class Ties(Record):
    """How a camera stands to the others.

    `offset`: the one that was used at its start, which is the given one plus what was found.
    `slips`: how that changes later, as in `SharedClock`. `partners`: the cameras that can vouch for
    it. `moved_at`: in its own seconds. `notices`: of all the cameras.
    """

    offset: float
    slips: Slips = ()
    partners: list[str] = Field(default_factory=list)
    moved_at: list[float] = Field(default_factory=list)
    notices: list[str] = Field(default_factory=list)


class ModelRecord(Record):
    """Holds no local path, since it goes into the report."""

    name: str
    source: str
    revision: str
    licence: str
    sha256: str
    low: float
    high: float
