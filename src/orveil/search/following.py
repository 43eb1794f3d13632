"""The search for heads in a run of keyframes.

The middle one is scanned whole, and the others where something moves that nobody explains. A head
that was not known is held for as long as its place looks the same, and otherwise followed.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass

import numpy as np

from orveil.core import boxes
from orveil.core.tables import Detections
from orveil.search.changes import Sketch
from orveil.search.known import SLACK, SURE, Known

REACH = 3.5  # the window for a head in the next keyframe, in its own size
_SEARCHED = 0.95  # of a window, inside an earlier one

Find = Callable[[np.ndarray | None], Detections]  # in these boxes, or anywhere


@dataclass(frozen=True)
class Moment:
    number: int
    time: float
    sketch: Sketch
    known: Known
    find: Find


def searched(
    moments: Sequence[Moment], sparingly: bool = False, whole: Container[int] = ()
) -> list[Detections]:
    """The heads of each.

    `sparingly`: only the largest unexplained motion of each second. `whole`: more frames to scan.
    """
    if not moments:
        return []
    search = _Search(moments)
    inner = [now.number for now in moments if now.number not in whole]
    for place, now in enumerate(moments):
        if now.number in whole or now.number == inner[len(inner) // 2]:
            search.scan(place)
    motion = [np.empty((0, 4)), *map(unexplained, moments[1:], moments)]
    places = sorted(range(1, len(moments)), key=lambda place: boxes.areas(motion[place]).sum())
    for place in {int(moments[p].time): p for p in places}.values() if sparingly else places:
        search.ask(place, list(motion[place]))
        # What lay still until now may be a head that has just gone.
        was_still = ~boxes.iou(motion[place], motion[place - 1]).any(axis=1)
        search.ask(place - 1, list(motion[place][was_still]))
    return search.finish()


def unexplained(now: Moment, then: Moment) -> np.ndarray:
    """The boxes of what moved between them, where nobody is known to be."""
    explained = np.vstack([box for m in (now, then) for box in (m.known.heads, m.known.people)])
    return now.sketch.moved(then.sketch, boxes.grown(explained, SLACK))


class _Search:
    def __init__(self, moments: Sequence[Moment]) -> None:
        self._moments = moments
        self._found = [Detections.empty() for _ in moments]
        self._held = [Detections.empty() for _ in moments]
        self._done = [np.empty((0, 4)) for _ in moments]
        self._asked: defaultdict[int, list[np.ndarray]] = defaultdict(list)

    def scan(self, place: int) -> None:
        self._done[place] = np.array([[-1e9, -1e9, 1e9, 1e9]])
        self._take(place, self._moments[place].find(None))

    def ask(self, place: int, windows: list[np.ndarray]) -> None:
        if windows and 0 <= place < len(self._moments):
            self._asked[place] += windows

    def finish(self) -> list[Detections]:
        while self._asked:
            # Outward from the scan, so that what is followed joins the windows that wait there.
            place = min(self._asked, key=lambda place: abs(place - len(self._moments) // 2))
            windows = np.array(self._asked.pop(place))
            windows = windows[(boxes.share_inside(windows, self._done[place]) < _SEARCHED).all(1)]
            if len(windows):
                self._done[place] = np.vstack([self._done[place], windows])
                self._take(place, self._moments[place].find(windows))
        return [
            Detections.join([found, _new(_distinct(held), found)])
            for found, held in zip(self._found, self._held, strict=True)
        ]

    def _take(self, place: int, heads: Detections) -> None:
        known, heads = self._moments[place].known, _new(heads, self._found[place])
        self._found[place] = Detections.join([self._found[place], heads])
        on_someone, matters = known.on_someone(heads.box), known.matters(heads)
        for row in np.flatnonzero(~known.noticed(heads.box) & (matters | ~on_someone)):
            for step in (-1, 1):
                changed = self._hold(place, step, heads[[row]])
                if matters[row]:
                    self._follow(changed, step, heads.box[row], heads.score[row] >= SURE)

    def _hold(self, place: int, step: int, head: Detections) -> int:
        """Returns the first place at which it no longer looks the same."""
        sketch = self._moments[place].sketch
        while 0 <= (place := place + step) < len(self._moments):
            then = self._moments[place]
            if not sketch.looks_like(then.sketch, head.box[0]):
                break
            copy = Detections.at(then.number, then.time, head.box, head.score)
            self._held[place] = Detections.join([self._held[place], copy])
        return place

    def _follow(self, place: int, step: int, box: np.ndarray, sure: bool) -> None:
        for further in (place, place + step)[: 1 + sure]:
            self.ask(further, [boxes.grown(box, REACH)])


def _distinct(heads: Detections) -> Detections:
    return heads[boxes.suppress(heads.box, heads.score, 0.5)]


def _new(heads: Detections, earlier: Detections) -> Detections:
    """One model's word must not count twice. A better sighting does count."""
    repeats = (boxes.iou(heads.box, earlier.box) >= 0.5) & (
        heads.score[:, None] <= earlier.score + 0.15
    )
    return heads[~repeats.any(axis=1)]
