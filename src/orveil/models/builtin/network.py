"""The built-in network: DINOv2-small, partly fine-tuned, with a convolutional decoder."""

from pathlib import Path
from typing import Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from orveil.core.errors import InputError
from orveil.models.backbone import DEPTH, FEATURE_DIM, Backbone
from orveil.models.builtin import channels
from orveil.models.torch_ops import normalize

WINDOWED_LAYERS = set(range(1, DEPTH + 1)) - {9, 12}
_COARSE_WIDTH, _FINE_WIDTH, _PIXEL_WIDTH = 160, 80, 32


def _conv_block(in_dim: int, out_dim: int, size: int = 3, **spacing: int) -> nn.Sequential:
    spacing = {"padding": size // 2 * spacing.get("dilation", 1)} | spacing
    convolution = nn.Conv2d(in_dim, out_dim, size, bias=False, **spacing)  # type: ignore[arg-type]
    return nn.Sequential(convolution, nn.BatchNorm2d(out_dim, momentum=0.03), nn.ReLU())


def _output_conv(width: int, count: int, priors: list[tuple[int | slice, float]]) -> nn.Conv2d:
    last = nn.Conv2d(width, count, 1)
    nn.init.normal_(last.weight, std=0.01)
    bias = torch.zeros(count)
    for channel, value in priors:
        bias[channel] = value
    last.bias = nn.Parameter(bias)
    return last


class DenseDecoder(nn.Module):
    """Decodes backbone features into the fine map (heads) and the coarse map (people)."""

    def __init__(self) -> None:
        super().__init__()
        coarse, fine, size = _COARSE_WIDTH, _FINE_WIDTH, slice(3, 5)
        self.project = _conv_block(FEATURE_DIM, 2 * coarse, 1)
        self.narrow, self.context = _conv_block(2 * coarse, coarse, 1), _conv_block(coarse, coarse)
        self.people = _conv_block(coarse, coarse, dilation=2)
        self.spread = nn.Conv2d(3 * coarse, 4 * (fine - 16), 1)
        # Patches are too coarse to place a small head's edges, so the pixels are read again.
        self.pixels = _conv_block(3, _PIXEL_WIDTH, 11, stride=channels.FINE_STRIDE, padding=2)
        self.merge = _conv_block(fine - 16 + _PIXEL_WIDTH, fine)
        self.refine = _conv_block(fine, fine)
        self.heads = _conv_block(fine, 2 * fine, 1)
        self.coarse = _output_conv(coarse, channels.NUM_COARSE, [(channels.SCORE, -3), (size, 1.5)])
        priors = [(channels.SCORE, -3.0), (size, 1.3), (channels.HEATMAPS, -4.0)]
        self.fine = _output_conv(2 * fine, channels.NUM_FINE, priors)  # type: ignore[arg-type]

    def forward(self, pixels: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        return self.decode(pixels, self.project_features(features))

    def project_features(self, features: Tensor) -> Tensor:
        return self.project(features.permute(0, 3, 1, 2))

    def decode(self, pixels: Tensor, wide: Tensor) -> tuple[Tensor, Tensor]:
        coarse = self.narrow(wide)
        coarse = coarse + self.context(coarse)
        fine = functional.pixel_shuffle(self.spread(torch.cat([wide, coarse], dim=1)), 2)
        fine = self.merge(torch.cat([fine, self.pixels(pixels)], dim=1))
        fine = self.fine(self.heads(fine + self.refine(fine)))
        coarse = self.coarse(coarse + self.people(coarse))
        return fine.permute(0, 2, 3, 1), coarse.permute(0, 2, 3, 1)


class BuiltInNetwork(nn.Module):
    """Loads DINOv2 from the folder `base`. Only the decoder and the last `tuned` layers train."""

    def __init__(self, base: Path, tuned: int) -> None:
        super().__init__()
        self.backbone, self.decoder = Backbone(base, "cpu", WINDOWED_LAYERS), DenseDecoder()
        layers = (f"backbone.layers.{n}." for n in range(DEPTH - tuned, DEPTH))
        self._trained = ("decoder.", *layers)
        for name, parameter in self.named_parameters():
            parameter.requires_grad = name.startswith(self._trained)
        self.decoder.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Maps (n, height, width, 3) bytes to the fine and the coarse map of `channels`."""
        return self.decoder(normalize(images), self.backbone(images))

    def trainable_state(self) -> dict[str, Tensor]:
        return {k: v for k, v in self.state_dict().items() if k.startswith(self._trained)}

    def save(self, path: Path) -> None:
        halved = {k: v.half() if v.ndim > 1 else v for k, v in self.trainable_state().items()}
        save_file({name: values.contiguous().cpu() for name, values in halved.items()}, path)

    @classmethod
    def load(cls, path: Path, base: Path, device: torch.device | str) -> Self:
        invalid = InputError(f"{path}: not the weights of orveil's built-in network.")
        try:
            weights = load_file(path)
            layers = {name.split(".")[2] for name in weights if name.startswith("backbone.layers.")}
            network = cls(base, len(layers))
            network.load_state_dict(weights, strict=False)
        except (SafetensorError, RuntimeError) as error:
            raise invalid from error
        if weights.keys() != network.trainable_state().keys():
            raise invalid
        return network.to(device).eval()
