"""Carries the text or screens of one chunk on into the next, where they are only faint.

Within a chunk, a thing that was sure once stays accepted for as long as it is detected at all.
Chunks are scanned side by side, so each scanner starts with no knowledge of the last one's things.
"""

from dataclasses import replace

import numpy as np

from orveil.core import boxes
from orveil.core.tables import Frames, Origin, Tracks
from orveil.inference.object_scan import holds

_SAME_THING_IOU = 0.3


def carry_over(before: Tracks, rows: Tracks, frames: Frames, memory: float) -> Tracks:
    """Adds accepted rows to a chunk's `rows`, for the things of the chunk `before`.

    A thing ends where this chunk's scanner accepts it, or once it is unseen for `memory` seconds.
    """
    if rows.accepted.all() or not len(frames):
        return rows
    recent = before[before.accepted & (before.time >= frames.time[0] - memory)]
    for _, thing in recent.groups("track"):
        rows = Tracks.join([rows, _carry(thing[-1:], rows, frames, memory)])
    return rows[np.argsort(rows.frame, kind="stable")]


def _carry(last: Tracks, rows: Tracks, frames: Frames, memory: float) -> Tracks:
    """Returns a thing's rows up to its last sighting. Between two, its box holds both of theirs."""
    box, seen, parts = last.box[0], last.time[0], []
    for number, time in zip(frames.frame.tolist(), frames.time.tolist(), strict=True):
        if time - seen > memory:
            break
        here = rows[rows.frame == number]
        overlap = boxes.iou(box[None], here.box)[0]
        if overlap.max(initial=0) < _SAME_THING_IOU:
            continue
        found = here[[overlap.argmax()]]
        if here.accepted[overlap >= _SAME_THING_IOU].any():
            break
        now = box if holds(box, found.box[0]) else found.box[0]  # so that the cover is steady
        hull = boxes.union(box, now)
        since = frames[(frames.time > seen) & (frames.time <= time)]
        ones = np.ones(len(since), int)
        parts.append(
            replace(
                last[ones * 0], frame=since.frame, time=since.time, box=ones[:, None] * hull,
                track=ones * (rows.track.max() + 1), origin=ones * Origin.FILLED,
            )
        )  # fmt: skip
        box, seen = now, time
    return Tracks.join(parts)
