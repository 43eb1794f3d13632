"""Hard example mining: the places that the network lately got wrong, to be shown to it again."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from orveil.models.builtin.channels import FINE_STRIDE, SCORE
from orveil.models.preprocess import grid_centres

_CAPACITY = 1500
_MISSED = 0.35  # a head's raw score, below which it is a mistake
# A false head's raw score. Above this range, it is more often a head that the labels left out.
_FALSE = 0.2, 0.65


def origins(source: tuple[int, int], matrix: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """For each fine cell of a tile: its set, its picture, its x and y there, and the scale."""
    centres = grid_centres((size[1] // FINE_STRIDE, size[0] // FINE_STRIDE), FINE_STRIDE)
    places = (centres - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T
    same = np.ones_like(places[..., :1])
    scale = abs(np.linalg.det(matrix[:, :2])) ** 0.5
    return np.dstack([same * source, places, same * scale]).astype(np.float32)


class Mistakes:
    """The latest mistakes, as rows of `origins`, in memory that forked processes share."""

    def __init__(self) -> None:
        self._rows = torch.zeros(_CAPACITY, 5).share_memory_()
        self._count = torch.zeros((), dtype=torch.int64).share_memory_()

    @torch.no_grad()
    def record(self, fine: Tensor, targets: Tensor, places: Tensor) -> None:
        """Keeps at most one missed and one false head from each sample of a batch."""
        score = fine[..., SCORE].float().sigmoid()
        wanted, weight = targets[..., SCORE].unbind(dim=-1)
        missed = (wanted == 1) & (functional.max_pool2d(score, 3, 1, 1) < _MISSED)
        false = (functional.max_pool2d(wanted, 5, 1, 2) == 0) & (weight > 0)
        false &= (score > _FALSE[0]) & (functional.max_pool2d(score, 5, 1, 2) < _FALSE[1])
        for wrong in (missed, false):
            best = (wrong * torch.rand_like(score)).flatten(1).max(dim=1)
            for row in places.flatten(1, 2)[range(len(score)), best.indices][best.values > 0]:
                self._rows[self._count % _CAPACITY] = row
                self._count += 1

    def draw(self, rng: Generator) -> np.ndarray | None:
        """Returns one at random; while there are few, mostly none."""
        row = self._rows[int(rng.integers(_CAPACITY))].double().numpy()
        return row if row[-1] > 0 else None  # processes race, so any row may be unwritten
