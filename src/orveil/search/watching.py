"""The search of `following`, for keyframes that come one at a time and scans that come late."""

from dataclasses import dataclass, replace

import numpy as np

from orveil.core import boxes
from orveil.core.tables import Detections
from orveil.search.changes import Sketch
from orveil.search.following import REACH, Moment, unexplained
from orveil.search.known import SURE

_HELD = 15.0  # seconds, after which a head must be found again even if nothing has changed
_USUAL_GAP = 0.2  # seconds
_WIDENING = 5.0  # of a window, in heads for each further second


@dataclass(frozen=True)
class _Stray:
    """A head that only the search knows. `chances`: searches that may yet fail to find it."""

    box: np.ndarray
    score: float
    time: float
    sketch: Sketch
    chances: int


class Watch:
    def __init__(self) -> None:
        self._strays: list[_Stray] = []
        self._before: Moment | None = None
        self._asked_at = -np.inf

    def learn(self, then: Moment, found: Detections) -> None:
        """From a search of a keyframe, which may be some time back."""
        new = found[~then.known.noticed(found.box) & then.known.matters(found)]
        self._strays = [s for s in self._strays if (boxes.iou(s.box[None], new.box) < 0.5).all()]
        self._strays += [
            _Stray(box, score, then.time, then.sketch, int(score >= SURE))
            for box, score in zip(new.box, new.score.tolist(), strict=True)
        ]

    def heads(self, now: Moment, sparingly: bool) -> Detections:
        """`sparingly`: unexplained motion is searched only once a second."""
        held: list[_Stray] = []
        lost: list[_Stray] = []
        for stray in self._strays:
            same = now.time - stray.time < _HELD and now.sketch.looks_like(stray.sketch, stray.box)
            (held if same else lost).append(stray)
        windows = [_window(stray, now.time) for stray in lost]
        if self._before and not (sparingly and now.time < self._asked_at + 1):
            motion = unexplained(now, self._before)
            windows += list(motion)
            self._asked_at = now.time if len(motion) else self._asked_at
        found = now.find(np.array(windows)) if windows else Detections.empty()

        self._before = now
        self._strays = held + [
            replace(stray, chances=stray.chances - 1)
            for stray in lost
            if stray.chances
            and not boxes.holds(_window(stray, now.time), boxes.centres(found.box)).any()
        ]
        self.learn(now, found)
        held = [stray for stray in held if any(stray is kept for kept in self._strays)]
        box, score = np.array([s.box for s in held]), np.array([s.score for s in held])
        return Detections.join([found, Detections.at(now.number, now.time, box, score)])


def _window(stray: _Stray, time: float) -> np.ndarray:
    return boxes.grown(stray.box, REACH + _WIDENING * np.clip(time - stray.time - _USUAL_GAP, 0, 3))
