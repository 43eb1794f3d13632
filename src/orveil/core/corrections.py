"""The corrections that make up an edit, and the box paths that they follow.

They hold places and times, never a track's id, so they outlive the analysis they were made on.
Times are a camera's own seconds, and a span includes both its ends.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from orveil.core import boxes
from orveil.core.records import Box, DoubtKind, Record
from orveil.core.timing import TIME_TOLERANCE

Waypoint = tuple[float, float, float, float, float]  # time, x1, y1, x2, y2
TimedBoxes = tuple[float, np.ndarray]  # a time, with one box or several

_MAX_HEAD_ASPECT = 1.8  # longer side over shorter side
_PATH_TOLERANCE = 0.02  # as a share of the box's size


class _BaseCorrection(Record):
    """A `cautious` correction only hides more, so it applies even if the source has changed."""

    camera: str
    cautious: ClassVar[bool] = False


class SpanCorrection(_BaseCorrection):
    start: float
    end: float

    def contains(self, times: np.ndarray) -> np.ndarray:
        return (times >= self.start - TIME_TOLERANCE) & (times <= self.end + TIME_TOLERANCE)

    def overlaps(self, start: float, end: float) -> bool:
        return bool(self.start - TIME_TOLERANCE <= end and start <= self.end + TIME_TOLERANCE)


class PathCorrection(SpanCorrection):
    """A correction whose box moves linearly between the waypoints of `path`, in time order."""

    path: list[Waypoint] = Field(min_length=1)

    def at(self, times: np.ndarray) -> np.ndarray:
        ends = times.min(initial=np.inf), times.max(initial=-np.inf)
        first, last = (bisect_left(self.path, time, key=lambda row: row[0]) for time in ends)
        known, *sides = np.transpose(self.path[max(first - 1, 0) : last + 1] or self.path[:1])
        return np.stack([np.interp(times, known, side) for side in sides], axis=-1)


class DrawnCover(PathCorrection):
    """A rectangle that a reviewer drew. If `what` is a head, it is also a label for `adapt`.

    `lost`: whether it starts, and whether it ends, only because tracking lost the person.
    """

    mark: Literal["drawn"] = "drawn"
    what: Literal["head", "other"] = "head"
    lost: tuple[bool, bool] = (False, False)
    cautious = True


def classify_drawn_box(size: np.ndarray) -> Literal["head", "other"]:
    """Guesses from its width and height whether a drawn box holds a head."""
    return "head" if size.max() <= _MAX_HEAD_ASPECT * size.min() else "other"


class CoverRemoval(PathCorrection):
    """Removes the cover that has this box, if any. `margin`: the covers' scale at the time.

    `enlarged`: the same edit draws a cover that holds this one, so nothing is uncovered.
    `drawn`: whether that cover is a reviewer's or the models'. Older removals take either.
    """

    mark: Literal["removal"] = "removal"
    margin: float = 1.0
    enlarged: bool = False
    drawn: bool | None = None


class NotAHead(_BaseCorrection):
    """A thing that keeps its place, such as a lamp, and gets no cover.

    `box`: the head that the models take it for. `score`: the highest that they gave it. `bodies`:
    the false bodies that they put under it. A head that differs in these keeps its cover. `start`
    and `end` are open, unless something that moves is at that place before or after them.
    """

    mark: Literal["not-a-head"] = "not-a-head"
    box: Box
    score: float = 0.5
    bodies: list[Box] = Field(default_factory=list)
    start: float | None = None
    end: float | None = None


class ClearHead(PathCorrection):
    """The head of someone who consents. All of that person's own covers are left out."""

    mark: Literal["clear"] = "clear"


class CoverZone(_BaseCorrection):
    """A fixed rectangle to cover. A missing `start` or `end` leaves that end open."""

    mark: Literal["zone"] = "zone"
    box: Box
    start: float | None = None
    end: float | None = None
    label: str = ""
    cautious = True


class KeepZone(_BaseCorrection):
    """A zone to keep in view, such as vital signs. Only a sure head is covered there.

    `objects_only`: it uncovers only text and screens, and every head keeps its cover.
    """

    mark: Literal["keep"] = "keep"
    box: Box
    start: float | None = None
    end: float | None = None
    label: str = ""
    objects_only: bool = False


class Blackout(SpanCorrection):
    """Blacks out and silences a span. With `everywhere`, in all cameras, by the shared clock."""

    mark: Literal["blackout"] = "blackout"
    everywhere: bool = False
    cautious = True


class Cut(SpanCorrection):
    """A span that is left out of all cameras, so that they stay in sync."""

    mark: Literal["cut"] = "cut"
    cautious = True


class Silence(SpanCorrection):
    """Silences a span of the camera's sound."""

    mark: Literal["silence"] = "silence"
    cautious = True


class InsideBody(SpanCorrection):
    """A span in which an endoscope is inside the body, so that the model's blackout is lifted."""

    mark: Literal["inside"] = "inside"


class AcceptedDoubt(SpanCorrection):
    """Closes the doubts of this kind that lie within its span and box."""

    mark: Literal["accepted"] = "accepted"
    kind: DoubtKind
    box: Box | None = None
    detail: str = ""


class DismissedDoubt(_BaseCorrection):
    """Closes the doubts of this kind at this place, at any time."""

    mark: Literal["dismissed"] = "dismissed"
    kind: DoubtKind
    box: Box | None = None


class ZonesChecked(_BaseCorrection):
    mark: Literal["zones-checked"] = "zones-checked"


class SampledFrame(_BaseCorrection):
    """A frame drawn at random, and whether a face showed. `basis` names the covers it had.

    `analysis` names the results that they came from. Older answers lack it, and their `time`.
    """

    mark: Literal["sampled"] = "sampled"
    frame: int
    missed: bool
    basis: str
    analysis: str = ""
    time: float | None = None


# These change what is released.
Hiding = DrawnCover | CoverZone | Blackout | Cut
Uncovering = CoverRemoval | ClearHead | KeepZone | NotAHead | InsideBody
PixelCorrection = Hiding | Uncovering | Silence
Correction = Annotated[
    PixelCorrection | AcceptedDoubt | DismissedDoubt | ZonesChecked | SampledFrame,
    Field(discriminator="mark"),
]


def simplify_path(path: Iterable[TimedBoxes], tolerance: float = _PATH_TOLERANCE) -> list[Waypoint]:
    """Drops the waypoints that interpolation reproduces within `tolerance` (Douglas-Peucker)."""
    rows = np.array([[time, *box] for time, box in dict(path).items()], float)
    rows = rows[rows[:, 0].argsort()]
    allowed = tolerance * np.maximum(boxes.sizes(rows[:, 1:]).min(axis=1), 1)
    kept, pending = {0, len(rows) - 1}, [(0, len(rows) - 1)]
    while pending:
        first, last = pending.pop()
        if last - first > 1:
            part = rows[first : last + 1]
            share = (part[:, :1] - part[0, 0]) / (part[-1, 0] - part[0, 0])
            error = np.abs(part[0] + share * (part[-1] - part[0]) - part).max(axis=1)
            if (error := error / allowed[first : last + 1]).max() > 1:
                kept.add(middle := first + int(error.argmax()))
                pending += [(first, middle), (middle, last)]
    return [(row[0], *np.round(row[1:], 1).tolist()) for row in rows[sorted(kept)].tolist()]


def follow_by_iou(
    steps: Iterable[TimedBoxes], box: np.ndarray, growth: float, min_iou: float
) -> Iterator[TimedBoxes]:
    """Follows one box through the steps, starting with the one that best overlaps `box`.

    Stops where the next box could be someone else's, since the result is about to be uncovered.
    """
    previous = None
    for time, current in steps:
        if not len(current):
            return
        if previous is None:
            overlap = boxes.iou(box[None], current)[0]
            best, sure = int(overlap.argmax()), True
        else:
            overlaps = boxes.iou(boxes.scale(previous, growth), boxes.scale(current, growth))
            overlap, last_best = overlaps[best], best
            best = int(overlap.argmax())
            sure = overlaps[last_best, best] >= overlaps[:, best].max()
        if not sure or overlap[best] < min_iou:
            return
        previous = current
        yield time, current[best]
