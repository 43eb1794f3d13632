"""Scores a model against the pseudo labels of the validation set."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from orveil.core import boxes
from orveil.core.labels import BoxLabels
from orveil.evaluation.metrics import MatchResult, match_boxes

_MATCH_IOU = 0.3
_MAX_EXTRA_INCREASE = 0.15  # of the reference: covering everything must not pass for covering more


@dataclass(frozen=True)
class Coverage:
    """Counts of the labels that were found, of the other predictions, and of all labels."""

    found: float
    other: float
    reference: float

    @staticmethod
    def total(parts: Iterable["Coverage"]) -> "Coverage":
        return Coverage(*np.sum([(0, 0, 0), *((p.found, p.other, p.reference) for p in parts)], 0))

    @staticmethod
    def measure(box: np.ndarray, labels: BoxLabels) -> "Coverage":
        result = _match_labels(box, np.ones(len(box)), labels)
        return Coverage(len(result.hits), len(result.false), len(labels.sure))

    @property
    def recall(self) -> float:
        return self.found / max(self.reference, 1)

    @property
    def extra(self) -> float:
        return self.other / max(self.reference, 1)

    def is_no_worse_than(self, earlier: "Coverage", enough: float = 1.0) -> bool:
        bar = np.clip(earlier.recall, 1e-9, enough)
        return bool(self.recall >= bar and self.extra <= earlier.extra + _MAX_EXTRA_INCREASE)


def _match_labels(box: np.ndarray, scores: np.ndarray, labels: BoxLabels) -> MatchResult:
    ignored = boxes.iou(box, labels.unknown) >= _MATCH_IOU
    return match_boxes(box, scores, labels.sure, _MATCH_IOU, ignored)


def find_best_threshold(frames: Iterable[tuple[np.ndarray, np.ndarray, BoxLabels]]) -> float:
    """Returns the raw score from which a box is more likely right than wrong."""
    results = [_match_labels(*frame) for frame in frames]
    hits = np.concatenate([result.hits for result in results])
    false = np.concatenate([result.false for result in results])
    thresholds = np.linspace(0.1, 0.6, 26)
    column = thresholds[:, None]
    gains = (hits >= column).sum(axis=1) - (false >= column).sum(axis=1)
    return float(thresholds[gains.argmax()])
