"""Keypoints from ViTPose, which gives a heat map for each."""

import json
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from orveil.models.adapters import pretrained, windows
from orveil.models.arrays import IMAGENET_MEAN, IMAGENET_STD
from orveil.models.tensors import normalized

_BATCH = 8


class VitPose:
    def __init__(self, folder: Path, device: str) -> None:
        from transformers import VitPoseForPoseEstimation

        with pretrained.reading(folder, "ViTPose"):
            self._model = pretrained.load(VitPoseForPoseEstimation, folder, device)
            if (count := self._model.config.num_labels) not in windows.POINT_COUNTS:
                raise ValueError(f"it has {count} points, where a body has 17, 26 or 133")
            stated = json.loads((folder / "preprocessor_config.json").read_bytes())
            self._scaling = (
                stated.get("image_mean", IMAGENET_MEAN),
                stated.get("image_std", IMAGENET_STD),
            )
        height, width = self._model.config.backbone_config.image_size
        self._size, self._device = (width, height), device

    def __call__(self, rgb: np.ndarray, bodies: np.ndarray) -> np.ndarray:
        """(x, y, raw score) for each point of each body."""
        seen = windows.around(bodies, self._size)
        # It learned with the window's corners on the first and last pixels, and cells.
        pictures = windows.cut(rgb, seen, self._size, inset=1)
        maps = np.concatenate(
            [self._maps(pictures[i : i + _BATCH]) for i in range(0, len(seen), _BATCH)]
        )
        cells = np.array([[_peak(heat) for heat in body] for body in maps])
        return windows.in_frame(
            seen, cells / np.subtract(maps.shape[:1:-1], 1), maps.max(axis=(2, 3))
        )

    @torch.inference_mode()
    def _maps(self, pictures: np.ndarray) -> np.ndarray:
        pixels = normalized(pictures, self._device, *self._scaling)
        # ViTPose+ has an expert for each data set that it learned from. COCO's is the first.
        coco = torch.zeros(len(pictures), dtype=torch.long, device=self._device)
        return self._model(pixels, dataset_index=coco).heatmaps.cpu().numpy()


def _peak(heat: np.ndarray) -> np.ndarray:
    """(x, y) finer than a cell: the top of a Gaussian through the best cell and those beside."""
    row, column = divmod(int(heat.argmax()), heat.shape[1])
    level = np.pad(np.log(ndimage.gaussian_filter(heat, 0.8).clip(1e-3)), 1, mode="edge")
    near = level[row : row + 3, column : column + 3]
    before, at, after = np.column_stack([near[1], near[:, 1]])
    shift = (after - before) / 2 / np.maximum(2 * at - before - after, 1e-6)
    return np.add((column, row), shift.clip(-1, 1))
