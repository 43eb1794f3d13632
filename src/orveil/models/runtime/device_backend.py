"""Keeps the built-in network's images and maps on the device: only detections come back."""

from collections.abc import Hashable, Iterator
from functools import lru_cache

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from orveil.core import images
from orveil.models.arrays import check_finite
from orveil.models.builtin import channels
from orveil.models.builtin.backend import Backend, Image
from orveil.models.builtin.postprocess import MapReader, RawDetections, decode_maps
from orveil.models.preprocess import PAD_COLOUR, PATCH
from orveil.models.runtime.batching import DynamicBatcher, run_module
from orveil.models.torch_ops import to_numpy


@lru_cache(64)
def _resize_matrix(old: int, new: int, method: int, device: torch.device) -> Tensor:
    """Returns OpenCV's resizing of one axis as a matrix, so that both devices see one picture."""
    matrix = cv2.resize(np.eye(old, dtype=np.float32), (old, new), interpolation=method)
    return torch.from_numpy(matrix).to(device)


class _TensorReader(MapReader):
    def local_maxima(self, maps: Tensor, least: float, side: int = 3) -> np.ndarray:
        logits = maps[None, ..., channels.SCORE]
        peaks = (logits == functional.max_pool2d(logits, side, 1, side // 2)) & (logits >= least)
        return peaks[0].nonzero().cpu().numpy()

    def take(self, maps: Tensor, *indices: np.ndarray) -> np.ndarray:
        return to_numpy(maps[tuple(torch.as_tensor(one, device=maps.device) for one in indices)])

    def argmax(self, logits: Tensor, down: np.ndarray, across: np.ndarray) -> np.ndarray:
        rows, columns = (torch.as_tensor(one, device=logits.device) for one in (down, across))
        total = functional.logsigmoid(logits) + rows[:, :, None] + columns[:, None]
        return total.flatten(1, 2).argmax(dim=1).cpu().numpy()


class DeviceBackend(Backend):
    """Calls from all threads, and so from all cameras and recordings, share batches."""

    batch_size = 32

    def __init__(self, module: nn.Module, device: str, half: bool) -> None:
        self._device = torch.device(device)
        self._forward = DynamicBatcher(lambda batch: run_module(module, half, batch), torch.cat)
        super().__init__(lambda batch: list(map(to_numpy, self._forward(self.upload(batch)))))

    def upload(self, rgb: Image) -> Tensor:
        return rgb if isinstance(rgb, Tensor) else torch.tensor(rgb.copy(), device=self._device)

    def resize(self, image: Tensor, width: int, height: int) -> Tensor:
        halvings, method = images.resize_steps(image.shape, width, height)
        planes = functional.avg_pool2d(image.permute(2, 0, 1).float(), 2**halvings)
        down = _resize_matrix(planes.shape[1], height, method, self._device)
        across = _resize_matrix(planes.shape[2], width, method, self._device)
        return (down @ planes @ across.T).round().clamp(0, 255).byte().permute(1, 2, 0)

    def letterbox(self, image: Tensor) -> np.ndarray:
        return images.bounds_of_lit(image.amax(dim=2).cpu().numpy() > images.BLACK, PATCH)

    def pad(self, image: Tensor, width: int, height: int) -> Tensor:
        padded = image.new_tensor(PAD_COLOUR).repeat(height, width, 1)
        padded[: image.shape[0], : image.shape[1]] = image
        return padded

    def detect(
        self, batch: list[Image], places: list[Hashable], cache: dict | None
    ) -> Iterator[RawDetections]:
        outputs = [maps.float() for maps in self._forward(torch.stack([*map(self.upload, batch)]))]
        check_finite(torch.stack([maps.abs().amax() for maps in outputs]).cpu().numpy())
        pairs = zip(*outputs, strict=True)
        return (decode_maps(fine, coarse, _TensorReader()) for fine, coarse in pairs)
