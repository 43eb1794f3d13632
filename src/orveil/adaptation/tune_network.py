"""Fine-tunes the built-in network's decoder, caching the features of its frozen backbone."""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor
from torch.nn import functional

from orveil.adaptation import training_data
from orveil.adaptation.schedules import TimeLimit
from orveil.adaptation.trainer import LossFn
from orveil.adaptation.training_data import Example, ReplaySampler
from orveil.adaptation.tune_detector import ImageSource
from orveil.adaptation.validation import Coverage
from orveil.core import boxes, skeleton
from orveil.core.files import atomic_write
from orveil.core.labels import PRESENT, BoxLabels, TrainingLabels, unknown_points
from orveil.core.tables import COVER_SCORE
from orveil.models import catalogue, torch_ops
from orveil.models.builtin import multiscale, postprocess, targets
from orveil.models.builtin.annotations import HEADS, KEYPOINTS, PEOPLE, Annotations, ObjectLabels
from orveil.models.builtin.multiscale import BuiltInDetector
from orveil.models.builtin.network import BuiltInNetwork
from orveil.models.builtin.postprocess import HEAD, PERSON, fuse_detections
from orveil.models.preprocess import PATCH
from orveil.models.torch_ops import normalize, to_numpy

_CROP_SIZE = (18 * PATCH, 18 * PATCH)
_HARD_SHARE = 0.5
_MAX_CACHED_BATCHES = 250
_DISTILLATION_WEIGHT = 3.0  # the pull to the initial outputs, which keeps what has no labels
_PSEUDO_BOX_WEIGHT = 0.5  # a pseudo label's box is not exact
_IDENTITY = np.eye(2, 3)


@dataclass(frozen=True)
class FeatureBatch:
    pictures: Tensor
    features: Tensor
    labels: list[TrainingLabels]


class TunableNetwork:
    """The trainable network, usable as a `TunableDetector`. `cache` is a folder for features."""

    def __init__(self, path: Path, base: Path, device: torch.device, cache: Path | None) -> None:
        self._network, self._device = BuiltInNetwork.load(path, base, device), device
        self._network.backbone.requires_grad_(False)
        self.model, self._cache = self._network.decoder, cache
        self.model.project.requires_grad_(False)
        self._initial = copy.deepcopy(self.model)
        self._detector = BuiltInDetector(self._maps)

    def __call__(self, source: ImageSource) -> tuple[np.ndarray, np.ndarray]:
        """Returns the people's boxes and raw scores."""
        people = self._detector([source[1]()])[0].of_kind(PERSON)
        return people.box, people.score

    def loss(self, sources: list[ImageSource], body_labels: list[BoxLabels]) -> Tensor:
        """Returns the loss of the bodies alone, on whole images."""
        parts = []
        for (_, read), bodies in zip(sources, body_labels, strict=True):
            rgb = read()
            [level] = multiscale.level_inputs(rgb, multiscale.default_levels(*rgb.shape[1::-1])[0])
            labels = TrainingLabels(bodies, points=unknown_points(len(bodies.sure)))
            batch = self._cached_batch(level.picture[None], [labels])
            parts.append(self.batch_loss(batch, level.matrix))
        return torch.stack(parts).mean()

    def batch_loss(self, batch: FeatureBatch, matrix: np.ndarray = _IDENTITY) -> Tensor:
        size = batch.pictures.shape[2], batch.pictures.shape[1]
        maps = [targets.build_targets(_to_annotations(one), matrix, size) for one in batch.labels]
        target = [torch.from_numpy(np.stack(m)).to(self._device) for m in zip(*maps, strict=True)]
        inputs = normalize(batch.pictures), batch.features.float()
        with torch_ops.autocast(self._device):
            outputs = self.model.decode(*inputs)
            with torch.no_grad():
                initial = self._initial.decode(*inputs)
        drift = sum(map(_distillation_loss, outputs, initial, target))
        return targets.compute_losses(outputs, target).sum() + _DISTILLATION_WEIGHT * drift

    @torch.no_grad()
    def make_batch(self, pictures: np.ndarray, labels: list[TrainingLabels]) -> FeatureBatch:
        pixels = torch.from_numpy(pictures).to(self._device)
        with torch_ops.autocast(self._device):
            features = self.model.project_features(self._network.backbone(pixels))
        return FeatureBatch(pixels, features.half(), labels)

    @torch.no_grad()
    def validate(self, batch: FeatureBatch) -> Coverage:
        """Measures the coverage of the batch's heads."""
        parts = []
        for labels, *maps in zip(batch.labels, *self._outputs(batch), strict=True):
            heads = fuse_detections(postprocess.decode_maps(*maps)).of_kind(HEAD)
            covered = catalogue.NETWORK.calibrate_scores(heads.score) >= COVER_SCORE
            parts.append(Coverage.measure(heads.box[covered], labels.heads))
        return Coverage.total(parts)

    def save(self, path: Path) -> None:
        self._network.save(path)

    def _cached_batch(self, pictures: np.ndarray, labels: list[TrainingLabels]) -> FeatureBatch:
        if not self._cache:
            return self.make_batch(pictures, labels)
        path = self._cache / f"{hashlib.sha256(pictures.tobytes()).hexdigest()[:20]}.safetensors"
        if not path.exists():
            self._cache.mkdir(exist_ok=True)
            with atomic_write(path) as file:
                file.write(save({"features": self.make_batch(pictures, []).features.contiguous()}))
        features = load_file(path)["features"].to(self._device)
        return FeatureBatch(torch.from_numpy(pictures).to(self._device), features, labels)

    def _maps(self, pictures: np.ndarray) -> list[np.ndarray]:
        return self._outputs(self._cached_batch(pictures, []))

    @torch.no_grad()
    def _outputs(self, batch: FeatureBatch) -> list[np.ndarray]:
        outputs = self.model.decode(normalize(batch.pictures), batch.features.float())
        return list(map(to_numpy, outputs))


def _distillation_loss(output: Tensor, initial: Tensor, target: Tensor) -> Tensor:
    """Measures how far the unlabelled outputs have moved, weighted towards detections."""
    weight = (target[..., 1, :] == 0) * (initial[..., :1].float().sigmoid() + 0.02)
    error = functional.smooth_l1_loss(output.float(), initial.float(), reduction="none", beta=0.1)
    return (error * weight).sum(dim=-1).mean()


def _to_annotations(labels: TrainingLabels) -> Annotations:
    points = unknown_points(len(labels.heads.sure))
    points[:, skeleton.FACE] = labels.faces()
    heads = ObjectLabels.from_boxes(labels.heads.sure, _PSEUDO_BOX_WEIGHT, points)
    people = ObjectLabels.from_boxes(labels.bodies.sure, _PSEUDO_BOX_WEIGHT, labels.points)
    annotations = Annotations(heads, people).with_unknown(labels.heads.unknown, HEADS)
    # An unsure keypoint may still be there, so only the sure ones are trained.
    annotations = annotations.with_unknown(BoxLabels.unlabelled().unknown, KEYPOINTS)
    return annotations.with_unknown(labels.bodies.unknown, PEOPLE)


def has_targets(example: Example) -> bool:
    posed = (example.labels.points[..., 2] == PRESENT).any()
    return bool(len(example.labels.heads.sure) + len(example.hard) or posed)


def sample_crops(
    examples: Sequence[Example], rng: np.random.Generator
) -> tuple[np.ndarray, list[TrainingLabels]]:
    """Returns an augmented crop around a person in each example, and the crops' labels."""
    crops = []
    for example in examples:
        rgb, anchors = example.rgb(), example.labels.heads.sure
        if len(example.hard) and (rng.random() < _HARD_SHARE or not len(anchors)):
            anchors = example.hard
        anchors = anchors if len(anchors) else example.labels.bodies.sure
        scale = multiscale.default_scale(*rgb.shape[1::-1]) * rng.lognormal(0, 0.2)
        centre = boxes.centres(rng.choice(anchors)) + rng.uniform(-0.4, 0.4, 2) * _CROP_SIZE / scale
        centre = training_data.clamp_centre(centre, _CROP_SIZE, scale, rgb)
        crops.append(training_data.random_crop(rgb, example.labels, centre, _CROP_SIZE, scale, rng))
    return np.stack([rgb for rgb, _ in crops]), [labels for _, labels in crops]


def make_loss(
    network: TunableNetwork, sampler: ReplaySampler, size: int, fresh: TimeLimit
) -> LossFn:
    """Builds the loss. Batches repeat after the `fresh` time, since the backbone costs most."""
    cached: list[FeatureBatch] = []

    def loss(rng: np.random.Generator) -> Tensor:
        if fresh.remaining > 0 or not cached:
            cached.append(network.make_batch(*sample_crops(sampler.sample(size, rng), rng)))
            del cached[:-_MAX_CACHED_BATCHES]
        return network.batch_loss(cached[-1 if fresh.remaining > 0 else rng.integers(len(cached))])

    return loss
