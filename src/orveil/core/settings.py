"""The user's settings, validated in one place for the command line and for Python."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeVar

from pydantic import Field, ValidationError, ValidationInfo, field_validator

from orveil.core.errors import InputError
from orveil.core.records import Camera, Record, Role

MIN_HEAD_SIZE = 10.0  # px: the network's limit, in the picture that it is given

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


class Hide(StrEnum):
    """What can be hidden besides heads."""

    TEXT = "text"
    SCREENS = "screens"
    SPEECH = "speech"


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


class RenderSettings(Record):
    """What to cover, how, and how video is encoded. A change needs no new search for heads."""

    region: Region = Region.HEAD
    style: Style = Style.FILL
    color: str = "#000000"
    codec: Codec = Codec.H264
    quality: int = Field(default=18, ge=1, le=51)
    preset: Preset = Preset.SUPERFAST
    margin: float = Field(default=1, ge=0.5, le=4)
    hide: tuple[Hide, ...] = ()

    @field_validator("hide", mode="before")
    @classmethod
    def _as_sorted_kinds(cls, kinds: Any) -> tuple[Hide, ...]:
        """Takes "text,speech" or a list. "heads" adds nothing, so alone it means heads only."""
        listed = kinds if isinstance(kinds, list | tuple | set | frozenset) else [kinds]
        words = set(re.findall(r"[^\s,;]+", " ".join(map(str, listed)).casefold()))
        if words - {"heads", *Hide} or (listed and not words):
            raise ValueError(f"choose from {', '.join(Hide)}, with commas between them")
        return tuple(kind for kind in Hide if kind in words)

    @field_validator("color")
    @classmethod
    def _six_hex_digits(cls, color: str) -> str:
        digits = color.strip().removeprefix("#").lower()
        if len(digits) != 6 or set(digits) - set("0123456789abcdef"):
            raise ValueError("write it as '#rrggbb', such as '#ff00ff'")
        return f"#{digits}"

    def content_of(self, camera: Camera, keep_audio: bool) -> list[str]:
        """Names what is sought in a camera besides heads, by the roles of the models for it."""
        in_room = camera.role is Role.ROOM
        wanted = {
            "scope": camera.role is Role.ENDOSCOPE,
            "text": Hide.TEXT in self.hide or not in_room,
            "screens": Hide.SCREENS in self.hide and in_room,
            "speech": Hide.SPEECH in self.hide and keep_audio and camera.kind == "video",
        }
        return [name for name, is_wanted in wanted.items() if is_wanted]

    @property
    def rgb(self) -> tuple[int, ...]:
        return tuple(bytes.fromhex(self.color[1:]))


def min_head_size(pixels: int, scanned: int = SCANNED_VIDEO_AREA) -> float:
    """Returns the smallest detectable head, in px, when `pixels` are shrunk to `scanned`."""
    return MIN_HEAD_SIZE * max(1.0, (pixels / scanned) ** 0.5)


class AnalysisSettings(Record):
    """How closely the networks look, and which stages run.

    The defaults apply to a work folder that omits a field. `RunSettings` turns `cross_view` on.
    """

    every_frame: bool = False
    smallest_head: float | None = Field(default=None, ge=MIN_HEAD_SIZE)
    tracking: bool = True
    cross_view: bool = False
    association: Association = Association.MIXTURE
    full_precision: bool = False

    def smallest_head_in(self, camera: Camera) -> float:
        area = _SCANNED_PICTURE_AREA if camera.kind == "picture" else SCANNED_VIDEO_AREA
        return self.smallest_head or round(min_head_size(camera.width * camera.height, area))


class TimingSettings(Record):
    """The frame rate and offsets that the files lack, and the span wanted on the shared clock."""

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
    def _after_the_start(cls, end: float, info: ValidationInfo) -> float:
        if end <= info.data.get("start", 0):
            raise ValueError("it must come after the start")
        return end


class LayoutSettings(Record):
    """How cameras are tiled in their files, what they show, and whether they get neutral names."""

    grid: str | None = None
    neutral_names: bool = False
    roles: dict[str, Role] = Field(default_factory=dict)

    @field_validator("roles", mode="before")
    @classmethod
    def _in_any_case(cls, roles: Any) -> Any:
        if not isinstance(roles, Mapping):
            return roles
        return {name: str(role).strip().casefold() for name, role in roles.items()}

    @field_validator("grid")
    @classmethod
    def _columns_by_rows(cls, grid: str | None) -> str | None:
        if grid is None:
            return None
        if not (match := re.fullmatch(r"\s*([1-9]\d?)\s*[xX\u00d7]\s*([1-9]\d?)\s*", grid)):
            raise ValueError("write it as COLUMNSxROWS, such as 2x2")
        return f"{match[1]}x{match[2]}"

    @property
    def columns_and_rows(self) -> tuple[int, int]:
        columns, rows = (self.grid or "1x1").split("x")
        return int(columns), int(rows)


class LiveSettings(Record):
    """The settings of `live`, all in seconds."""

    look_ahead: float = Field(default=1, ge=0.2, le=10)
    segment: float = Field(default=60, ge=1)
    duration: float | None = Field(default=None, gt=0)
    patience: float = Field(default=30, ge=0)


class AdaptSettings(Record):
    """The settings of `adapt`."""

    rounds: int = Field(default=2, ge=0, le=20)
    minutes: float | None = Field(default=None, ge=1)
    schedule: Schedule = Schedule.BUDGET

    @property
    def budget(self) -> float | None:
        return self.minutes or (30 if self.schedule is Schedule.BUDGET else None)


_Settings = TypeVar("_Settings", bound=Record)


def validate(kind: type[_Settings], **choices: Any) -> _Settings:
    """Builds settings from the user's values, or raises `InputError`. None means the default."""
    try:
        return kind(**{name: value for name, value in choices.items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        option, reason = str(fault["loc"][0]), fault["msg"].removeprefix("Value error, ")
        raise InputError(f"Bad {option.replace('_', '-')} {fault['input']!r}: {reason}.") from None


@dataclass(frozen=True)
class ModelSettings:
    """The models that the user named, and their device."""

    detector: str | None = None
    pose: str | None = None
    appearance: str | None = None
    device: str | None = None


@dataclass(frozen=True)
class RunSettings:
    """The options that the commands and `orveil.anonymize` share."""

    models: ModelSettings = field(default_factory=ModelSettings)
    analysis: AnalysisSettings = field(default_factory=lambda: AnalysisSettings(cross_view=True))
    render: RenderSettings = field(default_factory=RenderSettings)
    timing: TimingSettings = field(default_factory=TimingSettings)
    layout: LayoutSettings = field(default_factory=LayoutSettings)
    work: Path | None = None
    site: Path | None = None
    detections: Path | None = None
    zones: Path | None = None
    keep_audio: bool = False
    paper: bool = False

    @staticmethod
    def from_flags(**flags: Any) -> "RunSettings":
        """Groups and validates flat options. An unknown name raises `TypeError`."""

        def take(kind: type[_Settings]) -> _Settings:
            return validate(kind, **{name: flags.pop(name, None) for name in kind.model_fields})

        flags.setdefault("cross_view", RunSettings().analysis.cross_view)
        names = {one.name: flags.pop(one.name, None) for one in fields(ModelSettings)}
        models = ModelSettings(**{role: str(name) for role, name in names.items() if name})
        analysis, render = take(AnalysisSettings), take(RenderSettings)
        timing, layout = take(TimingSettings), take(LayoutSettings)
        return RunSettings(models, analysis, render, timing, layout, **flags)

    def work_for(self, output: Path) -> Path:
        return self.work or Path(f"{output.resolve()}.work")
