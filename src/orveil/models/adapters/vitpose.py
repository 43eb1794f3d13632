"""Estimates keypoints from the heatmaps of ViTPose."""

import json
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from orveil.models.adapters import pretrained, top_down
from orveil.models.arrays import IMAGENET_MEAN, IMAGENET_STD
from orveil.models.torch_ops import to_input

_BATCH_SIZE = 8


class VitPose:
    """A top-down heatmap pose model, loaded from a `transformers` folder."""

    def __init__(self, folder: Path, device: str) -> None:
        from transformers import VitPoseForPoseEstimation

        with pretrained.explain_errors(folder, "ViTPose"):
            self._model = pretrained.load(VitPoseForPoseEstimation, folder, device)
            if (count := self._model.config.num_labels) not in top_down.POINT_COUNTS:
                raise ValueError(f"it has {count} points, where a body has 17, 26 or 133")
            config = json.loads((folder / "preprocessor_config.json").read_bytes())
            self._mean = config.get("image_mean", IMAGENET_MEAN)
            self._std = config.get("image_std", IMAGENET_STD)
        height, width = self._model.config.backbone_config.image_size
        self._size, self._device = (width, height), device

    def __call__(self, rgb: np.ndarray, bodies: np.ndarray) -> np.ndarray:
        """Returns (x, y, raw score) for each keypoint of each body."""
        windows = top_down.crop_boxes(bodies, self._size)
        # ViTPose was trained with the window's corners on the first and last pixels and cells.
        images = top_down.warp_crops(rgb, windows, self._size, inset=1)
        starts = range(0, len(windows), _BATCH_SIZE)
        maps = np.concatenate([self._maps(images[i : i + _BATCH_SIZE]) for i in starts])
        cells = np.array([[_subpixel_peak(heat) for heat in body] for body in maps])
        shares = cells / np.subtract(maps.shape[:1:-1], 1)
        return top_down.points_to_frame(windows, shares, maps.max(axis=(2, 3)))

    @torch.inference_mode()
    def _maps(self, images: np.ndarray) -> np.ndarray:
        pixels = to_input(images, self._device, self._mean, self._std)
        # ViTPose+ has an expert for each data set that it learned from. COCO's is the first.
        coco = torch.zeros(len(images), dtype=torch.long, device=self._device)
        return self._model(pixels, dataset_index=coco).heatmaps.cpu().numpy()


def _subpixel_peak(heat: np.ndarray) -> np.ndarray:
    """Returns the (x, y) peak of a Gaussian through the best cell and its neighbours."""
    row, column = divmod(int(heat.argmax()), heat.shape[1])
    log_heat = np.pad(np.log(ndimage.gaussian_filter(heat, 0.8).clip(1e-3)), 1, mode="edge")
    near = log_heat[row : row + 3, column : column + 3]
    before, at, after = np.column_stack([near[1], near[:, 1]])
    shift = (after - before) / 2 / np.maximum(2 * at - before - after, 1e-6)
    return np.add((column, row), shift.clip(-1, 1))
