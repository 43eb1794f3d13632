"""Decides which of one camera's doubts its corrections close, and which they raise."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from orveil.core import boxes
from orveil.core.corrections import (
    AcceptedDoubt,
    Blackout,
    Correction,
    CoverZone,
    Cut,
    DismissedDoubt,
    DrawnCover,
    PathCorrection,
    Silence,
)
from orveil.core.records import SOUND_KINDS, Box, Doubt, DoubtKind
from orveil.core.timing import TIME_TOLERANCE
from orveil.redaction.apply_edits import time_span

MAX_SHIFT_SECONDS = 0.25  # how far a new analysis may move the same doubt
_DOUBT_MATCH_IOU = 0.5
_LOST_WEIGHT, _LOST_SECONDS = 0.8, 1.0


def are_closed(doubts: Sequence[Doubt], corrections: Sequence[Correction]) -> list[bool]:
    """Returns whether each doubt was accepted or dismissed, or lies in what is not released."""
    accepted: dict[DoubtKind, list[AcceptedDoubt]] = defaultdict(list)
    acceptances = (c for c in corrections if isinstance(c, AcceptedDoubt))
    for correction in sorted(acceptances, key=lambda c: c.start):
        accepted[correction.kind].append(correction)
    starts = {kind: [c.start for c in group] for kind, group in accepted.items()}
    longest = {kind: max(c.end - c.start for c in group) for kind, group in accepted.items()}

    def is_accepted(doubt: Doubt) -> bool:
        times, reach = starts.get(doubt.kind, []), longest.get(doubt.kind, 0) + MAX_SHIFT_SECONDS
        first = bisect_left(times, doubt.end - reach)
        stop = bisect_right(times, doubt.start + MAX_SHIFT_SECONDS)
        return any(_accepts(c, doubt) for c in accepted[doubt.kind][first:stop])

    settled = _dismissed_or_hidden(doubts, corrections)
    return [done or is_accepted(d) for done, d in zip(settled.tolist(), doubts, strict=True)]


def _accepts(accepted: AcceptedDoubt, doubt: Doubt) -> bool:
    if doubt.end > accepted.end + MAX_SHIFT_SECONDS:
        return False
    if accepted.box is None or doubt.box is None:
        return (accepted.box, accepted.detail) == (doubt.box, doubt.detail)
    return accepted.box == doubt.box or bool(_is_same_place(np.array([doubt.box]), accepted.box)[0])


def _is_same_place(box: np.ndarray, other: Box) -> np.ndarray:
    return boxes.iou(box, np.array([other]))[:, 0] >= _DOUBT_MATCH_IOU


def _dismissed_or_hidden(doubts: Sequence[Doubt], corrections: Sequence[Correction]) -> np.ndarray:
    start, end = np.reshape([(doubt.start, doubt.end) for doubt in doubts], (-1, 2)).T
    box = np.reshape([doubt.box or (0, 0, 0, 0) for doubt in doubts], (-1, 4))
    kind, has_box = np.array([str(doubt.kind) for doubt in doubts], str), boxes.areas(box) > 0
    closed = np.zeros(len(doubts), bool)
    for correction in corrections:
        if isinstance(correction, DismissedDoubt):
            same_place = _is_same_place(box, correction.box) if correction.box else ~has_box
            closed |= (kind == str(correction.kind)) & same_place
        elif isinstance(correction, Blackout | Cut | CoverZone | Silence):
            during = time_span(correction).contains(start) & time_span(correction).contains(end)
            if isinstance(correction, CoverZone):
                during &= boxes.ioa(box, np.array([correction.box]))[:, 0] > 0.999
            elif isinstance(correction, Silence):
                during &= np.isin(kind, list(SOUND_KINDS))
            closed |= during
    return closed


def lost_cover_doubts(corrections: Sequence[Correction], seconds: float) -> Iterator[Doubt]:
    """Yields a doubt where a drawn cover lost its person, unless that cover was deleted since."""
    drawn = [c for c in corrections if isinstance(c, DrawnCover) or getattr(c, "drawn", False)]

    def is_deleted(later: Sequence[Correction], time: float, box: np.ndarray) -> bool:
        near = time - MAX_SHIFT_SECONDS, time + MAX_SHIFT_SECONDS
        paths = [c for c in later if isinstance(c, PathCorrection) and c.overlaps(*near)]
        overlaps = [boxes.iou(c.at(np.array([time])), box).item() for c in paths]
        here = [
            c
            for c, iou in zip(paths, overlaps, strict=True)
            if iou > (0 if isinstance(c, DrawnCover) else _DOUBT_MATCH_IOU)
        ]
        return bool(here) and not isinstance(here[-1], DrawnCover)  # a moved one is drawn anew

    for index, cover in enumerate(drawn):
        if not isinstance(cover, DrawnCover):
            continue
        inside = cover.start > TIME_TOLERANCE, cover.end < seconds - TIME_TOLERANCE
        ends = np.array([cover.start, cover.end])[np.logical_and(cover.lost, inside)]
        for time in np.unique(ends).tolist():
            box = cover.at(np.array([time]))
            if not is_deleted(drawn[index + 1 :], time, box):
                yield Doubt(
                    kind=DoubtKind.BODY_COVER_ENDS,
                    start=max(time - _LOST_SECONDS, 0),
                    end=min(time + _LOST_SECONDS, seconds),
                    time=time,
                    box=box[0].tolist(),
                    weight=_LOST_WEIGHT,
                )
