"""Other people's models, chosen by name and run through the whole pipeline."""

import json
import zipfile
from dataclasses import replace
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx_graphs
import pytest
import tiny_models
from fakes import RADIUS, FakeModels, clear_frames, drawn, near, walk, write_video

import orveil
from orveil import InputError, OrveilError
from orveil.cli import display
from orveil.core import boxes, skeleton
from orveil.core.protocols import Frame
from orveil.core.tables import Detections, Embeddings, Poses, Tracks
from orveil.io.media import decoding
from orveil.models import catalogue, general, hub, networks, selection
from orveil.models.adapters.sam3 import Sam3
from orveil.models.builtin.postprocess import HEAD, PERSON, RawDetections
from orveil.models.general import GeneralModels
from orveil.store import work_folder

FRAME = Frame(0, 0.0, drawn((160, 40)))
BODY = Tracks([0], [0], [[145, 31, 176, 141]], [0.9], [1], [0], [True])
PIXEL = 110 * 1.25 / 256  # of the frame, for each of the pose model's


def as_tracks(box):
    return Tracks(*np.zeros((2, len(box))), box, *np.ones((4, len(box))))


def close_look(rgb, bodies):
    return FakeModels().estimate_poses(Frame(0, 0, rgb), as_tracks(bodies))[0]


class OnlyInCrops:
    """Stands in for the built-in network."""

    def __init__(self, _):
        pass

    def __call__(self, pictures, cache=None):
        return [RawDetections.join([]) for _ in pictures]

    def heads(self, *_):
        return RawDetections.join([])

    def detect_in_crops(self, rgb, bodies):
        poses = close_look(rgb, bodies)
        person = replace(
            RawDetections.from_boxes(PERSON, poses.box, poses.score, poses.points), head=poses.head
        )
        head = RawDetections.from_boxes(HEAD, poses.head, poses.head_score)
        return [RawDetections.join([person[[row]], head[[row]]]) for row in range(len(bodies))]


@pytest.fixture
def prepared(tmp_path, monkeypatch):
    """No network. orveil's own networks see a head only in a body's box, and see it exactly."""
    monkeypatch.setenv(hub.FOLDER_VARIABLE, str(tmp_path / "models"))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **__: pytest.fail("hub"))
    (features := tmp_path / "models/facebook--dinov2-small").mkdir(parents=True)
    for name in catalogue.TRANSFORMERS_FILES:
        (features / name).touch()
    monkeypatch.setenv("ORVEIL_CACHE", str(tmp_path / "cache"))
    load = networks.Networks._load

    def only_detectors(self, kind, role, int8=False):
        return load(self, kind, role, int8) if role == "bodies" else None

    monkeypatch.setattr(general, "correct_light", lambda rgb: rgb)  # the stand-ins go by colour
    monkeypatch.setattr(networks.Networks, "_load", only_detectors)
    monkeypatch.setattr(networks, "BuiltInDetector", OnlyInCrops)
    return tmp_path / "models"


@pytest.fixture
def detector(tmp_path):
    return onnx_graphs.detr(tmp_path / "crowdhuman.onnx")


@pytest.fixture
def still(tmp_path):
    return write_video(tmp_path / "cam.mp4", [FRAME.rgb] * 3)


def pose_model(path, moved=(), peak=0.9):
    """Agrees with `close_look`, but for the points `moved`: (which, pixels from the head)."""
    places = np.zeros((skeleton.WHOLE_BODY, 2))
    places[: skeleton.COCO] = close_look(FRAME.rgb, BODY.box).points[0, : skeleton.COCO, :2]
    places[: skeleton.COCO] -= (160.5, 40.5)
    places[skeleton.WHOLE_CHIN] = 0, RADIUS
    for which, place in moved:
        places[which] = place
    return onnx_graphs.rtmpose(path, places / PIXEL, peak)


def covered(source, out, **choices):
    """The pixels that are covered in the first frame."""
    orveil.anonymize(source, out, color="#ff00ff", **choices)
    return near(next(decoding.read_frames(out / "cam.mp4", 0)).rgb(), (255, 0, 255), 80)


def results(out):
    return json.loads(Path(f"{out}.work/manifest.json").read_bytes())["cameras"][0]["results"]


def changed(before, after):
    return {stage for stage in after if before[stage] != after[stage]}


def stored(out, stage, table, kind):
    with work_folder.open_work(Path(f"{out}.work")) as work:
        return work.cameras()[0][stage].read(0, table, kind)


@pytest.mark.parametrize(
    ("region", "point", "place"),
    [("face", 23, (-20, 0)), ("eyes", 45, (16, -8)), ("half-body", 111, (-38, 98))],
)
def test_regions_reach_the_whole_bodys_points(prepared, detector, still, out, region, point, place):
    choices, (x, y) = {"detector": detector, "region": region}, np.add((160, 40), place)
    assert not covered(still, out, **choices)[y, x]
    plain = results(out)
    with work_folder.open_work(Path(f"{out}.work")) as work:
        assert "poses.whole_body" not in np.load(work.cameras()[0]["poses"].folder / "000000.npz")

    pose = pose_model(out.with_suffix(".onnx"), [(point, place)])
    assert covered(still, out, pose=pose, **choices)[y, x]
    assert changed(plain, results(out)) == {"poses", "heads"}
    whole_body = stored(out, "poses", "poses", Poses).whole_body
    np.testing.assert_allclose(whole_body[0, point, :2], (x, y), atol=3)


@pytest.mark.parametrize(
    ("region", "fault"),
    [
        ("eyes", {"peak": 0.3}),
        ("eyes", {"peak": np.nan}),
        ("eyes", {"moved": [(skeleton.EYES, (0, -5))]}),
        ("half-body", {"peak": 0.1}),
        ("half-body", {"moved": [(skeleton.HIPS, (0, 27))]}),
    ],
)
def test_unsure_failed_or_contradicted_pose_covers_more(
    prepared, detector, still, out, region, fault
):
    choices, path = {"detector": detector, "region": region}, out.with_suffix(".onnx")
    sure = covered(still, out, pose=pose_model(path), **choices)
    unsure = covered(still, out, pose=pose_model(path, **fault), **choices)
    whole = covered(still, out, detector=detector, region="head" if region == "eyes" else "body")
    assert (unsure == whole).all()
    assert unsure.sum() > 1.15 * sure.sum()


def test_rtmws_scores_are_read_on_their_own_scale(prepared, tmp_path):
    def eye_score(name, **stated):
        path = pose_model(tmp_path / name, peak=3)
        path.with_suffix(".orveil.json").write_text(json.dumps(stated))
        poses = GeneralModels(pose=str(path)).refine_poses(FRAME, close_look(FRAME.rgb, BODY.box))
        return poses.points[0, skeleton.EYES[0], 2]

    assert eye_score("rtmpose-l.onnx") == 1
    assert eye_score("rtmw-x.onnx") == pytest.approx(0.35, abs=0.01)
    assert eye_score("end2end.onnx", thresholds=[1, 3]) == pytest.approx(0.6, abs=0.01)


def test_another_pose_model_moves_the_points_and_leaves_the_head(prepared, tmp_path):
    expected = close_look(FRAME.rgb, BODY.box)
    poses = GeneralModels(pose=str(tiny_models.vitpose(tmp_path))).refine_poses(FRAME, expected)
    np.testing.assert_array_equal(poses.head, expected.head)
    np.testing.assert_array_equal(poses.head_score, expected.head_score)
    np.testing.assert_array_equal(poses.points[:, -2:], expected.points[:, -2:])
    assert (poses.points[0, skeleton.EYES] != expected.points[0, skeleton.EYES]).all()


def test_deim_and_vitpose_run_through_the_pipeline(prepared, still, out, tmp_path):
    deim, vitpose = tiny_models.deim(tmp_path / "deim"), tiny_models.vitpose(tmp_path / "vitpose")
    result = orveil.anonymize(still, out, detector=deim, pose=vitpose, region="eyes")
    poses = stored(out, "poses", "poses", Poses)
    assert len(poses) and not poses.whole_body.any()
    assert (poses.points[:, skeleton.EYES, 2] < 0.6).all()
    assert clear_frames(out / "cam.mp4") == []
    assert json.loads(result.report.read_bytes())["models"]["pose"]["name"] == "local"


def test_sam3s_faces_and_heads_are_covered_as_heads(prepared, still, out, monkeypatch):
    tiny_models.sam3(prepared / "facebook--sam3")
    real, face = Sam3._find, np.array([[154.0, 34, 167, 47]])

    def find(self, rgb, prompt):  # random weights find nothing in particular
        real(self, rgb, prompt)
        sure = np.array([0.9 * (prompt != "person")])
        return boxes.scale(face, 1.5 if prompt == "head" else 1), sure

    monkeypatch.setattr(Sam3, "_find", find)
    assert not covered(still, out, detector="sam3").any()
    for name in ("sam3:head", f"{prepared}/facebook--sam3:face"):
        before = results(out)
        orveil.anonymize(still, out, detector=name)
        assert clear_frames(out / "cam.mp4") == []
        assert not len(stored(out, "bodies", "bodies", Detections))
        assert changed(before, results(out)) == {"heads"}


def test_papers_models_by_name_on_two_cameras(prepared, detector, out, tmp_path):
    (osnet := prepared / "kornia--osnet").mkdir()
    onnx_graphs.osnet(osnet / catalogue.OSNET.files[0], batch=16)
    (packed := prepared / "Tau-J--RTMPose" / catalogue.RTMW.files[0]).parent.mkdir(parents=True)
    with zipfile.ZipFile(packed, "w") as archive:
        archive.write(pose_model(tmp_path / "rtmw.onnx", peak=8), "end2end.onnx")
    cameras = [write_video(tmp_path / f"{name}.mp4", walk(0.4)) for name in ("cam", "other")]
    choices = {"detector": detector, "pose": "rtmw", "association": "paper"}
    result = orveil.anonymize(cameras, out, appearance="osnet", **choices)
    models = json.loads(result.report.read_bytes())["models"]
    assert (models["pose"]["name"], models["appearance"]["name"]) == ("rtmw", "osnet")
    assert clear_frames(out / "cam.mp4") == []
    looks, before = stored(out, "appearance", "tracks", Embeddings).appearance, results(out)
    assert len(looks) > 1 and (looks @ looks[0] > 0.95).all()

    orveil.anonymize(cameras, out, appearance=onnx_graphs.osnet(tmp_path / "own.onnx"), **choices)
    assert changed(before, results(out)) == {"appearance", "linked", "people"}


def test_only_box_detectors_and_the_built_in_network_can_be_trained(prepared, detector, tmp_path):
    tiny_models.sam3(sam3 := tmp_path / "sam3")
    any_folder = str(prepared / "facebook--dinov2-small")
    for name, trainable in ((detector, False), (sam3, False), (any_folder, True)):
        located = selection.select_models(str(name), any_folder)
        assert located["bodies"].is_trainable == trainable
    assert located["keypoints"].is_trainable and not located["pose"].is_trainable


def test_appearance_is_not_quietly_ignored(still, out):
    with pytest.raises(InputError, match="Only --association paper"):
        orveil.anonymize(still, out, appearance="osnet")


def test_onnx_files_settings_and_outside_weights_count_as_the_model(prepared, detector):
    def record():
        return selection.select_models(str(detector), None)["bodies"].record().sha256

    hashes = {record()}
    for suffix in (".orveil.json", ".onnx.data"):
        detector.with_suffix(suffix).write_text("{}")
        hashes.add(record())
    assert len(hashes) == 3


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (("sam3:hand", None), "No detector.*sam3:head, sam3:face"),
        (("rtmw", None), "No detector 'rtmw'"),
        (("models/missing.onnx", None), "No detector"),
        (("{detector}:head", None), "only SAM 3 takes a prompt"),
        ((None, "weights/missing.safetensors"), "No pose model"),
        ((None, "osnet"), "No pose model 'osnet'. Give rtmw"),
        ((None, None, False, "vitpose"), "No appearance model"),
    ],
)
def test_wrong_names_say_what_there_is(prepared, detector, names, message):
    with pytest.raises(InputError, match=message):
        selection.select_models(names[0] and names[0].format(detector=detector), *names[1:])


@pytest.mark.parametrize("name", ["rtmw", "someone/pose:onnx/model.onnx"])
def test_model_that_is_not_here_is_fetched_as_the_error_says(prepared, monkeypatch, name):
    with pytest.raises(OrveilError, match=f"`orveil models --fetch DIR {name}`"):
        selection.select_models(None, name, False)

    def download(_, revision, allow_patterns, local_dir):
        for file in allow_patterns:
            (local_dir / file).parent.mkdir(parents=True, exist_ok=True)
            (local_dir / file).touch()
        return local_dir

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    display.fetch_models(prepared, [name])
    assert selection.select_models(None, name, False)["pose"].is_onnx


def test_file_deep_in_the_hubs_cache_is_found_with_its_revision(tmp_path, monkeypatch):
    monkeypatch.delenv(hub.FOLDER_VARIABLE, raising=False)
    (file := tmp_path / "snapshots/abc123" / catalogue.RTMW.files[0]).parent.mkdir(parents=True)
    file.touch()
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: str(file))
    assert hub.find_local(catalogue.RTMW) == tmp_path / "snapshots/abc123"
    assert selection.LocalModel(catalogue.RTMW, file).record().revision == "abc123"
