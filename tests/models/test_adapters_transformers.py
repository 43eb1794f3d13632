"""The adapters of models from `transformers`, on their real architectures."""

import numpy as np
import pytest
import tiny_models
import torch
import transformers
from fakes import drawn
from safetensors.torch import load_file, save_file

from orveil import InputError
from orveil.core import boxes
from orveil.models.adapters.sam3 import Sam3
from orveil.models.adapters.vitpose import VitPose
from orveil.models.torch_ops import to_input

CPU = torch.device("cpu")


def doubled(rgb):
    """A frame that any way of resizing brings back to `rgb`."""
    return rgb.repeat(2, axis=0).repeat(2, axis=1)


def assert_finds_as(model, pixels, detector, rgb):
    with torch.no_grad():
        expected = model(pixel_values=pixels)
    found, scores = detector(doubled(rgb))
    centred = np.hstack([boxes.centres(found), boxes.sizes(found)]) / np.tile(rgb.shape[1::-1], 2)
    np.testing.assert_allclose(centred / 2, expected.pred_boxes[0], atol=1e-3)
    np.testing.assert_allclose(scores, expected.logits[0, :, 1].sigmoid(), atol=1e-3)


def test_deformable_detr_loads_from_timms_names_without_timm(tmp_path):
    model, rgb = tiny_models.deformable_detr(tmp_path), drawn((60, 20), size=(128, 96))
    assert_finds_as(model, to_input(rgb[None], CPU), tiny_models.finder(tmp_path), rgb)


def test_deim_finds_bodies(tmp_path):
    model = transformers.AutoModelForObjectDetection.from_pretrained(tiny_models.deim(tmp_path))
    rgb = np.random.default_rng(0).integers(0, 255, (128, 128, 3), np.uint8)
    pixels = torch.from_numpy(rgb).permute(2, 0, 1)[None] / 255
    assert_finds_as(model, pixels, tiny_models.finder(tmp_path), rgb)


@pytest.mark.parametrize("experts", [1, 3])
def test_vitpose_cuts_and_reads_as_the_stock_processor_does(tmp_path, experts):
    adapter, seen = VitPose(tiny_models.vitpose(tmp_path, experts), CPU), {}
    peaks = np.random.default_rng(0).uniform((4, 4), (44, 60), (2, 17, 2))
    rows, columns = np.indices((64, 48))
    off = (columns - peaks[..., 0, None, None]) ** 2 + (rows - peaks[..., 1, None, None]) ** 2

    def with_clear_peaks(_, inputs, output):  # those of random weights are noise
        output.heatmaps = output.heatmaps * 1e-3 + torch.from_numpy(0.8 * np.exp(-off / 8)).float()
        seen.update(pixels=inputs[0], output=output)

    adapter._model.register_forward_hook(with_clear_peaks)
    rgb, bodies = (
        drawn((220, 120), size=(320, 260)),
        np.array([[205.0, 111, 236, 221], [150, 110, 270, 150]]),
    )
    points = adapter(rgb, bodies)

    stock = transformers.VitPoseImageProcessorPil()
    sized = [np.hstack([bodies[:, :2], boxes.sizes(bodies)]).tolist()]
    pixels = stock(rgb, boxes=sized, return_tensors="pt").pixel_values
    np.testing.assert_allclose(seen["pixels"], pixels, atol=0.1)
    [expected] = stock.post_process_pose_estimation(seen["output"], sized)
    np.testing.assert_allclose(points[..., :2], [e["keypoints"] for e in expected], atol=0.1)
    np.testing.assert_allclose(points[..., 2], [e["scores"] for e in expected], atol=1e-5)


def test_sam3_asks_in_words_and_weighs_each_query_by_presence(tmp_path):
    model, rgb = tiny_models.sam3(tmp_path), drawn((60, 20), size=(112, 112))
    adapter, tokenizer = Sam3(tmp_path, CPU), transformers.AutoTokenizer.from_pretrained(tmp_path)
    pixels = torch.from_numpy(rgb).permute(2, 0, 1)[None] / 127.5 - 1
    frame, all_scores = doubled(rgb).repeat(2, axis=1), []
    finders = {"person": adapter.bodies, "head": adapter.heads, "face": adapter.heads_around_faces}
    for prompt, find in finders.items():
        words = tokenizer(prompt, return_tensors="pt", padding="max_length", max_length=32)
        with torch.no_grad():
            output = model(pixel_values=pixels, **words)
        expected = boxes.clip(output.pred_boxes[0].numpy() * (448, 224, 448, 224), 448, 224)
        found, scores = find(frame)
        chance = output.pred_logits[0].sigmoid() * output.presence_logits[0].sigmoid()
        np.testing.assert_allclose(scores, chance, atol=1e-4)
        if prompt == "face":
            assert (
                boxes.ioa(boxes.clip(boxes.scale(expected, 1.4), 448, 224), found).diagonal().min()
                > 0.999
            )
        else:
            np.testing.assert_allclose(found, expected, atol=0.05)
        all_scores.append(scores)
    assert np.abs(np.diff(all_scores, axis=0)).max(axis=1).min() > 1e-3


def test_wrong_or_incomplete_folder_is_refused(tmp_path):
    tiny_models.vitpose(tmp_path)
    with pytest.raises(InputError, match=r"not a usable SAM 3 \(its model type is vitpose\)"):
        Sam3(tmp_path, CPU)
    weights = load_file(tmp_path / "model.safetensors")
    save_file({k: v for k, v in weights.items() if "head" not in k}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="lacks 2 weights"):
        VitPose(tmp_path, CPU)
