"""The code around the networks. The real weights are in test_real_models.py."""

import json

import cv2
import huggingface_hub
import numpy as np
import pytest
import tiny_models
import torch
import transformers
from fakes import drawn
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from orveil import InputError, OrveilError
from orveil.core import boxes
from orveil.core.protocols import Frame
from orveil.models import catalogue, hub, selection
from orveil.models.adapters.hf_detector import TransformersDetector
from orveil.models.builtin.postprocess import HEAD, RawDetections
from orveil.models.general import _TableBuilder
from orveil.models.legacy_decoders import HeadDecoder
from orveil.models.preprocess import BodyCrop, correct_light
from orveil.models.runtime import engine
from orveil.models.torch_ops import to_numpy

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def random_dfine(tmp_path_factory):
    """D-FINE's real architecture. Every query scores "person" 0.2, and the other classes 0.9."""
    torch.manual_seed(0)
    labels = dict(enumerate(["bed", "person", "chair"]))
    model = transformers.DFineForObjectDetection(
        transformers.DFineConfig(id2label=labels, num_queries=20, decoder_layers=2)
    )
    with torch.no_grad():
        for layer in model.class_embed:
            layer.weight.zero_()
            layer.bias.copy_(torch.tensor([0.9, 0.2, 0.9]).logit())
    folder = tmp_path_factory.mktemp("dfine")
    model.save_pretrained(folder)
    preprocessing = {"do_normalize": False, "size": {"height": 256, "width": 256}}
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessing))
    return folder


def test_dfine_keeps_weak_people_whom_other_classes_outscore(random_dfine):
    rgb = drawn((160, 40), size=(512, 256))
    found, scores = tiny_models.finder(random_dfine)(rgb)
    np.testing.assert_allclose(scores, [0.2] * 20, atol=0.01)

    model = transformers.AutoModelForObjectDetection.from_pretrained(random_dfine)
    pixels = torch.from_numpy(cv2.resize(rgb, (256, 256))).permute(2, 0, 1)[None] / 255
    with torch.no_grad():
        expected = model(pixel_values=pixels).pred_boxes[0].numpy() * (512, 256, 512, 256)
    np.testing.assert_allclose(
        np.sort(boxes.centres(found), 0), np.sort(expected[:, :2], 0), atol=1
    )


def test_checkpoint_that_lacks_weights_is_refused(random_dfine, tmp_path):
    for name in catalogue.TRANSFORMERS_FILES[:2]:
        (tmp_path / name).write_bytes((random_dfine / name).read_bytes())
    weights = load_file(random_dfine / "model.safetensors")
    save_file(
        {k: v for k, v in weights.items() if "backbone" not in k},
        tmp_path / catalogue.TRANSFORMERS_FILES[2],
    )
    with pytest.raises(InputError, match=r"lacks \d+ weights"):
        TransformersDetector(tmp_path, CPU)


@pytest.fixture
def prepared(tmp_path, monkeypatch):
    """A folder as `models --fetch` leaves it where D-FINE is not served, and no network."""
    monkeypatch.setenv(hub.FOLDER_VARIABLE, str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **__: pytest.fail("hub"))

    def add(model):
        (folder := tmp_path / model.source.replace("/", "--")).mkdir()
        for name in catalogue.TRANSFORMERS_FILES:
            (folder / name).write_text(model.name)

    add(catalogue.DETR)
    add(catalogue.DINOV2)
    return add


def test_default_is_the_built_in_network_whatever_else_is_there(prepared):
    prepared(catalogue.DFINE)
    located = selection.select_models(None, None)
    assert {role: one.model.name for role, one in located.items()} == {
        "features": "dinov2-small", **dict.fromkeys(("bodies", "heads", "keypoints"), "orveil-net")
    }  # fmt: skip
    assert selection.unpinned_notices(located) == []
    assert selection.select_models("orveil-net", "orveil-keypoints") == located


def test_dfine_is_a_choice_that_says_it_was_not_measured(prepared):
    prepared(catalogue.DFINE)
    located = selection.select_models("d-fine", None)
    assert located["bodies"].model == catalogue.DFINE
    assert selection.unpinned_notices(located) == [
        "The model d-fine is not pinned, and was not measured."
    ]


def test_named_detector_never_falls_back(prepared):
    with pytest.raises(OrveilError, match=r"dfine-small-coco.*models --fetch"):
        selection.select_models("d-fine", None)


def test_local_model_leaves_no_path_in_the_record(prepared, tmp_path):
    located = selection.select_models(str(tmp_path / "facebook--detr-resnet-50"), None)
    assert tmp_path.name not in located["bodies"].record().model_dump_json()


def test_failed_download_says_how_to_bring_the_model(monkeypatch):
    def refuse(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
    with pytest.raises(OrveilError, match="orveil models --fetch DIR"):
        hub.download(catalogue.DINOV2)


def test_unknown_names_are_bad_input(prepared, tmp_path):
    with pytest.raises(InputError, match="No detector 'yolo'"):
        selection.select_models("yolo", None)
    with pytest.raises(InputError, match="No pose model"):
        selection.select_models(None, "openpose")
    with pytest.raises(InputError, match="No device 'tpu'"):
        engine.select_device("tpu")
    (tmp_path / "weights").write_text("not weights")
    with pytest.raises(InputError, match="not the weights"):
        HeadDecoder.load(tmp_path / "weights", CPU)


def test_invalid_numbers_stop_the_run_and_are_not_read_as_nobody():
    with pytest.raises(OrveilError, match="invalid numbers"):
        to_numpy(torch.tensor([0.5, float("nan")]))


def test_each_detectors_thresholds_map_to_the_papers():
    np.testing.assert_allclose(catalogue.DETR.calibrate_scores([0.2, 0.9, 1]), [0.1, 0.6, 1])


def test_dim_green_frame_is_relit_and_a_good_one_is_left_alone():
    good = np.dstack([np.tile(np.linspace(0, 221, 200), (100, 1))] * 3).astype(np.uint8)
    assert correct_light(good) is good
    dim = (good * (0.15, 0.25, 0.15)).round().astype(np.uint8)
    assert np.abs(correct_light(dim).astype(int) - good).mean() < 5


@given(st.integers(60, 140), st.integers(60, 140), st.integers(40, 400), st.integers(40, 400))
def test_a_point_in_a_crop_maps_back_to_its_place(x, y, width, height):
    rgb = np.zeros((200, 200, 3), np.uint8)
    rgb[y - 6 : y + 6, x - 6 : x + 6] = 255
    crop = BodyCrop.from_box(
        boxes.from_centres(np.array([x + 5.0, y - 7.0]), np.array([width, height]))
    )
    rows, columns = np.nonzero(crop.extract(rgb)[..., 0] > 160)
    seen = np.array([columns.mean(), rows.mean()]) + 0.5
    np.testing.assert_allclose(crop.to_frame(seen), (x, y), atol=0.6 / crop.scale + 0.2)


@pytest.mark.parametrize(("model", "right"), [(catalogue.NETWORK, 150), (catalogue.VERIFIER, 140)])
def test_only_the_verifier_leaves_out_the_places_beside_a_head(model, right):
    heads = RawDetections.from_boxes(HEAD, np.array([[100.0, 60, 140, 100]]), np.ones(1))
    heads.box[0, 2] = 150
    assert _TableBuilder(Frame(0, 0.0, drawn()), model).heads(heads).box[0, 2] == right
