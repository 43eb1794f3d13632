"""Wraps any `transformers` object detector with a person class as a PyTorch module.

The stock path needs timm, hence torchvision, which must match the installed PyTorch build exactly.
"""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors import SafetensorError
from safetensors.torch import load_file
from transformers import AutoModelForObjectDetection, ResNetConfig

from orveil.core.errors import InputError
from orveil.core.images import resize
from orveil.models.adapters import hf_bodies
from orveil.models.adapters.pretrained import check_complete, silence_transformers
from orveil.models.arrays import IMAGENET_MEAN, IMAGENET_STD
from orveil.models.torch_ops import normalize, to_input

_BACKBONE_PREFIX = "model.backbone.conv_encoder.model."
_DETR_FAMILIES = {"detr": "Detr", "deformable_detr": "DeformableDetr"}


def _uses_timm_resnet(config: dict[str, Any]) -> bool:
    return (
        config.get("model_type") in _DETR_FAMILIES
        and config.get("backbone") == "resnet50"
        and config.get("use_timm_backbone", True)
        and not config.get("dilation")
    )


def _load_resnet_detr(folder: Path, config: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Loads a DETR without timm. Returns the model and the loading info of `transformers`."""
    settings = {key: value for key, value in config.items() if "backbone" not in key}
    weights = load_file(folder / "model.safetensors")
    family = _DETR_FAMILIES[config["model_type"]]
    several_levels = family != "Detr" and config.get("num_feature_levels", 4) > 1
    resnet = ResNetConfig(out_indices=[2, 3, 4] if several_levels else [4])
    model, loading = getattr(transformers, f"{family}ForObjectDetection").from_pretrained(
        None,
        config=getattr(transformers, f"{family}Config")(**settings, backbone_config=resnet),
        state_dict={_rename_timm_key(name): value for name, value in weights.items()},
        output_loading_info=True,
    )
    return model.to(memory_format=torch.channels_last), loading


def _rename_timm_key(name: str) -> str:
    if not name.startswith(_BACKBONE_PREFIX):
        return name
    part = name.removeprefix(_BACKBONE_PREFIX)
    part = part.replace("downsample.0", "shortcut.convolution")
    part = part.replace("downsample.1", "shortcut.normalization")
    part = re.sub(r"^layer(\d)\.", lambda m: f"encoder.stages.{int(m[1]) - 1}.layers.", part)
    for old, new in (("conv", "convolution"), ("bn", "normalization")):
        part = re.sub(rf"^{old}1\.", f"embedder.embedder.{new}.", part)
        for index in range(3):
            part = part.replace(f".{old}{index + 1}.", f".layer.{index}.{new}.")
    return _BACKBONE_PREFIX + part


def _fold_batch_norm(model: Any) -> None:
    """Folds each frozen batch norm into its convolution, which is faster."""
    for block in list(model.modules()):
        norm: Any = getattr(block, "normalization", None)
        if hasattr(block, "convolution") and hasattr(norm, "running_var"):
            conv, stats = block.convolution, (norm.running_mean, norm.running_var)
            conv.weight, conv.bias = torch.nn.utils.fuse_conv_bn_weights(
                conv.weight, conv.bias, *stats, 1e-5, norm.weight, norm.bias
            )
            block.normalization = torch.nn.Identity()


class TransformersDetector(torch.nn.Module):
    """A `transformers` object detector, reduced to its "person" class."""

    def __init__(self, folder: Path, device: torch.device, for_training: bool = False) -> None:
        super().__init__()
        silence_transformers()
        try:
            self._preprocessing = json.loads((folder / "preprocessor_config.json").read_bytes())
            self.model = _load_model(folder, for_training).to(device).eval()
        except (OSError, ValueError, ImportError, RuntimeError, SafetensorError) as error:
            reason = str(error).strip().splitlines()[0]
            raise InputError(f"{folder}: not a usable object detector: {reason}") from error
        self._device, self._fixed = device, hf_bodies.read_fixed_size(folder)
        people = [i for i, name in self.model.config.id2label.items() if name.lower() == "person"]
        if not people:
            raise InputError(f'{folder}: this detector has no class "person". Choose another.')
        self._person = people[0]

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns each query's centre and size, as shares of the image, and its person score."""
        found, logits = self.all_classes(images)
        return found, self.person_logits(logits).sigmoid()

    def all_classes(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns each query's box, as `forward` does, and its logit for every class."""
        output = self.model(pixel_values=normalize(images, *self._mean_std()))
        return output.pred_boxes, output.logits

    def preprocess(self, rgb: np.ndarray) -> torch.Tensor:
        image = resize(rgb, *hf_bodies.input_size(self._fixed, *rgb.shape[1::-1]))
        return to_input(image[None], self._device, *self._mean_std())

    def person_logits(self, logits: torch.Tensor) -> torch.Tensor:
        """Returns every query's person logit. The stock top-k over classes drops weak people."""
        person = logits[..., self._person]
        if logits.shape[-1] == self.model.config.num_labels:
            return person
        # There is a class for "no object", and all compete in a softmax.
        others = [n for n in range(self.model.config.num_labels + 1) if n != self._person]
        return person - logits[..., others].logsumexp(dim=-1)

    def _mean_std(self) -> tuple[Any, Any]:
        if not self._preprocessing.get("do_normalize", True):
            return (0, 0, 0), (1, 1, 1)
        config = self._preprocessing
        return config.get("image_mean", IMAGENET_MEAN), config.get("image_std", IMAGENET_STD)


def _load_model(folder: Path, for_training: bool) -> Any:
    model, loading = _from_pretrained(folder)
    check_complete(loading)
    if model.config.model_type == "detr" and not for_training:  # folded, it could not be saved
        _fold_batch_norm(model)
    return model


def _from_pretrained(folder: Path) -> tuple[Any, dict[str, Any]]:
    config = json.loads((folder / "config.json").read_bytes())
    if _uses_timm_resnet(config):
        return _load_resnet_detr(folder, config)
    return AutoModelForObjectDetection.from_pretrained(
        folder, use_safetensors=True, trust_remote_code=False, output_loading_info=True
    )
