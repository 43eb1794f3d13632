"""Puts cameras whose clocks drift or jump on one clock.

That is the clock of the first camera, with the time put back that it lost. So no camera ever runs
backward: if one seems to jump ahead, the others lost time.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from orveil.core.progress import Progress
from orveil.core.shared_clock import SharedClock
from orveil.views.course import Course, course
from orveil.views.following import followed
from orveil.views.jumps import Jump
from orveil.views.readings import Reader
from orveil.views.sampling import STEP, View
from orveil.views.survey import InStep, Pair, Survey, related_seconds, survey

_FURTHER = 1.5  # times the survey's reach, as drift adds to a jump
_AS_GOOD = 0.9  # of the seconds in which cameras were related before their clocks were followed
_NEAR_A_JOIN = 1.0  # seconds
_BETWEEN_FRAMES = 0.002  # seconds before a file's first frame


def surveyed(views: list[View], reach: float, progress: Progress) -> Survey:
    """Steady clocks keep the first survey. Others get a second one, once they are followed."""
    first = survey(views, reach, progress)
    timed, leaders = _timed(views, first, progress)
    if not any(view.slips for view in timed):
        return first
    delays = [new.offset - old.offset for new, old in zip(timed, views, strict=True)]
    slipping = [replace(new, offset=old.offset) for new, old in zip(timed, views, strict=True)]
    second = survey(slipping, reach, progress, InStep(leaders, delays))
    return second if _all_related(second) > _AS_GOOD * _all_related(first) else first


def _all_related(found: Survey) -> float:
    return sum(related_seconds(parts) for parts in found.related.values())


def _timed(views: list[View], first: Survey, progress: Progress) -> tuple[list[View], list[int]]:
    """Each camera is followed against the best partner whose clock is settled."""
    timed = list(views)
    leaders: dict[int, int] = {}
    untried = sorted(first.tried, key=lambda pair: -_related_share(first, pair))
    for _ in progress.through("Following the clocks", views):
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
    parts = first.related.get(pair)
    return round(related_seconds(parts) / (parts[-1].end - parts[0].start), 1) if parts else 0.0


def _course(timed: list[View], first: Survey, settled: int, new: int) -> Course | None:
    pair = min(settled, new), max(settled, new)
    known = [one if settled < new else one.mirrored() for one in first.tried[pair]]
    guess = first.delays[new] + timed[settled].offset - first.views[settled].offset
    reader = Reader(timed[settled], timed[new], _FURTHER * first.reach)
    found = course(reader, runs) if (runs := followed(reader, known, guess)) else None
    # The survey tells a steady delay more finely. But it took the partner's clock to be steady.
    if pair in first.related and (not found or (found.steady and not timed[settled].slips)):
        return Course(np.zeros(1), np.array([guess]), [])
    return found


def _apply(found: Course, timed: list[View], group: list[int], new: int) -> None:
    start, offset = float(found.delays[0]), timed[new].offset

    def own(time: float) -> float:
        return time - found.before(time) - offset

    if len(found.times) > 1:
        drift = tuple((own(t), d - start) for t, d in zip(found.times, found.delays, strict=True))
        timed[new] = _with(timed[new], SharedClock(offset, drift))
    for jump in reversed(found.jumps):  # a jump shifts all that comes after it
        if jump.change > 0:
            timed[new] = _having_lost(timed[new], jump, own)
        else:
            for camera in group:
                timed[camera] = _having_lost(timed[camera], jump, timed[camera].clock.own)
    timed[new] = timed[new].delayed(round(start, 2) if abs(start) > STEP / 2 else 0.0)


def _having_lost(view: View, jump: Jump, own: Callable[[float], float]) -> View:
    at = own(jump.time)
    at = next((t - _BETWEEN_FRAMES for t in view.joins if abs(t - at) <= _NEAR_A_JOIN), at)
    if jump.unsure:
        start, end = map(own, jump.unsure)
        view = replace(view, unsure=tuple(sorted([*view.unsure, (min(start, at), max(end, at))])))
    return _with(view, view.clock.with_jump(at, abs(jump.change)))


def _with(view: View, clock: SharedClock) -> View:
    slips = np.round(clock.slips, 3).tolist()
    return replace(view, slips=tuple((time, slip) for time, slip in slips))
