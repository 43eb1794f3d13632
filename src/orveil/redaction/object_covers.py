"""Turns the rows of text or screens into steady opaque covers, and faint ones into doubts."""

from collections.abc import Iterator

import numpy as np

from orveil.core import boxes
from orveil.core.records import Doubt, DoubtKind
from orveil.core.tables import (
    COVER_SCORE,
    LOW_SCORE,
    Covers,
    Detections,
    Frames,
    Shape,
    Tracks,
    rows_by,
)

_MARGIN, _MIN_MARGIN = 0.15, 2.0  # of a box's shorter side; pixels
_MARGIN_OF_LONGER = 0.06  # at most, so that a squarish box does not grow by much
_FIXED_SECONDS = 0.25  # a box that stays this long is a fixed thing's
_HOLD_SECONDS = 0.3  # a cover comes this much early and goes this much late
_BRIDGE_SECONDS = 3.0  # a fixed one stays through a gap this long, as when someone walks past
_SPEED_ROWS = 4  # frames over which a moving thing's speed is measured
_SAME_PLACE_IOU = 0.5
_MERGE_WASTE = 1.1  # boxes that touch become one if that has at most this many times their area
_DOUBT_SECONDS, _MAX_DOUBTS = 0.8, 3  # how long a faint thing must last; doubts in a chunk
_DOUBT_WEIGHTS = (0.05, 0.4)
_COVERED_IOA = 0.5


def plan_object_covers(rows: Tracks, frames: Frames, category: int) -> Covers:
    """Returns the covers of some of a chunk's `frames`, from its and its neighbours' `rows`."""
    rows = rows[rows.accepted]
    if not len(rows) or not len(frames):
        return Covers.empty()
    fixed, starts, ends, is_fixed = _fixed_places(rows)
    followed = rows[~is_fixed]
    moving = Detections.join([followed, *_beyond_ends(followed, frames)])
    moving_in, fixed = dict(rows_by(moving.frame)), _with_margins(fixed)
    covers, merged = [], {}
    for number, time in zip(frames.frame.tolist(), frames.time.tolist(), strict=True):
        shown = (starts <= time) & (time <= ends)
        if (key := shown.tobytes()) not in merged:
            merged[key] = _merge(np.unique(fixed[shown], axis=0))
        covers.append(merged[key])
        if number in moving_in:
            own = _with_margins(moving.box[moving_in[number]])
            covers[-1] = _merge(np.vstack([covers[-1], own]))
    frame, time = (np.repeat(of, list(map(len, covers))) for of in (frames.frame, frames.time))
    shape, doubtful, kind = (np.full(len(frame), value) for value in (Shape.BLOCK, False, category))
    return Covers(frame, time, np.concatenate(covers), shape, doubtful, category=kind)


def _fixed_places(rows: Tracks) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Returns the boxes that stay put, when each is shown from and to, and a mask of their rows.

    Each box holds all others at its place, so that a thing has one box however it was detected.
    """
    order = np.lexsort((rows.frame, *rows.box.T))
    box, frame, time = rows.box[order], rows.frame[order], rows.time[order]
    begins = np.append(True, (box[1:] != box[:-1]).any(axis=1) | (np.diff(frame) > 1))
    first = np.flatnonzero(begins)
    starts, ends = time[first], time[np.append(first[1:], len(time)) - 1]
    lasting, is_fixed = ends - starts >= _FIXED_SECONDS, np.empty(len(rows), bool)
    is_fixed[order] = lasting[np.cumsum(begins) - 1]
    box, starts, ends = box[first[lasting]], starts[lasting], ends[lasting]
    hulls, until = box.copy(), ends.copy()
    for row in range(len(box)):
        same = boxes.iou(box[[row]], box)[0] >= _SAME_PLACE_IOU
        same[row] = True
        hulls[row] = boxes.bounds(box[same].reshape(-1, 2))
        soon = starts[same & (starts <= ends[row] + _BRIDGE_SECONDS)]
        until[row] = max(ends[row], soon.max())
    return hulls, starts - _HOLD_SECONDS, until + _HOLD_SECONDS, is_fixed


def _beyond_ends(moving: Tracks, frames: Frames) -> Iterator[Detections]:
    """Continues each moving thing at both ends: half in view, it is neither found nor followed."""
    rows = moving[np.lexsort((moving.frame, moving.track))]
    # Ids hold only within a chunk, so the boxes must meet too.
    joined = (np.diff(rows.track) == 0) & (boxes.paired_iou(rows.box[1:], rows.box[:-1]) > 0)
    joined &= (np.diff(rows.frame) == 1) & (np.diff(rows.time) > 0)
    for run in np.split(np.arange(len(rows)), np.flatnonzero(~joined) + 1):
        if len(run) < _SPEED_ROWS:
            continue
        for end in (run[:_SPEED_ROWS], run[::-1][:_SPEED_ROWS]):
            box, time = rows.box[end], rows.time[end]
            speed = np.median(np.diff(box, axis=0) / np.diff(time)[:, None], axis=0)
            beyond = (frames.time - time[0]) * np.sign(time[0] - time[1])
            near = frames[(beyond > 0) & (beyond <= _HOLD_SECONDS)]
            box = box[0] + (near.time - time[0])[:, None] * speed
            found = Detections(near.frame, near.time, box, np.ones(len(near)))
            yield found[(boxes.sizes(box) > 0).all(axis=1)]


def _with_margins(box: np.ndarray) -> np.ndarray:
    sizes = boxes.sizes(box)
    margin = np.minimum(_MARGIN * sizes.min(axis=1), _MARGIN_OF_LONGER * sizes.max(axis=1))
    return box + np.ceil(margin.clip(_MIN_MARGIN))[:, None] * (-1, -1, 1, 1)


def _merge(box: np.ndarray) -> np.ndarray:
    """Joins boxes that touch and nearly fill their hull, such as the words of one line."""
    while len(box) > 1:
        low, high, areas = box[:, :2], box[:, 2:], boxes.areas(box)
        shared = np.minimum(high[:, None], high) - np.maximum(low[:, None], low)
        hulls = np.dstack([np.minimum(low[:, None], low), np.maximum(high[:, None], high)])
        union = areas[:, None] + areas - shared.prod(axis=-1)
        joins = (shared >= 0).all(axis=-1) & (boxes.areas(hulls) <= _MERGE_WASTE * union)
        box, kept, free = box.copy(), np.ones(len(box), bool), np.ones(len(box), bool)
        for first, second in np.argwhere(np.triu(joins, 1)).tolist():
            if free[first] and free[second]:
                box[first], kept[second], free[[first, second]] = hulls[first, second], False, False
        if kept.all():
            break
        box = box[kept]
    return box


def object_doubts(rows: Tracks, kind: DoubtKind) -> list[Doubt]:
    """Returns a doubt for each of the clearest faint things that last in a chunk, uncovered."""
    if rows.accepted.all():
        return []
    sure, faint = rows[rows.accepted], rows[~rows.accepted]
    covered = np.zeros(len(faint), bool)
    for number, own in rows_by(faint.frame):
        inside = boxes.ioa(faint.box[own], _with_margins(sure.box[sure.frame == number]))
        covered[own] = inside.sum(axis=1) >= _COVERED_IOA
    faint, doubts = faint[~covered], []
    while len(faint):
        best = faint[[faint.score.argmax()]]
        same = (faint.track == best.track) | (boxes.iou(faint.box, best.box)[:, 0] >= 0.3)
        times, faint = faint.time[same], faint[~same]
        # A still picture has one frame, at time 0, so nothing in it can last.
        if np.ptp(times) >= _DOUBT_SECONDS or not rows.time.any():
            weight = np.interp(best.score[0], (LOW_SCORE, COVER_SCORE), _DOUBT_WEIGHTS)
            doubts.append(
                Doubt(
                    kind=kind, start=times.min(), end=times.max(), time=best.time[0],
                    box=tuple(best.box[0].tolist()), weight=weight,
                )
            )  # fmt: skip
    return doubts[:_MAX_DOUBTS]
