"""Teaches the student the final pseudo labels."""

import timeit
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from orveil.adaptation import augmenting, coverage
from orveil.adaptation.coverage import Coverage
from orveil.adaptation.crowding import Crowds
from orveil.adaptation.examples import Example, Mix, in_memory
from orveil.adaptation.fitting import Loss
from orveil.core import boxes
from orveil.core.settings import SCANNED_VIDEO_AREA
from orveil.core.tables import HIGH_SCORE
from orveil.models import precision
from orveil.models.students import running
from orveil.models.students.student import Student
from orveil.search.known import Known

_WINDOW = (192, 192)
_SMALL_HEAD = 13.0  # px: what the smaller heads should measure in the student's input
_LEAST_AREA = 320 * 240
_ON_SOMEONE = 0.85  # of the windows
_MOST_ADDED = 4  # people
_SPARE_DETAIL = 1.4  # in area, for the windows that are enlarged
_LEAST_STEPS = 600  # with fewer, a student seldom passes its check


def seconds_needed(student: Student, batch: int) -> float:
    """Roughly, on this machine. A step costs twice what a look at its windows does."""
    blank = np.zeros((*_WINDOW, 3), np.uint8)
    look = min(timeit.repeat(lambda: student.glance(blank), number=1, repeat=3))
    return _LEAST_STEPS * 2 * batch * look


def input_area(examples: Sequence[Example]) -> float:
    """As small as the site's heads allow, since the student's cost grows with it."""
    sizes = {example.setting: example for example in examples}
    sides = {setting: np.prod(one.rgb().shape[:2]) ** 0.5 for setting, one in sizes.items()}
    shares = [boxes.sizes(e.labels.heads.sure).max(axis=1) / sides[e.setting] for e in examples]
    small = np.percentile(np.concatenate(shares), 10)
    return float(np.clip((_SMALL_HEAD / small) ** 2, _LEAST_AREA, SCANNED_VIDEO_AREA).round())


def loss_of(student: Student, mix: Mix, size: int, area: float) -> Loss:
    mix = Mix(in_memory(mix.own, _SPARE_DETAIL * area), mix.replay)
    crowds = Crowds(mix.own)

    def loss(rng: np.random.Generator) -> Tensor:
        samples = []
        for example in mix.draw(size, rng):
            rgb, labels = crowds.around(example, _MOST_ADDED, rng)
            scale = (area / np.prod(rgb.shape[:2])) ** 0.5 * rng.lognormal(0, 0.17)
            centre = rng.random(2) * rgb.shape[1::-1]
            someone = np.vstack([labels.bodies.sure, labels.heads.sure])
            if len(someone) and rng.random() < _ON_SOMEONE:
                centre = (
                    boxes.centres(rng.choice(someone)) + rng.normal(0, 0.2, 2) * _WINDOW / scale
                )
            centre = augmenting.within(centre, _WINDOW, scale, rgb)
            samples.append(augmenting.window(rgb, labels, centre, _WINDOW, scale, rng))
        with precision.quick(student.device):
            return student.loss(np.stack([rgb for rgb, _ in samples]), [own for _, own in samples])

    return loss


def judged(
    student: Student, held_back: Sequence[Example], area: float
) -> tuple[tuple[float, float], Coverage]:
    """The raw scores that count as high, and the heads that a run would then notice."""
    frames = [example.frame() for example in held_back]
    seen = [
        (running.glance(student.glance, f.rgb, area), e.labels)
        for f, e in zip(frames, held_back, strict=True)
    ]
    highs = (
        coverage.best_threshold((g.bodies, g.body_scores, labels.bodies) for g, labels in seen),
        coverage.best_threshold((g.heads, g.head_scores, labels.heads) for g, labels in seen),
    )
    parts = []
    for (glance, labels), frame in zip(seen, frames, strict=True):
        bodies, heads = running.as_tables(glance, frame, highs)
        found = Known.to_a_student(bodies, heads).accounted_for(labels.heads.sure).sum()
        other = Coverage.of(heads.box[heads.score >= HIGH_SCORE], labels.heads).other
        parts.append(Coverage(found, other, len(labels.heads.sure)))
    return highs, Coverage.summed(parts)
