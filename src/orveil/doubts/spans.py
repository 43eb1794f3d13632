"""Joins signs through time into doubts, one for each place and moment."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from orveil.core import boxes
from orveil.core.doubts import Doubt, Kind
from orveil.core.tables import Detections, Frames, rows_by

_REACH = 1.8  # by which boxes are grown before they are compared
_SAME_PLACE = 0.3  # of the smaller box, inside the other
_UNMOVED = 0.4  # IoU
_OTHERS = 0.5  # one look takes in a moment's other places too, but its likeliest must lead


class Rules(NamedTuple):
    """In seconds. A doubt ends after `pause` with no sign, or after `longest` if it has moved.

    It is raised if its signs' chances, summed over their time, come to `least`.
    """

    pause: float
    longest: float
    least: float


class _Place(NamedTuple):
    """At one keyframe, which answers for the frames from `start` to `end`, or for `seconds`.

    `beside`: the sum of the other places' chances.
    """

    time: float
    start: float
    end: float
    seconds: float
    box: np.ndarray
    chances: dict[Kind, float]
    chance: float
    beside: float


class _Run:
    """Keeps only sums, since a thing that stays in its place may go on for hours."""

    def __init__(self, first: _Place) -> None:
        self.first = self.last = self.best = first
        self.box, self.seconds, self.own, self.beside = first.box, 0.0, 0.0, 0.0
        self.kinds: defaultdict[Kind, float] = defaultdict(float)

    def take(self, place: _Place) -> None:
        self.last, self.best = place, max(self.best, place, key=lambda one: one.chance)
        self.box = boxes.bounds(np.reshape([self.box, place.box], (-1, 2)))
        self.seconds += place.seconds
        self.own += place.chance * place.seconds
        self.beside += place.beside * place.seconds
        for kind, chance in place.chances.items():
            self.kinds[kind] += chance

    def has_moved_to(self, box: np.ndarray) -> bool:
        start, now = boxes.grown(np.array([self.first.box, box]), _REACH)
        return bool(boxes.iou(start[None], now[None]) < _UNMOVED)

    def doubt(self) -> Doubt:
        faces = (self.own + _OTHERS * self.beside) / self.seconds
        return Doubt(
            kind=max(self.kinds, key=lambda kind: self.kinds[kind]),
            start=self.first.start,
            end=self.last.end,
            time=self.best.time,
            box=self.box.astype(float).round(1).tolist(),
            weight=round(0.9 * faces / (1 + faces), 4),
        )


class Spans:
    """Takes a camera's keyframes in order, and holds only the doubts that may still go on."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._open: list[_Run] = []
        self._done: list[Doubt] = []

    def add(self, signs: dict[Kind, Detections], frames: Frames, now: Frames) -> None:
        """The `signs` of the keyframes `now`. `frames`: all from some seconds before to after."""
        kinds = np.repeat(np.array(list(signs), object), [len(rows) for rows in signs.values()])
        rows = Detections.join(signs.values())
        at = dict(rows_by(rows.frame))
        for frame, time, start, end, seconds in _shares(frames, now):
            own = at.get(frame, np.empty(0, int))
            found = list(_places(rows[own], kinds[own]))
            total = sum(chance for _, _, chance in found)
            places = [_Place(time, start, end, seconds, *one, total - one[2]) for one in found]
            self._go_on(start, places)

    def _go_on(self, start: float, places: list[_Place]) -> None:
        waiting = []
        for run in self._open:
            if start - run.last.end > self._rules.pause:
                self._close(run)
            else:
                waiting.append(run)
        self._open = []
        for place in places:
            run = _continued(waiting, place)
            too_long = place.end - run.first.start > self._rules.longest
            if too_long and run.has_moved_to(place.box):
                self._close(run)
                run = _Run(place)
            run.take(place)
            self._open.append(run)
        self._open += waiting

    def _close(self, run: _Run) -> None:
        if run.own >= self._rules.least:
            self._done.append(run.doubt())

    def finish(self) -> list[Doubt]:
        self._go_on(np.inf, [])
        return self._done


def _shares(frames: Frames, now: Frames) -> Iterator[tuple[int, float, float, float, float]]:
    """Each keyframe and its time; the first and last frame nearest to it; and how long that is."""
    keys = frames.time[frames.key]
    middles = (keys[1:] + keys[:-1]) / 2
    edges = np.searchsorted(frames.time, middles, side="right")
    starts = np.minimum(frames.time[np.append(0, edges).clip(max=len(frames) - 1)], keys)
    ends = frames.time[np.append(edges, len(frames)) - 1]
    # A picture that stands alone has no other chance, so it counts as a long look.
    seconds = np.gradient(keys).clip(0.01, 1) if len(keys) > 1 else np.ones(1)
    own = np.searchsorted(frames.frame[frames.key], now.frame)
    return zip(now.frame, now.time, starts[own], ends[own], seconds[own], strict=True)


def _alike(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    a, b = boxes.grown(a, _REACH), boxes.grown(b, _REACH)
    return np.maximum(boxes.share_inside(a, b), boxes.share_inside(b, a).T) >= _SAME_PLACE


def _places(
    signs: Detections, kinds: np.ndarray
) -> Iterator[tuple[np.ndarray, dict[Kind, float], float]]:
    """Of one keyframe, the likeliest first. Signs of different kinds bear each other out."""
    alike, left = _alike(signs.box, signs.box), np.ones(len(signs), bool)
    for best in np.argsort(-signs.score, kind="stable"):
        if left[best]:
            same = left & alike[best]
            same[best] = True
            left &= ~same
            chances = {k: float(signs.score[same & (kinds == k)].max()) for k in kinds[same]}
            yield signs.box[best], chances, 1 - np.prod(1 - np.array([*chances.values()])).item()


def _continued(waiting: list[_Run], place: _Place) -> _Run:
    """Takes the nearest run at that place out of `waiting`, or starts one."""
    last = np.reshape([run.last.box for run in waiting], (-1, 4))
    if not (alike := _alike(place.box[None], last)[0]).any():
        return _Run(place)
    apart = np.linalg.norm(boxes.centres(last) - boxes.centres(place.box), axis=1)
    return waiting.pop(int(np.where(alike, apart, np.inf).argmin()))
