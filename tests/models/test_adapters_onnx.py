"""The ONNX adapters, against graphs that have the documented tensors."""

import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import onnx_graphs
import pytest
from fakes import GOWN, SKIN, drawn

from orveil import InputError, OrveilError
from orveil.models.adapters.onnx_detector import OnnxDetector
from orveil.models.adapters.osnet import OsNet
from orveil.models.adapters.rtmpose import RtmPose

CPU = "cpu"
FRAME, BODY = drawn((220, 40)), np.array([[205.0, 31, 236, 141]])


def state(model, **settings):
    model.with_suffix(".orveil.json").write_text(json.dumps(settings), "utf-8-sig")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.mark.parametrize(
    ("build", "traits", "stated"),
    [
        (onnx_graphs.detr, {}, {}),
        (onnx_graphs.detr, {"classes": 91, "person": 1, "size": (200, 300)}, {}),
        (onnx_graphs.detr, {"classes": 92, "person": 1, "softmax": True, "mask": True}, {}),
        (onnx_graphs.detr, {"classes": 80, "normalized": False}, {}),
        (onnx_graphs.detr, {"classes": 2, "softmax": True}, {"person": 0, "softmax": True}),
        (onnx_graphs.dfine, {}, {}),
        (onnx_graphs.dfine, {"person": 1, "normalized": True}, {"person": 1, "normalize": True}),
    ],
)
def test_detector_gives_the_person_in_the_frames_pixels(path, build, traits, stated):
    state(build(path, **traits), **stated)
    found, scores = OnnxDetector(path, CPU)(FRAME)
    np.testing.assert_allclose(found, BODY, atol=2)
    np.testing.assert_allclose(scores, [0.8], atol=0.001)


@pytest.mark.parametrize(("classes", "stated"), [(2, {}), (2, {"person": 0}), (1, {"person": 1})])
def test_detector_with_unknown_classes_is_not_guessed_at(path, classes, stated):
    state(onnx_graphs.detr(path, classes), **stated)
    with pytest.raises(InputError, match=rf"its {classes} classes.*model\.orveil\.json"):
        OnnxDetector(path, CPU)


@pytest.mark.parametrize("adapter", [OnnxDetector, RtmPose, OsNet])
def test_file_of_another_kind_is_refused_by_its_tensors(path, adapter):
    graph = onnx_graphs.Graph(images=[1, 3, 64, 64])
    graph.save(path, output0=graph.Reshape("images", [1, 6, 2048]))
    found = r"model\.onnx: .*images \(1x3x64x64\).*output0 \(1x6x2048\)\. Export it with"
    with pytest.raises(InputError, match=found):
        adapter(path, CPU)


@pytest.mark.parametrize("name", ["model.onnx", "model.zip"])
def test_damaged_file_is_named_in_one_line(tmp_path, name):
    (tmp_path / name).write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(InputError, match=rf"^.*{name}: not a usable ONNX model.*again\.$"):
        OnnxDetector(tmp_path / name, CPU)


@pytest.mark.parametrize("stated", [{"normalise": True}, {"thresholds": [0.5, 0.2]}, {"size": 9}])
def test_bad_settings_name_their_file_and_key(path, stated):
    state(onnx_graphs.detr(path), **stated)
    with pytest.raises(InputError, match=rf"model\.orveil\.json: {next(iter(stated))}: "):
        OnnxDetector(path, CPU)


def test_detectors_invalid_numbers_are_not_read_as_nobody(path):
    graph = onnx_graphs.Graph(images=[1, 3, 32, 32])
    invalid = graph.Identity([[[np.nan]]])
    graph.save(path, logits=invalid, boxes=graph.Identity(np.ones((1, 1, 4))))
    with pytest.raises(OrveilError, match="invalid numbers"):
        OnnxDetector(path, CPU)(FRAME)


def test_rtmpose_maps_points_back_from_tall_and_wide_windows(path):
    offsets = np.zeros((133, 2))
    offsets[31] = 8, 16
    with zipfile.ZipFile(packed := path.with_suffix(".zip"), "w") as archive:
        archive.write(onnx_graphs.rtmpose(path, offsets), "20231122/rtmpose_onnx/end2end.onnx")
    bodies = np.array([[205, 31, 236, 141], [180, 20, 330, 60]] * 5, float)  # more than a batch
    points = RtmPose(packed, CPU)(FRAME, bodies)
    np.testing.assert_allclose(points[:, 0], [(220, 40, 0.9)] * 10, atol=0.3)
    pixel = np.array([[110 * 1.25 / 256], [150 * 1.25 / 192]] * 5)
    np.testing.assert_allclose(points[:, 31, :2] - points[:, 0, :2], pixel * (8, 16), atol=0.01)


def test_pose_model_of_a_hand_is_refused(path):
    with pytest.raises(InputError, match="17, 26 or 133 points"):
        RtmPose(onnx_graphs.rtmpose(path, np.zeros((21, 2))), CPU)


@pytest.mark.parametrize("batch", ["n", 1, 16])
def test_osnet_keeps_how_alike_people_look(path, batch):
    rgb = np.full((100, 200, 3), GOWN, np.uint8)
    rgb[:, 100:] = SKIN
    bodies = np.array([[0, 0, 50, 90], [110, 0, 150, 90], [40, 50, 70, 99], [250, -40, 280, -9.0]])
    vectors = OsNet(onnx_graphs.osnet(path, batch), CPU)(rgb, bodies)
    full = np.random.default_rng(0).normal(size=(2, 512)).clip(0)[[0, 1, 0, 1]]
    full /= np.linalg.norm(full, axis=1, keepdims=True)
    assert vectors.shape == (4, 384)
    np.testing.assert_allclose(vectors @ vectors.T, full @ full.T, atol=0.08)


def test_telemetry_is_off_before_the_runtime_loads():
    script = (
        "import os, sys, orveil.models.adapters.onnx_file;"
        "print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    )
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.split() == ["1", "False"]
