"""The things that an edit is made of.

They hold places and times, never a track's id, so they outlive the analysis that they were made on.
Times are a camera's own seconds, and a span includes both its ends.
"""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from orveil.core.doubts import Kind
from orveil.core.records import Box, Record

SLACK = 1e-4  # seconds, by which a time may have been rounded


class _Mark(Record):
    """`cautious`: it can only hide more, so it is applied even to a source that has changed."""

    camera: str
    cautious: ClassVar[bool] = False


class Span(_Mark):
    start: float
    end: float

    def holds(self, times: np.ndarray) -> np.ndarray:
        return (times >= self.start - SLACK) & (times <= self.end + SLACK)


class Trail(Span):
    """`path`: rows of (time, x1, y1, x2, y2) in order of time, between which the box glides."""

    path: list[tuple[float, float, float, float, float]] = Field(min_length=1)

    def at(self, times: np.ndarray) -> np.ndarray:
        known, *sides = np.transpose(self.path)
        return np.stack([np.interp(times, known, side) for side in sides], axis=-1)


class Drawn(Trail):
    """A rectangle to cover. `what` is in it: heads and bodies are labels for `adapt`."""

    mark: Literal["drawn"] = "drawn"
    what: Literal["head", "body", "other"] = "head"
    cautious = True


class Removal(Trail):
    """Takes away the cover that has this box, and none if no cover has."""

    mark: Literal["removal"] = "removal"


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


Mark = Annotated[
    Drawn | Removal | Clear | Zone | Blackout | Cut | Accepted | Dismissed | ZonesChecked | Sampled,
    Field(discriminator="mark"),
]
