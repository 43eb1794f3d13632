"""The user's choices, checked in one place for the command line and for Python."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, TypeVar

from pydantic import Field, ValidationError, ValidationInfo, field_validator

from orveil.core.errors import InputError
from orveil.core.records import Camera, Record

FINEST_HEAD = 10.0  # px: the network's limit, in the picture that it is given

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


class Codec(StrEnum):
    H264 = "h264"
    H265 = "h265"


class Preset(StrEnum):
    ULTRAFAST = "ultrafast"
    SUPERFAST = "superfast"
    VERYFAST = "veryfast"
    FASTER = "faster"
    FAST = "fast"
    MEDIUM = "medium"
    SLOW = "slow"


class Association(StrEnum):
    MIXTURE = "mixture"
    SMALL = "small"
    PAPER = "paper"


class Schedule(StrEnum):
    BUDGET = "budget"
    PAPER = "paper"


class Look(Record):
    """What to cover, how, and how video is encoded. Changing it costs only a render."""

    region: Region = Region.HEAD
    style: Style = Style.FILL
    color: str = "#000000"
    codec: Codec = Codec.H264
    quality: int = Field(default=18, ge=1, le=51)
    preset: Preset = Preset.SUPERFAST
    margin: float = Field(default=1, ge=0.5, le=4)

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


def finest_head_in(pixels: int, scanned: int = SCANNED_VIDEO_AREA) -> float:
    """In a picture of so many `pixels`, when it is shrunk to at most `scanned` for the search."""
    return FINEST_HEAD * max(1.0, (pixels / scanned) ** 0.5)


class Analysis(Record):
    """How closely the networks look, and which stages run.

    The defaults describe a work folder that says nothing: `pipeline.runs` turns `cross_view` on.
    """

    every_frame: bool = False
    smallest_head: float | None = Field(default=None, ge=FINEST_HEAD)
    tracking: bool = True
    cross_view: bool = False
    association: Association = Association.MIXTURE
    full_precision: bool = False

    def smallest_head_in(self, camera: Camera) -> float:
        area = _SCANNED_PICTURE_AREA if camera.kind == "picture" else SCANNED_VIDEO_AREA
        return self.smallest_head or round(finest_head_in(camera.width * camera.height, area))


class Timing(Record):
    """What the files cannot say about time, and the span that is wanted, on the shared clock."""

    fps: float | None = Field(default=None, ge=0.01, le=1000)
    offsets: dict[str, float] = Field(default_factory=dict)
    start: float = Field(default=0, ge=0)
    end: float | None = None

    @field_validator("start", "end", mode="before")
    @classmethod
    def _as_seconds(cls, time: Any) -> Any:
        if not isinstance(time, str):
            return time
        if not re.fullmatch(r"\s*(\d+(:[0-5]?\d){0,2}(\.\d*)?|\.\d+)\s*", time):
            raise ValueError("write it as seconds, M:SS or H:MM:SS, such as 90.5 or 1:30.5")
        return sum(float(part) * 60**place for place, part in enumerate(time.split(":")[::-1]))

    @field_validator("end")
    @classmethod
    def _after_the_start(cls, end: float, others: ValidationInfo) -> float:
        if end <= others.data.get("start", 0):
            raise ValueError("it must come after the start")
        return end


class Layout(Record):
    """How cameras lie in their files, and what they are to be called."""

    grid: str | None = None
    neutral_names: bool = False

    @field_validator("grid")
    @classmethod
    def _columns_by_rows(cls, grid: str | None) -> str | None:
        if grid is None:
            return None
        if not (found := re.fullmatch(r"\s*([1-9]\d?)\s*[xX\u00d7]\s*([1-9]\d?)\s*", grid)):
            raise ValueError("write it as COLUMNSxROWS, such as 2x2")
        return f"{found[1]}x{found[2]}"

    @property
    def columns_and_rows(self) -> tuple[int, int]:
        columns, rows = (self.grid or "1x1").split("x")
        return int(columns), int(rows)


class Streaming(Record):
    """How `live` goes about it, all in seconds."""

    look_ahead: float = Field(default=1, ge=0.2, le=10)
    segment: float = Field(default=60, ge=1)
    duration: float | None = Field(default=None, gt=0)
    patience: float = Field(default=30, ge=0)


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


def chosen(kind: type[_Settings], given: Mapping[str, Any]) -> _Settings:
    """The same, from among all the parameters of a command."""
    return checked(kind, **{name: given.get(name) for name in kind.model_fields})
