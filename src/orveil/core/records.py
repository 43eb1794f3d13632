"""The JSON records that describe cameras, models and doubts."""

import os
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from orveil.core.timing import OffsetKnots

Box = tuple[float, float, float, float]  # (x1, y1, x2, y2), in pixels of the upright frame
Tile = tuple[int, int, int, int]  # the same, in whole pixels


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Role(StrEnum):
    """What a camera shows. Only those of the room are joined with each other."""

    ROOM = "room"
    SCREEN = "screen"
    ENDOSCOPE = "endoscope"


class SourceFile(Record):
    """One of a camera's consecutive files. `start`: seconds from the first file's first frame.

    `lost`: the length of the gap before this file, in seconds, if the files' times show it.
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
    `instants`: when each picture was taken, in steps of 1 / `fps`, if its number does not say.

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
    continued_in: tuple[SourceFile, ...] = ()
    tile: Tile | None = None
    mirrored: bool = False
    instants: tuple[float, ...] = ()
    role: Role = Role.ROOM

    @property
    def parts(self) -> list[SourceFile]:
        return [SourceFile(path=self.path, stream=self.stream), *self.continued_in]

    def moved_to(self, path: Path) -> "Camera":
        """Returns the camera at a new path, with its later files moved along with the first."""
        later = tuple(
            part.model_copy(update={"path": _relocate(part.path, self.path.parent, path.parent)})
            for part in self.continued_in
        )
        return self.model_copy(update={"path": path, "continued_in": later})


def _relocate(path: Path, old_folder: Path, new_folder: Path) -> Path:
    if path.drive != old_folder.drive:
        return path
    return Path(os.path.normpath(new_folder / os.path.relpath(path, old_folder)))


def by_any_name(cameras: Sequence[Camera]) -> dict[str, Camera]:
    """Indexes cameras by source name and by neutral name. A source name wins a clash."""
    by_source = {camera.source_name or camera.name: camera for camera in cameras}
    return by_source | {camera.name: camera for camera in cameras if camera.name not in by_source}


class CameraSync(Record):
    """The result of camera sync for one camera.

    `offset`: the given offset plus the estimated one, at the camera's start. `slips`: the offset
    knots, as in `SharedClock`. `partners`: the cameras it is associated with. `moved_at`: when it
    was moved, in its own seconds. `notices`: those of all the cameras.
    """

    offset: float
    slips: OffsetKnots = ()
    partners: list[str] = Field(default_factory=list)
    moved_at: list[float] = Field(default_factory=list)
    notices: list[str] = Field(default_factory=list)


class ModelRecord(Record):
    """Identifies a model. It holds no local path, since it goes into the report."""

    name: str
    source: str
    revision: str
    licence: str
    sha256: str
    low: float
    high: float


class DoubtKind(StrEnum):
    SEEN_ELSEWHERE = "seen-elsewhere"
    TRACK_BREAKS = "track-breaks"
    FAINT_HEAD = "faint-head"
    HEAD_ALONE = "head-alone"
    BODY_ALONE = "body-alone"
    CARRIED = "carried"
    MOTION = "motion"
    STAGE_OFF = "stage-off"
    FAINT_TEXT = "faint-text"
    FAINT_SCREEN = "faint-screen"
    FAINT_SPEECH = "faint-speech"
    SCOPE_UNSURE = "scope-unsure"
    FOUND_IN_OUTPUT = "found-in-output"
    TEXT_IN_OUTPUT = "text-in-output"
    SCREEN_IN_OUTPUT = "screen-in-output"
    SPEECH_IN_OUTPUT = "speech-in-output"
    OUTSIDE_IN_OUTPUT = "outside-in-output"
    BODY_COVER_ENDS = "body-cover-ends"
    FACE_SEEN = "face-seen"
    COVER = "cover"  # no doubt, but a track of covers on a contact sheet


DOUBT_REASONS = {
    DoubtKind.SEEN_ELSEWHERE: "Another camera sees someone who has no cover here",
    DoubtKind.TRACK_BREAKS: "A track starts or ends in mid-room",
    DoubtKind.FAINT_HEAD: "Something like a head, too faint to get a cover",
    DoubtKind.HEAD_ALONE: "A head with no body",
    DoubtKind.BODY_ALONE: "A body with no sure head",
    DoubtKind.CARRIED: "A cover was carried for long with no sighting",
    DoubtKind.MOTION: "Something moves where nobody is known",
    DoubtKind.STAGE_OFF: "A stage was off",
    DoubtKind.FAINT_TEXT: "Something like text, too faint to get a cover",
    DoubtKind.FAINT_SCREEN: "Something like a screen, too faint to get a cover",
    DoubtKind.FAINT_SPEECH: "Something like a voice, too faint to be silenced",
    DoubtKind.SCOPE_UNSURE: "It is not sure whether the endoscope is inside the body",
    DoubtKind.FOUND_IN_OUTPUT: "An uncovered head was found in the output",
    DoubtKind.TEXT_IN_OUTPUT: "Uncovered text was found in the output",
    DoubtKind.SCREEN_IN_OUTPUT: "An uncovered screen was found in the output",
    DoubtKind.SPEECH_IN_OUTPUT: "Speech was heard in the output",
    DoubtKind.OUTSIDE_IN_OUTPUT: "The endoscope seems to be outside the body in the output",
    DoubtKind.BODY_COVER_ENDS: "A cover that you added starts or ends here",
    DoubtKind.FACE_SEEN: "A reviewer saw a face in the random sample",
    DoubtKind.COVER: "Something that the models cover",
}


# What `verify` finds, and what is about sound and so has no place in the picture.
FOUND_KINDS = {kind for kind in DoubtKind if kind.endswith("-in-output")}
SOUND_KINDS = {DoubtKind.FAINT_SPEECH, DoubtKind.SPEECH_IN_OUTPUT}


class Doubt(Record):
    """A span of one camera for a reviewer to check, in its own seconds, with both ends included.

    `time`: the best frame to show. `box`: where to look, or None for everywhere. `weight`: from 0
    to 1, and higher goes first. `detail`: a sentence for the reviewer, with no path in it.
    `subject`: names the person or thing. A recording's spans with one subject are one doubt.
    """

    kind: DoubtKind
    start: float
    end: float
    time: float
    box: Box | None = None
    weight: float
    detail: str = ""
    subject: str = ""
