"""The chance that a face shows at a sign: a logistic model of all that is known of its place."""

import numpy as np

from orveil.core import boxes
from orveil.core.interpolation import equal_pairs
from orveil.core.tables import COVER_SCORE, HIGH_SCORE, Detections
from orveil.redaction.doubt_evidence import (
    BODY_SCALE,
    BODY_UNDER_HEAD,
    DoubtEvidence,
    around_heads,
    as_detections,
    centre_inside,
    intersection_areas,
    moving_share,
)
from orveil.redaction.doubt_signs import Signs, Source

# Log odds for each unit of a feature. `benchmarks.fit_doubts` prints this table.
COEFFICIENTS = {
    "constant": -2.4,
    "faint head": 1.3,
    "body lost its head": 1.4,
    "rejected body": 2.8,
    "head track breaks": 5.7,
    "body track breaks": 0.5,
    "head moves": 2.8,
    "trunk moves": 3.5,
    "on a covered person": -1.4,
    "like furniture": -1.7,
    "near the edge": -4.1,
    "tiny": -2.1,
    "patch": 1.5,
    "size of patch": 4.1,
    "patch at the edge": -1.6,
}
_MATCH_SCALE, _MATCH_IOA = 1.5, 0.3  # boxes are grown, and then this much of the smaller overlaps
MOTION_SCALE = 1.5  # boxes are grown, since only a moving head's edges change
_TRUNK = (-1.0, 0.0, 1.0, 4.0)  # in head sizes, from its centre
_EDGE_REACH = 1.5  # in head sizes
_TINY_SHARE = 0.03  # of the picture's mean side: most false heads are about this small
_STATIC_IOU, _STATIC_SECONDS = 0.5, 1.0
_UNKNOWN_MOTION = 0.25  # stands in for the features of motion where none was recorded


def miss_chances(features: dict[str, np.ndarray]) -> np.ndarray:
    odds = np.exp(sum(weight * features[name] for name, weight in COEFFICIENTS.items()))
    return np.asarray(odds / (1 + odds))


def describe_signs(evidence: DoubtEvidence, signs: dict[Source, Signs]) -> dict[str, np.ndarray]:
    """Returns features from 0 to 1, with a value for each of all the `signs` in turn."""
    rows = Signs.join(signs.values())
    source = np.repeat(np.array(list(signs), object), list(map(len, signs.values())))
    is_patch = source == Source.MOTION

    def peak(one: Source) -> np.ndarray:
        return _peak_at_place(rows, signs[one])

    def moving(box: np.ndarray) -> np.ndarray:
        if evidence.motion is None:
            return np.full(len(rows), _UNKNOWN_MOTION)
        return np.asarray(np.sqrt(moving_share(rows, box, evidence.residual_motion)))

    heads, picture = evidence.heads, np.array([evidence.width, evidence.height])
    centre, size = boxes.centres(rows.box), boxes.sizes(rows.box).max(axis=1).clip(1)
    to_edge = np.minimum(centre, picture - centre).min(axis=1)
    under_heads = as_detections(heads, around_heads(heads.box, BODY_UNDER_HEAD), 1.0)
    bodies = evidence.covered_bodies
    with_hands = as_detections(bodies, boxes.scale(bodies.box, BODY_SCALE), 1.0)
    of_heads = {
        "faint head": (peak(Source.FAINT_HEAD) / COVER_SCORE).clip(max=1),
        "body lost its head": peak(Source.HEAD_LOST) > 0,
        "rejected body": peak(Source.REJECTED_BODY),
        "head track breaks": peak(Source.HEAD_BREAK),
        "body track breaks": peak(Source.BODY_BREAK),
        "head moves": moving(boxes.scale(rows.box, MOTION_SCALE)),
        "trunk moves": moving(around_heads(rows.box, _TRUNK)),
        "on a covered person": centre_inside(rows, under_heads) | centre_inside(rows, with_hands),
        "like furniture": _is_static(rows, evidence.detections),
        "near the edge": (1 - to_edge / size / _EDGE_REACH).clip(0, 1),
        "tiny": (2 - size / (_TINY_SHARE * picture.prod() ** 0.5)).clip(0, 1),
    }
    of_patches = {
        "patch": np.ones(len(rows)),
        "size of patch": rows.score,
        "patch at the edge": np.hstack([rows.box[:, :2] < 1, rows.box[:, 2:] > picture - 1]).any(
            axis=1
        ),
    }
    return (
        {"constant": np.ones(len(rows))}
        | {name: np.where(is_patch, 0.0, values) for name, values in of_heads.items()}
        | {name: np.where(is_patch, values, 0.0) for name, values in of_patches.items()}
    )


def _is_static(rows: Detections, detections: Detections) -> np.ndarray:
    """Returns whether a weak detection is in each box's place at a clearly different time."""
    weak = detections[detections.score < HIGH_SCORE]
    apart = np.abs(rows.time[:, None] - weak.time) >= _STATIC_SECONDS
    return np.asarray((apart & (boxes.iou(rows.box, weak.box) >= _STATIC_IOU)).any(axis=1))


def _peak_at_place(rows: Detections, others: Detections) -> np.ndarray:
    """Returns the highest score among the `others` at each row's place, or 0."""
    i, j = equal_pairs(rows.frame, others.frame)
    a, b = boxes.scale(rows.box[i], _MATCH_SCALE), boxes.scale(others.box[j], _MATCH_SCALE)
    same = intersection_areas(a, b) >= _MATCH_IOA * np.minimum(boxes.areas(a), boxes.areas(b))
    peaks = np.zeros(len(rows))
    np.maximum.at(peaks, i[same], others.score[j[same]])
    return peaks
