"""The paper's two self-training baselines, on the pictures and the schedule that orveil gets."""

import copy
from collections.abc import Callable

import numpy as np
import torch

from orveil.adaptation import augmenting, fitting
from orveil.adaptation.detector import Source, Tunable
from orveil.adaptation.examples import Example
from orveil.adaptation.rounds import source
from orveil.core.examples import Marks
from orveil.core.tables import HIGH_SCORE
from orveil.models.catalogue import Model
from orveil.models.general import bodies_among

_TEACHER_MEMORY = 0.99


def by_threshold(detector: Tunable, example: Example, scale: Model) -> Marks:
    """All else is background."""
    found = bodies_among(example.frame(), *detector(source(example)), scale)
    return Marks(found.box[found.score >= HIGH_SCORE], found.box[:0])


def iter_score(
    detector: Tunable, examples: list[Example], scale: Model, batch: int
) -> tuple[fitting.Loss, Tunable]:
    """A round's loss, and the detector that comes of it. Its high scores are the labels."""
    marks = [by_threshold(detector, example, scale) for example in examples]

    def loss(rng: np.random.Generator) -> torch.Tensor:
        rows = rng.integers(len(examples), size=batch)
        return detector.loss([source(examples[n]) for n in rows], [marks[n] for n in rows])

    return loss, detector


def mean_teacher(
    detector: Tunable, examples: list[Example], scale: Model, batch: int
) -> tuple[fitting.Loss, Tunable]:
    """A running mean of the weights labels each clean picture, for a disturbed copy of it."""
    teacher = copy.deepcopy(detector)
    pairs = zip(teacher.model.parameters(), detector.model.parameters(), strict=True)
    moving = [(mean, now) for mean, now in pairs if now.requires_grad]

    def loss(rng: np.random.Generator) -> torch.Tensor:
        for mean, now in moving:
            mean.data.lerp_(now.data, 1 - _TEACHER_MEMORY)
        rows = rng.integers(len(examples), size=batch)
        marks = [by_threshold(teacher, examples[n], scale) for n in rows]
        return detector.loss([_disturbed(examples[n], int(n)) for n in rows], marks)

    return loss, teacher


def _disturbed(example: Example, seed: int) -> Source:
    """Always in the same way, so that its features are cached like the others'."""

    def rgb() -> np.ndarray:
        rng = np.random.default_rng(seed)
        picture = augmenting.recoloured(example.rgb(), rng)
        for corner in rng.random((3, 2)) * picture.shape[:2]:
            (y, x), (down, across) = corner.astype(int), np.array(picture.shape[:2]) // 8
            picture[y : y + down, x : x + across] = rng.integers(256, size=3)
        return picture

    return f"{example.path}, disturbed", rgb


METHODS: dict[str, Callable[..., tuple[fitting.Loss, Tunable]]] = {
    "iter-score": iter_score,
    "mean-teacher": mean_teacher,
}
