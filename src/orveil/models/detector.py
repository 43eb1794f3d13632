"""Bodies from any object detector of `transformers` that knows the class "person"."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from transformers import AutoModelForObjectDetection

from orveil.core import boxes
from orveil.core.errors import InputError
from orveil.models import detr_resnet
from orveil.models.tensors import IMAGENET_MEAN, IMAGENET_STD, finite, normalized, resized

# For models that take any size. DETR was trained down to 480 px, and its cost grows with area.
_FREE_INPUT_AREA = 640 * 480


class TransformersDetector:
    def __init__(self, folder: Path, device: torch.device) -> None:
        try:
            self._preprocessing = json.loads((folder / "preprocessor_config.json").read_bytes())
            self._model = _load(folder).to(device).eval()
        except (OSError, ValueError, ImportError, RuntimeError, SafetensorError) as error:
            reason = str(error).strip().splitlines()[0]
            raise InputError(f"{folder}: not a usable object detector: {reason}") from error
        self._device = device
        people = [i for i, name in self._model.config.id2label.items() if name.lower() == "person"]
        if not people:
            raise InputError(f'{folder}: this detector has no class "person". Choose another.')
        self._person = people[0]

    @torch.inference_mode()
    def __call__(self, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every query's box and its raw score for "person"."""
        height, width = rgb.shape[:2]
        picture = resized(rgb, *self._input_size(width, height))
        output = self._model(pixel_values=normalized(picture[None], self._device, *self._scaling()))
        # The stock post-processing keeps a top-k over all classes, which drops weak people.
        logits = output.logits[0]
        has_no_object_class = logits.shape[-1] > self._model.config.num_labels
        scores = logits.softmax(-1) if has_no_object_class else logits.sigmoid()
        found = finite(output.pred_boxes[0]) * (width, height, width, height)
        return boxes.around(found[:, :2], found[:, 2:]), finite(scores[:, self._person])

    def _input_size(self, width: int, height: int) -> tuple[int, int]:
        size = self._preprocessing.get("size")
        if isinstance(size, dict) and "width" in size:
            return size["width"], size["height"]
        scale = (_FREE_INPUT_AREA / (width * height)) ** 0.5
        return max(32, round(width * scale)), max(32, round(height * scale))

    def _scaling(self) -> tuple[Any, Any]:
        if not self._preprocessing.get("do_normalize", True):
            return (0, 0, 0), (1, 1, 1)
        return (
            self._preprocessing.get("image_mean", IMAGENET_MEAN),
            self._preprocessing.get("image_std", IMAGENET_STD),
        )


def _load(folder: Path) -> Any:
    model, loading = _pretrained(folder)
    # `transformers` would fill them in at random, and the detector would quietly find nobody.
    if missing := loading["missing_keys"]:
        raise ValueError(f"the checkpoint lacks {len(missing)} weights")
    return model


def _pretrained(folder: Path) -> tuple[Any, dict[str, Any]]:
    config = json.loads((folder / "config.json").read_bytes())
    if detr_resnet.describes(config):
        return detr_resnet.load(folder, config)
    return AutoModelForObjectDetection.from_pretrained(
        folder, use_safetensors=True, trust_remote_code=False, output_loading_info=True
    )
