"""DINOv2-small with optional window attention: the backbone of orveil's own networks.

It is implemented here so that its attention exports as one ONNX operator at any image size, and so
that a layer can attend within windows, which is far cheaper on a large image.
"""

from collections.abc import Collection
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from orveil.models.preprocess import PATCH, window_patches
from orveil.models.torch_ops import normalize

EMBED_DIM, DEPTH = 384, 12
OUTPUT_LAYERS = (5, 9, 12)  # the early layer localizes, the late ones classify
FEATURE_DIM = EMBED_DIM * len(OUTPUT_LAYERS)
_NUM_HEADS, _POS_GRID = 6, 37


def _attention(*parts: Tensor) -> Tensor:
    query, key, value = (part.unflatten(-1, (_NUM_HEADS, -1)).transpose(1, 2) for part in parts)
    if query.dtype == torch.bfloat16 and query.is_cpu:  # where the fused kernel is twice as slow
        mixed = (query * query.shape[-1] ** -0.5 @ key.mT).softmax(dim=-1) @ value
    else:
        mixed = functional.scaled_dot_product_attention(query, key, value)
    return mixed.transpose(1, 2).flatten(2)


class _OnnxAttention(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, *parts: Tensor) -> Tensor:
        return _attention(*parts)

    @staticmethod
    def symbolic(graph: Any, *parts: Any) -> Any:
        fused = graph.op("com.microsoft::MultiHeadAttention", *parts, num_heads_i=_NUM_HEADS)
        return fused.setType(parts[0].type())


class Windows(Protocol):
    """Decides which tokens attend to which."""

    def split(self, tokens: Tensor) -> Tensor: ...

    def context(self, keys: Tensor, values: Tensor) -> tuple[Tensor, ...]: ...

    def join(self, windows: Tensor) -> Tensor: ...


class _WindowPartition:
    """Splits tokens into equal windows, each with a copy of the class token, and joins them."""

    def __init__(self, rows: int, columns: int, shifted: bool, device: torch.device) -> None:
        patches = torch.from_numpy(window_patches(rows, columns, shifted)).to(device)
        self._split, self._join = functional.pad(patches + 1, (1, 0)), patches.flatten().argsort()

    def split(self, tokens: Tensor) -> Tensor:
        picked = tokens.index_select(1, self._split.flatten())
        return picked.reshape(-1, self._split.shape[1], EMBED_DIM)

    def context(self, keys: Tensor, values: Tensor) -> tuple[Tensor, ...]:
        return keys, values

    def join(self, windows: Tensor) -> Tensor:
        windows = windows.reshape(-1, *self._split.shape, EMBED_DIM)
        patches = windows[:, :, 1:].flatten(1, 2).index_select(1, self._join)
        return torch.cat([windows[:, :, :1].mean(dim=1), patches], dim=1)


class _TransformerLayer(nn.Module):
    mix_gain: Tensor
    narrow_gain: Tensor

    def __init__(self, weights: dict[str, Tensor], prefix: str) -> None:
        super().__init__()

        def load(part: nn.Module, name: str) -> nn.Module:
            part.load_state_dict({k: weights[f"{prefix}{name}.{k}"] for k in ("weight", "bias")})
            return part

        def linear(name: str) -> nn.Module:
            return load(nn.Linear(*weights[f"{prefix}{name}.weight"].shape[::-1]), name)

        self.norm1, self.norm2 = (load(nn.LayerNorm(EMBED_DIM, 1e-6), f"norm{n}") for n in "12")
        projections = (linear(f"attention.attention.{p}") for p in ("query", "key", "value"))
        self.parts = nn.ModuleList(projections)
        self.mix = linear("attention.output.dense")
        self.widen, self.narrow = linear("mlp.fc1"), linear("mlp.fc2")
        for name, number in (("mix_gain", 1), ("narrow_gain", 2)):
            self.register_buffer(name, weights[f"{prefix}layer_scale{number}.lambda1"], False)

    def forward(self, tokens: Tensor, windows: Windows | None) -> Tensor:
        normed = self.norm1(tokens)
        normed = windows.split(normed) if windows else normed
        attend = _OnnxAttention.apply if torch.onnx.is_in_onnx_export() else _attention
        queries, *context = (part(normed) for part in self.parts)
        mixed = self.mix(attend(queries, *(windows.context(*context) if windows else context)))
        tokens = tokens + self.mix_gain * (windows.join(mixed) if windows else mixed)
        hidden = functional.gelu(self.widen(self.norm2(tokens)))
        return tokens + self.narrow_gain * self.narrow(hidden)


class Backbone(nn.Module):
    """Computes patch features. The `windowed` layers (from 1) attend locally, the rest globally."""

    first: Tensor
    places: Tensor

    def __init__(
        self, folder: Path, device: torch.device | str, windowed: Collection[int] = ()
    ) -> None:
        super().__init__()
        weights, self._windowed = load_file(folder / "model.safetensors"), windowed
        self.patches = nn.Conv2d(3, EMBED_DIM, PATCH, PATCH)
        prefix = "embeddings.patch_embeddings.projection"
        self.patches.load_state_dict({k: weights[f"{prefix}.{k}"] for k in ("weight", "bias")})
        places = weights["embeddings.position_embeddings"]
        self.register_buffer("first", weights["embeddings.cls_token"] + places[:, :1])
        self.register_buffer("places", places[0, 1:].reshape(_POS_GRID, _POS_GRID, EMBED_DIM))
        layers = (_TransformerLayer(weights, f"encoder.layer.{n}.") for n in range(DEPTH))
        self.layers = nn.ModuleList(layers)
        self.requires_grad_(False).to(device).eval()

    @property
    def device(self) -> torch.device:
        return self.places.device

    def forward(self, images: Tensor | np.ndarray) -> Tensor:
        """Maps (n, height, width, 3) RGB bytes to (n, rows, columns, FEATURE_DIM), by patch."""
        if isinstance(images, np.ndarray):
            images = torch.tensor(np.ascontiguousarray(images), device=self.device)
        grid = self.embed(normalize(images))
        count, rows, columns, _ = grid.shape
        tokens = torch.cat([self.first.expand(count, -1, -1), grid.flatten(1, 2)], dim=1)
        # Every other layer's windows are shifted, so that no head stays cut by a window's edge.
        shifts = (False, True) if self._windowed else ()
        windows = [_WindowPartition(rows, columns, shifted, self.device) for shifted in shifts]
        outputs = []
        for number, layer in enumerate(self.layers, 1):
            tokens = layer(tokens, windows[number % 2] if number in self._windowed else None)
            if number in OUTPUT_LAYERS:
                outputs.append(functional.layer_norm(tokens[:, 1:], (EMBED_DIM,)))
        return torch.cat(outputs, dim=-1).reshape(count, rows, columns, FEATURE_DIM)

    def embed(self, pixels: Tensor) -> Tensor:
        """Maps normalized images to (n, rows, columns, EMBED_DIM) tokens, with their positions."""
        grid = self.patches(pixels).permute(0, 2, 3, 1)
        across = torch.einsum("xc,rcd->rxd", self._resize_matrix(grid.shape[2]), self.places)
        return grid + torch.einsum("yr,rxd->yxd", self._resize_matrix(grid.shape[1]), across)

    def _resize_matrix(self, length: int) -> Tensor:
        """Returns bicubic resizing of one axis as a matrix, far cheaper than resizing channels."""
        identity = torch.eye(_POS_GRID, device=self.device)[None, None]
        return functional.interpolate(identity, (length, _POS_GRID), mode="bicubic")[0, 0]
