"""The head and keypoint decoders of a version 1 site, which run on backbone features."""

from pathlib import Path
from typing import Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

from orveil.core import skeleton
from orveil.core.errors import InputError
from orveil.models.backbone import FEATURE_DIM
from orveil.models.legacy_readers import HEAD_STRIDE
from orveil.models.preprocess import PATCH
from orveil.models.torch_ops import cell_centres


class _BaseDecoder(nn.Module):
    mean: torch.Tensor
    spread: torch.Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(FEATURE_DIM, width)
        self.register_buffer("mean", torch.zeros(FEATURE_DIM))
        self.register_buffer("spread", torch.ones(FEATURE_DIM))

    @classmethod
    def load(cls, path: Path, device: torch.device) -> Self:
        decoder = cls()  # type: ignore[call-arg]
        try:
            decoder.load_state_dict(load_file(path))
        except (SafetensorError, RuntimeError) as error:
            raise InputError(f"{path}: not the weights of orveil's {cls.__name__}.") from error
        return decoder.to(device).eval()

    def project_features(self, features: torch.Tensor) -> torch.Tensor:
        # Standardizing the weights, not the far larger input, gives the same result.
        weight = self.project.weight / self.spread
        return functional.linear(features, weight, self.project.bias - weight @ self.mean)


class _Residual(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.conv = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)
        self.drop = nn.Dropout(0.1)

    def forward(self, grid: torch.Tensor) -> torch.Tensor:
        active = self.drop(functional.gelu(self.norm(grid)))
        return grid + self.conv(active.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def _upsampler(width: int, maps: int, factor: int) -> nn.Sequential:
    return nn.Sequential(nn.LayerNorm(width), nn.GELU(), nn.Linear(width, maps * factor**2))


class HeadDecoder(_BaseDecoder):
    """Predicts for each cell whether it lies on a head, and a vote for that head's box."""

    STRIDE = HEAD_STRIDE

    def __init__(self, width: int = 96) -> None:
        super().__init__(width)
        self.blocks = nn.Sequential(*(_Residual(width, dilation) for dilation in (1, 2, 1)))
        self.out = _upsampler(width, 5, 2)

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns logits (n, rows, columns) and boxes (n, rows, columns, 4), at STRIDE px."""
        maps = self.out(self.blocks(self.project_features(features))).permute(0, 3, 1, 2)
        maps = functional.pixel_shuffle(maps, 2).permute(0, 2, 3, 1)
        centres = cell_centres(maps.shape[1], maps.shape[2], self.STRIDE, maps.device)
        ltrb = maps[..., 1:].clamp(-4, 4).exp() * PATCH
        return maps[..., 0] - 3, torch.cat([centres - ltrb[..., :2], centres + ltrb[..., 2:]], -1)


class KeypointDecoder(_BaseDecoder):
    """Predicts a heatmap, or "absent", for each keypoint of the body that fills a crop."""

    def __init__(self, width: int = 128) -> None:
        super().__init__(width)
        self.place = nn.Sequential(nn.Linear(6, width), nn.GELU(), nn.Linear(width, width))
        self.before = _Residual(width)
        # Attention over the whole crop picks one person where several overlap.
        self.attention = nn.TransformerEncoderLayer(
            width, 4, 2 * width, dropout=0.0, activation="gelu", batch_first=True, norm_first=True
        )
        self.after = _Residual(width)
        self.out = _upsampler(width, len(skeleton.NAMES), 3)
        self.absent = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, len(skeleton.NAMES)))

    def forward(self, features: torch.Tensor, box: torch.Tensor) -> torch.Tensor:
        """Returns logits (n, keypoints, cells + 1), "absent" last, for the body at `box`."""
        count, rows, columns, _ = features.shape
        centres = cell_centres(rows, columns, PATCH, features.device)
        corners = box[:, None, None]
        within = (centres - corners[..., :2]) / (corners[..., 2:] - corners[..., :2]) * 2 - 1
        within = within.clamp(-2, 2)
        position = self.place(torch.cat([within, within.abs(), (within.abs() - 1).relu()], -1))
        grid = self.before(self.project_features(features) + position)
        grid = self.after(self._attend(grid.flatten(1, 2)).reshape(grid.shape))
        maps = functional.pixel_shuffle(self.out(grid).permute(0, 3, 1, 2), 3)
        absent = self.absent(grid.mean(dim=(1, 2))) + 4
        return torch.cat([maps.reshape(count, len(skeleton.NAMES), -1), absent[..., None]], dim=-1)

    def _attend(self, cells: torch.Tensor) -> torch.Tensor:
        """Applies `self.attention`, in a form that exports for any number of cells."""
        layer, inner = self.attention, self.attention.self_attn
        parts = functional.linear(layer.norm1(cells), inner.in_proj_weight, inner.in_proj_bias)
        parts = parts.reshape(parts.shape[0], -1, 3, inner.num_heads, inner.head_dim)
        query, key, value = parts.permute(2, 0, 3, 1, 4).unbind()
        mixed = functional.scaled_dot_product_attention(query, key, value)
        cells = cells + inner.out_proj(mixed.transpose(1, 2).flatten(2))
        return cells + layer.linear2(functional.gelu(layer.linear1(layer.norm2(cells))))
