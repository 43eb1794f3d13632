"""The user's choices, checked in one place for the command line and for Python."""

from enum import StrEnum
from typing import Any, TypeVar

from pydantic import Field, ValidationError, field_validator

from orveil.core.errors import InputError
from orveil.core.records import Camera, Record

FINEST_HEAD = 10.0  # px: the head model's limit, in the picture that it is given

# Larger frames are scaled down to these areas, unless the user asks for smaller heads.
SCANNED_VIDEO_AREA = 896 * 504
_SCANNED_PICTURE_AREA = 2048 * 1536  # more, since no other frame can make up for a miss


class Region(StrEnum):
    HEAD = "head"
    FACE = "face"
    EYES = "eyes"
    HALF_BODY = "half-body"
    BODY = "body"


class Style(StrEnum):
    FILL = "fill"
    BLUR = "blur"
    PIXELATE = "pixelate"


class Association(StrEnum):
    MIXTURE = "mixture"
    SMALL = "small"
    PAPER = "paper"


class Schedule(StrEnum):
    BUDGET = "budget"
    PAPER = "paper"


class Look(Record):
    """What to cover, and how. Changing it costs only a render."""

    region: Region = Region.HEAD
    style: Style = Style.FILL
    color: str = "#000000"

    @field_validator("color")
    @classmethod
    def _six_hex_digits(cls, color: str) -> str:
        digits = color.strip().removeprefix("#").lower()
        if len(digits) != 6 or set(digits) - set("0123456789abcdef"):
            raise ValueError("write it as '#rrggbb', such as '#ff00ff'")
        return f"#{digits}"

    @property
    def rgb(self) -> tuple[int, ...]:
        return tuple(bytes.fromhex(self.color[1:]))


class Analysis(Record):
    """How closely the networks look, and which stages run.

    The defaults describe a work folder that says nothing: `pipeline.runs` turns `cross_view` on.
    """

    every_frame: bool = False
    smallest_head: float | None = Field(default=None, ge=FINEST_HEAD)
    tracking: bool = True
    cross_view: bool = False
    association: Association = Association.MIXTURE

    def smallest_head_in(self, camera: Camera) -> float:
        area = _SCANNED_PICTURE_AREA if camera.kind == "picture" else SCANNED_VIDEO_AREA
        shrink = max(1.0, (camera.width * camera.height / area) ** 0.5)
        return self.smallest_head or round(FINEST_HEAD * shrink)


class Timing(Record):
    """What the files themselves cannot say about time."""

    fps: float | None = Field(default=None, ge=0.01, le=1000)
    offsets: dict[str, float] = Field(default_factory=dict)


class Training(Record):
    """How `adapt` goes about it."""

    rounds: int = Field(default=2, ge=0, le=20)
    minutes: float | None = Field(default=None, ge=1)
    schedule: Schedule = Schedule.BUDGET

    @property
    def budget(self) -> float | None:
        return self.minutes or (30 if self.schedule is Schedule.BUDGET else None)


_Settings = TypeVar("_Settings", bound=Record)


def checked(kind: type[_Settings], **choices: Any) -> _Settings:
    """Settings from the user's values; None stands for the default."""
    try:
        return kind(**{name: value for name, value in choices.items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        option, reason = str(fault["loc"][0]), fault["msg"].removeprefix("Value error, ")
        raise InputError(f"Bad {option.replace('_', '-')} {fault['input']!r}: {reason}.") from None
