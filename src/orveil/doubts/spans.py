"""Joins signs through time into doubts, one for each place and moment."""

from typing import NamedTuple

import numpy as np

from orveil.core import boxes
from orveil.core.doubts import Doubt, Kind
from orveil.core.tables import Detections, Frames, rows_by

_LONGEST = 3.0  # seconds
_PAUSE = 0.3  # seconds without a sign, after which a doubt ends
_REACH = 1.6  # by which boxes are grown before they are compared
_SAME_PLACE = 0.15  # IoU
_LEAST_WORTH = 0.1


class _Step(NamedTuple):
    """One place at one keyframe, which answers for the frames from `start` to `end`."""

    time: float
    start: float
    end: float
    box: np.ndarray
    chance: float
    kind: Kind


class Spans:
    """Takes a camera's keyframes in order, and holds only the doubts that may still go on."""

    def __init__(self) -> None:
        self._open: list[list[_Step]] = []
        self._done: list[Doubt] = []

    def add(self, signs: dict[Kind, Detections], frames: Frames, wanted: Frames) -> None:
        kinds = [kind for kind, rows in signs.items() for _ in range(len(rows))]
        rows = Detections.join(signs.values())
        at = dict(rows_by(rows.frame))
        keys = frames[frames.key]
        middles = (keys.time[1:] + keys.time[:-1]) / 2
        edges = np.searchsorted(frames.time, middles, side="right")
        starts = frames.time[np.append(0, edges).clip(max=len(frames) - 1)]
        ends = frames.time[np.append(edges, len(frames)) - 1]
        for place in np.searchsorted(keys.frame, wanted.frame):
            time = keys.time[place]
            own = at.get(keys.frame[place], np.empty(0, int))
            span = min(starts[place], time), max(ends[place], time)
            own = own[rows.score[own] > 0.02]
            own = own[
                boxes.suppress(boxes.grown(rows.box[own], _REACH), rows.score[own], _SAME_PLACE)
            ]
            self._go_on(
                time, [_Step(time, *span, rows.box[n], rows.score[n], kinds[n]) for n in own]
            )

    def _go_on(self, time: float, steps: list[_Step]) -> None:
        waiting, self._open = self._open, []
        for step in steps:
            last = np.reshape([run[-1].box for run in waiting], (-1, 4))
            overlap = boxes.iou(boxes.grown(step.box[None], _REACH), boxes.grown(last, _REACH))[0]
            run = waiting.pop(overlap.argmax()) if overlap.max(initial=0) >= _SAME_PLACE else []
            if run and step.end - run[0].start > _LONGEST:
                self._close(run)
                run = []
            self._open.append([*run, step])
        for run in waiting:
            if time - run[-1].time > _PAUSE:
                self._close(run)
            else:
                self._open.append(run)

    def _close(self, run: list[_Step]) -> None:
        if sum(step.chance for step in run) * 0.2 < _LEAST_WORTH:
            return
        best = max(run, key=lambda step: step.chance)
        box = boxes.bounds(np.reshape([step.box for step in run], (-1, 2)))
        self._done.append(
            Doubt(
                kind=best.kind,
                start=run[0].start,
                end=run[-1].end,
                time=best.time,
                box=box.round(1).tolist(),
                weight=round(float(np.mean([s.chance for s in run])), 4),
            )
        )

    def finish(self) -> list[Doubt]:
        self._go_on(np.inf, [])
        return self._done
