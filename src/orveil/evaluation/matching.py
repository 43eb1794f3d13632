"""Matches what was found to what is true, for every score threshold at once."""

from dataclasses import dataclass

import numpy as np

from orveil.core import boxes


@dataclass(frozen=True)
class Outcome:
    """`found_at`: for each true box, the highest threshold at which it is found, or -inf.

    `hits` and `false`: the scores of the right and the wrong predictions.
    """

    found_at: np.ndarray
    hits: np.ndarray
    false: np.ndarray


def outcome(
    found: np.ndarray, scores: np.ndarray, true: np.ndarray, least: float, pardons: np.ndarray
) -> Outcome:
    """`pardons`: (found, k), whether each of k excuses would do for it. Each serves once.

    Predictions come in by falling score, and may push an earlier one on to its next best box. So
    at every threshold as many are matched as can be, which a greedy match fails to do in a crowd.
    """
    overlap = boxes.iou(found, true)
    wishes = [[t for t in np.argsort(-row, kind="stable") if row[t] >= least] for row in overlap]
    excuses = [np.flatnonzero(row).tolist() for row in pardons]
    holder: dict[int, int] = {}
    pardoned: dict[int, int] = {}
    found_at, hits, false = np.full(len(true), -np.inf), [], []
    for row in np.lexsort((-overlap.max(axis=1, initial=0), -scores)).tolist():
        if (taken := _placed(row, wishes, holder)) is not None:
            found_at[taken] = scores[row]
            hits.append(scores[row])
        elif _placed(row, excuses, pardoned) is None:
            false.append(scores[row])
    return Outcome(found_at, np.array(hits), np.array(false))


def _placed(row: int, wishes: list[list[int]], holder: dict[int, int]) -> int | None:
    """Gives `row` a place by the shortest chain of moves. Returns the place that was free."""
    queue = [row]
    reached_by: dict[int, int] = {}
    left: dict[int, int] = {}
    for mover in queue:
        for place in wishes[mover]:
            if place in reached_by:
                continue
            reached_by[place] = mover
            if place not in holder:
                step: int | None = place
                while step is not None:
                    holder[step] = reached_by[step]
                    step = left.get(reached_by[step])
                return place
            left[holder[place]] = place
            queue.append(holder[place])
    return None
