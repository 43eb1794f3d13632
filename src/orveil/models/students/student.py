"""What every student has in common, while it is trained."""

from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np
import torch
from torch import nn

from orveil.core.examples import Labels
from orveil.models.students.glance import Glance


class Student(nn.Module, ABC):
    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def glance(self, rgb: np.ndarray) -> Glance: ...

    @abstractmethod
    def loss(self, pictures: np.ndarray, labels: list[Labels]) -> torch.Tensor: ...

    @abstractmethod
    def freeze_early_layers(self) -> None: ...

    @abstractmethod
    def save(self, folder: Path) -> None: ...
