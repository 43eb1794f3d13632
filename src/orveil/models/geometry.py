"""Geometry that the trainable networks share."""

import torch


def cell_centres(rows: int, columns: int, stride: float, device: torch.device) -> torch.Tensor:
    """(rows, columns, 2) positions, as (x, y) in input pixels."""
    xs, ys = (torch.arange(n, device=device) + 0.5 for n in (columns, rows))
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"), dim=-1) * stride


def generalized_iou(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    def area(low: torch.Tensor, high: torch.Tensor) -> torch.Tensor:
        return (high - low).clamp(min=0).prod(dim=-1)

    shared = area(torch.maximum(a[:, :2], b[:, :2]), torch.minimum(a[:, 2:], b[:, 2:]))
    hull = area(torch.minimum(a[:, :2], b[:, :2]), torch.maximum(a[:, 2:], b[:, 2:]))
    union = area(a[:, :2], a[:, 2:]) + area(b[:, :2], b[:, 2:]) - shared
    return shared / union - (hull - union) / hull
