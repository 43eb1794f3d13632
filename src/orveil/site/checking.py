"""Spot checks: the large head model looks over the student's shoulder."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from orveil.core import boxes
from orveil.core.frame import Frame, Perception
from orveil.core.scaling import shrunk
from orveil.core.settings import FINEST_HEAD, SCANNED_VIDEO_AREA
from orveil.core.tables import COVERED_HEAD, HIGH_SCORE, Detections, Poses

_SURE = 0.8  # the score of a head that the student must not miss
_SEEN = 0.5  # of such a head, inside one of the student's
_CELLS, _MOVED = 20_000, 0.16  # as for keyframes
_UNEXPLAINED = 12  # cells
_SLACK = 1.3
_SAME_LOOK = 10  # levels


@dataclass(frozen=True)
class Seen:
    """A keyframe, at no more than the size that the head model needs, and the student's word."""

    frame: Frame
    scale: float
    bodies: Poses
    heads: Detections

    @staticmethod
    def of(frame: Frame, bodies: Poses, heads: Detections) -> "Seen":
        small = shrunk(frame.rgb, SCANNED_VIDEO_AREA)
        return Seen(replace(frame, rgb=small), frame.rgb.shape[1] / small.shape[1], bodies, heads)


def checked(seen: list[Seen], large: Perception) -> tuple[Detections, set[int]]:
    """The heads that the checks saw, and the frames in which the student missed a sure one.

    The middle frame is checked, and in each second the one with most motion that the student does
    not explain. A doubtful head that it missed, such as a draped patient's, is held while its place
    looks the same. Otherwise the checks spread both ways, for as long as the misses go on.
    """
    todo, done, found, failed = _first_checks(seen), set(), [], set()
    while todo:
        if (place := todo.pop()) in done or not 0 <= place < len(seen):
            continue
        done.add(place)
        now = seen[place]
        heads = large.heads(now.frame, FINEST_HEAD)
        found.append(heads := replace(heads, box=heads.box * now.scale))
        missed = heads[_matters(heads, now.bodies) & ~noticed(heads.box, now.bodies, now.heads)]
        if sure := (missed.score >= _SURE).any():
            failed.add(now.frame.number)
        for other, then in enumerate(seen):
            still = missed[[_looks_the_same(box, now, then) for box in missed.box]]
            if other != place:
                found.append(
                    Detections.at(then.frame.number, then.frame.time, still.box, still.score)
                )
            if abs(other - place) == 1 and (sure or len(still) < len(missed)):
                todo.append(other)
    heads = Detections.join(found)
    return heads[np.argsort(heads.frame, kind="stable")], failed


def _matters(heads: Detections, bodies: Poses) -> np.ndarray:
    """A weak head on someone whom the student knows is mostly an elbow."""
    known = bodies.box[bodies.score >= HIGH_SCORE]
    on_someone = boxes.holds(known, boxes.centres(heads.box)[:, None]).any(axis=1)
    return heads.score >= np.where(on_someone, HIGH_SCORE, COVERED_HEAD)


def _looks_the_same(box: np.ndarray, now: Seen, then: Seen) -> bool:
    x1, y1, x2, y2 = (box / now.scale).astype(int).tolist()
    first, second = (one.frame.rgb[y1 : y2 + 1, x1 : x2 + 1].astype(int) for one in (now, then))
    return bool(np.abs(first - second).sum() < _SAME_LOOK * first.size)


def noticed(true: np.ndarray, bodies: Poses, heads: Detections) -> np.ndarray:
    """For each true head: the student saw it, or a sure body there that it will ask about."""
    inside = boxes.share_inside(true, boxes.grown(heads.box[heads.score >= COVERED_HEAD], _SLACK))
    headless = bodies.box[(bodies.score >= HIGH_SCORE) & (bodies.head_score < COVERED_HEAD)]
    asked = boxes.holds(headless, boxes.centres(true)[:, None])
    return np.asarray(np.hstack([inside >= _SEEN, asked]).any(axis=1))


def _first_checks(seen: list[Seen]) -> list[int]:
    greys = [cv2.cvtColor(shrunk(now.frame.rgb, _CELLS), cv2.COLOR_RGB2GRAY) for now in seen]
    worst: dict[int, tuple[int, int]] = {}
    for place in range(1, len(seen)):
        cells = _unexplained(seen[place - 1 : place + 1], greys[place - 1 : place + 1])
        second = int(seen[place].frame.time)
        worst[second] = max(worst.get(second, (0, 0)), (cells, place))
    return [len(seen) // 2, *(place for cells, place in worst.values() if cells >= _UNEXPLAINED)]


def _unexplained(two: list[Seen], greys: list[np.ndarray]) -> int:
    brightness = max(float(np.percentile(greys[1], 95)), 48)
    moved = (cv2.absdiff(*greys) > _MOVED * brightness).astype(np.uint8)
    scale = moved.shape[1] / two[0].frame.rgb.shape[1] / two[0].scale
    # What is too weak to get a cover explains nothing.
    bodies = [
        now.bodies.box[np.maximum(now.bodies.score, now.bodies.head_score) >= HIGH_SCORE]
        for now in two
    ]
    box = np.concatenate(
        [*bodies, *(now.heads.box[now.heads.score >= COVERED_HEAD] for now in two)]
    )
    for corners in (boxes.grown(box, _SLACK) * scale).round().astype(int).tolist():
        cv2.rectangle(moved, corners[:2], corners[2:], (0,), -1)
    return int(cv2.erode(moved, np.ones((2, 2), np.uint8)).sum())
