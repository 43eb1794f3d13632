"""Makes the paths of marks."""

from collections.abc import Iterable, Iterator

import numpy as np

from orveil.core import boxes
from orveil.corrections.marks import Waypoint

Step = tuple[float, np.ndarray]  # a time, with a box or with several
_TOLERANCE = 0.02  # of a box's size


def path_of(steps: Iterable[Step], tolerance: float = _TOLERANCE) -> list[Waypoint]:
    """Without the steps that gliding between the others comes close to (Douglas and Peucker)."""
    rows = np.array([[time, *box] for time, box in dict(steps).items()], float)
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


def chained(steps: Iterable[Step], box: np.ndarray, growth: float, least: float) -> Iterator[Step]:
    """One of several boxes through the steps, from the first, where it is the one like `box`.

    It ends where the next box may as well be another's: what is followed is about to be uncovered.
    """
    before = None
    for time, now in steps:
        if not len(now):
            return
        if before is None:
            overlap = boxes.iou(box[None], now)[0]
            own, sure = int(overlap.argmax()), True
        else:
            overlaps = boxes.iou(boxes.grown(before, growth), boxes.grown(now, growth))
            overlap, was = overlaps[own], own
            own = int(overlap.argmax())
            sure = overlaps[was, own] >= overlaps[:, own].max()
        if not sure or overlap[own] < least:
            return
        before = now
        yield time, now[own]
