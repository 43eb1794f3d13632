"""Each kind of network as one PyTorch module, from bytes or features to chances."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from orveil.legacy.decoders import HeadDecoder, KeypointDecoder
from orveil.models import bodies
from orveil.models.backbone import WIDTH, Backbone
from orveil.models.builtin.network import BuiltInNetwork
from orveil.models.grids import PATCH
from orveil.models.runtime import calibration
from orveil.models.runtime.engine import Weights
from orveil.models.students.resnet import ResNetStudent
from orveil.models.tensors import scaled


@dataclass(frozen=True)
class Graph:
    """`examples`: inputs of two sizes, where any will do.

    `convolutions`, `products`: which nodes may be int8, by a pattern for their names.
    """

    module: nn.Module
    examples: list[tuple[np.ndarray, ...]]
    convolutions: str | None = None
    products: str | None = None


class _Around(nn.Module):
    def __init__(self, inner: nn.Module, run: Callable[..., tuple[Tensor, ...]]) -> None:
        super().__init__()
        self.inner, self._run = inner, run

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return self._run(self.inner, *inputs)


def _features(backbone: nn.Module, pictures: Tensor) -> tuple[Tensor, ...]:
    return (backbone(pictures),)


def _heads(decoder: nn.Module, features: Tensor) -> tuple[Tensor, ...]:
    logits, votes = decoder(features)
    return logits.sigmoid(), votes


def _keypoints(decoder: nn.Module, features: Tensor, box: Tensor) -> tuple[Tensor, ...]:
    return (decoder(features, box).softmax(dim=-1),)


def _student(student: nn.Module, pictures: Tensor) -> tuple[Tensor, ...]:
    return student(scaled(pictures))


def _pictures(*sizes: tuple[int, int]) -> list[tuple[np.ndarray, ...]]:
    return [(calibration.picture(*size, seed=0)[None],) for size in sizes]


def of(weights: Weights, device: str) -> Graph:
    path, place = weights.path, torch.device(device)
    rng = np.random.default_rng(0)
    features = [rng.standard_normal((1, *grid, WIDTH), np.float32) for grid in ((5, 4), (3, 7))]
    match weights.kind:
        case "network":
            # The second has other numbers of windows, so a frozen one would show.
            examples = _pictures((20 * PATCH, 5 * PATCH), (4 * PATCH, 39 * PATCH))
            return Graph(
                BuiltInNetwork.load(path, weights.base, place), examples, products="layers"
            )
        case "features":
            examples = _pictures((4 * PATCH, 5 * PATCH), (7 * PATCH, 3 * PATCH))
            return Graph(_Around(Backbone(path, place), _features), examples, products="layers")
        case "heads":
            return Graph(_Around(HeadDecoder.load(path, place), _heads), [(f,) for f in features])
        case "keypoints":
            box = np.array([[5, 6, 40, 36]], np.float32)
            module = _Around(KeypointDecoder.load(path, place), _keypoints)
            return Graph(module, [(f, box) for f in features])
        case "student":
            module = _Around(ResNetStudent.load(path, place), _student)
            return Graph(module, _pictures((96, 64), (64, 128)), r"/inner/(?!(bodies|heads)\.1)")
    from orveil.models.detector import TransformersDetector  # which is slow to import

    detector = TransformersDetector(path, place)
    sizes = [fixed] if (fixed := bodies.fixed_size(path)) else [(224, 160), (170, 250)]
    return Graph(detector, _pictures(*sizes), r".*/(embedder|stages)", r"model/encoder/layers")
