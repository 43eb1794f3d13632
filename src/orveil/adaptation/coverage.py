"""How a model is judged with no labels: against pseudo labels of footage that it was not taught."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from orveil.core import boxes
from orveil.core.examples import Marks
from orveil.evaluation.matching import Outcome, outcome

_SAME = 0.3  # IoU
_MORE_EXTRA = 0.15  # of the reference: covering everything must not pass for covering more


@dataclass(frozen=True)
class Coverage:
    """Counts: of the reference that was found, of other boxes, and of the whole reference."""

    found: float
    other: float
    reference: float

    @staticmethod
    def summed(parts: Iterable["Coverage"]) -> "Coverage":
        return Coverage(*np.sum([(0, 0, 0), *((p.found, p.other, p.reference) for p in parts)], 0))

    @staticmethod
    def of(box: np.ndarray, marks: Marks) -> "Coverage":
        result = _matched(box, np.ones(len(box)), marks)
        return Coverage(len(result.hits), len(result.false), len(marks.sure))

    @property
    def covered(self) -> float:
        return self.found / max(self.reference, 1)

    @property
    def extra(self) -> float:
        return self.other / max(self.reference, 1)

    def replaces(self, earlier: "Coverage", enough: float = 1.0) -> bool:
        bar = np.clip(earlier.covered, 1e-9, enough)
        return bool(self.covered >= bar and self.extra <= earlier.extra + _MORE_EXTRA)


def _matched(box: np.ndarray, scores: np.ndarray, marks: Marks) -> Outcome:
    return outcome(box, scores, marks.sure, _SAME, boxes.iou(box, marks.unknown) >= _SAME)


def best_threshold(pictures: Iterable[tuple[np.ndarray, np.ndarray, Marks]]) -> float:
    """The raw score from which a box is more likely right than wrong."""
    results = [_matched(*picture) for picture in pictures]
    hits, false = (
        np.concatenate([getattr(r, kind) for r in results]) for kind in ("hits", "false")
    )
    choices = np.linspace(0.1, 0.6, 26)
    gains = (hits >= choices[:, None]).sum(axis=1) - (false >= choices[:, None]).sum(axis=1)
    return float(choices[gains.argmax()])
