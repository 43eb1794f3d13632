"""Finds text, screens and an endoscope outside the body in a stream, and plans their covers.

One thread calls `scan`, and another `plan_covers`. They share only values that are replaced whole.
"""

from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np

from orveil.core.protocols import ContentDetectors
from orveil.core.tables import LOW_SCORE, Category, Covers, Frames, Scores, Tracks
from orveil.inference import object_scan
from orveil.redaction import endoscope
from orveil.redaction.content_covers import OBJECT_CATEGORIES
from orveil.redaction.object_covers import plan_object_covers
from orveil.runners.live.capture import BufferedFrame, frame_table
from orveil.runners.live.cover_planning import cover_whole_frame

_HISTORY_SECONDS = 4.0  # kept behind the look-ahead: longer than any frame affects later ones


class ContentScan(Protocol):
    """One kind of content in one camera. `gap`: the most seconds of frames to scan at once."""

    gap: float

    def scan(self, frames: list[BufferedFrame], released: float) -> None:
        """Takes the next frames. Frames up to time `released` have left."""

    def plan_covers(self, waiting: list[BufferedFrame]) -> Covers | None:
        """Returns the covers of the first waiting frame, or None if it has not been scanned."""


def start_scan(kind: str, detectors: ContentDetectors) -> ContentScan:
    """Returns a scan of one of the kinds that `RenderSettings.content_of` names."""
    if kind == "scope":
        return _ScopeScan(detectors[kind])
    return _ObjectScan(detectors[kind], object_scan.POLICIES[kind], OBJECT_CATEGORIES[kind])


def warm_up(kind: str, detectors: ContentDetectors, rgb: np.ndarray) -> None:
    detectors[kind]([rgb] if kind == "scope" else rgb)


class _ObjectScan:
    def __init__(
        self, detect: object_scan.Detect, policy: object_scan.ScanPolicy, category: int
    ) -> None:
        self.gap, self._category = policy.gap, category
        self._scanner = object_scan.ObjectScanner(detect, policy)
        self._rows, self._scanned = Tracks.empty(), frame_table([])
        self._planned = self._scanned, Covers.empty()

    def scan(self, frames: list[BufferedFrame], released: float) -> None:
        recent = self._rows[self._rows.time >= released - _HISTORY_SECONDS]
        self._rows = Tracks.join([recent, self._scanner.scan(frames)])
        unwritten = self._scanned[self._scanned.time >= released]
        self._scanned = Frames.join([unwritten, frame_table(frames)])
        self._planned = self._scanned, plan_object_covers(self._rows, self._scanned, self._category)

    def plan_covers(self, waiting: list[BufferedFrame]) -> Covers | None:
        (scanned, covers), number = self._planned, waiting[0].number
        return covers.of_frames([number]) if number in scanned.frame else None


class _ScopeScan:
    gap = 0.1

    def __init__(self, classify: Callable[[Iterable[np.ndarray]], np.ndarray]) -> None:
        self._classify = classify
        self._scores = self._written = Scores.empty()

    def scan(self, frames: list[BufferedFrame], released: float) -> None:
        at, scores = frame_table(frames), self._classify(one.decoded.rgb() for one in frames)
        unwritten = self._scores[self._scores.time >= released]
        self._scores = Scores.join([unwritten, Scores(at.frame, at.time, scores)])

    def plan_covers(self, waiting: list[BufferedFrame]) -> Covers | None:
        known, at = self._scores, frame_table(waiting)
        by_number = dict(zip(known.frame.tolist(), known.score.tolist(), strict=True))
        # A frame with no score counts as outside, and so may black out unsure ones before it.
        ahead = Scores(at.frame, at.time, np.array([by_number.get(n, 1.0) for n in at.frame]))
        now = ahead[:1]
        hidden = endoscope.outside_spans([self._written, ahead]).contains(now.time[0])
        # An unsure frame carries a blackout on, after the frame that began it is forgotten.
        if hidden and now.score[0] >= LOW_SCORE:
            now = Scores(now.frame, now.time, np.ones(1))
        recent = self._written.time >= now.time[0] - 2 * endoscope.LOOK_AHEAD
        self._written = Scores.join([self._written[recent], now])
        if waiting[0].number not in by_number:
            return None
        return cover_whole_frame(waiting[0], Category.OUTSIDE_BODY) if hidden else Covers.empty()
