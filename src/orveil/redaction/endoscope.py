"""Decides when an endoscope's stream is blacked out, from each frame's chance of being outside."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from orveil.core.records import Doubt, DoubtKind
from orveil.core.tables import COVER_SCORE, HIGH_SCORE, LOW_SCORE, Scores
from orveil.core.timing import TIME_TOLERANCE, Spans

LOOK_AHEAD = 0.45  # seconds: with the margin, the most by which a frame affects earlier ones
MARGIN = 0.05  # seconds; a camera can blend a frame with its neighbours
DOUBT_GAP = 10.0  # seconds within which doubts of one sort are joined
NEARLY_WEIGHTS = (0.3, 0.6)  # at `LOW_SCORE`, and at `COVER_SCORE`
NEEDLESS_WEIGHT = 0.05

_NEARLY = "These frames are left clear, but some were nearly taken to be outside the body."
_NEEDLESS = "Some of these frames are blacked out, but may be inside the body."


@dataclass
class _Frame:
    time: float
    score: float
    hidden: bool


def outside_spans(blocks: Iterable[Scores]) -> Spans:
    """Returns the spans to black out. `blocks` have a row for every frame, in order."""
    runs: list[list[float]] = []
    for hidden, frames in groupby(_decide(blocks), lambda frame: frame.hidden):
        if hidden:
            runs.append([next(frames).time] * 2)
            for frame in frames:
                runs[-1][1] = frame.time
    return Spans.of((max(start - MARGIN, 0.0), end + MARGIN) for start, end in runs)


def scope_doubts(blocks: Iterable[Scores]) -> list[Doubt]:
    """Returns the clear frames that were nearly blacked out, and the blackouts that are unsure."""
    nearly: list[list[_Frame]] = []  # the first, the highest and the last frame of each doubt
    needless: list[list[_Frame]] = []
    for hidden, frames in groupby(_decide(blocks), lambda frame: frame.hidden):
        run: list[_Frame] = []
        for frame in frames:
            if hidden:
                run = _joined(run, [frame] * 3)
            elif frame.score >= LOW_SCORE:
                _add(nearly, [frame] * 3)
        if run and run[1].score < HIGH_SCORE:
            _add(needless, run)
    doubts = [_doubt(run, NEEDLESS_WEIGHT, _NEEDLESS) for run in needless]
    for run in nearly:
        weight = np.interp(run[1].score, (LOW_SCORE, COVER_SCORE), NEARLY_WEIGHTS)
        doubts.append(_doubt(run, float(weight), _NEARLY))
    return sorted(doubts, key=lambda doubt: doubt.start)


def _decide(blocks: Iterable[Scores]) -> Iterator[_Frame]:
    """Yields each frame with its fate, by hysteresis.

    A blackout starts at `COVER_SCORE`, and lasts until a frame is surely inside, under `LOW_SCORE`.
    It reaches back over the frames that are not surely inside, and joins one that has just ended.
    """
    waiting: deque[_Frame] = deque()
    hidden = False
    for block in blocks:
        scores = np.nan_to_num(block.score, nan=1.0)
        for time, score in zip(block.time.tolist(), scores.tolist(), strict=True):
            while waiting and waiting[0].time < time - LOOK_AHEAD - TIME_TOLERANCE:
                yield waiting.popleft()
            if score >= COVER_SCORE and not hidden:
                _reach_back(waiting)
            hidden = score >= (LOW_SCORE if hidden else COVER_SCORE)
            waiting.append(_Frame(time, score, hidden))
    yield from waiting


def _reach_back(waiting: deque[_Frame]) -> None:
    joins = any(frame.hidden for frame in waiting)
    for frame in reversed(waiting):
        if frame.hidden or (frame.score < LOW_SCORE and not joins):
            return
        frame.hidden = True


def _joined(earlier: list[_Frame], later: list[_Frame]) -> list[_Frame]:
    first, highest, _ = earlier or later
    return [first, max(highest, later[1], key=lambda frame: frame.score), later[2]]


def _add(runs: list[list[_Frame]], run: list[_Frame]) -> None:
    near = runs and run[0].time - runs[-1][2].time <= DOUBT_GAP
    runs.append(_joined(runs.pop() if near else [], run))


def _doubt(run: list[_Frame], weight: float, detail: str) -> Doubt:
    start, time, end = (frame.time for frame in run)
    kind = DoubtKind.SCOPE_UNSURE
    return Doubt(kind=kind, start=start, end=end, time=time, weight=weight, detail=detail)
