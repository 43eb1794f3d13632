"""DINOv2-small, with its last layers fine-tuned, under a dense convolutional decoder."""

from pathlib import Path
from typing import Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from orveil.core.errors import InputError
from orveil.models.backbone import DEPTH, WIDTH, Backbone
from orveil.models.builtin import channels
from orveil.models.tensors import scaled

_WINDOWED = set(range(1, DEPTH + 1)) - {9, 12}
_COARSE_WIDTH, _FINE_WIDTH, _PIXEL_WIDTH = 160, 80, 32


def _block(before: int, after: int, size: int = 3, **spacing: int) -> nn.Sequential:
    spacing = {"padding": size // 2 * spacing.get("dilation", 1)} | spacing
    convolution = nn.Conv2d(before, after, size, bias=False, **spacing)  # type: ignore[arg-type]
    return nn.Sequential(convolution, nn.BatchNorm2d(after, momentum=0.03), nn.ReLU())


def _output(width: int, count: int, priors: list[tuple[int | slice, float]]) -> nn.Conv2d:
    last = nn.Conv2d(width, count, 1)
    nn.init.normal_(last.weight, std=0.01)
    bias = torch.zeros(count)
    for channel, value in priors:
        bias[channel] = value
    last.bias = nn.Parameter(bias)
    return last


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        coarse, fine, size = _COARSE_WIDTH, _FINE_WIDTH, slice(3, 5)
        self.project = _block(WIDTH, 2 * coarse, 1)
        self.narrow, self.context = _block(2 * coarse, coarse, 1), _block(coarse, coarse)
        self.people = _block(coarse, coarse, dilation=2)
        self.spread = nn.Conv2d(3 * coarse, 4 * (fine - 16), 1)
        # Patches are too coarse to place a small head's edges, so the pixels are read again.
        self.pixels = _block(3, _PIXEL_WIDTH, 11, stride=channels.FINE_STRIDE, padding=2)
        self.merge, self.refine = _block(fine - 16 + _PIXEL_WIDTH, fine), _block(fine, fine)
        self.heads = _block(fine, 2 * fine, 1)
        self.coarse = _output(coarse, channels.COARSE, [(channels.SCORE, -3), (size, 1.5)])
        priors = [(channels.SCORE, -3.0), (size, 1.3), (channels.HEATMAPS, -4.0)]
        self.fine = _output(2 * fine, channels.FINE, priors)  # type: ignore[arg-type]

    def forward(self, pixels: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        return self.decoded(pixels, self.projected(features))

    def projected(self, features: Tensor) -> Tensor:
        return self.project(features.permute(0, 3, 1, 2))

    def decoded(self, pixels: Tensor, wide: Tensor) -> tuple[Tensor, Tensor]:
        coarse = self.narrow(wide)
        coarse = coarse + self.context(coarse)
        fine = functional.pixel_shuffle(self.spread(torch.cat([wide, coarse], dim=1)), 2)
        fine = self.merge(torch.cat([fine, self.pixels(pixels)], dim=1))
        fine = self.fine(self.heads(fine + self.refine(fine)))
        coarse = self.coarse(coarse + self.people(coarse))
        return fine.permute(0, 2, 3, 1), coarse.permute(0, 2, 3, 1)


class BuiltInNetwork(nn.Module):
    """`base`: DINOv2's folder. Only the decoder and the `tuned` last layers are its own."""

    def __init__(self, base: Path, tuned: int) -> None:
        super().__init__()
        self.backbone, self.decoder = Backbone(base, "cpu", _WINDOWED), Decoder()
        self._own = ("decoder.", *(f"backbone.layers.{n}." for n in range(DEPTH - tuned, DEPTH)))
        for name, parameter in self.named_parameters():
            parameter.requires_grad = name.startswith(self._own)
        self.decoder.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """From (n, height, width, 3) bytes to the fine and the coarse map of `channels`."""
        return self.decoder(scaled(pictures), self.backbone(pictures))

    def own_state(self) -> dict[str, Tensor]:
        return {k: v for k, v in self.state_dict().items() if k.startswith(self._own)}

    def save(self, path: Path) -> None:
        own = self.own_state()
        halved = {k: v.half() if v.ndim > 1 else v for k, v in own.items()}
        save_file({name: values.contiguous().cpu() for name, values in halved.items()}, path)

    @classmethod
    def load(cls, path: Path, base: Path, device: torch.device | str) -> Self:
        fault = InputError(f"{path}: not the weights of orveil's built-in network.")
        try:
            weights = load_file(path)
            layers = {name.split(".")[2] for name in weights if name.startswith("backbone.layers.")}
            network = cls(base, len(layers))
            network.load_state_dict(weights, strict=False)
        except (SafetensorError, RuntimeError) as error:
            raise fault from error
        if weights.keys() != network.own_state().keys():
            raise fault
        return network.to(device).eval()
