"""Where a head may be just before its track starts, and just after it ends."""

import numpy as np

from orveil.core import boxes
from orveil.core.tables import Detections, Origin, Tracks
from orveil.doubts.evidence import Evidence, placed

_FOLLOWED = 1.5  # seconds, by which the guess has faded to nothing
_PACE_FROM = 0.8  # seconds of a track that give its speed
_SURE_AFTER = 5, 1.0  # sightings, or seconds: a shorter track is often false
_AT_EDGE = 1.0  # of a head's size: from there it may have left the picture


def beyond_ends(seen: Evidence, heads: Tracks) -> tuple[Detections, np.ndarray]:
    """Places at the keyframes `now`, whose `score` fades from 1; and each one's track's score."""
    parts, trusts = [], [np.empty(0)]
    for whole in heads[heads.track > 0].runs(seen.keyframes):
        trust = _trust(whole[whole.origin != Origin.FILLED])
        for way in (1, -1):
            run = whole[::way]
            since = way * (seen.now.time - run.time[-1])
            near = (since > 0) & (since < _FOLLOWED)
            if near.any() and _in_mid_room(run.box[-1], seen):
                box = run.box[-1] + np.tile(_pace(run), 2) * since[near, None]
                parts.append(placed(seen.now[near], box, 1 - since[near] / _FOLLOWED))
                trusts.append(np.full(near.sum(), trust))
    return Detections.join(parts), np.concatenate(trusts)


def _trust(sighted: Tracks) -> float:
    if not len(sighted):
        return 0.0
    length = np.divide((len(sighted), np.ptp(sighted.time)), _SURE_AFTER).max()
    return float(sighted.score.mean() * min(length, 1))


def _in_mid_room(head: np.ndarray, seen: Evidence) -> bool:
    margin = _AT_EDGE * boxes.sizes(head)
    room = np.concatenate([margin * (1, 0), (seen.width, seen.height) - margin])
    return bool(boxes.holds(room, boxes.centres(head)))


def _pace(run: Tracks) -> np.ndarray:
    """Pixels a second, toward its last row."""
    apart = np.abs(run.time - run.time[-1])
    first = int(np.argmax(apart <= _PACE_FROM))
    start, end = boxes.centres(run.box[[first, -1]])
    return np.asarray((end - start) / max(apart[first], _PACE_FROM / 2))
