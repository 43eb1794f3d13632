"""Which doubts a camera's marks have closed, and which they raise."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from orveil.core import boxes
from orveil.core.cuts import SLACK
from orveil.core.doubts import Doubt, Kind
from orveil.core.records import Box
from orveil.corrections.applying import span_of
from orveil.corrections.marks import Accepted, Blackout, Cut, Dismissed, Drawn, Mark, Zone

_SHIFT = 0.25  # seconds by which a new analysis may move the same doubt
_SAME_PLACE = 0.5  # IoU
_ENDS_WEIGHT, _ENDS_REACH = 0.8, 1.0


def closed(doubts: Sequence[Doubt], marks: Sequence[Mark]) -> list[bool]:
    accepted: dict[Kind, list[Accepted]] = defaultdict(list)
    for mark in sorted((m for m in marks if isinstance(m, Accepted)), key=lambda m: m.start):
        accepted[mark.kind].append(mark)
    starts = {kind: [mark.start for mark in own] for kind, own in accepted.items()}
    longest = {kind: max(m.end - m.start for m in own) for kind, own in accepted.items()}

    def is_accepted(doubt: Doubt) -> bool:
        known, reach = starts.get(doubt.kind, []), longest.get(doubt.kind, 0) + _SHIFT
        near = slice(
            bisect_left(known, doubt.end - reach), bisect_right(known, doubt.start + _SHIFT)
        )
        return any(_answers(mark, doubt) for mark in accepted[doubt.kind][near])

    settled = _settled(doubts, marks)
    return [done or is_accepted(d) for done, d in zip(settled.tolist(), doubts, strict=True)]


def _answers(mark: Accepted, doubt: Doubt) -> bool:
    if doubt.end > mark.end + _SHIFT:
        return False
    if mark.box is None or doubt.box is None:
        return (mark.box, mark.detail) == (doubt.box, doubt.detail)
    return mark.box == doubt.box or bool(_alike(np.array([doubt.box]), mark.box)[0])


def _alike(box: np.ndarray, other: Box) -> np.ndarray:
    return boxes.iou(box, np.array([other]))[:, 0] >= _SAME_PLACE


def _settled(doubts: Sequence[Doubt], marks: Sequence[Mark]) -> np.ndarray:
    """Dismissed, or in a time or place that is not released."""
    start, end = np.reshape([(doubt.start, doubt.end) for doubt in doubts], (-1, 2)).T
    box = np.reshape([doubt.box or (0, 0, 0, 0) for doubt in doubts], (-1, 4))
    kind, placed = np.array([str(doubt.kind) for doubt in doubts], str), boxes.areas(box) > 0
    done = np.zeros(len(doubts), bool)
    for mark in marks:
        if isinstance(mark, Dismissed):
            done |= (kind == str(mark.kind)) & (_alike(box, mark.box) if mark.box else ~placed)
        elif isinstance(mark, Blackout | Cut | Zone):
            during = span_of(mark).holds(start) & span_of(mark).holds(end)
            if isinstance(mark, Zone):
                during &= boxes.share_inside(box, np.array([mark.box]))[:, 0] > 0.999
            done |= during
    return done


def raised(marks: Sequence[Mark], seconds: float) -> Iterator[Doubt]:
    """Where an added cover stops because the person was lost, who may still be there."""
    for mark in marks:
        if isinstance(mark, Drawn):
            for lost, time, row in zip(mark.lost, (mark.start, mark.end), (0, -1), strict=True):
                if lost and SLACK < time < seconds - SLACK:
                    yield Doubt(
                        kind=Kind.BODY_COVER_ENDS,
                        start=max(time - _ENDS_REACH, 0),
                        end=min(time + _ENDS_REACH, seconds),
                        time=time,
                        box=mark.path[row][1:],
                        weight=_ENDS_WEIGHT,
                    )
