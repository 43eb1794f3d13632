"""The things that an edit is made of.

They hold places and times, never a track's id, so they outlive the analysis that they were made on.
Times are a camera's own seconds, and a span includes both its ends.
"""

from bisect import bisect_left
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from orveil.core.cuts import SLACK
from orveil.core.doubts import Kind
from orveil.core.records import Box, Record

Waypoint = tuple[float, float, float, float, float]  # time, x1, y1, x2, y2
_LIKE_A_HEAD = 1.8  # the most that one side of its box exceeds the other


class _Mark(Record):
    """`cautious`: it can only hide more, so it is applied even to a source that has changed."""

    camera: str
    cautious: ClassVar[bool] = False


class Span(_Mark):
    start: float
    end: float

    def holds(self, times: np.ndarray) -> np.ndarray:
        return (times >= self.start - SLACK) & (times <= self.end + SLACK)

    def meets(self, start: float, end: float) -> bool:
        return bool(self.start - SLACK <= end and start <= self.end + SLACK)


class Trail(Span):
    """`path`: in order of time. The box glides from each waypoint to the next."""

    path: list[Waypoint] = Field(min_length=1)

    def at(self, times: np.ndarray) -> np.ndarray:
        ends = times.min(initial=np.inf), times.max(initial=-np.inf)
        first, last = (bisect_left(self.path, time, key=lambda row: row[0]) for time in ends)
        known, *sides = np.transpose(self.path[max(first - 1, 0) : last + 1] or self.path[:1])
        return np.stack([np.interp(times, known, side) for side in sides], axis=-1)


class Drawn(Trail):
    """A rectangle to cover. `what` is in it: a head is a label for `adapt`.

    `lost`: whether it starts, and whether it ends, only because the person was lost.
    """

    mark: Literal["drawn"] = "drawn"
    what: Literal["head", "other"] = "head"
    lost: tuple[bool, bool] = (False, False)
    cautious = True


def what_fits(size: np.ndarray) -> Literal["head", "other"]:
    """What a drawn box of this width and height is taken to hold."""
    return "head" if size.max() <= _LIKE_A_HEAD * size.min() else "other"


class Removal(Trail):
    """Takes away the cover that has this box, and none if no cover has.

    `margin`: by which the models' covers were scaled then.
    """

    mark: Literal["removal"] = "removal"
    margin: float = 1.0


class Clear(Trail):
    """The head of someone who consents. All of that person's own covers are left out."""

    mark: Literal["clear"] = "clear"


class Zone(_Mark):
    """A fixed rectangle to cover. With no `start` or `end` it has none."""

    mark: Literal["zone"] = "zone"
    box: Box
    start: float | None = None
    end: float | None = None
    label: str = ""
    cautious = True


class Keep(_Mark):
    """A zone to keep in view, such as the surgical field. Only a sure head is covered there."""

    mark: Literal["keep"] = "keep"
    box: Box
    start: float | None = None
    end: float | None = None
    label: str = ""


class Blackout(Span):
    """`everywhere`: in all cameras, at the same moments of the shared clock."""

    mark: Literal["blackout"] = "blackout"
    everywhere: bool = False
    cautious = True


class Cut(Span):
    """Left out of all cameras, so that they stay in step."""

    mark: Literal["cut"] = "cut"
    cautious = True


class Accepted(Span):
    """Closes the doubts of this kind that lie within its span and box."""

    mark: Literal["accepted"] = "accepted"
    kind: Kind
    box: Box | None = None
    detail: str = ""


class Dismissed(_Mark):
    """Closes the doubts of this kind at this place, at any time."""

    mark: Literal["dismissed"] = "dismissed"
    kind: Kind
    box: Box | None = None


class ZonesChecked(_Mark):
    mark: Literal["zones-checked"] = "zones-checked"


class Sampled(_Mark):
    """A frame drawn at random, and whether a face showed. `basis` names the covers it had."""

    mark: Literal["sampled"] = "sampled"
    frame: int
    missed: bool
    basis: str


Painted = Drawn | Removal | Clear | Zone | Keep | Blackout | Cut  # these change what is released
Mark = Annotated[
    Painted | Accepted | Dismissed | ZonesChecked | Sampled,
    Field(discriminator="mark"),
]
