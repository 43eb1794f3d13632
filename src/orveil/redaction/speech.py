"""Turns the voice detector's scores into spans to silence, and into doubts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from orveil.core.records import Doubt, DoubtKind
from orveil.core.tables import COVER_SCORE, SOUND_RATE, SOUND_WINDOW, Scores
from orveil.core.timing import Spans

_MARGIN_BEFORE, _MARGIN_AFTER = 0.2, 0.1  # seconds. Scores rise late, and outlast a word
_MAX_PAUSE = 0.2  # seconds of low scores within one utterance
_MIN_KEPT = 0.3  # seconds; less than this between two silences is likely part of the speech
_MIN_DOUBT_SCORE = 0.2
_DOUBT_WEIGHTS = 0.05, 0.4
_DOUBT_PERIOD = 60.0  # seconds in which only the strongest doubt is raised
_WINDOW_SECONDS = SOUND_WINDOW / SOUND_RATE


@dataclass
class Utterance:
    """A run of windows that reach a threshold. It has its top `score` at `time`."""

    start: float
    end: float
    time: float
    score: float


def utterances(blocks: Iterable[Scores], threshold: float = COVER_SCORE) -> Iterator[Utterance]:
    run = None
    for block in blocks:
        heard = block[block.score >= threshold]
        for time, score in zip(heard.time.tolist(), heard.score.tolist(), strict=True):
            if run and time - run.end > _MAX_PAUSE:
                yield run
                run = None
            run = run or Utterance(time, time, time, score)
            run.end = time + _WINDOW_SECONDS
            if score > run.score:
                run.time, run.score = time, score
    if run:
        yield run


def speech_spans(blocks: Iterable[Scores]) -> Spans:
    """Returns all that scores `COVER_SCORE` or more, with margins."""
    return _with_margins(utterances(blocks))


def _with_margins(runs: Iterable[Utterance]) -> Spans:
    spans: list[tuple[float, float]] = []
    for run in runs:
        if run.score >= COVER_SCORE:
            start = run.start - _MARGIN_BEFORE
            if spans and start - spans[-1][1] < _MIN_KEPT:
                start = spans.pop()[0]
            spans.append((start, run.end + _MARGIN_AFTER))
    return Spans(tuple(spans))


def speech_doubts(blocks: Iterable[Scores]) -> list[Doubt]:
    """Returns, for each minute, what sounds most like a voice of all that is not silenced."""
    runs = list(utterances(blocks, _MIN_DOUBT_SCORE))
    silences = _with_margins(runs)
    faint = sorted((run for run in runs if not silences.contains(run.time)), key=lambda r: r.score)
    strongest = {max(run.time, 0) // _DOUBT_PERIOD: run for run in faint}
    return [
        Doubt(
            kind=DoubtKind.FAINT_SPEECH,
            start=max(run.start, 0),
            end=max(run.end, 0),
            time=max(run.time, 0),
            weight=float(np.interp(run.score, (_MIN_DOUBT_SCORE, COVER_SCORE), _DOUBT_WEIGHTS)),
        )
        for _, run in sorted(strongest.items())
    ]
