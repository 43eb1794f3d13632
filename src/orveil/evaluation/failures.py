"""Classifies missed faces by the paper's five failure patterns and its oracle experiment.

The oracle gives each labelled face a predicted body box that covers its points, one face to a box.
A missed face that gets none was lost by detection, and any other by pose.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from orveil.core import boxes
from orveil.core.labels import Instance, stack_boxes
from orveil.core.records import Record
from orveil.evaluation.metrics import EvalFrame, EvalPart, EvalSettings, Measurement, part_box


class FailurePatterns(Record):
    missed_body: int = 0
    missed_keypoints: int = 0
    duplicated_keypoints: int = 0
    merged_bodies: int = 0
    inaccurate_keypoints: int = 0


class OracleScores(Record):
    """Shares of the labelled faces. `recall` is the share that has a body box."""

    recall: float
    missed_by_detection: float
    missed_by_pose: float


class FailureAnalysis(Record):
    patterns: FailurePatterns
    oracle: OracleScores


def analyse_failures(
    frames: Sequence[EvalFrame], faces: Measurement, part: EvalPart, settings: EvalSettings
) -> FailureAnalysis:
    """Classifies the misses in `faces`, at its threshold."""
    counts: Counter[str] = Counter()
    # Every threshold down to the next face's score gives the same result, so those bodies count.
    lower = faces.curve.thresholds[faces.curve.thresholds < (faces.scores.threshold or 0)]
    boxed, too_weak = 0, lower.max(initial=-np.inf)
    for frame, missed in zip(frames, faces.missed, strict=True):
        found = [body for body in frame.found if body.score > too_weak]
        true = [f for f in frame.true if not f.ignored and part_box(f, part, settings) is not None]
        is_missed = np.array([any(face is other for other in missed) for face in true], bool)
        contains = np.array([[_contains_face(body, face) for body in found] for face in true], bool)
        contains = contains.reshape(len(true), len(found))
        # Maximize the pairs first. A shared box then goes to the found face, then to the best IoU.
        fit = boxes.iou(stack_boxes(true), stack_boxes(found)) / (len(true) + 1)
        merit = contains * (len(true) + 1 + ~is_missed[:, None] + fit)
        pairs = zip(*linear_sum_assignment(merit, True), strict=True)
        assigned = {i: j for i, j in pairs if contains[i, j]}
        boxed += len(assigned)
        for row in np.flatnonzero(is_missed):
            if row in assigned:
                body = found[assigned[row]]
                counts[_classify_pose_error(body, true[row], true, part, settings)] += 1
            else:
                counts["merged_bodies" if contains[row].any() else "missed_body"] += 1
    patterns, labelled = FailurePatterns(**counts), faces.scores.labelled
    by_detection = patterns.missed_body + patterns.merged_bodies
    oracle = OracleScores(
        recall=boxed / labelled,
        missed_by_detection=by_detection / labelled,
        missed_by_pose=(counts.total() - by_detection) / labelled,
    )
    return FailureAnalysis(patterns=patterns, oracle=oracle)


def _contains_face(body: Instance, face: Instance) -> bool:
    assert face.face is not None
    return bool(boxes.contains(body.box, face.face[~np.isnan(face.face).any(axis=1)]).all())


def _classify_pose_error(
    body: Instance, face: Instance, true: list[Instance], part: EvalPart, settings: EvalSettings
) -> str:
    if (placed := part_box(body, part, settings)) is None:
        return "missed_keypoints"
    others = np.reshape([part_box(f, part, settings) for f in true if f is not face], (-1, 4))
    if (boxes.iou(placed[None], others) >= settings.face_iou).any():
        return "duplicated_keypoints"
    return "inaccurate_keypoints"
