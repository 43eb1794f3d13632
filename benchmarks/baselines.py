"""The paper's two self-training baselines, on the pictures and the schedule that orveil gets."""

import copy
from collections.abc import Callable

import numpy as np
import torch

from orveil.adaptation import trainer, training_data
from orveil.adaptation.detector_rounds import image_source
from orveil.adaptation.training_data import Example
from orveil.adaptation.tune_detector import ImageSource, TunableDetector
from orveil.core.labels import BoxLabels
from orveil.core.tables import HIGH_SCORE
from orveil.models.catalogue import ModelSpec
from orveil.models.general import filter_bodies

_TEACHER_MEMORY = 0.99


def by_threshold(detector: TunableDetector, example: Example, scale: ModelSpec) -> BoxLabels:
    """All else is background."""
    found = filter_bodies(example.frame(), *detector(image_source(example)), scale)
    return BoxLabels(found.box[found.score >= HIGH_SCORE], found.box[:0])


def iter_score(
    detector: TunableDetector, examples: list[Example], scale: ModelSpec, batch: int
) -> tuple[trainer.LossFn, TunableDetector]:
    """A round's loss, and the detector that comes of it. Its high scores are the labels."""
    marks = [by_threshold(detector, example, scale) for example in examples]

    def loss(rng: np.random.Generator) -> torch.Tensor:
        rows = rng.integers(len(examples), size=batch)
        return detector.loss([image_source(examples[n]) for n in rows], [marks[n] for n in rows])

    return loss, detector


def mean_teacher(
    detector: TunableDetector, examples: list[Example], scale: ModelSpec, batch: int
) -> tuple[trainer.LossFn, TunableDetector]:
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


def _disturbed(example: Example, seed: int) -> ImageSource:
    """Always in the same way, so that its features are cached like the others'."""

    def rgb() -> np.ndarray:
        rng = np.random.default_rng(seed)
        picture = training_data.jitter_colour(example.rgb(), rng)
        for corner in rng.random((3, 2)) * picture.shape[:2]:
            (y, x), (down, across) = corner.astype(int), np.array(picture.shape[:2]) // 8
            picture[y : y + down, x : x + across] = rng.integers(256, size=3)
        return picture

    return f"{example.path}, disturbed", rgb


METHODS: dict[str, Callable[..., tuple[trainer.LossFn, TunableDetector]]] = {
    "iter-score": iter_score,
    "mean-teacher": mean_teacher,
}
