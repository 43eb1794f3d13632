"""From pictures to network input."""

from collections.abc import Sequence

import numpy as np
import torch

from orveil.core.errors import OrveilError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def normalized(
    pictures: np.ndarray,
    device: torch.device,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
) -> torch.Tensor:
    """(n, height, width, 3) bytes as (n, 3, height, width) floats."""
    values = torch.from_numpy(np.ascontiguousarray(pictures)).to(device) / 255
    values = (values - torch.tensor(mean, device=device)) / torch.tensor(std, device=device)
    return values.permute(0, 3, 1, 2)


def finite(output: torch.Tensor) -> np.ndarray:
    """A network's output. NaN passes no threshold, so it would read as "nobody here"."""
    values = output.float().cpu().numpy()
    if not np.isfinite(values).all():
        raise OrveilError("A network gave invalid numbers. Check its weights, or try --device cpu.")
    return values
