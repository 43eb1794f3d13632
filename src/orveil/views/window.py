"""All the cameras over a few seconds, and what a way of association makes of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from orveil.core import boxes
from orveil.core.instants import Sightings, Watched, equal_pairs
from orveil.core.tables import Detections
from orveil.views.sampling import View

SAME_BODY = 0.6  # IoU: the paper's threshold for merging tracked and associated boxes


@dataclass(frozen=True)
class Window:
    """Each camera's boxes at `times` of the shared clock.

    The first `core` instants are to be decided. The rest are a look ahead.
    """

    views: list[View]
    watched: list[Watched]
    times: np.ndarray
    core: int

    @cached_property
    def seen(self) -> list[Sightings]:
        both = zip(self.views, self.watched, strict=True)
        return [watched.at(view.own(self.times)) for view, watched in both]


@dataclass(frozen=True)
class Verdict:
    """For one camera's `Window.seen`.

    `group`: equal for one person's boxes at one instant, in any camera, and -1 for a box that is
    not kept. `support`: from 0 to 1, how sure the other cameras are of someone there.
    """

    group: np.ndarray
    support: np.ndarray


class Associator(Protocol):
    def judge(self, window: Window) -> list[Verdict]:
        """Windows come in order of time."""

    def expect(self, window: Window, verdicts: list[Verdict], camera: int) -> "Expected":
        """Where this camera should see the groups that have no box in it."""


@dataclass(frozen=True)
class Expected:
    """`boxes.frame` is an instant of the window."""

    boxes: Detections
    group: np.ndarray


def doubles(rows: Detections, kept: Detections) -> np.ndarray:
    """For each row, whether a kept box of its instant is all but the same."""
    i, j = equal_pairs(rows.frame, kept.frame)
    return np.bincount(i, boxes.paired_iou(rows.box[i], kept.box[j]) >= SAME_BODY, len(rows)) > 0
