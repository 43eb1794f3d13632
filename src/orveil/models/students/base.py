"""The interface that training and inference need from a student."""

from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np
import torch
from torch import nn

from orveil.core.labels import TrainingLabels
from orveil.models.students.predict import StudentOutput


class Student(nn.Module, ABC):
    """A small trainable detector of bodies, heads and face points."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def predict(self, rgb: np.ndarray) -> StudentOutput: ...

    @abstractmethod
    def loss(self, images: np.ndarray, labels: list[TrainingLabels]) -> torch.Tensor: ...

    @abstractmethod
    def freeze_early_layers(self) -> None: ...

    @abstractmethod
    def save(self, folder: Path) -> None: ...
