"""Builds each kind of network as a PyTorch module."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from orveil.models.adapters import hf_bodies
from orveil.models.arrays import Weights
from orveil.models.backbone import FEATURE_DIM, Backbone
from orveil.models.builtin.network import BuiltInNetwork
from orveil.models.classifier import Classifier
from orveil.models.legacy_decoders import HeadDecoder, KeypointDecoder
from orveil.models.preprocess import PATCH, SCOPE_SIDE
from orveil.models.runtime import calibration
from orveil.models.students.resnet import ResNetStudent
from orveil.models.torch_ops import normalize


@dataclass(frozen=True)
class ExportSpec:
    """A module, and what is needed to export it to ONNX."""

    module: nn.Module
    examples: list[tuple[np.ndarray, ...]]  # inputs; of two sizes if the module takes any size
    convolutions: str | None = None  # a pattern for the names of the nodes that may be int8
    matmuls: str | None = None  # the same for matrix products


class _Wrapper(nn.Module):
    def __init__(self, inner: nn.Module, run: Callable[..., tuple[Tensor, ...]]) -> None:
        super().__init__()
        self.inner, self._run = inner, run

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return self._run(self.inner, *inputs)


def _run_backbone(backbone: nn.Module, images: Tensor) -> tuple[Tensor, ...]:
    return (backbone(images),)


def _run_heads(decoder: nn.Module, features: Tensor) -> tuple[Tensor, ...]:
    logits, votes = decoder(features)
    return logits.sigmoid(), votes


def _run_keypoints(decoder: nn.Module, features: Tensor, box: Tensor) -> tuple[Tensor, ...]:
    return (decoder(features, box).softmax(dim=-1),)


def _run_student(student: nn.Module, images: Tensor) -> tuple[Tensor, ...]:
    return student(normalize(images))


def _run_all_classes(detector: Any, images: Tensor) -> tuple[Tensor, ...]:
    found, logits = detector.all_classes(images)
    return found, logits.softmax(dim=-1)


def _example_inputs(*sizes: tuple[int, int]) -> list[tuple[np.ndarray, ...]]:
    return [(calibration.draw_image(*size, seed=0)[None],) for size in sizes]


def build_module(weights: Weights, device: str) -> ExportSpec:
    path, target = weights.path, torch.device(device)
    rng = np.random.default_rng(0)
    features = [rng.standard_normal((1, *hw, FEATURE_DIM), np.float32) for hw in ((5, 4), (3, 7))]
    match weights.kind:
        case "network":
            # The sizes differ in their window counts, so a count frozen by the export would show.
            examples = _example_inputs((20 * PATCH, 5 * PATCH), (4 * PATCH, 39 * PATCH))
            network = BuiltInNetwork.load(path, weights.base, target)
            return ExportSpec(network, examples, matmuls="layers")
        case "features":
            examples = _example_inputs((4 * PATCH, 5 * PATCH), (7 * PATCH, 3 * PATCH))
            module = _Wrapper(Backbone(path, target), _run_backbone)
            return ExportSpec(module, examples, matmuls="layers")
        case "heads":
            module = _Wrapper(HeadDecoder.load(path, target), _run_heads)
            return ExportSpec(module, [(f,) for f in features])
        case "keypoints":
            box = np.array([[5, 6, 40, 36]], np.float32)
            module = _Wrapper(KeypointDecoder.load(path, target), _run_keypoints)
            return ExportSpec(module, [(f, box) for f in features])
        case "scope":
            return ExportSpec(Classifier.load(path, target), _example_inputs((SCOPE_SIDE,) * 2))
        case "student":
            module = _Wrapper(ResNetStudent.load(path, target), _run_student)
            examples = _example_inputs((96, 64), (64, 128))
            return ExportSpec(module, examples, r"/inner/(?!(bodies|heads)\.1)")
    from orveil.models.adapters.hf_detector import TransformersDetector  # slow to import

    detector: nn.Module = TransformersDetector(path, target)
    if weights.kind == "objects":
        detector = _Wrapper(detector, _run_all_classes)
    sizes = [fixed] if (fixed := hf_bodies.read_fixed_size(path)) else [(224, 160), (170, 250)]
    examples = _example_inputs(*sizes)
    return ExportSpec(detector, examples, r".*/(embedder|stages)", r"model/encoder/layers")
