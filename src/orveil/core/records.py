"""What a work folder and a report say about cameras and models."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Box = tuple[float, float, float, float]  # (x1, y1, x2, y2), in pixels of the upright frame


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Camera(Record):
    """A video track, a folder of numbered pictures, or one picture that stands alone.

    `width` and `height` are those of the upright frame. `output` is its name in the output folder.
    Adding `offset` to a frame's time puts it on the clock that all cameras share. `shares_folder`:
    its pictures lie among other cameras', as in 4D-OR, and this is its name there.

    With `start` or `end`, in the source's own seconds, the camera is only the frames between them,
    and its times and numbers count from the first of those.

    `source_name`: the name that it would have had, if it was given a neutral one.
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


def by_any_name(cameras: Sequence[Camera]) -> dict[str, Camera]:
    """A source's own name comes first, and wins over another camera's neutral one."""
    own = {camera.source_name or camera.name: camera for camera in cameras}
    return own | {camera.name: camera for camera in cameras if camera.name not in own}


class Ties(Record):
    """How a camera stands to the others.

    `offset`: the one that was used, which is the given one plus what was found. `partners`: the
    cameras that can vouch for it. `moved_at`: in its own seconds. `notices`: of all the cameras.
    """

    offset: float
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
