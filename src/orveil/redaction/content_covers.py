"""The covers of text, screens and an endoscope outside the body."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from orveil.core import boxes
from orveil.core.corrections import KeepZone
from orveil.core.tables import Category, Covers, Frames, Shape, Tracks
from orveil.core.timing import Spans
from orveil.redaction.apply_edits import make_covers, time_span
from orveil.redaction.object_covers import plan_object_covers
from orveil.store.camera_results import CameraResults

OBJECT_CATEGORIES = {"text": Category.TEXT, "screens": Category.SCREEN}  # by stage


def plan_content_covers(
    results: CameraResults, chunk: int, frames: Frames, keep: Sequence[KeepZone], outside: Spans
) -> Covers:
    """Returns the covers of `frames`, which lie in the chunk. All of them are opaque."""

    def shown(stage: str) -> Tracks:
        """What is blacked out is left out, or its cover would be held over the frames beside it."""
        rows = results[stage].read(results.window(chunk), "rows", Tracks)
        return rows[~outside.mask(rows.time)]

    covers = Covers.join(
        plan_object_covers(shown(stage), frames, kind)
        for stage, kind in OBJECT_CATEGORIES.items()
        if stage in results and len(frames)
    )
    for zone in keep:
        covers = _clear_zone(covers, zone)
    whole = np.array([0, 0, results.camera.width, results.camera.height])
    blackout = make_covers(
        frames[outside.mask(frames.time)], whole, Shape.BLOCK, category=Category.OUTSIDE_BODY
    )
    return Covers.join([covers[~np.isin(covers.frame, blackout.frame)], blackout])


def _clear_zone(covers: Covers, zone: KeepZone) -> Covers:
    """Cuts a zone out of the covers. What lies outside it stays covered, such as a name."""
    touched = boxes.ioa(covers.box, np.array([zone.box]))[:, 0] > 0
    touched &= time_span(zone).contains(covers.time)
    cut, (left, top, right, bottom) = covers[touched], zone.box
    x1, y1, x2, y2 = cut.box.T
    upper, lower = np.maximum(y1, top), np.minimum(y2, bottom)
    sides = (
        (x1, y1, x2, upper),
        (x1, lower, x2, y2),
        (x1, upper, np.maximum(x1, left), lower),
        (np.minimum(x2, right), upper, x2, lower),
    )
    rest = Covers.join(replace(cut, box=np.column_stack(side)) for side in sides)
    return Covers.join([covers[~touched], rest[boxes.areas(rest.box) > 0]])
