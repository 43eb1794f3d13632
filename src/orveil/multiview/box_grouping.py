"""The associator interface, and the grouping of a time window's boxes by pairwise scores."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.optimize import linear_sum_assignment

from orveil.core import boxes
from orveil.core.interpolation import InterpolatedTracks, KeyframeTracks, equal_pairs
from orveil.core.tables import Detections, rows_by
from orveil.multiview.pair_sampling import TrackedCamera

BODY_NMS_IOU = 0.6  # the paper's threshold for merging tracked and associated boxes
REJECT_COST = 1e3  # more than any box can score
_MAX_PASSES = 3


@dataclass(frozen=True)
class TimeWindow:
    """Each camera's keyframe tracks (`watched`) and its boxes at the shared `times` (`seen`).

    The first `core` instants are to be decided. The rest are lookahead.
    """

    cameras: list[TrackedCamera]
    watched: list[KeyframeTracks]
    times: np.ndarray
    core: int

    @cached_property
    def seen(self) -> list[InterpolatedTracks]:
        both = zip(self.cameras, self.watched, strict=True)
        return [tracks.at(camera.local_times(self.times)) for camera, tracks in both]


@dataclass(frozen=True)
class BoxGroups:
    """The association result for one camera's rows in `TimeWindow.seen`.

    `group`: equal for one person's boxes at one instant, in any camera, and -1 for a box that is
    not kept. `support`: from 0 to 1, how sure the other cameras are that someone is there.
    """

    group: np.ndarray
    support: np.ndarray


class Associator(Protocol):
    def associate(self, window: TimeWindow) -> list[BoxGroups]:
        """Groups each camera's boxes by person. Windows must come in time order."""

    def predict_missing(
        self, window: TimeWindow, groupings: list[BoxGroups], camera: int
    ) -> "PredictedBoxes":
        """Predicts where this camera should see the groups that have no box in it."""


@dataclass(frozen=True)
class PredictedBoxes:
    """Predicted boxes and their groups. `boxes.frame` indexes the window's instants."""

    boxes: Detections
    group: np.ndarray


def find_duplicates(rows: Detections, kept: Detections) -> np.ndarray:
    """Returns whether each row nearly coincides with a kept box of the same instant."""
    i, j = equal_pairs(rows.frame, kept.frame)
    return np.bincount(i, boxes.paired_iou(rows.box[i], kept.box[j]) >= BODY_NMS_IOU, len(rows)) > 0


@dataclass(frozen=True)
class PairScores:
    """Scores of rows `i` of camera `p` against rows `j` of camera `q`. Over 0 suggests a match."""

    p: int
    q: int
    i: np.ndarray
    j: np.ndarray
    score: np.ndarray


def group_window(
    dets: list[InterpolatedTracks], core: int, scores: Iterable[PairScores], costs: list[np.ndarray]
) -> list[BoxGroups]:
    """Groups each camera's `dets`. `costs`: the score a box needs to be kept, 0 if accepted."""
    starts = np.cumsum([0, *map(len, dets)])
    joined, cost = InterpolatedTracks.join(dets), np.concatenate(costs)
    camera = np.repeat(np.arange(len(costs)), np.diff(starts))
    links = [(s.i + starts[s.p], s.j + starts[s.q], s.score) for s in scores]
    i, j, score = map(np.concatenate, zip((np.empty(0, int),) * 3, *links, strict=True))
    links_at = dict(rows_by(joined.frame[i]))

    group, total = np.full(len(joined), -1), np.zeros(len(joined))
    for instant, rows in rows_by(joined.frame):
        if instant >= core:
            break
        matrix, now = np.zeros((len(rows), len(rows))), links_at.get(instant, slice(0))
        matrix[np.searchsorted(rows, i[now]), np.searchsorted(rows, j[now])] = score[now]
        matrix += matrix.T
        labels = group_instant(matrix, camera[rows], cost[rows])
        total[rows] = (matrix * (labels[:, None] == labels)).sum(axis=1)
        kept = joined.accepted[rows] | (np.bincount(labels)[labels] > 1)
        new = kept & ~joined.accepted[rows]
        kept &= ~_nms_rejects(joined.box[rows], camera[rows], new, total[rows])
        group[rows[kept]] = labels[kept] + group.max() + 1
    support = 1 - np.exp(-total.clip(0) / 3)
    return list(map(BoxGroups, np.split(group, starts[1:-1]), np.split(support, starts[1:-1])))


def group_instant(scores: np.ndarray, camera: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """Labels boxes so as to roughly maximize the scores within groups, less the costs.

    Each camera in turn is matched afresh to the groups of all the others.
    """
    count = len(camera)
    labels, cameras = np.arange(count), [rows for _, rows in rows_by(camera)]
    for _ in range(_MAX_PASSES if scores.any() else 0):
        before = labels[:, None] == labels
        for rows in cameras:
            members = labels[:, None] == np.arange(count)
            members[rows] = False
            size = members.sum(axis=0)
            # A box that was alone has not paid its own cost yet.
            gain = scores[rows] @ members - cost[rows, None] - (cost @ members) * (size == 1)
            i, j = linear_sum_assignment(gain.clip(0), maximize=True)
            joins = gain[i, j] > 0
            labels[rows] = np.flatnonzero(size == 0)[: len(rows)]
            labels[rows[i[joins]]] = j[joins]
        if (before == (labels[:, None] == labels)).all():
            break
    return labels


def _nms_rejects(
    box: np.ndarray, camera: np.ndarray, new: np.ndarray, score: np.ndarray
) -> np.ndarray:
    """Returns a mask of the `new` boxes that a better new box of the same camera suppresses."""
    rejected = new.copy()
    for _, same_camera in rows_by(camera[new]):
        rows = np.flatnonzero(new)[same_camera]
        rejected[rows[boxes.nms(box[rows], score[rows], BODY_NMS_IOU)]] = False
    return rejected
