"""Merges the signs at keyframes into doubts, one for each place and span of time."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from orveil.core import boxes
from orveil.core.records import Doubt, DoubtKind
from orveil.core.tables import Detections, Frames, rows_by
from orveil.redaction.doubt_evidence import DoubtEvidence
from orveil.redaction.doubt_rules import LOW_CHANCE, find_signs

_MATCH_SCALE = 1.8  # boxes are grown by this before they are compared
_MATCH_IOA = 0.3  # share of the smaller box that lies inside the other
_UNMOVED_IOU = 0.4
_OTHERS_WEIGHT = 0.5  # a reviewer sees a frame's other signs too, but its likeliest must rank first


class SpanRules(NamedTuple):
    """When signs end a doubt, and when they are enough to raise it.

    It ends after `max_gap` seconds with no sign, or after `max_length` seconds if it has moved.
    It is raised if its signs' chances, summed over their time, come to `min_score`.
    """

    max_gap: float
    max_length: float
    min_score: float


class _SignGroup(NamedTuple):
    """The signs in one place at a keyframe, which stands for the frames from `start` to `end`.

    `seconds`: how long it counts for. `beside`: the summed chances of the keyframe's other groups.
    """

    time: float
    start: float
    end: float
    seconds: float
    box: np.ndarray
    chances: dict[DoubtKind, float]
    chance: float
    beside: float


class _OpenSpan:
    """A doubt in progress. It keeps only sums, since a static object may go on for hours."""

    def __init__(self, first: _SignGroup) -> None:
        self.first = self.last = self.best = first
        self.box, self.seconds, self.score, self.beside = first.box, 0.0, 0.0, 0.0
        self.kinds: defaultdict[DoubtKind, float] = defaultdict(float)

    def add(self, sign: _SignGroup) -> None:
        self.last, self.best = sign, max(self.best, sign, key=lambda one: one.chance)
        self.box = boxes.bounds(np.reshape([self.box, sign.box], (-1, 2)))
        self.seconds += sign.seconds
        self.score += sign.chance * sign.seconds
        self.beside += sign.beside * sign.seconds
        for kind, chance in sign.chances.items():
            self.kinds[kind] += chance

    def has_moved_to(self, box: np.ndarray) -> bool:
        start, now = boxes.scale(np.array([self.first.box, box]), _MATCH_SCALE)
        return bool(boxes.iou(start[None], now[None]) < _UNMOVED_IOU)

    def doubt(self) -> Doubt:
        faces = (self.score + _OTHERS_WEIGHT * self.beside) / self.seconds
        return Doubt(
            kind=max(self.kinds, key=lambda kind: self.kinds[kind]),
            start=self.first.start,
            end=self.last.end,
            time=self.best.time,
            box=self.box.astype(float).round(1).tolist(),
            weight=round(0.9 * faces / (1 + faces), 4),
        )


class SpanBuilder:
    """Merges signs into doubts, keyframe by keyframe, keeping state only for the open ones."""

    def __init__(self, rules: SpanRules) -> None:
        self._rules = rules
        self._open: list[_OpenSpan] = []
        self._done: list[Doubt] = []

    def add(self, signs: dict[DoubtKind, Detections], frames: Frames, now: Frames) -> None:
        """Adds the `signs` of the keyframes `now`. `frames` reach some seconds further each way."""
        kinds = np.repeat(np.array(list(signs), object), [len(rows) for rows in signs.values()])
        rows = Detections.join(signs.values())
        by_frame = dict(rows_by(rows.frame))
        for frame, time, start, end, seconds in _keyframe_intervals(frames, now):
            indices = by_frame.get(frame, np.empty(0, int))
            found = list(_group_signs(rows[indices], kinds[indices]))
            total = sum(chance for _, _, chance in found)
            groups = [_SignGroup(time, start, end, seconds, *one, total - one[2]) for one in found]
            self._advance(start, groups)

    def _advance(self, start: float, groups: list[_SignGroup]) -> None:
        waiting = []
        for span in self._open:
            if start - span.last.end > self._rules.max_gap:
                self._close(span)
            else:
                waiting.append(span)
        self._open = []
        for sign in groups:
            span = _pop_nearest(waiting, sign)
            too_long = sign.end - span.first.start > self._rules.max_length
            if too_long and span.has_moved_to(sign.box):
                self._close(span)
                span = _OpenSpan(sign)
            span.add(sign)
            self._open.append(span)
        self._open += waiting

    def _close(self, span: _OpenSpan) -> None:
        if span.score >= self._rules.min_score:
            self._done.append(span.doubt())

    def finish(self) -> list[Doubt]:
        self._advance(np.inf, [])
        return self._done


def _keyframe_intervals(
    frames: Frames, now: Frames
) -> Iterator[tuple[int, float, float, float, float]]:
    """Yields each keyframe's number and time, and the start, end and length of its interval."""
    keys = frames.time[frames.key]
    middles = (keys[1:] + keys[:-1]) / 2
    edges = np.searchsorted(frames.time, middles, side="right")
    starts = np.minimum(frames.time[np.append(0, edges).clip(max=len(frames) - 1)], keys)
    ends = frames.time[np.append(edges, len(frames)) - 1]
    # A single picture has no other keyframe, so it counts as a full second.
    seconds = np.gradient(keys).clip(0.01, 1) if len(keys) > 1 else np.ones(1)
    rows = np.searchsorted(frames.frame[frames.key], now.frame)
    return zip(now.frame, now.time, starts[rows], ends[rows], seconds[rows], strict=True)


def _is_same_place(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    a, b = boxes.scale(a, _MATCH_SCALE), boxes.scale(b, _MATCH_SCALE)
    return np.maximum(boxes.ioa(a, b), boxes.ioa(b, a).T) >= _MATCH_IOA


def _group_signs(
    signs: Detections, kinds: np.ndarray
) -> Iterator[tuple[np.ndarray, dict[DoubtKind, float], float]]:
    """Groups a keyframe's signs by place, likeliest first. Different kinds reinforce each other."""
    overlaps, remaining = _is_same_place(signs.box, signs.box), np.ones(len(signs), bool)
    for best in np.argsort(-signs.score, kind="stable"):
        if remaining[best]:
            same = remaining & overlaps[best]
            same[best] = True
            remaining &= ~same
            chances = {k: float(signs.score[same & (kinds == k)].max()) for k in kinds[same]}
            yield signs.box[best], chances, 1 - np.prod(1 - np.array([*chances.values()])).item()


def _pop_nearest(waiting: list[_OpenSpan], sign: _SignGroup) -> _OpenSpan:
    """Removes and returns the nearest span at this sign's place, or starts a new one."""
    last = np.reshape([span.last.box for span in waiting], (-1, 4))
    if not (overlaps := _is_same_place(sign.box[None], last)[0]).any():
        return _OpenSpan(sign)
    distance = np.linalg.norm(boxes.centres(last) - boxes.centres(sign.box), axis=1)
    return waiting.pop(int(np.where(overlaps, distance, np.inf).argmin()))


_SPAN_RULES = {
    "open": SpanRules(max_gap=0.3, max_length=2.0, min_score=0.06),
    "carried": SpanRules(max_gap=0.3, max_length=20.0, min_score=0.3 * LOW_CHANCE),
    "guessed": SpanRules(max_gap=2.0, max_length=20.0, min_score=0.0),
    "covered": SpanRules(max_gap=0.5, max_length=20.0, min_score=2 * LOW_CHANCE),
    "still": SpanRules(max_gap=120.0, max_length=600.0, min_score=2 * LOW_CHANCE),
}


class DoubtBuilder:
    """Builds one camera's doubts from its evidence, added in order of time."""

    def __init__(self) -> None:
        self._spans = {name: SpanBuilder(rules) for name, rules in _SPAN_RULES.items()}

    def add(self, evidence: DoubtEvidence, frames: Frames) -> None:
        for name, signs in find_signs(evidence).items():
            self._spans[name].add(signs, frames, evidence.now)

    def finish(self) -> list[Doubt]:
        return [doubt for spans in self._spans.values() for doubt in spans.finish()]
