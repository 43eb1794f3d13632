"""Walks through a recording a few seconds at a time, and joins its cameras' boxes into people."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from orveil.core import boxes
from orveil.core.progress import Progress
from orveil.core.tables import HIGH_SCORE, Frames, Origin, People, Tracks
from orveil.views.persons import Persons
from orveil.views.sampling import View
from orveil.views.window import Associator, Expected, Verdict, Window

_SECONDS, _LOOK_AHEAD = 10.0, 3.0
_PREDICTED_TRACKS = 1 << 40  # plus the person's id: beyond any track of a camera's own
_MOSTLY_IN_VIEW = 0.5


def linked(
    views: list[View],
    associator: Associator,
    progress: Progress,
    predict: bool = True,
    busy: np.ndarray | None = None,
) -> Iterator[tuple[float, list[People]]]:
    """A time of the shared clock, and each camera's rows since the last such time.

    They are its tracks, with more of them accepted, and with `predict` boxes yet to be confirmed.
    `busy`: the times of all boxes, if they are known, so that empty hours cost nothing.
    """
    persons = Persons()
    starts = _window_starts(views, busy)
    progress.begin("Joining the cameras", len(starts))
    for start in starts:
        end = start + _SECONDS
        if (window := _window(views, start, end)).core:
            verdicts = associator.judge(window)
            ids = persons.of_groups(window, verdicts)
            people = [_own(window, c, v, ids) for c, v in enumerate(verdicts)]
            for camera in range(len(views) if predict else 0):
                expected = associator.expect(window, verdicts, camera)
                both = People.join([people[camera], _placed(window, camera, expected, ids)])
                people[camera] = both[np.argsort(both.frame, kind="stable")]
            yield end, people
        progress.advance()
    yield np.inf, [People.empty()] * len(views)


def _window_starts(views: list[View], busy: np.ndarray | None) -> list[float]:
    """Only where a camera runs, as offsets may lie far apart."""
    if busy is not None:
        return (np.unique(busy.round(4) // _SECONDS) * _SECONDS).tolist()
    spans = [np.floor_divide((v.offset - 0.1, v.end + 0.1), _SECONDS) for v in views]
    return sorted({n * _SECONDS for first, last in spans for n in range(int(first), int(last) + 1)})


def _on_clock(rows: Frames | Tracks, view: View) -> np.ndarray:
    return view.clock.shared(rows.time).round(4)


def _window(views: list[View], start: float, end: float) -> Window:
    """Its instants are the keyframes of all the cameras."""
    watched = [view.during(start, end + _LOOK_AHEAD) for view in views]
    clocks = [_on_clock(w.keyframes, view) for w, view in zip(watched, views, strict=True)]
    times = np.unique(np.concatenate(clocks))
    times = times[(times >= start) & (times < end + _LOOK_AHEAD)]
    return Window(views, watched, times, int((times < end).sum()))


def _own(window: Window, camera: int, verdict: Verdict, ids: np.ndarray) -> People:
    """The camera's rows at its own keyframes."""
    rows, seen = window.watched[camera].rows, window.seen[camera]
    times = _on_clock(rows, window.views[camera])
    exact = times[seen.row] == window.times[seen.frame]
    person, support = np.zeros(len(rows), np.int64), np.zeros(len(rows))
    person[seen.row[exact]] = ids[verdict.group[exact]]
    support[seen.row[exact]] = verdict.support[exact]
    vouched = (person > 0) & ~rows.accepted
    changes = {
        "person": person,
        "accepted": rows.accepted | vouched,
        "origin": np.where(vouched, Origin.VOUCHED, rows.origin),
        # The other cameras count as one more witness, at most as good as a high score.
        "score": 1 - (1 - rows.score) * (1 - HIGH_SCORE * support * (person > 0)),
    }
    return People.of(rows.columns() | changes)[np.isin(times, window.times[: window.core])]


def _placed(window: Window, camera: int, expected: Expected, ids: np.ndarray) -> People:
    """Those of the expected boxes that fall on one of the camera's keyframes and in its picture."""
    view, keyframes, guess = window.views[camera], window.watched[camera].keyframes, expected.boxes
    times, wanted = _on_clock(keyframes, view), window.times[guess.frame]
    inside = replace(guess, box=boxes.clipped(guess.box, *view.size))
    kept = np.isin(wanted, times) & (boxes.sizes(inside.box).min(axis=1) >= 2)
    kept &= boxes.areas(inside.box) >= _MOSTLY_IN_VIEW * boxes.areas(guess.box)
    at, person = keyframes[np.searchsorted(times, wanted[kept])], ids[expected.group[kept]]
    return People(
        at.frame,
        at.time,
        inside.box[kept],
        score=HIGH_SCORE * guess.score[kept],
        track=_PREDICTED_TRACKS + person,
        origin=np.full(len(at), Origin.PREDICTED),
        accepted=np.zeros(len(at), bool),
        person=person,
    )
