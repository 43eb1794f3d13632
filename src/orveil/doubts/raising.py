"""From evidence to doubts: short ones where a face may show, and few long ones for the rest."""

from orveil.core.doubts import Doubt
from orveil.core.tables import Frames
from orveil.doubts.evidence import Evidence
from orveil.doubts.signs import SLIGHT, signs
from orveil.doubts.spans import Rules, Spans

_RULES = {
    "open": Rules(pause=0.3, longest=2.0, least=0.06),
    "carried": Rules(pause=0.3, longest=20.0, least=0.3 * SLIGHT),
    "guessed": Rules(pause=2.0, longest=20.0, least=0.0),
    "covered": Rules(pause=0.5, longest=20.0, least=2 * SLIGHT),
    "still": Rules(pause=120.0, longest=600.0, least=2 * SLIGHT),
}


class Raising:
    """Takes one camera's evidence in order of time."""

    def __init__(self) -> None:
        self._spans = {sort: Spans(rules) for sort, rules in _RULES.items()}

    def add(self, seen: Evidence, frames: Frames) -> None:
        for sort, own in signs(seen).items():
            self._spans[sort].add(own, frames, seen.now)

    def finish(self) -> list[Doubt]:
        return [doubt for spans in self._spans.values() for doubt in spans.finish()]
