"""From pictures to the input of a PyTorch network, and back from its output."""

from collections.abc import Sequence

import numpy as np
import torch

from orveil.models import arrays
from orveil.models.arrays import IMAGENET_MEAN, IMAGENET_STD


def scaled(
    pictures: torch.Tensor,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
) -> torch.Tensor:
    """(n, height, width, 3) bytes as (n, 3, height, width) floats."""
    middle, spread = (255 * torch.tensor(v, device=pictures.device).float() for v in (mean, std))
    return ((pictures.float() - middle) / spread).permute(0, 3, 1, 2)


def normalized(
    pictures: np.ndarray,
    device: torch.device | str,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
) -> torch.Tensor:
    return scaled(torch.from_numpy(np.ascontiguousarray(pictures)).to(device), mean, std)


def finite(output: torch.Tensor) -> np.ndarray:
    return arrays.finite(output.float().cpu().numpy())
