"""The signs that a camera was moved: matches vanish, or all of them land off their mark."""

import numpy as np

from orveil.core import boxes
from orveil.views.candidates import Candidates
from orveil.views.relation import Fit, Relation, Space, learned

_VANISHED = 0.45  # of the usual agreement
_OFF_THE_MARK = 0.25  # of a body's width
_LEAST_INSTANTS = 12  # for which a sign must be plain
_BEYOND_ERROR = 1.8
_LEAST_COMPARED = 20  # boxes


def usual_agreement(relation: Relation, pair: Candidates) -> float:
    nats, expected = _agreement(relation, pair)
    return float(nats.sum() / (expected.sum() + 1e-9))


def surplus(relation: Relation, pair: Candidates, usual: float) -> np.ndarray:
    """For each instant, the matches found beyond the fewest that unmoved cameras would give."""
    nats, expected = _agreement(relation, pair)
    return nats / (usual + 1e-9) - _VANISHED * expected


def doubted(relation: Relation, pair: Candidates, proved_at: np.ndarray) -> np.ndarray:
    """For each instant, whether it lies in a run that shows either sign."""
    within = pair.only(proved_at)
    crowd = _agreement(relation, within)[1].mean() + 1e-9
    lack = -surplus(relation, pair, usual_agreement(relation, within)) / (_VANISHED * crowd)
    strays = _strays(relation, pair, proved_at) / _OFF_THE_MARK
    signs = [lack, *((way * axis - 1).clip(-1, 1) for axis in strays.T for way in (1, -1))]
    return np.any([_peaks(sign) for sign in signs], axis=0)


def differ(one: Fit, other: Fit) -> bool:
    """Whether, for boxes that both relations know, they point further apart than they err."""
    for side in (0, 1):
        box = np.concatenate([fit.matches()[side].box for fit in (one, other)])
        box = box[one.relation.knows(side, box) & other.relation.knows(side, box)]
        if len(box) >= _LEAST_COMPARED:
            apart = _median_distance(*(fit.relation.across(side, box) for fit in (one, other)))
            error = np.mean([_usual_error(fit, side) for fit in (one, other)])
            if apart > max(_OFF_THE_MARK, _BEYOND_ERROR * error):
                return True
    return False


def _usual_error(fit: Fit, side: int) -> float:
    matches = fit.matches()
    return _median_distance(fit.relation.across(side, matches[side].box), matches[1 - side].box)


def _median_distance(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.median(np.linalg.norm(_apart(one, other), axis=1))) if len(one) else 0.0


def _agreement(relation: Relation, pair: Candidates) -> tuple[np.ndarray, np.ndarray]:
    """For each instant: the nats that its matches earn, and how many matches were expected.

    Only boxes in places that the relation knows count. It cannot be wrong about the others.
    """
    fit = Fit.of(relation, pair)
    earned = fit.chances * fit.information.clip(0, 5)
    nats, expected = np.zeros((2, max(pair.a.frame.max(), pair.b.frame.max()) + 1))
    for side, (rows, place) in enumerate(zip((pair.a, pair.b), pair.rows, strict=True)):
        weight = relation.knows(side, rows.box) * relation.seen_too(side, rows.box)
        np.add.at(nats, rows.frame, weight * np.bincount(place, earned, len(rows)))
        np.add.at(expected, rows.frame, weight)
    return nats[pair.instants], expected[pair.instants]


def _strays(relation: Relation, pair: Candidates, proved_at: np.ndarray) -> np.ndarray:
    """(instants, 4): how far matches land from the commonest mark, in x and y of each camera.

    The mark is set by one component, since a mixture finds room for both of a camera's positions.
    """
    fit = Fit.of(relation, pair)
    weights = fit.chances * np.isin(pair.instant, proved_at) + 1e-12
    stiff = learned(pair, weights, [(space, 1) for space in Space], 1).relation
    a, b = fit.matches()
    apart = np.hstack(
        [_apart(b.box, stiff.across(0, a.box)), _apart(a.box, stiff.across(1, b.box))]
    )
    place = np.searchsorted(pair.instants, a.frame)
    sums = np.zeros((len(pair.instants), 4))
    np.add.at(sums, place, apart.clip(-2, 2))
    means = sums / np.bincount(place, minlength=len(sums)).clip(1)[:, None]
    proved = means[np.isin(pair.instants, proved_at)]
    alike = (np.abs(proved[:, None] - proved[::4]) < _OFF_THE_MARK / 2).sum(axis=1)
    return means - proved[alike.argmax(axis=0), range(4)]


def _apart(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """In widths of a body, taken from its area: a box's own width changes with the stride."""
    width = np.sqrt((boxes.areas(one) + boxes.areas(other)) / 4).clip(1)
    return (boxes.centres(one) - boxes.centres(other)) / width[:, None]


def _peaks(values: np.ndarray) -> np.ndarray:
    """A mask of the runs whose sum is large enough, taking the greatest first."""
    sums = np.concatenate([[0], np.cumsum(values)])
    end = int((sums - np.minimum.accumulate(sums)).argmax())
    start = int(sums[: end + 1].argmin())
    if sums[end] - sums[start] < _LEAST_INSTANTS:
        return np.zeros(len(values), bool)
    return np.concatenate(
        [_peaks(values[:start]), np.ones(end - start, bool), _peaks(values[end:])]
    )
