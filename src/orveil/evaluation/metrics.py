"""Matches predictions to labels, and computes F3, precision and the paper's three recalls."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from pydantic import Field

from orveil.core import boxes
from orveil.core.labels import Instance, stack_boxes
from orveil.core.records import Record

_CROWD_IOA = 0.5  # of a prediction, inside an ignored area


@dataclass(frozen=True)
class MatchResult:
    """One frame's matches. `hits` and `false` are the scores of right and wrong predictions.

    `found_at` has, for each true box, the highest threshold at which it is found, or -inf.
    """

    found_at: np.ndarray
    hits: np.ndarray
    false: np.ndarray


def match_boxes(
    found: np.ndarray, scores: np.ndarray, true: np.ndarray, min_iou: float, ignorable: np.ndarray
) -> MatchResult:
    """Matches predictions to true boxes, so that the matching is maximal at every threshold.

    Predictions enter by falling score and may push an earlier one to its next best box, which
    greedy matching fails to do in a crowd. `ignorable`, (found, k), says which of k ignore slots
    could absorb each unmatched prediction. A slot absorbs only one.
    """
    overlap = boxes.iou(found, true)
    candidates = [[t for t in np.argsort(-r, kind="stable") if r[t] >= min_iou] for r in overlap]
    ignore_slots = [np.flatnonzero(row).tolist() for row in ignorable]
    owner: dict[int, int] = {}
    ignored: dict[int, int] = {}
    found_at, hits, false = np.full(len(true), -np.inf), [], []
    for row in np.lexsort((-overlap.max(axis=1, initial=0), -scores)).tolist():
        if (taken := _augment_matching(row, candidates, owner)) is not None:
            found_at[taken] = scores[row]
            hits.append(scores[row])
        elif _augment_matching(row, ignore_slots, ignored) is None:
            false.append(scores[row])
    return MatchResult(found_at, np.array(hits), np.array(false))


def _augment_matching(row: int, candidates: list[list[int]], owner: dict[int, int]) -> int | None:
    """Matches `row` along the shortest augmenting path, and returns the column that was free."""
    queue = [row]
    reached_by: dict[int, int] = {}
    vacated: dict[int, int] = {}
    for mover in queue:
        for column in candidates[mover]:
            if column in reached_by:
                continue
            reached_by[column] = mover
            if column not in owner:
                step: int | None = column
                while step is not None:
                    owner[step] = reached_by[step]
                    step = vacated.get(reached_by[step])
                return column
            vacated[owner[column]] = column
            queue.append(owner[column])
    return None


class EvalPart(StrEnum):
    BODY = "body"
    FACE = "face"
    EYES = "eyes"


class EvalSettings(Record):
    """The paper's settings. A face or the eyes are a `face_size` pixel square on their points."""

    iou: float = Field(default=0.5, gt=0, le=1)
    face_iou: float = Field(default=0.3, gt=0, le=1)
    face_size: float = Field(default=40, gt=0)


@dataclass(frozen=True)
class EvalFrame:
    """One camera's predictions and labels at an `instant`, which all cameras share."""

    instant: Hashable
    found: list[Instance]
    true: list[Instance]

    def __post_init__(self) -> None:
        # Ties in matching go to the first in line, which must not depend on a file's order.
        object.__setattr__(self, "found", sorted(self.found, key=_sort_key))
        object.__setattr__(self, "true", sorted(self.true, key=_sort_key))


def _sort_key(instance: Instance) -> tuple[object, ...]:
    face = b"" if instance.face is None else instance.face.tobytes()
    return instance.box.tolist(), instance.score, face, bool(instance.hard), instance.person or ""


class EvalScores(Record):
    """The scores at the threshold with the best F3. One that the labels cannot give is None."""

    f3: float
    precision: float
    recall: float
    hard_recall: float | None
    holistic_recall: float | None
    threshold: float | None
    labelled: int


@dataclass(frozen=True)
class PrCurve:
    """A precision-recall curve, in order of falling threshold."""

    thresholds: np.ndarray
    precision: np.ndarray
    recall: np.ndarray

    @property
    def f3(self) -> np.ndarray:
        return 10 * self.precision * self.recall / (9 * self.precision + self.recall).clip(1e-12)


@dataclass(frozen=True)
class Measurement:
    """One part's results. `missed` has each frame's people not found at the best threshold."""

    scores: EvalScores
    curve: PrCurve
    missed: list[list[Instance]]


def part_box(instance: Instance, part: EvalPart, settings: EvalSettings) -> np.ndarray | None:
    """Returns the box of the body, face or eyes, or None for a face with no eye in view."""
    if part is EvalPart.BODY:
        return instance.box
    if instance.face is None or np.isnan(instance.face[:2]).all():
        return None
    points = instance.face if part is EvalPart.FACE else instance.face[:2]
    points = points[~np.isnan(points).any(axis=1)]
    return boxes.from_centres(boxes.centres(boxes.bounds(points)), settings.face_size)


def measure(
    frames: Sequence[EvalFrame], part: EvalPart, settings: EvalSettings
) -> Measurement | None:
    """Scores one part over all frames. Returns None if the part is never labelled."""
    wanted = [_select_with_part(frame.true, part, settings) for frame in frames]
    pairs = list(zip(frames, wanted, strict=True))
    labels = [(frame.instant, label) for frame, (instances, _) in pairs for label in instances]
    if not labels:
        return None
    matches = []
    for frame, (_, true) in pairs:
        instances, found = _select_with_part(frame.found, part, settings)
        scores = np.array([instance.score for instance in instances])
        min_iou = settings.iou if part is EvalPart.BODY else settings.face_iou
        ignorable = _ignore_matrix(found, frame, part, settings)
        matches.append(match_boxes(found, scores, true, min_iou, ignorable))
    hits = np.concatenate([m.hits for m in matches])
    curve = _pr_curve(hits, np.concatenate([m.false for m in matches]), len(labels))
    best = int(curve.f3.round(12).argmax())  # of equals, the highest threshold
    threshold = float(curve.thresholds[best])
    is_found = np.concatenate([m.found_at for m in matches]) >= threshold
    hard = np.array([bool(instance.hard) for _, instance in labels])
    summary = EvalScores(
        f3=curve.f3[best],
        precision=curve.precision[best],
        recall=curve.recall[best],
        hard_recall=is_found[hard].mean() if hard.any() else None,
        holistic_recall=_holistic_recall(labels, is_found),
        threshold=threshold if np.isfinite(threshold) else None,
        labelled=len(labels),
    )
    missed = [
        [label for label, at in zip(instances, match.found_at, strict=True) if at < threshold]
        for (instances, _), match in zip(wanted, matches, strict=True)
    ]
    return Measurement(summary, curve, missed)


def _select_with_part(
    instances: list[Instance], part: EvalPart, settings: EvalSettings
) -> tuple[list[Instance], np.ndarray]:
    """Returns the instances that show the part, and its box in each."""
    kept = (instance for instance in instances if not instance.ignored)
    pairs = [(one, box) for one in kept if (box := part_box(one, part, settings)) is not None]
    return [instance for instance, _ in pairs], np.reshape([box for _, box in pairs], (-1, 4))


def _ignore_matrix(
    found: np.ndarray, frame: EvalFrame, part: EvalPart, settings: EvalSettings
) -> np.ndarray:
    """Returns ignore slots: a body with no eye in view takes one face, an ignored area all."""
    faceless = [f for f in frame.true if not f.ignored and part_box(f, part, settings) is None]
    on_body = boxes.contains(stack_boxes(faceless), boxes.centres(found)[:, None])
    inside = boxes.ioa(found, stack_boxes(f for f in frame.true if f.ignored))
    in_crowd = (inside >= _CROWD_IOA).any(axis=1)
    return np.hstack([np.diag(in_crowd)[:, in_crowd], on_body])


def _pr_curve(hits: np.ndarray, false: np.ndarray, labelled: int) -> PrCurve:
    thresholds = np.unique(np.concatenate([hits, false]))[::-1]
    if not len(thresholds):
        return PrCurve(np.array([np.inf]), np.zeros(1), np.zeros(1))
    right, wrong = (len(s) - np.searchsorted(np.sort(s), thresholds) for s in (hits, false))
    return PrCurve(thresholds, right / (right + wrong), right / labelled)


def _holistic_recall(labels: list[tuple[Hashable, Instance]], is_found: np.ndarray) -> float | None:
    """Returns the recall of people who count only if found in every camera that shows them."""
    if all(instance.person is None for _, instance in labels):
        return None
    everywhere: dict[Hashable, bool] = {}
    for index, ((instant, instance), found) in enumerate(zip(labels, is_found, strict=True)):
        key = index if instance.person is None else (instant, instance.person)
        everywhere[key] = everywhere.get(key, True) and bool(found)
    return sum(everywhere.values()) / len(everywhere)
