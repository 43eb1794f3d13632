"""The default student: ResNet-18 to its third stage, and maps of centres on top."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from orveil.core.examples import Labels
from orveil.models.students import centres, peaks
from orveil.models.students.glance import Glance
from orveil.models.students.student import Student
from orveil.models.tensors import finite, normalized

_WEIGHTS = "model.safetensors"


class _Block(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.conv1 = nn.Conv2d(before, after, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(after, after, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(after), nn.BatchNorm2d(after)
        self.downsample = _layer(before, after, 1, stride)[:2] if stride > 1 else nn.Identity()

    def forward(self, grid: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(grid)).relu_()))
        return (change + self.downsample(grid)).relu_()


def _layer(
    before: int, after: int, size: int = 3, stride: int = 1, reach: int = 1
) -> nn.Sequential:
    conv = nn.Conv2d(before, after, size, stride, size // 2 * reach, reach, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


def _doubled(grid: Tensor) -> Tensor:
    return functional.interpolate(grid, scale_factor=2.0)


class ResNetStudent(Student):
    """The trunk's weights have the names that timm gives them."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(_Block(before, after), _Block(after, after))
            for before, after in ((64, 64), (64, 128), (128, 256))
        )
        self.near, self.far = _layer(256, 96), _layer(96, 96, reach=3)
        self.from2, self.middle = _layer(128, 96, 1), _layer(96, 96)
        self.from1, self.narrow = _layer(64, 48, 1), _layer(96, 48, 1)
        self.bodies = nn.Sequential(_layer(96, 96), nn.Conv2d(96, peaks.BODY_MAPS, 1))
        self.heads = nn.Sequential(_layer(48, 48), nn.Conv2d(48, peaks.HEAD_MAPS, 1))

    @classmethod
    def load(cls, folder: Path, device: torch.device, whole: bool = True) -> "ResNetStudent":
        """Not `whole`: only the trunk, from a classifier."""
        student, weights = cls(), load_file(folder / _WEIGHTS)
        if not whole:
            own = student.state_dict()
            trunk = [name for name in own if name.startswith(("conv1", "bn1", "layer"))]
            weights = own | {name: weights[name] for name in trunk}
        student.load_state_dict(weights)
        return student.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]

    def save(self, folder: Path) -> None:
        folder.mkdir()
        save_file({k: v.contiguous() for k, v in self.state_dict().items()}, folder / _WEIGHTS)

    def freeze_early_layers(self) -> None:
        nn.ModuleList([self.conv1, self.bn1, self.layer1]).requires_grad_(False)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The maps of bodies and of heads, with the channels last."""
        first = self.layer1(functional.max_pool2d(self.bn1(self.conv1(pixels)).relu_(), 3, 2, 1))
        second = self.layer2(first)
        near = self.near(self.layer3(second))
        middle = self.middle(self.from2(second) + _doubled(near + self.far(near)))
        fine = self.from1(first) + _doubled(self.narrow(middle))
        bodies, heads = self.bodies(middle), self.heads(fine)
        return bodies.permute(0, 2, 3, 1).float(), heads.permute(0, 2, 3, 1).float()

    @torch.inference_mode()
    def glance(self, rgb: np.ndarray) -> Glance:
        return peaks.read(*map(finite, self(normalized(rgb[None], self.device))))

    def loss(self, pictures: np.ndarray, labels: list[Labels]) -> Tensor:
        bodies, heads = self(normalized(pictures, self.device))
        return centres.loss(bodies, heads, labels)
