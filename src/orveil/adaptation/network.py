"""Fine-tunes the built-in network's decoder on pseudo labels.

Its backbone stays as it is, so what that made of a picture can be kept and used again.
"""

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

from orveil.adaptation import augmenting
from orveil.adaptation.budget import Allowance
from orveil.adaptation.coverage import Coverage
from orveil.adaptation.detector import Source
from orveil.adaptation.examples import Example, Mix
from orveil.adaptation.fitting import Loss
from orveil.core import boxes, skeleton
from orveil.core.examples import PRESENT, Labels, Marks, unknown_points
from orveil.core.files import written_whole
from orveil.core.tables import COVERED_HEAD
from orveil.models import catalogue, precision
from orveil.models.builtin import readout, targets, views
from orveil.models.builtin.annotations import HEADS, KEYPOINTS, PEOPLE, Annotations, Objects
from orveil.models.builtin.detector import BuiltInDetector
from orveil.models.builtin.found import HEAD, PERSON
from orveil.models.builtin.fusion import fused
from orveil.models.builtin.network import BuiltInNetwork
from orveil.models.grids import PATCH
from orveil.models.tensors import finite, scaled

_WINDOW = (18 * PATCH, 18 * PATCH)
_HARD_SHARE = 0.5
_MOST_CACHED = 250  # batches
_DISTILLATION = 3.0  # the pull to the first answers, which keeps what the labels say nothing of
_PSEUDO = 0.5  # how exact a pseudo label's box is
_UNCHANGED = np.eye(2, 3)


@dataclass(frozen=True)
class Batch:
    pictures: Tensor
    features: Tensor
    labels: list[Labels]


class TunableNetwork:
    """Serves the detector's rounds as `Tunable` does. `cache`: a folder for features."""

    def __init__(self, path: Path, base: Path, device: torch.device, cache: Path | None) -> None:
        self._network, self._device = BuiltInNetwork.load(path, base, device), device
        self._network.backbone.requires_grad_(False)
        self.model, self._cache = self._network.decoder, cache
        self.model.project.requires_grad_(False)
        self._first = copy.deepcopy(self.model)
        self._detector = BuiltInDetector(self._maps)

    def __call__(self, source: Source) -> tuple[np.ndarray, np.ndarray]:
        """The people's boxes and raw scores."""
        people = self._detector([source[1]()])[0].only(PERSON)
        return people.box, people.score

    def loss(self, sources: list[Source], marks: list[Marks]) -> Tensor:
        """Of the bodies alone, in whole pictures."""
        parts = []
        for (_, read), bodies in zip(sources, marks, strict=True):
            rgb = read()
            [view] = views.of_level(rgb, views.usual_levels(*rgb.shape[1::-1])[0])
            labels = Labels(bodies, points=unknown_points(len(bodies.sure)))
            parts.append(self.loss_on(self._kept(view.picture[None], [labels]), view.matrix))
        return torch.stack(parts).mean()

    def loss_on(self, batch: Batch, matrix: np.ndarray = _UNCHANGED) -> Tensor:
        size = batch.pictures.shape[2], batch.pictures.shape[1]
        maps = [targets.targets(_annotations(labels), matrix, size) for labels in batch.labels]
        wanted = [torch.from_numpy(np.stack(m)).to(self._device) for m in zip(*maps, strict=True)]
        inputs = scaled(batch.pictures), batch.features.float()
        with precision.quick(self._device):
            outputs = self.model.decoded(*inputs)
            with torch.no_grad():
                first = self._first.decoded(*inputs)
        drift = sum(map(_drift, outputs, first, wanted))
        return targets.losses(outputs, wanted).sum() + _DISTILLATION * drift

    @torch.no_grad()
    def batch(self, pictures: np.ndarray, labels: list[Labels]) -> Batch:
        pixels = torch.from_numpy(pictures).to(self._device)
        with precision.quick(self._device):
            features = self.model.projected(self._network.backbone(pixels))
        return Batch(pixels, features.half(), labels)

    @torch.no_grad()
    def coverage(self, batch: Batch) -> Coverage:
        """Of the heads."""
        parts = []
        for labels, *maps in zip(batch.labels, *self._outputs(batch), strict=True):
            heads = fused(readout.read(*maps)).only(HEAD)
            covered = catalogue.NETWORK.on_common_scale(heads.score) >= COVERED_HEAD
            parts.append(Coverage.of(heads.box[covered], labels.heads))
        return Coverage.summed(parts)

    def save(self, path: Path) -> None:
        self._network.save(path)

    def _kept(self, pictures: np.ndarray, labels: list[Labels]) -> Batch:
        if not self._cache:
            return self.batch(pictures, labels)
        path = self._cache / f"{hashlib.sha256(pictures.tobytes()).hexdigest()[:20]}.safetensors"
        if not path.exists():
            self._cache.mkdir(exist_ok=True)
            with written_whole(path) as file:
                file.write(save({"features": self.batch(pictures, []).features.contiguous()}))
        features = load_file(path)["features"].to(self._device)
        return Batch(torch.from_numpy(pictures).to(self._device), features, labels)

    def _maps(self, pictures: np.ndarray) -> list[np.ndarray]:
        return self._outputs(self._kept(pictures, []))

    @torch.no_grad()
    def _outputs(self, batch: Batch) -> list[np.ndarray]:
        return list(map(finite, self.model.decoded(scaled(batch.pictures), batch.features.float())))


def _drift(output: Tensor, first: Tensor, wanted: Tensor) -> Tensor:
    """How far the outputs that have no label have moved, and most where something is found."""
    weight = (wanted[..., 1, :] == 0) * (first[..., :1].float().sigmoid() + 0.02)
    error = functional.smooth_l1_loss(output.float(), first.float(), reduction="none", beta=0.1)
    return (error * weight).sum(dim=-1).mean()


def _annotations(labels: Labels) -> Annotations:
    points = unknown_points(len(labels.heads.sure))
    points[:, skeleton.FACE] = labels.faces()
    heads = Objects.of(labels.heads.sure, _PSEUDO, points)
    people = Objects.of(labels.bodies.sure, _PSEUDO, labels.points)
    annotations = Annotations(heads, people).with_unknown(labels.heads.unknown, HEADS)
    # A point that is not sure may still be there, so only the sure ones are taught.
    annotations = annotations.with_unknown(Marks.unlabelled().unknown, KEYPOINTS)
    return annotations.with_unknown(labels.bodies.unknown, PEOPLE)


def suits(example: Example) -> bool:
    posed = (example.labels.points[..., 2] == PRESENT).any()
    return bool(len(example.labels.heads.sure) + len(example.hard) or posed)


def windows(
    examples: Sequence[Example], rng: np.random.Generator
) -> tuple[np.ndarray, list[Labels]]:
    """A varied window around someone in each."""
    samples = []
    for example in examples:
        rgb, places = example.rgb(), example.labels.heads.sure
        if len(example.hard) and (rng.random() < _HARD_SHARE or not len(places)):
            places = example.hard
        places = places if len(places) else example.labels.bodies.sure
        scale = views.usual_scale(*rgb.shape[1::-1]) * rng.lognormal(0, 0.2)
        centre = boxes.centres(rng.choice(places)) + rng.uniform(-0.4, 0.4, 2) * _WINDOW / scale
        centre = augmenting.within(centre, _WINDOW, scale, rgb)
        samples.append(augmenting.window(rgb, example.labels, centre, _WINDOW, scale, rng))
    return np.stack([rgb for rgb, _ in samples]), [labels for _, labels in samples]


def loss_of(network: TunableNetwork, mix: Mix, size: int, fresh: Allowance) -> Loss:
    """The backbone costs far more than the decoder. So after the `fresh` time, batches repeat."""
    cached: list[Batch] = []

    def loss(rng: np.random.Generator) -> Tensor:
        if fresh.left > 0 or not cached:
            cached.append(network.batch(*windows(mix.draw(size, rng), rng)))
            del cached[:-_MOST_CACHED]
        return network.loss_on(cached[-1 if fresh.left > 0 else rng.integers(len(cached))])

    return loss
