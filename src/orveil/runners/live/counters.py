"""Counts what happens to one camera's frames. Only one thread writes each field."""

from collections import Counter
from dataclasses import dataclass, field

from orveil.core.records import Record


class SegmentRecord(Record):
    """One output file. `start` is in seconds since the camera's first frame."""

    file: str
    start: float
    seconds: float
    sha256: str


@dataclass
class FrameCounters:
    """One camera's running totals. `skipped` frames were never decoded, `dropped` never written.

    Of the written frames, `carried` had their covers moved there by optical flow. The models were
    too late for `covered_more`, and `blanked` of those were covered whole. `unscanned` and
    `with_content` count frames by the kind of content: "text", "screens" or "scope".
    """

    received: int = 0
    skipped: int = 0
    connections_lost: int = 0
    keyframes: int = 0
    teacher_keyframes: int = 0
    written: int = 0
    dropped: int = 0
    carried: int = 0
    covered_more: int = 0
    blanked: int = 0
    unscanned: Counter[str] = field(default_factory=Counter)
    with_content: Counter[str] = field(default_factory=Counter)
    summed_share: float = 0.0
    summed_delay: float = 0.0
    worst_delay: float = 0.0
    segments: list[SegmentRecord] = field(default_factory=list)
