"""Merges the signs at keyframes into spans of time, and names the subject of each."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from orveil.core import boxes
from orveil.core.records import Doubt, DoubtKind
from orveil.core.tables import Frames, rows_by
from orveil.redaction.doubt_evidence import DoubtEvidence
from orveil.redaction.doubt_grouping import MAX_SPANS
from orveil.redaction.doubt_rules import GUESSED_CHANCE, STILL_CHANCE, SignsByKind, find_signs
from orveil.redaction.doubt_signs import Signs

_MATCH_SCALE = 1.8  # boxes are grown by this before they are compared
_MATCH_IOA = 0.3  # share of the smaller box that lies inside the other
_UNMOVED_IOU = 0.4
_GUESSED_SECONDS = 0.9  # under the second that a single picture counts for
_SPANS_OF_A_PLACE = MAX_SPANS // 2  # of each of the two groups that go by place
_STILL_SECONDS, _STILL_SHARE = 15.0, 0.5  # a faint thing is raised after these, or this much of all
_OTHERS_WEIGHT = 0.5  # a reviewer sees a frame's other signs too, but its likeliest must rank first


class SpanRules(NamedTuple):
    """When signs end a doubt, and when they are enough to raise it.

    It ends after `max_gap` seconds with no sign, or after `max_length` seconds if it has moved.
    It is raised if its signs' chances, summed over their time, come to `min_score`. With
    `by_place`, its subject is its place.
    """

    max_gap: float
    max_length: float
    min_score: float
    by_place: bool = False


class _SignGroup(NamedTuple):
    """The signs in one place at a keyframe, which stands for the frames from `start` to `end`.

    `seconds`: how long it counts for. `owner`: the subject that its signs belong to, if any.
    `beside`: the summed chances of the keyframe's other groups.
    """

    time: float
    start: float
    end: float
    seconds: float
    box: np.ndarray
    chances: dict[DoubtKind, float]
    chance: float
    owner: str
    beside: float


class _OpenSpan:
    """A doubt in progress. It keeps only sums, since a static object may go on for hours."""

    def __init__(self, first: _SignGroup, subject: str) -> None:
        """`subject` holds until a sign has an owner. Then the likeliest such sign decides."""
        self.subject, self._subject_chance = subject, 0.0
        self.first = self.last = self.best = first
        self.box, self.seconds, self.score, self.beside = first.box, 0.0, 0.0, 0.0
        self.kinds: defaultdict[DoubtKind, float] = defaultdict(float)

    def add(self, sign: _SignGroup) -> None:
        self.last, self.best = sign, max(self.best, sign, key=lambda one: one.chance)
        self.box = boxes.union(self.box, sign.box)
        if sign.owner and sign.chance > self._subject_chance:
            self.subject, self._subject_chance = sign.owner, sign.chance
        self.seconds += sign.seconds
        self.score += sign.chance * sign.seconds
        self.beside += sign.beside * sign.seconds
        for kind, chance in sign.chances.items():
            self.kinds[kind] += chance

    def has_moved_to(self, box: np.ndarray) -> bool:
        return not _is_unmoved(self.first.box[None], box).item()

    def doubt(self) -> Doubt:
        faces = (self.score + _OTHERS_WEIGHT * self.beside) / self.seconds
        return Doubt(
            kind=max(self.kinds, key=lambda kind: self.kinds[kind]),
            start=self.first.start,
            end=self.last.end,
            time=self.best.time,
            box=self.box.astype(float).round(1).tolist(),
            weight=round(0.9 * faces / (1 + faces), 4),
            subject=self.subject,
        )


class _Places:
    """Names the places of a camera's still things."""

    def __init__(self, camera: str) -> None:
        self._camera, self._boxes = camera, np.empty((0, 4))

    def subject(self, box: np.ndarray) -> str:
        number = np.append(_is_unmoved(self._boxes, box), True).argmax()
        if number == len(self._boxes):
            self._boxes = np.vstack([self._boxes, box])
        return f"place {number} of {self._camera}"


def _is_unmoved(before: np.ndarray, box: np.ndarray) -> np.ndarray:
    grown = boxes.scale(before, _MATCH_SCALE), boxes.scale(box[None], _MATCH_SCALE)
    return boxes.iou(*grown)[:, 0] >= _UNMOVED_IOU


class SpanBuilder:
    """Merges signs into doubts, keyframe by keyframe, keeping state only for the open ones."""

    def __init__(self, rules: SpanRules, camera: str, places: _Places | None = None) -> None:
        self._rules, self._camera, self._places = rules, camera, places or _Places(camera)
        self._open: list[_OpenSpan] = []
        self._done: list[Doubt] = []

    def add(self, signs: SignsByKind, frames: Frames, now: Frames) -> None:
        """Adds the `signs` of the keyframes `now`. `frames` reach some seconds further each way."""
        kinds = np.repeat(np.array(list(signs), object), [len(rows) for rows in signs.values()])
        rows = Signs.join(s if isinstance(s, Signs) else Signs.unowned(s) for s in signs.values())
        by_frame = dict(rows_by(rows.frame))
        for frame, time, start, end, seconds in _keyframe_intervals(frames, now):
            indices = by_frame.get(frame, np.empty(0, int))
            found = list(_group_signs(rows[indices], kinds[indices], self._camera))
            total = sum(chance for _, _, chance, _ in found)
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
            span = _pop_nearest(waiting, sign) or _OpenSpan(sign, self._new_subject(sign))
            too_long = sign.end - span.first.start > self._rules.max_length
            if too_long and span.has_moved_to(sign.box):
                self._close(span)
                span = _OpenSpan(sign, span.subject)
            span.add(sign)
            self._open.append(span)
        self._open += waiting

    def _new_subject(self, sign: _SignGroup) -> str:
        """Names something that has no track by where and when it was first seen."""
        x, y = boxes.centres(sign.box)
        return f"thing at {x:.0f},{y:.0f} from {sign.start:.2f} s of {self._camera}"

    def _close(self, span: _OpenSpan) -> None:
        if span.score >= self._rules.min_score:
            if self._rules.by_place:
                span.subject = self._places.subject(span.best.box)
            self._done.append(span.doubt())

    def finish(self) -> list[Doubt]:
        self._advance(np.inf, [])
        if not self._rules.by_place:
            return self._done
        by_subject = defaultdict(list)
        for span in sorted(self._done, key=lambda span: span.start):
            by_subject[span.subject].append(span)
        return [span for own in by_subject.values() for span in _close_shortest_gaps(own)]


def _close_shortest_gaps(spans: list[Doubt]) -> Iterator[Doubt]:
    """Merges a place's spans, in order of time, until they are few enough for one doubt."""
    start, end = np.transpose([(span.start, span.end) for span in spans])
    gaps = start[1:] - np.maximum.accumulate(end)[:-1]
    cuts = np.sort(np.argsort(-gaps, kind="stable")[: _SPANS_OF_A_PLACE - 1]) + 1
    for first, stop in pairwise([0, *cuts, len(spans)]):
        merged = spans[first:stop]
        box = boxes.bounds(np.array([span.box for span in merged]).reshape(-1, 2))
        extent = {"start": float(start[first]), "end": float(end[first:stop].max())}
        heaviest = max(merged, key=lambda span: span.weight)
        yield heaviest.model_copy(update=extent | {"box": tuple(box.tolist())})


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
    signs: Signs, kinds: np.ndarray, camera: str
) -> Iterator[tuple[np.ndarray, dict[DoubtKind, float], float, str]]:
    """Groups a keyframe's signs by place, likeliest first, as the fields of `_SignGroup`."""
    if not len(signs):
        return
    order = np.argsort(-signs.score, kind="stable")
    signs, kinds = signs[order], kinds[order]
    overlaps, remaining = _is_same_place(signs.box, signs.box), np.ones(len(signs), bool)
    for best in range(len(signs)):
        if remaining[best]:
            same = remaining & overlaps[best]
            same[best] = True
            remaining &= ~same
            chances = {k: float(signs.score[same & (kinds == k)].max()) for k in kinds[same]}
            yield signs.box[best], chances, float(signs.score[best]), _owner(signs[same], camera)


def _owner(signs: Signs, camera: str) -> str:
    """Names the first person, or else track, that any of the signs belongs to."""
    if signs.person.any():
        return f"person {signs.person[signs.person > 0][0]}"
    return f"track {signs.track[signs.track > 0][0]} of {camera}" if signs.track.any() else ""


def _pop_nearest(waiting: list[_OpenSpan], sign: _SignGroup) -> _OpenSpan | None:
    """Removes and returns the nearest span at this sign's place, if there is one."""
    last = np.reshape([span.last.box for span in waiting], (-1, 4))
    if not (overlaps := _is_same_place(sign.box[None], last)[0]).any():
        return None
    distance = np.linalg.norm(boxes.centres(last) - boxes.centres(sign.box), axis=1)
    return waiting.pop(int(np.where(overlaps, distance, np.inf).argmin()))


_SPAN_RULES = {
    "open": SpanRules(max_gap=0.3, max_length=1.0, min_score=0.15),
    "lost": SpanRules(max_gap=0.3, max_length=2.0, min_score=0.15, by_place=True),
    "guessed": SpanRules(max_gap=0.5, max_length=2.0, min_score=_GUESSED_SECONDS * GUESSED_CHANCE),
    "still": SpanRules(
        max_gap=5.0, max_length=60.0, min_score=_STILL_SECONDS * STILL_CHANCE, by_place=True
    ),
}


class DoubtBuilder:
    """Builds the doubts of a camera that lasts `seconds` from its evidence, in order of time."""

    def __init__(self, camera: str, seconds: float) -> None:
        places, still = _Places(camera), _SPAN_RULES["still"]
        in_short = min(still.min_score, _STILL_SHARE * seconds * STILL_CHANCE)
        rules = _SPAN_RULES | {"still": still._replace(min_score=in_short)}
        self._spans = {name: SpanBuilder(own, camera, places) for name, own in rules.items()}

    def add(self, evidence: DoubtEvidence, frames: Frames) -> None:
        for name, signs in find_signs(evidence).items():
            self._spans[name].add(signs, frames, evidence.now)

    def finish(self) -> list[Doubt]:
        return [doubt for spans in self._spans.values() for doubt in spans.finish()]
