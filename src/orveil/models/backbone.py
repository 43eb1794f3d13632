"""Frozen DINOv2-small, whose features both built-in decoders read.

It is written out here so that its attention converts to one operator, at any size of picture.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from orveil.models.grids import PATCH
from orveil.models.tensors import scaled

LAYERS = (5, 9, 12)  # an early layer says where, the late ones say what
_CHANNELS, _HEADS, _GRID = 384, 6, 37
WIDTH = _CHANNELS * len(LAYERS)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, *parts: Tensor) -> Tensor:
        query, key, value = (part.unflatten(-1, (_HEADS, -1)).transpose(1, 2) for part in parts)
        return functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)

    @staticmethod
    def symbolic(graph: Any, *parts: Any) -> Any:
        fused = graph.op("com.microsoft::MultiHeadAttention", *parts, num_heads_i=_HEADS)
        return fused.setType(parts[0].type())


class _Layer(nn.Module):
    def __init__(self, weights: dict[str, Tensor], prefix: str) -> None:
        super().__init__()

        def filled(part: nn.Module, name: str, gain: str | None = None) -> nn.Module:
            factor = weights[f"{prefix}{gain}.lambda1"] if gain else torch.ones(1)
            own = {key: weights[f"{prefix}{name}.{key}"] for key in ("weight", "bias")}
            part.load_state_dict({k: (v.t() * factor).t() for k, v in own.items()})
            return part

        def linear(name: str, gain: str | None = None) -> nn.Module:
            return filled(nn.Linear(*weights[f"{prefix}{name}.weight"].shape[::-1]), name, gain)

        self.norm1, self.norm2 = (filled(nn.LayerNorm(_CHANNELS, 1e-6), f"norm{n}") for n in "12")
        self.parts = nn.ModuleList(
            linear(f"attention.attention.{part}") for part in ("query", "key", "value")
        )
        self.mix = linear("attention.output.dense", "layer_scale1")
        self.widen, self.narrow = linear("mlp.fc1"), linear("mlp.fc2", "layer_scale2")

    def forward(self, tokens: Tensor) -> Tensor:
        normal = self.norm1(tokens)
        tokens = tokens + self.mix(_Attention.apply(*(part(normal) for part in self.parts)))
        return tokens + self.narrow(functional.gelu(self.widen(self.norm2(tokens))))


class Backbone(nn.Module):
    first: Tensor
    places: Tensor

    def __init__(self, folder: Path, device: torch.device | str) -> None:
        super().__init__()
        weights, self.device = load_file(folder / "model.safetensors"), torch.device(device)
        self.patches = nn.Conv2d(3, _CHANNELS, PATCH, PATCH)
        self.patches.load_state_dict(
            {k: weights[f"embeddings.patch_embeddings.projection.{k}"] for k in ("weight", "bias")}
        )
        places = weights["embeddings.position_embeddings"]
        self.register_buffer("first", weights["embeddings.cls_token"] + places[:, :1])
        self.register_buffer("places", places[0, 1:].reshape(_GRID, _GRID, _CHANNELS))
        self.layers = nn.ModuleList(
            _Layer(weights, f"encoder.layer.{n}.") for n in range(max(LAYERS))
        )
        self.requires_grad_(False).to(device).eval()

    def forward(self, pictures: Tensor | np.ndarray) -> Tensor:
        """(n, rows * PATCH, columns * PATCH, 3) RGB bytes as (n, rows, columns, WIDTH)."""
        if isinstance(pictures, np.ndarray):
            pictures = torch.tensor(np.ascontiguousarray(pictures), device=self.device)
        grid = self.patches(scaled(pictures)).permute(0, 2, 3, 1)
        count, rows, columns, _ = grid.shape
        across = torch.einsum("xc,rcd->rxd", self._stretch(columns), self.places)
        grid = grid + torch.einsum("yr,rxd->yxd", self._stretch(rows), across)
        tokens = torch.cat([self.first.expand(count, -1, -1), grid.flatten(1, 2)], dim=1)
        kept = []
        for number, layer in enumerate(self.layers, 1):
            tokens = layer(tokens)
            if number in LAYERS:
                kept.append(functional.layer_norm(tokens[:, 1:], (_CHANNELS,)))
        return torch.cat(kept, dim=-1).reshape(count, rows, columns, WIDTH)

    def _stretch(self, length: int) -> Tensor:
        """Bicubic resizing of one axis as a matrix: far cheaper than resizing every channel."""
        unit = torch.eye(_GRID, device=self.device)[None, None]
        return functional.interpolate(unit, (length, _GRID), mode="bicubic")[0, 0]
