"""What the user should know of a survey: whose clock was off, who was moved, who stands alone."""

from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np

from orveil.core.records import Ties
from orveil.views.survey import Pair, Survey

_SAME_MOVE, _SHORT_GAP = 5.0, 1.0  # seconds
_NOTABLE_DRIFT = 0.1  # seconds
_MOST_JUMPS_NAMED = 4


class Wording(Protocol):
    """Video has seconds, and box files only frames."""

    def moment(self, seconds: float) -> str: ...

    def length(self, seconds: float) -> str: ...


def ties(survey: Survey, wording: Wording) -> list[Ties]:
    names = [view.name for view in survey.views]
    moves = _moves(survey)
    notices = [*_alone(survey, wording), *_late(survey, wording), *_slips(survey, wording)]
    for suspects, time in moves:
        who = " or ".join(names[camera] for camera in suspects)
        when = wording.moment(survey.views[suspects[0]].clock.own(time))
        notices.append(
            f"{who} seems to have been moved at {when}. What came after was learned anew."
            if _related_after(survey, suspects[0], time)
            else f"{who} seems to have been moved at {when}, or to have lost time there."
        )
    notices += _gaps(survey, wording)
    return [
        Ties(
            offset=round(view.offset, 3),
            slips=view.slips,
            partners=[names[sum(pair) - camera] for pair in survey.related if camera in pair],
            moved_at=[round(view.clock.own(time), 1) for who, time in moves if camera in who],
            notices=notices,
        )
        for camera, view in enumerate(survey.views)
    ]


def too_little(names: list[str]) -> str:
    return (
        f"Cross-view recovery is off for {', '.join(names)}: too little footage with people in "
        "two cameras at once."
    )


def _alone(survey: Survey, wording: Wording) -> Iterator[str]:
    related, tried = (
        {c for pair in pairs for c in pair} for pairs in (survey.related, survey.tried)
    )
    if untried := [view.name for c, view in enumerate(survey.views) if c not in tried]:
        yield too_little(untried)
    if unrelated := [survey.views[camera].name for camera in sorted(tried - related)]:
        yield (
            f"Cross-view recovery is off for {', '.join(unrelated)}: no steady relation to another "
            "camera was found. A camera may share no view, move all the time, see too little "
            f"motion, or be out of step by over {wording.length(survey.reach)}."
        )


def _late(survey: Survey, wording: Wording) -> Iterator[str]:
    for view, delay in zip(survey.views, survey.delays, strict=True):
        if delay:
            way = "earlier" if delay > 0 else "later"
            yield (
                f"{view.name} is out of step: it shows the same moment "
                f"{wording.length(abs(delay))} {way} than the others. This offset was allowed for."
            )


def _slips(survey: Survey, wording: Wording) -> Iterator[str]:
    for view, leader in zip(survey.views, survey.leaders, strict=True):
        if abs(drift := view.clock.drift) >= _NOTABLE_DRIFT:
            way = "behind" if drift > 0 else "ahead of"
            yield (
                f"The clock of {view.name} drifts: it ends {wording.length(round(abs(drift), 1))} "
                f"further {way} that of {survey.views[leader].name}. This was allowed for."
            )
        if jumps := view.clock.jumps:
            said = [f"{wording.length(round(n, 1))} at {wording.moment(at)}" for at, n in jumps]
            if rest := [lost for _, lost in jumps[_MOST_JUMPS_NAMED:]]:
                said[_MOST_JUMPS_NAMED:] = [f"and {wording.length(round(sum(rest), 1))} later on"]
            yield f"{view.name} seems to have lost {', '.join(said)}. This was allowed for."
        for span in view.unsure:
            yield _off(view.name, span, wording, "its clock could not be followed")


def _off(name: str, span: Iterable[float], wording: Wording, cause: str) -> str:
    during = " to ".join(map(wording.moment, span))
    return f"Cross-view recovery is off for {name} from {during}: {cause}."


def _moves(survey: Survey) -> list[tuple[list[int], float]]:
    """When, and which cameras it may have been: those most of whose pairs broke then."""
    edges = sorted((s.start, pair) for pair, parts in survey.related.items() for s in parts[1:])
    moves = []
    while edges:
        together = [edge for edge in edges if edge[0] <= edges[0][0] + _SAME_MOVE]
        edges = edges[len(together) :]
        broken = _pairs_per_camera({pair for _, pair in together}, survey)
        broken *= 2 * broken > _pairs_per_camera(survey.related, survey)
        if broken.any():
            suspects = np.flatnonzero(broken == broken.max()).tolist()
            moves.append((suspects, float(np.median([time for time, _ in together]))))
    return moves


def _pairs_per_camera(pairs: Iterable[Pair], survey: Survey) -> np.ndarray:
    return np.bincount(np.array(list(pairs), int).ravel(), minlength=len(survey.views))


def _related_after(survey: Survey, camera: int, time: float) -> bool:
    parts = [part for pair, own in survey.related.items() if camera in pair for part in own]
    return any(part.relation and part.start <= time + _SAME_MOVE < part.end for part in parts)


def _gaps(survey: Survey, wording: Wording) -> Iterator[str]:
    """The spans in which a camera that has partners is left with none."""
    for camera, view in enumerate(survey.views):
        parts = [s for pair, parts in survey.related.items() if camera in pair for s in parts]
        alone_from = min((part.start for part in parts), default=0.0)
        last = max((part.end for part in parts), default=0.0)
        for start, end in [*sorted((s.start, s.end) for s in parts if s.relation), (last, last)]:
            if start - alone_from > _SHORT_GAP:
                span = [view.clock.own(time) for time in (alone_from, start)]
                yield _off(view.name, span, wording, "no relation held")
            alone_from = max(alone_from, end)
