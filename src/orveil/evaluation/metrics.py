"""F3, precision, recall, hard recall and holistic recall, at the threshold with the best F3."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from pydantic import Field

from orveil.core import boxes
from orveil.core.labels import Figure, stacked
from orveil.core.records import Record
from orveil.evaluation.matching import outcome

_IN_A_CROWD = 0.5  # of a box


class Part(StrEnum):
    BODY = "body"
    FACE = "face"
    EYES = "eyes"


class Rules(Record):
    """The paper's. A face or the eyes are a square of `face_size` pixels on their points."""

    iou: float = Field(default=0.5, gt=0, le=1)
    face_iou: float = Field(default=0.3, gt=0, le=1)
    face_size: float = Field(default=40, gt=0)


@dataclass(frozen=True)
class Picture:
    """One camera at one `instant`, which is the same for all cameras."""

    instant: Hashable
    found: list[Figure]
    true: list[Figure]

    def __post_init__(self) -> None:
        # Ties in matching go to the first in line, which must not depend on a file's order.
        object.__setattr__(self, "found", sorted(self.found, key=_rank))
        object.__setattr__(self, "true", sorted(self.true, key=_rank))


def _rank(figure: Figure) -> tuple[object, ...]:
    face = b"" if figure.face is None else figure.face.tobytes()
    return figure.box.tolist(), figure.score, face, bool(figure.hard), figure.person or ""


class Scores(Record):
    """None where the labels cannot tell."""

    f3: float
    precision: float
    recall: float
    hard_recall: float | None
    holistic_recall: float | None
    threshold: float | None
    labelled: int


@dataclass(frozen=True)
class Curve:
    """By falling threshold."""

    thresholds: np.ndarray
    precision: np.ndarray
    recall: np.ndarray

    @property
    def f3(self) -> np.ndarray:
        return 10 * self.precision * self.recall / (9 * self.precision + self.recall).clip(1e-12)


@dataclass(frozen=True)
class Measured:
    """`missed`: for each picture, the labelled people not found at the best threshold."""

    scores: Scores
    curve: Curve
    missed: list[list[Figure]]


def box_of(figure: Figure, part: Part, rules: Rules) -> np.ndarray | None:
    """None for a face with no eye in view."""
    if part is Part.BODY:
        return figure.box
    if figure.face is None or np.isnan(figure.face[:2]).all():
        return None
    points = figure.face if part is Part.FACE else figure.face[:2]
    points = points[~np.isnan(points).any(axis=1)]
    return boxes.around(boxes.centres(boxes.bounds(points)), rules.face_size)


def measure(pictures: Sequence[Picture], part: Part, rules: Rules) -> Measured | None:
    """None if nothing of the kind is labelled."""
    wanted = [_having(picture.true, part, rules) for picture in pictures]
    labels = [
        (picture.instant, f)
        for picture, (figures, _) in zip(pictures, wanted, strict=True)
        for f in figures
    ]
    if not labels:
        return None
    outcomes = []
    for picture, (_, true) in zip(pictures, wanted, strict=True):
        figures, found = _having(picture.found, part, rules)
        scores = np.array([figure.score for figure in figures])
        least = rules.iou if part is Part.BODY else rules.face_iou
        outcomes.append(outcome(found, scores, true, least, _pardons(found, picture, part, rules)))
    hits = np.concatenate([o.hits for o in outcomes])
    curve = _curve(hits, np.concatenate([o.false for o in outcomes]), len(labels))
    best = int(curve.f3.round(12).argmax())  # of equals, the highest threshold
    threshold = float(curve.thresholds[best])
    is_found = np.concatenate([o.found_at for o in outcomes]) >= threshold
    hard = np.array([bool(figure.hard) for _, figure in labels])
    return Measured(
        Scores(
            f3=curve.f3[best],
            precision=curve.precision[best],
            recall=curve.recall[best],
            hard_recall=is_found[hard].mean() if hard.any() else None,
            holistic_recall=_holistic(labels, is_found),
            threshold=threshold if np.isfinite(threshold) else None,
            labelled=len(labels),
        ),
        curve,
        [
            [figure for figure, at in zip(figures, o.found_at, strict=True) if at < threshold]
            for (figures, _), o in zip(wanted, outcomes, strict=True)
        ],
    )


def _having(figures: list[Figure], part: Part, rules: Rules) -> tuple[list[Figure], np.ndarray]:
    """Those that show the part, and its boxes."""
    pairs = [
        (f, box) for f in figures if not f.ignored and (box := box_of(f, part, rules)) is not None
    ]
    return [figure for figure, _ in pairs], np.reshape([box for _, box in pairs], (-1, 4))


def _pardons(found: np.ndarray, picture: Picture, part: Part, rules: Rules) -> np.ndarray:
    """A body with no eye in view excuses one face on it. An ignored area excuses all within."""
    faceless = [f for f in picture.true if not f.ignored and box_of(f, part, rules) is None]
    on_body = boxes.holds(stacked(faceless), boxes.centres(found)[:, None])
    inside = boxes.share_inside(found, stacked(f for f in picture.true if f.ignored))
    in_crowd = (inside >= _IN_A_CROWD).any(axis=1)
    return np.hstack([np.diag(in_crowd)[:, in_crowd], on_body])


def _curve(hits: np.ndarray, false: np.ndarray, labelled: int) -> Curve:
    thresholds = np.unique(np.concatenate([hits, false]))[::-1]
    if not len(thresholds):
        return Curve(np.array([np.inf]), np.zeros(1), np.zeros(1))
    right, wrong = (len(s) - np.searchsorted(np.sort(s), thresholds) for s in (hits, false))
    return Curve(thresholds, right / (right + wrong), right / labelled)


def _holistic(labels: list[tuple[Hashable, Figure]], is_found: np.ndarray) -> float | None:
    """A person counts at an instant only if found in every camera that shows them."""
    if all(figure.person is None for _, figure in labels):
        return None
    everywhere: dict[Hashable, bool] = {}
    for place, ((instant, figure), found) in enumerate(zip(labels, is_found, strict=True)):
        key = place if figure.person is None else (instant, figure.person)
        everywhere[key] = everywhere.get(key, True) and bool(found)
    return sum(everywhere.values()) / len(everywhere)
