"""What the page may ask for. `camera` is a camera's place in the recording."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from orveil.core.records import Box, Record

_FAR = 1e7


def _has_area(box: Box) -> Box:
    if not all(-_FAR < low <= high - 1 < _FAR for low, high in (box[0::2], box[1::2])):
        raise ValueError("a box must be at least a pixel wide and high")
    return box


_Box = Annotated[Box, AfterValidator(_has_area)]
_Time = Annotated[float, Field(gt=-_FAR, lt=_FAR)]


class InCamera(Record):
    camera: int = Field(ge=0)
    start: _Time | None = None
    end: _Time | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.start is not None and self.end is not None and self.end < self.start:
            raise ValueError("a span must not end before it starts")
        return self


class AtTime(InCamera):
    time: _Time


class Draw(AtTime):
    do: Literal["draw"]
    box: _Box


class Adjust(AtTime):
    do: Literal["adjust"]
    cover: _Box
    box: _Box


class Delete(AtTime):
    do: Literal["delete"]
    cover: _Box


class AddZone(InCamera):
    do: Literal["zone"]
    box: _Box
    label: str = Field(default="", max_length=200)


class LeaveOut(InCamera):
    do: Literal["blackout", "cut"]
    start: _Time
    end: _Time
    everywhere: bool = False


class CoverBody(AtTime):
    do: Literal["body"]
    point: tuple[float, float]


class LeaveClear(AtTime):
    do: Literal["clear"]
    point: tuple[float, float]
    start: _Time
    end: _Time


class Close(Record):
    do: Literal["accept", "dismiss"]
    doubt: str


class CheckZones(Record):
    do: Literal["zones-checked"]


class Revoke(Record):
    do: Literal["revoke"]
    edit: int


class Answer(InCamera):
    do: Literal["sample"]
    frame: int
    missed: bool


Wish = Annotated[
    Draw | Adjust | Delete | AddZone | LeaveOut | CoverBody | LeaveClear | Close | CheckZones
    | Revoke | Answer,
    Field(discriminator="do"),
]  # fmt: skip


class Signature(Record):
    by: str
