"""Loads the original DETR and Deformable DETR onto the ResNet-50 that `transformers` has itself.

The stock path needs timm, hence torchvision, which must match the installed PyTorch build exactly.
"""

import re
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file
from transformers import ResNetConfig

_PREFIX = "model.backbone.conv_encoder.model."
_FAMILIES = {"detr": "Detr", "deformable_detr": "DeformableDetr"}


def describes(config: dict[str, Any]) -> bool:
    return (
        config.get("model_type") in _FAMILIES
        and config.get("backbone") == "resnet50"
        and config.get("use_timm_backbone", True)
        and not config.get("dilation")
    )


def load(folder: Path, config: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The model, and the loader's account of its weights."""
    settings = {key: value for key, value in config.items() if "backbone" not in key}
    weights = load_file(folder / "model.safetensors")
    family = _FAMILIES[config["model_type"]]
    several_levels = family != "Detr" and config.get("num_feature_levels", 4) > 1
    resnet = ResNetConfig(out_indices=[2, 3, 4] if several_levels else [4])
    model, loading = getattr(transformers, f"{family}ForObjectDetection").from_pretrained(
        None,
        config=getattr(transformers, f"{family}Config")(**settings, backbone_config=resnet),
        state_dict={_renamed(name): value for name, value in weights.items()},
        output_loading_info=True,
    )
    return model.to(memory_format=torch.channels_last), loading


def _renamed(name: str) -> str:
    if not name.startswith(_PREFIX):
        return name
    part = name.removeprefix(_PREFIX)
    part = part.replace("downsample.0", "shortcut.convolution")
    part = part.replace("downsample.1", "shortcut.normalization")
    part = re.sub(r"^layer(\d)\.", lambda m: f"encoder.stages.{int(m[1]) - 1}.layers.", part)
    for old, new in (("conv", "convolution"), ("bn", "normalization")):
        part = re.sub(rf"^{old}1\.", f"embedder.embedder.{new}.", part)
        for index in range(3):
            part = part.replace(f".{old}{index + 1}.", f".layer.{index}.{new}.")
    return _PREFIX + part


def fold_normalization(model: Any) -> None:
    """The normalization is frozen, so it can be part of each convolution, which is faster."""
    for block in list(model.modules()):
        if hasattr(block, "convolution") and hasattr(
            getattr(block, "normalization", None), "running_var"
        ):
            conv, norm = block.convolution, block.normalization
            conv.weight, conv.bias = torch.nn.utils.fuse_conv_bn_weights(
                conv.weight, conv.bias, norm.running_mean, norm.running_var, 1e-5, norm.weight,
                norm.bias,
            )  # fmt: skip
            block.normalization = torch.nn.Identity()
