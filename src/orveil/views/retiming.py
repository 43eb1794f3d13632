"""Puts cameras whose clocks drift or jump on one clock.

That is the clock of the first camera, with the time put back that it lost. So no camera ever runs
backward: if one seems to jump ahead, the others lost time.
"""

from dataclasses import replace

import numpy as np

from orveil.core.progress import Progress
from orveil.core.shared_clock import SharedClock
from orveil.views.course import Course, course
from orveil.views.following import followed
from orveil.views.readings import Reader
from orveil.views.sampling import STEP, View
from orveil.views.survey import InStep, Pair, Survey, survey

_FURTHER = 1.5  # times the survey's reach, as drift adds to a jump


def surveyed(views: list[View], reach: float, progress: Progress) -> Survey:
    """Steady clocks keep the first survey. Others get a second one, once they are followed."""
    first = survey(views, reach, progress)
    timed, leaders = _timed(views, first, progress)
    if not any(view.slips for view in timed):
        return first
    delays = [new.offset - old.offset for new, old in zip(timed, views, strict=True)]
    slipping = [replace(old, slips=new.slips) for new, old in zip(timed, views, strict=True)]
    return survey(slipping, reach, progress, InStep(leaders, delays))


def _timed(views: list[View], first: Survey, progress: Progress) -> tuple[list[View], list[int]]:
    """Each camera is followed against the best partner whose clock is settled."""
    timed, leaders = list(views), {}
    untried = sorted(first.tried, key=lambda pair: -_related_share(first, pair))
    for camera in progress.through("Following the clocks", range(len(views))):
        while pair := next((p for p in untried if (p[0] in leaders) != (p[1] in leaders)), None):
            untried.remove(pair)
            settled, new = pair if pair[0] in leaders else pair[::-1]
            if found := _course(timed, first, settled, new):
                group = [c for c, leader in leaders.items() if leader == leaders[settled]]
                _apply(found, timed, group, new)
                leaders[new] = leaders[settled]
                break
        else:
            camera = min(set(range(len(views))) - leaders.keys())
            leaders[camera] = camera
    return timed, [leaders[camera] for camera in range(len(views))]


def _related_share(first: Survey, pair: Pair) -> float:
    parts = first.related.get(pair, [])
    lengths = [part.end - part.start for part in parts]
    related = [bool(part.relation) for part in parts]
    return round(float(np.average(related, weights=lengths)), 1) if parts else 0.0


def _course(timed: list[View], first: Survey, settled: int, new: int) -> Course | None:
    parts = first.related.get((min(settled, new), max(settled, new)), [])
    known = [p.relation if settled < new else p.relation.mirrored() for p in parts if p.relation]
    ahead = timed[settled].offset - first.views[settled].offset
    reader = Reader(timed[settled], timed[new], _FURTHER * first.reach)
    found = course(reader, runs) if (runs := followed(reader, known)) else None
    if known and (not found or found.steady):
        return Course(np.zeros(1), np.array([first.delays[new] + ahead]), [])
    return found


def _apply(found: Course, timed: list[View], group: list[int], new: int) -> None:
    view, start = timed[new], float(found.delays[0])

    def own(time: float) -> float:
        return time - found.before(time) - view.offset

    drift = [(own(t), d - start) for t, d in zip(found.times, found.delays, strict=True)]
    clock = SharedClock(0.0, tuple(drift) if len(drift) > 1 else ())
    for at, change in reversed(found.jumps):  # a jump shifts all that comes after it
        if change > 0:
            clock = clock.with_jump(own(at), change)
            continue
        for camera in group:
            theirs = timed[camera].clock
            timed[camera] = _with(timed[camera], theirs.with_jump(theirs.own(at), -change))
    timed[new] = _with(view, clock).delayed(round(start, 2) if abs(start) > STEP / 2 else 0.0)


def _with(view: View, clock: SharedClock) -> View:
    slips = np.round(clock.slips, 3).tolist()
    return replace(view, slips=tuple((time, slip) for time, slip in slips))
