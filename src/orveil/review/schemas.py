"""The request bodies of the review page. `camera` is a camera's index in the recording."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Discriminator, Field, model_validator

from orveil.core.records import Box, Record

_MAX_MAGNITUDE = 1e7


def _check_box(box: Box) -> Box:
    extents = box[0::2], box[1::2]
    if not all(-_MAX_MAGNITUDE < low <= high - 1 < _MAX_MAGNITUDE for low, high in extents):
        raise ValueError("a box must be at least a pixel wide and high")
    return box


_Box = Annotated[Box, AfterValidator(_check_box)]
_Time = Annotated[float, Field(gt=-_MAX_MAGNITUDE, lt=_MAX_MAGNITUDE)]


class SpanRequest(Record):
    start: _Time | None = None
    end: _Time | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.start is not None and self.end is not None and self.end < self.start:
            raise ValueError("a span must not end before it starts")
        return self


class CameraRequest(SpanRequest):
    camera: int = Field(ge=0)


class FrameRequest(CameraRequest):
    time: _Time


class DrawBox(FrameRequest):
    do: Literal["draw"]
    box: _Box


class AdjustCover(FrameRequest):
    do: Literal["adjust"]
    cover: _Box
    box: _Box


class DeleteCover(FrameRequest):
    do: Literal["delete"]
    cover: _Box


class AddZone(CameraRequest):
    do: Literal["zone", "keep"]
    box: _Box
    label: str = Field(default="", max_length=200)


class BlackoutOrCut(CameraRequest):
    do: Literal["blackout", "cut"]
    start: _Time
    end: _Time
    everywhere: bool = False


class AddSilence(CameraRequest):
    do: Literal["silence"]
    start: _Time
    end: _Time


class LiftBlackout(CameraRequest):
    """Says that an endoscope is inside the body. `doubt`: the one that this answers, if any."""

    do: Literal["inside"]
    start: _Time
    end: _Time
    doubt: str | None = None


class HideDoubt(SpanRequest):
    """For a doubt that is not about heads. A span limits the zone over text or a screen."""

    do: Literal["hide"]
    doubt: str


class CoverText(Record):
    """Accepts a zone over text that `verify` found, or with no `offer`, all of them."""

    do: Literal["cover-text"]
    offer: str | None = None


class DismissText(Record):
    do: Literal["dismiss-text"]
    offer: str


class CoverBody(FrameRequest):
    do: Literal["body"]
    point: tuple[float, float]


class LeaveClear(FrameRequest):
    do: Literal["clear"]
    point: tuple[float, float]
    start: _Time
    end: _Time


class CloseDoubt(Record):
    do: Literal["accept", "dismiss"]
    doubt: str


class CheckZones(Record):
    do: Literal["zones-checked"]
    cameras: list[int] | None = Field(default=None, min_length=1)  # those that were shown


class NotAHead(Record):
    """Names a doubt or a track, or else a cover. `room`: in the view's other recordings too."""

    do: Literal["not-a-head"]
    doubt: str | None = None
    camera: int | None = None
    time: _Time | None = None
    box: _Box | None = None
    room: bool = False


class RevokeEdit(Record):
    do: Literal["revoke"]
    edit: int


class SampleAnswer(CameraRequest):
    do: Literal["sample"]
    frame: int
    missed: bool


EditRequest = Annotated[
    DrawBox | AdjustCover | DeleteCover | AddZone | BlackoutOrCut | CoverBody | LeaveClear
    | CloseDoubt | CheckZones | RevokeEdit | SampleAnswer | NotAHead
    | AddSilence | LiftBlackout | HideDoubt | CoverText | DismissText,
    Discriminator("do"),
]  # fmt: skip


class ReleaseRequest(Record):
    by: str
    accept_open: bool = False


class UndoRequest(Record):
    edit: int | None = None  # the id of what the page takes for its reviewer's last edit


class DoubtRef(Record):
    recording: int = Field(ge=0)
    id: str

    @property
    def key(self) -> tuple[int, str]:
        return self.recording, self.id


class DoubtsRequest(Record):
    doubts: list[DoubtRef]


class SheetRequest(Record):
    """`skip`: what the reviewer has set aside. `tracks`: a recording, for its tracks of covers."""

    count: int = Field(default=24, ge=1, le=48)
    skip: list[DoubtRef] = Field(default_factory=list)
    tracks: int | None = None
