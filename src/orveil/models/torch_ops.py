"""Tensor operations shared by the PyTorch networks: normalization, geometry and autocast."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch

from orveil.models.arrays import IMAGENET_MEAN, IMAGENET_STD, check_finite


def normalize(
    images: torch.Tensor, mean: Sequence[float] = IMAGENET_MEAN, std: Sequence[float] = IMAGENET_STD
) -> torch.Tensor:
    """Converts (n, height, width, 3) bytes to normalized (n, 3, height, width) floats."""
    offset, scale = (255 * torch.tensor(v, device=images.device).float() for v in (mean, std))
    return ((images.float() - offset) / scale).permute(0, 3, 1, 2)


def to_input(
    images: np.ndarray,
    device: torch.device | str,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
) -> torch.Tensor:
    return normalize(torch.from_numpy(np.ascontiguousarray(images)).to(device), mean, std)


def to_numpy(output: torch.Tensor) -> np.ndarray:
    return check_finite(output.float().cpu().numpy())


def cell_centres(rows: int, columns: int, stride: float, device: torch.device) -> torch.Tensor:
    """Returns the (rows, columns, 2) cell centres, as (x, y) in input pixels."""
    xs, ys = (torch.arange(n, device=device) + 0.5 for n in (columns, rows))
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"), dim=-1) * stride


def generalized_iou(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    def area(low: torch.Tensor, high: torch.Tensor) -> torch.Tensor:
        return (high - low).clamp(min=0).prod(dim=-1)

    overlap = area(torch.maximum(a[:, :2], b[:, :2]), torch.minimum(a[:, 2:], b[:, 2:]))
    hull = area(torch.minimum(a[:, :2], b[:, :2]), torch.maximum(a[:, 2:], b[:, 2:]))
    union = area(a[:, :2], a[:, 2:]) + area(b[:, :2], b[:, 2:]) - overlap
    return overlap / union - (hull - union) / hull


def autocast(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device.type))


@cache
def has_bfloat16(kind: str) -> bool:
    """Returns whether bfloat16 is native. Emulated, it is many times slower."""
    if kind == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    features = torch.cpu.get_capabilities()
    return kind == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
