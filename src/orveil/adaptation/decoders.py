"""Self-training of the two built-in decoders, on variations of pictures that they know."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from orveil.adaptation import augmenting
from orveil.adaptation.budget import Allowance
from orveil.adaptation.coverage import Coverage
from orveil.adaptation.examples import Example, Mix
from orveil.adaptation.fitting import Loss
from orveil.core import boxes
from orveil.core.examples import PRESENT, Labels, Marks
from orveil.models import losses, precision, readout
from orveil.models.backbone import Backbone
from orveil.models.crops import Crop
from orveil.models.decoders import HeadDecoder, KeypointDecoder, cell_centres
from orveil.models.grids import PATCH
from orveil.models.heads import usual_scale
from orveil.models.tensors import finite

Batch = dict[str, Tensor]

_WINDOW = (18 * PATCH, 18 * PATCH)
_HARD_SHARE = 0.5
_LEAST_POINTS = 4
_MOST_CACHED = 250  # batches
_COVERED_FROM = 0.375  # `COVERED_HEAD`, as a raw score
_TRUSTED, _CLOSE = 0.6, 8.0  # a keypoint's score, and its error in the crop's pixels


@dataclass(frozen=True)
class Subject:
    """How one decoder is taught and judged."""

    suits: Callable[[Example], bool]
    batch: Callable[[Sequence[Example], np.random.Generator], tuple[np.ndarray, Batch]]
    loss: Callable[..., Tensor]
    coverage: Callable[..., Coverage]


def featured(backbone: Backbone, pictures: np.ndarray, targets: Batch) -> Batch:
    with precision.quick(backbone.device):
        features = backbone(pictures)
    return {k: v.to(features.device) for k, v in targets.items()} | {"features": features.half()}


def loss_of(
    subject: Subject,
    decoder: torch.nn.Module,
    backbone: Backbone,
    mix: Mix,
    size: int,
    fresh: Allowance,
) -> Loss:
    """The backbone costs far more than the decoder. So after the `fresh` time, batches repeat."""
    cached: list[Batch] = []

    def loss(rng: np.random.Generator) -> Tensor:
        if fresh.left > 0 or not cached:
            cached.append(featured(backbone, *subject.batch(mix.draw(size, rng), rng)))
            del cached[:-_MOST_CACHED]
        batch = cached[-1 if fresh.left > 0 else rng.integers(len(cached))]
        return subject.loss(decoder, batch | {"features": batch["features"].float()})

    return loss


def _stacked(samples: list[tuple[np.ndarray, dict[str, np.ndarray]]]) -> tuple[np.ndarray, Batch]:
    targets = {key: np.stack([own[key] for _, own in samples]) for key in samples[0][1]}
    return np.stack([rgb for rgb, _ in samples]), {
        k: torch.tensor(v).float() for k, v in targets.items()
    }


def _head_batch(examples: Sequence[Example], rng: np.random.Generator) -> tuple[np.ndarray, Batch]:
    samples = []
    for example in examples:
        rgb, heads = example.rgb(), example.labels.heads.sure
        if len(example.hard) and (rng.random() < _HARD_SHARE or not len(heads)):
            heads = example.hard
        scale = usual_scale(*rgb.shape[1::-1]) * rng.lognormal(0, 0.2)
        centre = boxes.centres(rng.choice(heads)) + rng.uniform(-0.4, 0.4, 2) * _WINDOW / scale
        centre = augmenting.within(centre, _WINDOW, scale, rgb)
        cut, labels = augmenting.window(rgb, example.labels, centre, _WINDOW, scale, rng)
        samples.append((cut, _head_maps(labels.heads)))
    return _stacked(samples)


def _head_maps(heads: Marks) -> dict[str, np.ndarray]:
    grid = [round(side / HeadDecoder.STRIDE) for side in _WINDOW]
    cells = cell_centres(grid[1], grid[0], HeadDecoder.STRIDE, torch.device("cpu")).numpy()
    share, weight, target = np.zeros(grid), np.zeros(grid), np.zeros((*grid, 4))
    for box in heads.sure:
        radius = (boxes.sizes(box) / 2).clip(1)
        depth = (1 - np.linalg.norm((cells - boxes.centres(box)) / radius, axis=-1)) * radius.min()
        part = (depth / HeadDecoder.STRIDE + 0.5).clip(0, 1)
        part /= part.max() + 1e-9
        mine = part > share
        share[mine], target[mine], weight[mine] = part[mine], box, 1 / (part.sum() + 1e-9)
    doubtful = boxes.holds(heads.unknown, cells[:, :, None]).any(axis=-1)
    trust = np.where(doubtful, losses.IGNORED, losses.SURE)
    return {"share": share, "target": target, "weight": weight, "trust": trust}


@torch.no_grad()
def _head_coverage(decoder: HeadDecoder, batch: Batch) -> Coverage:
    """By cells: a head counts by the share of it that is marked."""
    marked = decoder(batch["features"].float())[0].sigmoid() >= _COVERED_FROM
    worth, inner = batch["share"] * batch["weight"], batch["share"] > 0.75
    heads = float(worth.sum())
    found = float((worth * inner * marked).sum() / (worth * inner).sum().clamp(min=1e-9))
    false = marked & (batch["share"] == 0) & (batch["trust"] == losses.SURE)
    return Coverage(
        found * heads, float(false.sum() / batch["share"].sum().clamp(min=1)) * heads, heads
    )


def _posed(labels: Labels) -> np.ndarray:
    return np.flatnonzero((labels.points[..., 2] == PRESENT).sum(axis=1) >= _LEAST_POINTS)


def _pose_batch(examples: Sequence[Example], rng: np.random.Generator) -> tuple[np.ndarray, Batch]:
    samples, shape = [], None
    for example in examples:
        row = rng.choice(_posed(example.labels))
        box = example.labels.bodies.sure[[row]]
        shape = shape or Crop.of(box[0]).shape
        scale = (np.array(shape) / boxes.sizes(box[0]).clip(2)).min() / rng.uniform(1.15, 1.5)
        centre = boxes.centres(box[0]) + rng.uniform(-0.06, 0.06, 2) * boxes.sizes(box[0])
        one = replace(Labels(), bodies=Marks(box, box[:0]), points=example.labels.points[[row]])
        cut, labels = augmenting.window(example.rgb(), one, centre, shape, scale, rng, turn=12)
        if len(labels.points):
            samples.append((cut, {"body": labels.bodies.sure[0], "points": labels.points[0]}))
    return _stacked(samples)


@torch.no_grad()
def _pose_coverage(decoder: KeypointDecoder, batch: Batch) -> Coverage:
    """Of the known points, those that are trusted and close; and the trusted ones that are not."""
    chances = finite(decoder(batch["features"].float(), batch["body"]).softmax(dim=-1))
    size = [side * PATCH for side in batch["features"].shape[2:0:-1]]
    found = np.stack([readout.keypoints_in(readout.keypoint_maps(c, *size)) for c in chances])
    true = finite(batch["points"])
    known, close = (
        true[..., 2] == PRESENT,
        np.linalg.norm((found - true)[..., :2], axis=-1) <= _CLOSE,
    )
    trusted = known & (found[..., 2] >= _TRUSTED)
    return Coverage((trusted & close).sum(), (trusted & ~close).sum(), known.sum())


HEADS = Subject(
    lambda e: len(e.labels.heads.sure) + len(e.hard) > 0, _head_batch, losses.heads, _head_coverage
)
POSE = Subject(lambda e: len(_posed(e.labels)) > 0, _pose_batch, losses.keypoints, _pose_coverage)
