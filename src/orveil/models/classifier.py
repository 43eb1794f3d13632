"""A small network that answers one question about a picture: a truncated MobileNetV3-Large."""

from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from orveil.models.torch_ops import normalize

# For each stage, its blocks: kernel, stride, expanded, squeezed and output channels.
_STAGES = (
    ((3, 2, 64, 0, 24), (3, 1, 72, 0, 24)),
    ((5, 2, 72, 24, 40), (5, 1, 120, 32, 40), (5, 1, 120, 32, 40)),
    ((3, 2, 240, 0, 80), (3, 1, 200, 0, 80), (3, 1, 184, 0, 80), (3, 1, 184, 0, 80)),
    ((3, 1, 480, 120, 112), (3, 1, 672, 168, 112)),
    ((5, 2, 672, 168, 160),),
)
_RELU_STAGES, _STEM, _FEATURES = 2, 16, 384


def _conv(c_in: int, c_out: int, size: int = 1, stride: int = 1, groups: int = 1) -> nn.Conv2d:
    return nn.Conv2d(c_in, c_out, size, stride, size // 2, groups=groups, bias=False)


class _SqueezeExcite(nn.Module):
    def __init__(self, channels: int, squeezed: int) -> None:
        super().__init__()
        self.conv_reduce = nn.Conv2d(channels, squeezed, 1)
        self.conv_expand = nn.Conv2d(squeezed, channels, 1)

    def forward(self, grid: Tensor) -> Tensor:
        squeezed = self.conv_reduce(functional.adaptive_avg_pool2d(grid, 1)).relu()
        return grid * functional.hardsigmoid(self.conv_expand(squeezed))


class _SeparableBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv_dw, self.conv_pw = _conv(_STEM, _STEM, 3, groups=_STEM), _conv(_STEM, _STEM)
        self.bn1, self.bn2 = nn.BatchNorm2d(_STEM), nn.BatchNorm2d(_STEM)

    def forward(self, grid: Tensor) -> Tensor:
        return grid + self.bn2(self.conv_pw(self.bn1(self.conv_dw(grid)).relu()))


class _InvertedResidual(nn.Module):
    def __init__(self, c_in: int, shape: tuple[int, ...], activation: nn.Module) -> None:
        super().__init__()
        size, stride, wide, squeezed, c_out = shape
        self.conv_pw, self.conv_pwl = _conv(c_in, wide), _conv(wide, c_out)
        self.conv_dw = _conv(wide, wide, size, stride, groups=wide)
        self.bn1, self.bn2, self.bn3 = map(nn.BatchNorm2d, (wide, wide, c_out))
        self.se = _SqueezeExcite(wide, squeezed) if squeezed else nn.Identity()
        self.activation, self._residual = activation, c_in == c_out

    def forward(self, grid: Tensor) -> Tensor:
        wide = self.activation(self.bn1(self.conv_pw(grid)))
        change = self.bn3(self.conv_pwl(self.se(self.activation(self.bn2(self.conv_dw(wide))))))
        return grid + change if self._residual else change


class Classifier(nn.Module):
    """Its trunk's weights have the names that timm gives them."""

    def __init__(self) -> None:
        super().__init__()
        self.conv_stem, self.bn1 = _conv(3, _STEM, 3, 2), nn.BatchNorm2d(_STEM)
        self.blocks, channels = nn.Sequential(nn.Sequential(_SeparableBlock())), _STEM
        for number, shapes in enumerate(_STAGES):
            self.blocks.append(stage := nn.Sequential())
            for shape in shapes:
                activation = nn.ReLU() if number < _RELU_STAGES else nn.Hardswish()
                stage.append(_InvertedResidual(channels, shape, activation))
                channels = shape[-1]
        self.features = nn.Sequential(
            _conv(channels, _FEATURES), nn.BatchNorm2d(_FEATURES), nn.Hardswish()
        )
        self.outside = nn.Linear(_FEATURES, 1)  # its name in the endoscope's weights

    @classmethod
    def load(cls, path: Path, device: torch.device) -> "Classifier":
        network = cls()
        network.load_state_dict(load_file(path))
        return network.to(device).eval()

    def save(self, path: Path) -> None:
        state = self.state_dict().items()
        save_file({k: v.half().contiguous() if v.ndim else v for k, v in state}, path)

    def embed(self, images: Tensor) -> Tensor:
        grid = functional.hardswish(self.bn1(self.conv_stem(normalize(images))))
        return self.features(self.blocks(grid)).mean(dim=(2, 3))

    def forward(self, images: Tensor) -> tuple[Tensor]:
        """Maps (n, height, width, 3) RGB bytes to (n, 1) logits."""
        return (self.outside(self.embed(images)),)
