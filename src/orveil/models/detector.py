"""Bodies from any object detector of `transformers` that knows the class "person"."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from transformers import AutoModelForObjectDetection

from orveil.core.errors import InputError
from orveil.core.scaling import resized
from orveil.models import bodies, detr_resnet
from orveil.models.adapters.pretrained import hush
from orveil.models.arrays import IMAGENET_MEAN, IMAGENET_STD
from orveil.models.tensors import normalized, scaled


class TransformersDetector(torch.nn.Module):
    def __init__(self, folder: Path, device: torch.device, for_training: bool = False) -> None:
        super().__init__()
        hush()
        try:
            self._preprocessing = json.loads((folder / "preprocessor_config.json").read_bytes())
            self.model = _load(folder, for_training).to(device).eval()
        except (OSError, ValueError, ImportError, RuntimeError, SafetensorError) as error:
            reason = str(error).strip().splitlines()[0]
            raise InputError(f"{folder}: not a usable object detector: {reason}") from error
        self._device, self._fixed = device, bodies.fixed_size(folder)
        people = [i for i, name in self.model.config.id2label.items() if name.lower() == "person"]
        if not people:
            raise InputError(f'{folder}: this detector has no class "person". Choose another.')
        self._person = people[0]

    def forward(self, pictures: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Every query's centre and size, as shares of the picture, and its score for "person"."""
        output = self.model(pixel_values=scaled(pictures, *self._scaling()))
        return output.pred_boxes, self.person_logits(output.logits).sigmoid()

    def pixels(self, rgb: np.ndarray) -> torch.Tensor:
        picture = resized(rgb, *bodies.input_size(self._fixed, *rgb.shape[1::-1]))
        return normalized(picture[None], self._device, *self._scaling())

    def person_logits(self, logits: torch.Tensor) -> torch.Tensor:
        """The stock post-processing keeps a top-k over all classes, which drops weak people."""
        own = logits[..., self._person]
        if logits.shape[-1] == self.model.config.num_labels:
            return own
        # There is a class for "no object", and all compete in a softmax.
        others = [n for n in range(self.model.config.num_labels + 1) if n != self._person]
        return own - logits[..., others].logsumexp(dim=-1)

    def _scaling(self) -> tuple[Any, Any]:
        if not self._preprocessing.get("do_normalize", True):
            return (0, 0, 0), (1, 1, 1)
        return (
            self._preprocessing.get("image_mean", IMAGENET_MEAN),
            self._preprocessing.get("image_std", IMAGENET_STD),
        )


def _load(folder: Path, for_training: bool) -> Any:
    model, loading = _pretrained(folder)
    # `transformers` would fill them in at random, and the detector would quietly find nobody.
    if missing := loading["missing_keys"]:
        raise ValueError(f"the checkpoint lacks {len(missing)} weights")
    if model.config.model_type == "detr" and not for_training:  # folded, it could not be saved
        detr_resnet.fold_normalization(model)
    return model


def _pretrained(folder: Path) -> tuple[Any, dict[str, Any]]:
    config = json.loads((folder / "config.json").read_bytes())
    if detr_resnet.describes(config):
        return detr_resnet.load(folder, config)
    return AutoModelForObjectDetection.from_pretrained(
        folder, use_safetensors=True, trust_remote_code=False, output_loading_info=True
    )
