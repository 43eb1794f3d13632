"""Frozen DINOv2-small, whose features both built-in decoders read."""

from pathlib import Path

import numpy as np
import torch
from torch.nn import functional
from transformers import Dinov2Model

from orveil.models.tensors import normalized

PATCH = 14
LAYERS = (5, 9, 12)  # an early layer says where, the late ones say what
WIDTH = 384 * len(LAYERS)


class Backbone:
    def __init__(self, folder: Path, device: torch.device) -> None:
        self._model = Dinov2Model.from_pretrained(folder, use_safetensors=True).to(device).eval()
        self.device = device

    @torch.no_grad()
    def __call__(self, pictures: np.ndarray) -> torch.Tensor:
        """(n, rows * PATCH, columns * PATCH, 3) RGB bytes as (n, rows, columns, WIDTH)."""
        count, height, width, _ = pictures.shape
        hidden = self._model(
            normalized(pictures, self.device), output_hidden_states=True
        ).hidden_states
        patches = [hidden[layer][:, 1:] for layer in LAYERS]
        features = torch.cat([functional.layer_norm(p, p.shape[-1:]) for p in patches], dim=-1)
        return features.reshape(count, height // PATCH, width // PATCH, WIDTH)
