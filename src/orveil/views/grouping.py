"""From scores between pairs of boxes to groups, with at most one box of each camera."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from orveil.core import boxes
from orveil.core.instants import Sightings
from orveil.core.tables import rows_by
from orveil.views.window import SAME_BODY, Verdict

NEVER = 1e3  # a cost that no box can earn

_PASSES = 3


@dataclass(frozen=True)
class Scores:
    """Between row `i` of camera `p` and row `j` of camera `q`. Over 0 speaks for one person."""

    p: int
    q: int
    i: np.ndarray
    j: np.ndarray
    score: np.ndarray


def verdicts(
    cameras: list[Sightings], core: int, scores: Iterable[Scores], costs: list[np.ndarray]
) -> list[Verdict]:
    """`costs`: the score that each box must earn to be kept. Accepted ones have none to earn."""
    starts = np.cumsum([0, *map(len, cameras)])
    seen, cost = Sightings.join(cameras), np.concatenate(costs)
    camera = np.repeat(np.arange(len(costs)), np.diff(starts))
    links = [(s.i + starts[s.p], s.j + starts[s.q], s.score) for s in scores]
    i, j, score = map(np.concatenate, zip((np.empty(0, int),) * 3, *links, strict=True))
    links_at = dict(rows_by(seen.frame[i]))

    group, earned = np.full(len(seen), -1), np.zeros(len(seen))
    for instant, rows in rows_by(seen.frame):
        if instant >= core:
            break
        matrix, now = np.zeros((len(rows), len(rows))), links_at.get(instant, slice(0))
        matrix[np.searchsorted(rows, i[now]), np.searchsorted(rows, j[now])] = score[now]
        matrix += matrix.T
        labels = grouped(matrix, camera[rows], cost[rows])
        earned[rows] = (matrix * (labels[:, None] == labels)).sum(axis=1)
        kept = seen.accepted[rows] | (np.bincount(labels)[labels] > 1)
        kept &= ~_repeats(seen.box[rows], camera[rows], kept & ~seen.accepted[rows], earned[rows])
        group[rows[kept]] = labels[kept] + group.max() + 1
    support = 1 - np.exp(-earned.clip(0) / 3)
    return list(map(Verdict, np.split(group, starts[1:-1]), np.split(support, starts[1:-1])))


def grouped(scores: np.ndarray, camera: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """A label for each box, such that the scores within groups, less the costs, add up well.

    Each camera in turn is matched afresh to the groups of all the others.
    """
    count = len(camera)
    labels, cameras = np.arange(count), [rows for _, rows in rows_by(camera)]
    for _ in range(_PASSES if scores.any() else 0):
        before = labels[:, None] == labels
        for rows in cameras:
            members = labels[:, None] == np.arange(count)
            members[rows] = False
            size = members.sum(axis=0)
            # A box that was alone has not paid its own cost yet.
            gain = scores[rows] @ members - cost[rows, None] - (cost @ members) * (size == 1)
            mine, theirs = linear_sum_assignment(gain.clip(0), maximize=True)
            joins = gain[mine, theirs] > 0
            labels[rows] = np.flatnonzero(size == 0)[: len(rows)]
            labels[rows[mine[joins]]] = theirs[joins]
        if (before == (labels[:, None] == labels)).all():
            break
    return labels


def _repeats(box: np.ndarray, camera: np.ndarray, new: np.ndarray, merit: np.ndarray) -> np.ndarray:
    """Newly kept boxes that a better one of their camera suppresses."""
    repeated = new.copy()
    for _, mine in rows_by(camera[new]):
        rows = np.flatnonzero(new)[mine]
        repeated[rows[boxes.suppress(box[rows], merit[rows], SAME_BODY)]] = False
    return repeated
