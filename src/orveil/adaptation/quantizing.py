"""Makes the student's int8 copy. Drawn pictures cannot set its ranges: people would be clipped."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from orveil.adaptation.examples import Example
from orveil.core import boxes
from orveil.models.runtime import converting, sessions
from orveil.models.runtime.engine import UnconvertibleError, Weights
from orveil.models.students import peaks, running
from orveil.models.students.glance import Glance, Glancer
from orveil.models.students.student import Student
from orveil.site import stored
from orveil.views.sampling import spread

_PICTURES = 24
_SAME_BOX, _NEARLY = 0.5, 0.8  # IoU, and the share of a high score
_AGREEING = 0.97


def add_int8(
    site: Path, student: Student, record: stored.StudentRecord, taught: Sequence[Example],
    held_back: Sequence[Example],
) -> bool:  # fmt: skip
    """To the saved student, if on held-back pictures it still finds what the other is sure of."""
    inputs = [running.prepared(one.rgb(), record.area)[0] for one in _some(taught)]
    weights = Weights("student", site / stored.STUDENT, "")
    with TemporaryDirectory(dir=site) as scratch:
        try:
            path = converting.converted(weights, Path(scratch), inputs)
        except UnconvertibleError:
            return False
        copy = peaks.glancer(sessions.network(sessions.opened(str(path))))
        if holds := agreement(student.glance, copy, _some(held_back), record) >= _AGREEING:
            path.replace(site / stored.STUDENT_INT8)
        return holds


def _some(examples: Sequence[Example]) -> list[Example]:
    peopled = [one for one in examples if len(one.labels.heads.sure)]
    return [peopled[n] for n in spread(np.arange(len(peopled)), _PICTURES)]


def agreement(
    full: Glancer, copy: Glancer, examples: Sequence[Example], record: stored.StudentRecord
) -> float:
    """The share of sure bodies that the copy has too, or of sure heads if that is less."""
    kept: list[list[bool]] = [[], []]
    for example in examples:
        ours, theirs = (_kinds(running.glance(s, example.rgb(), record.area)) for s in (full, copy))
        for own, high, (box, score), (other, its) in zip(
            kept, record.highs, ours, theirs, strict=True
        ):
            overlap = boxes.iou(box[score >= high], other[its >= _NEARLY * high])
            own += list(overlap.max(axis=1, initial=0) >= _SAME_BOX)
    return min(sum(own) / max(len(own), 1) for own in kept)


def _kinds(seen: Glance) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(seen.bodies, seen.body_scores), (seen.heads, seen.head_scores)]
