"""What every student has in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from orveil.core.examples import Labels

STRIDE = 32  # a student's input is a multiple of this


@dataclass(frozen=True)
class Glance:
    """In the pixels of the input, with raw scores.

    `head_at`: where each body's head should be. `faces`: (heads, 3, 3), eyes and chin with scores.
    """

    bodies: np.ndarray
    body_scores: np.ndarray
    head_at: np.ndarray
    heads: np.ndarray
    head_scores: np.ndarray
    faces: np.ndarray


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
