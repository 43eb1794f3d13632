"""Why faces were missed: the paper's five failure patterns, and its oracle experiment.

The oracle gives each labelled face a predicted body box that covers its points, one face to a box.
A missed face that gets none was lost by detection, and any other by pose.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from orveil.core import boxes
from orveil.core.labels import Figure, stacked
from orveil.core.records import Record
from orveil.evaluation.metrics import Measured, Part, Picture, Rules, box_of


class Patterns(Record):
    missed_body: int = 0
    missed_keypoints: int = 0
    duplicated_keypoints: int = 0
    merged_bodies: int = 0
    inaccurate_keypoints: int = 0


class Oracle(Record):
    """Shares of the labelled faces. `recall`: those that have a body box."""

    recall: float
    missed_by_detection: float
    missed_by_pose: float


class Failures(Record):
    patterns: Patterns
    oracle: Oracle


def explain(pictures: Sequence[Picture], faces: Measured, part: Part, rules: Rules) -> Failures:
    """Of the misses in `faces`, at its threshold."""
    counts: Counter[str] = Counter()
    # Every threshold down to the next face's score gives the same result, so bodies up there count.
    lower = faces.curve.thresholds[faces.curve.thresholds < (faces.scores.threshold or 0)]
    boxed, too_weak = 0, lower.max(initial=-np.inf)
    for picture, missed in zip(pictures, faces.missed, strict=True):
        found = [figure for figure in picture.found if figure.score > too_weak]
        true = [f for f in picture.true if not f.ignored and box_of(f, part, rules) is not None]
        is_missed = np.array([any(face is other for other in missed) for face in true], bool)
        covers = np.array([[_covers(body, face) for body in found] for face in true], bool)
        covers = covers.reshape(len(true), len(found))
        # As many pairs as can be. Then a shared box is the found face's, and then the best fit's.
        fit = boxes.iou(stacked(true), stacked(found)) / (len(true) + 1)
        merit = covers * (len(true) + 1 + ~is_missed[:, None] + fit)
        own = {
            i: j for i, j in zip(*linear_sum_assignment(merit, True), strict=True) if covers[i, j]
        }
        boxed += len(own)
        for row in np.flatnonzero(is_missed):
            if row in own:
                counts[_pose_fault(found[own[row]], true[row], true, part, rules)] += 1
            else:
                counts["merged_bodies" if covers[row].any() else "missed_body"] += 1
    patterns, labelled = Patterns(**counts), faces.scores.labelled
    by_detection = patterns.missed_body + patterns.merged_bodies
    oracle = Oracle(
        recall=boxed / labelled,
        missed_by_detection=by_detection / labelled,
        missed_by_pose=(counts.total() - by_detection) / labelled,
    )
    return Failures(patterns=patterns, oracle=oracle)


def _covers(body: Figure, face: Figure) -> bool:
    assert face.face is not None
    return bool(boxes.holds(body.box, face.face[~np.isnan(face.face).any(axis=1)]).all())


def _pose_fault(body: Figure, face: Figure, true: list[Figure], part: Part, rules: Rules) -> str:
    if (placed := box_of(body, part, rules)) is None:
        return "missed_keypoints"
    others = np.reshape([box_of(f, part, rules) for f in true if f is not face], (-1, 4))
    if (boxes.iou(placed[None], others) >= rules.face_iou).any():
        return "duplicated_keypoints"
    return "inaccurate_keypoints"
