"""A camera's doubts about text, screens, speech and the endoscope."""

from collections.abc import Iterable, Iterator

import numpy as np

from orveil.core import boxes
from orveil.core.records import Doubt, DoubtKind
from orveil.core.tables import Tracks
from orveil.redaction.endoscope import scope_doubts
from orveil.redaction.object_covers import object_doubts
from orveil.redaction.speech import speech_doubts
from orveil.store.camera_results import CameraResults

_OBJECT_KINDS = {"text": DoubtKind.FAINT_TEXT, "screens": DoubtKind.FAINT_SCREEN}
_SAME_PLACE_IOU = 0.4
_MAX_GAP = 120.0  # seconds, so that a label on a cupboard is one doubt and not hundreds


def find_content_doubts(results: CameraResults) -> Iterator[Doubt]:
    for stage, kind in _OBJECT_KINDS.items():
        if stage in results:
            chunks = (
                results[stage].read(n, "rows", Tracks) for n in range(results.timeline.chunks)
            )
            yield from _merge_by_place(one for rows in chunks for one in object_doubts(rows, kind))
    for stage, rule in (("speech", speech_doubts), ("scope", scope_doubts)):
        if stage in results:
            yield from rule(results.scores(stage))


def _merge_by_place(doubts: Iterable[Doubt]) -> Iterator[Doubt]:
    """Joins the doubts at one place, which come in order of chunk. The heaviest gives the look."""
    recent: list[Doubt] = []
    for doubt in doubts:
        yield from (one for one in recent if one.end < doubt.start - _MAX_GAP)
        recent = [one for one in recent if one.end >= doubt.start - _MAX_GAP]
        places = np.reshape([one.box or () for one in recent], (-1, 4))
        overlap = boxes.iou(np.array([doubt.box]), places)[0]
        if overlap.max(initial=0) >= _SAME_PLACE_IOU:
            earlier = recent.pop(int(overlap.argmax()))
            span = {"start": min(earlier.start, doubt.start), "end": max(earlier.end, doubt.end)}
            doubt = max(earlier, doubt, key=lambda one: one.weight).model_copy(update=span)
        recent.append(doubt)
    yield from recent
