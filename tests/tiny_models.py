"""The real architectures of `transformers`, small and with random weights, saved as on the hub."""

import json
import re
import string

import torch
import transformers
from safetensors.torch import save_file

from orveil.models.adapters.hf_bodies import BodyDetector
from orveil.models.adapters.hf_detector import TransformersDetector
from orveil.models.runtime import batching

LABELS = {"id2label": {0: "bed", 1: "person"}}


def _saved(model, folder, **preprocessing):
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessing))
    return folder


def vitpose(folder, experts=1):
    torch.manual_seed(0)
    backbone = transformers.VitPoseBackboneConfig(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=2, out_indices=[1],
        num_experts=experts, part_features=4,
    )  # fmt: skip
    config = transformers.VitPoseConfig(backbone_config=backbone, num_labels=17)
    return _saved(transformers.VitPoseForPoseEstimation(config), folder)


def dfine(folder, lively=False):
    return _on_hgnet(folder, transformers.DFineConfig, transformers.DFineForObjectDetection, lively)


def deim(folder):
    return _on_hgnet(folder, transformers.Deimv2Config, transformers.Deimv2ForObjectDetection)


def _on_hgnet(folder, settings, architecture, lively=False):
    torch.manual_seed(0)
    backbone = transformers.HGNetV2Config(
        stem_channels=[3, 8, 8], stage_in_channels=[8, 16, 16, 16], stage_mid_channels=[8] * 4,
        stage_out_channels=[16] * 4, hidden_sizes=[16] * 4, stage_num_blocks=[1] * 4,
        stage_numb_of_layers=[1] * 4, out_indices=[2, 3, 4],
    )  # fmt: skip
    config = settings(
        backbone_config=backbone, encoder_in_channels=[16] * 3, encoder_hidden_dim=32, d_model=32,
        decoder_in_channels=[32] * 3, encoder_ffn_dim=32, decoder_ffn_dim=32, decoder_layers=2,
        num_queries=10, **LABELS,
    )  # fmt: skip
    model = architecture(config)
    with torch.no_grad():  # untrained, its features would fade, and all its scores tie
        for _ in range(30 * lively):
            model.model(pixel_values=torch.rand(2, 3, 128, 128))
    return _saved(model, folder, do_normalize=False, size={"height": 128, "width": 128})


def deformable_detr(folder):
    """The model, after saving it as the hub has it: with timm's names for its ResNet-50."""
    torch.manual_seed(0)
    settings = {
        "d_model": 32,
        "encoder_layers": 1,
        "decoder_layers": 2,
        "num_queries": 10,
        **LABELS,
    }
    resnet = transformers.ResNetConfig(out_indices=[2, 3, 4])
    config = transformers.DeformableDetrConfig(backbone_config=resnet, **settings)
    model = transformers.DeformableDetrForObjectDetection(config).eval()
    weights = {}
    for name, values in model.state_dict().items():
        if name.endswith("running_var"):
            values.uniform_(1, 2)
        elif "sampling_offsets" in name or "bbox_embed" in name or "class_embed" in name:
            values.normal_(std=0.2)  # they start at zero, where nothing depends on the picture
        for new, old in (
            (r"backbone\.model", "backbone.conv_encoder.model"),
            (r"encoder\.stages\.(\d)\.layers", lambda m: f"layer{int(m[1]) + 1}"),
            (r"embedder\.embedder", "layer.0"),
            (r"layer\.(\d)\.convolution", lambda m: f"conv{int(m[1]) + 1}"),
            (r"layer\.(\d)\.normalization", lambda m: f"bn{int(m[1]) + 1}"),
            (r"shortcut\.convolution", "downsample.0"),
            (r"shortcut\.normalization", "downsample.1"),
            (r"self_attn\.o_proj", "self_attn.out_proj"),
            (r"mlp\.fc", "fc"),
        ):
            name = re.sub(new, old, name)
        weights[name] = values
    save_file({k: v.clone() for k, v in weights.items()}, folder / "model.safetensors")
    described = {"model_type": "deformable_detr", "backbone": "resnet50", "dilation": False}
    (folder / "config.json").write_text(json.dumps(described | settings))
    (folder / "preprocessor_config.json").write_text('{"size": {"height": 96, "width": 128}}')
    return model


def sam3(folder):
    """The model, after saving it as the hub has it: as the detector within a video model."""
    torch.manual_seed(0)
    small = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    letters = [letter + end for end in ("", "</w>") for letter in string.ascii_lowercase]
    vocabulary = {w: n for n, w in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])}
    vit = {"num_hidden_layers": 2, "image_size": 112, "window_size": 4, "global_attn_indexes": [1]}
    config = transformers.Sam3Config(
        vision_config={
            "backbone_config": {"model_type": "sam3_vit_model"} | small | vit,
            "fpn_hidden_size": 32,
        },
        text_config=small
        | {"num_hidden_layers": 1, "vocab_size": len(vocabulary), "max_position_embeddings": 32},
        geometry_encoder_config=small | {"num_layers": 1},
        detr_encoder_config=small | {"num_layers": 1},
        detr_decoder_config=small | {"num_layers": 1, "num_queries": 4},
        mask_decoder_config={"hidden_size": 32, "num_attention_heads": 2},
    )
    model = transformers.Sam3Model(config).eval()
    with torch.no_grad():
        for values in model.parameters():
            if values.ndim > 1:  # larger than usual, so that the picture and the words tell
                values.normal_(std=values[0].numel() ** -0.5)
    folder.mkdir(exist_ok=True)
    weights = {f"detector_model.{name}": v.contiguous() for name, v in model.state_dict().items()}
    save_file(weights | {"tracker_model.unused": torch.zeros(1)}, folder / "model.safetensors")
    whole = {"model_type": "sam3_video", "detector_config": config.to_dict()}
    (folder / "config.json").write_text(json.dumps(whole))
    transformers.CLIPTokenizer(vocab=vocabulary, merges=[]).save_pretrained(folder)
    return model


def finder(folder):
    """The detector in this folder as a run on a CPU has it, but not converted."""
    detector = TransformersDetector(folder, torch.device("cpu"))
    return BodyDetector(batching.wrap_module(detector, "cpu", half=False), folder)
