"""End to end, with the real networks on real footage."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from fakes import FakeModels, near, read_video, run, write_video

import orveil
from benchmarks import footage, scoring
from orveil.cli import demo_data
from orveil.core import boxes
from orveil.core.protocols import Frame
from orveil.io.media import decoding, pictures
from orveil.models.builtin import incremental
from orveil.models.general import GeneralModels
from orveil.models.runtime.engine import Engine
from orveil.release import history

MAGENTA = (255, 0, 255)

# The centres of the demo's heads, by camera and frame. Model-labelled, from contact sheets.
HEADS = {
    "cam01": {
        0: [(483, 391), (866, 866), (78, 331)],
        50: [(754, 571), (827, 902), (77, 331)],
        99: [(747, 543), (872, 852), (75, 331)],
    },
    "cam02": {
        0: [(533, 451), (160, 695), (800, 516)],
        50: [(692, 552), (140, 727), (798, 516)],
        99: [(405, 516), (180, 695), (799, 520)],
    },
    "cam03": {0: [(614, 474), (246, 548)], 50: [(262, 562)], 99: [(293, 474), (243, 552)]},
    "cam04": {
        0: [(253, 548), (686, 451)],
        50: [(219, 654), (707, 456)],
        99: [(476, 437), (674, 456)],
    },
}


def frames_of(video, wanted):
    return {n: f.rgb() for n, f in enumerate(decoding.read_frames(video, 0)) if n in wanted}


def hidden(fill, centre, reach):
    x1, y1, x2, y2 = boxes.from_centres(np.array(centre), 2 * reach).clip(0).round().astype(int)
    return fill[y1:y2, x1:x2].all()


@pytest.fixture(scope="module")
def demo_output(orveil_command, tmp_path_factory):
    out = tmp_path_factory.mktemp("demo") / "out"
    done = orveil_command("demo", "-o", out, "--color", "#ff00ff")
    assert done.returncode == 0, done.stderr
    return out


def test_demo_covers_every_head_and_little_else(demo_output):
    masked = []
    for name, by_frame in HEADS.items():
        for number, rgb in frames_of(demo_output / f"{name}.mp4", by_frame).items():
            fill = near(rgb, MAGENTA)
            assert [c for c in by_frame[number] if not hidden(fill, c, 20)] == [], (name, number)
            masked.append(fill.mean())
    assert np.mean(masked) < 0.04


def test_demo_keeps_every_frame_and_releases_nothing_else(demo_output):
    names = [f"{name}.mp4" for name in HEADS]
    assert sorted(path.name for path in demo_output.iterdir()) == [*names, "report.json"]
    assert demo_output.with_name("out-before-after.jpg").is_file()
    before, after = (
        [frame.source.time for frame in decoding.read_frames(video, 0)]
        for video in (demo_data.fetch_footage()[0], demo_output / names[0])
    )
    assert after == before
    assert "too little footage" in (demo_output / "report.json").read_text()
    assert '"/' not in (demo_output / "report.json").read_text()


def test_demo_exports_the_people_under_steady_ids(demo_output, orveil_command, tmp_path):
    done = orveil_command("export", f"{demo_output}.work", "--format", "mot", "-o", tmp_path)
    assert done.returncode == 0, done.stderr
    # A bent body can get a second id, which may outlast its first by a keyframe.
    for name, heads in HEADS.items():
        rows = np.loadtxt(tmp_path / f"{name}.txt", delimiter=",")
        frames_per_id = np.unique(rows[:, 1], return_counts=True)[1]
        assert (frames_per_id >= 90).sum() >= len(heads[0]), name


@pytest.fixture(scope="module")
def two_people():
    """Half size; the upper part of the frame."""
    rgb = frames_of(demo_data.fetch_footage()[3], {0})[0]
    return cv2.resize(rgb[200:1300], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


WOMAN = (np.array(HEADS["cam04"][0][1]) - (0, 200)) / 2


def test_hard_pictures_are_covered(two_people, orveil_command, tmp_path):
    x, y = WOMAN.astype(int)
    noise = np.random.default_rng(0).normal(0, 4, two_people.shape)
    dim = (two_people * (0.15, 0.25, 0.15) + noise).clip(0, 255).astype(np.uint8)
    close = cv2.resize(two_people[y - 30 : y + 30, x - 30 : x + 30], (600, 600))
    small = cv2.resize(two_people, None, fx=0.22, fy=0.22, interpolation=cv2.INTER_AREA)
    face = two_people[y - 26 : y + 26, x - 26 : x + 26]
    monitor = two_people.copy()
    monitor[300:420, 20:140], monitor[308:412, 28:132] = 15, cv2.resize(face, (104, 104))
    cases = {
        "on-a-monitor": (monitor, (80, 360), 24),
        "no-body": (np.pad(face, ((150, 150), (150, 150), (0, 0)), "mean"), (176, 176), 12),
        "upside-down": (two_people[::-1, ::-1], two_people.shape[1::-1] - WOMAN, 12),
        "dim-and-green": (dim, WOMAN, 12),
        "fills-the-frame": (close, (300, 300), 130),
        "ten-pixels": (np.pad(small, ((0, 300), (0, 400), (0, 0))), WOMAN * 0.22, 3),
        "cut-by-the-edge": (two_people[y - 5 :], (x, 5), 10),
    }
    for name, (rgb, _, _) in cases.items():
        pictures.write(tmp_path / f"{name}.png", np.ascontiguousarray(rgb))
    done = orveil_command(
        "images", *tmp_path.iterdir(), "-o", tmp_path / "out", "--color", "ff00ff"
    )
    assert done.returncode == 0, done.stderr
    fills = {name: near(pictures.read(tmp_path / f"out/{name}.png"), MAGENTA) for name in cases}
    assert [name for name, case in cases.items() if not hidden(fills[name], *case[1:])] == []
    assert json.loads((tmp_path / "out/report.json").read_text())["analysis"]["full_precision"]


def test_she_stays_covered_while_the_lights_are_switched(two_people, tmp_path):
    gains = [1, (0.03, 0.5, 0.08), 0.06, 2.8]  # usual, green, nearly dark and glaring
    frames = [(two_people * gain).clip(0, 255).astype(np.uint8) for gain in gains]
    source = write_video(tmp_path / "door.mp4", frames, fps=0.25)  # too far apart for a track
    result = orveil.anonymize(source, tmp_path / "out", color="#ff00ff")
    shown = read_video(result.cameras["door"])[1]
    assert [hidden(near(rgb, MAGENTA), WOMAN, 12) for rgb in shown] == [True] * 4


def test_python_call_covers_the_eyes_alone_where_a_face_is_clear(two_people, tmp_path):
    source = write_video(tmp_path / "door.mp4", [two_people] * 2)
    fills = {}
    for region in ("head", "eyes"):
        result = orveil.anonymize([source], tmp_path / "out", region=region, color="#ff00ff")
        fills[region] = near(frames_of(result.cameras["door"], {0})[0], MAGENTA)
    x, y = WOMAN.astype(int)
    around_her = np.s_[y - 50 : y + 50, x - 50 : x + 50]
    assert 0.1 < fills["eyes"][around_her].sum() / fills["head"][around_her].sum() < 0.6
    assert fills["eyes"][y, x]
    assert result.work == tmp_path / "out.work"
    assert json.loads(result.report.read_text())["look"]["region"] == "eyes"


@pytest.mark.usefixtures("demo_output")
@pytest.mark.parametrize("command", ["anonymize", "live"])
def test_run_with_converted_models_covers_her_without_pytorch(two_people, tmp_path, command):
    moving = [np.roll(two_people, shift, axis=1) for shift in range(15)]
    source = write_video(tmp_path / "door.mp4", moving[: 15 if command == "live" else 2], fps=5)
    script = "import sys, orveil.cli; sys.modules['torch'] = None; orveil.cli.main()"
    options = ["-o", tmp_path / "out", "--color", "ff00ff", "--device", "cpu"]
    subprocess.run([sys.executable, "-c", script, command, source, *options], check=True)
    [output] = (tmp_path / "out").glob("*.mp4")
    for time, rgb in zip(*read_video(output), strict=True):
        assert hidden(near(rgb, MAGENTA), WOMAN + np.array((5 * time, 0)), 12), time


def assert_finds_the_same(expected, found, least_iou):
    for sure, other in ((expected.poses, found.poses), (expected.heads, found.heads)):
        overlap = boxes.iou(sure.box[sure.score >= 0.7], other.box[other.score >= 0.6])
        assert len(overlap) >= 2
        assert overlap.max(axis=1).min() > least_iou


def test_int8_and_the_code_for_a_gpu_find_what_full_precision_does(two_people, monkeypatch):
    frames = [Frame(0, 0, two_people)]
    full = GeneralModels(device="cpu", full_precision=True).detect(frames)
    assert_finds_the_same(full, GeneralModels(device="cpu").detect(frames), 0.7)
    monkeypatch.setattr(Engine, "_load_onnx", lambda *_: None)
    assert_finds_the_same(full, GeneralModels(device="cpu").detect(frames), 0.95)


def test_face_that_appears_is_found_by_the_changed_patches_alone(two_people, monkeypatch):
    (x, y), later = WOMAN.astype(int), two_people.copy()
    later[300:352, 260:304] = two_people[y - 26 : y + 26, x - 22 : x + 22]
    models, shares, indices = GeneralModels(device="cpu"), [], incremental.index_inputs
    whole, cache = models.detect([Frame(1, 0.2, later)]), {}
    models.detect([Frame(0, 0, two_people, cache=cache)])
    monkeypatch.setattr(
        incremental, "index_inputs", lambda c: shares.append(c.mean()) or indices(c)
    )
    found = models.detect([Frame(1, 0.2, later, cache=cache)])
    assert 0 < max(shares) < 0.5
    assert boxes.contains(found.heads.box[found.heads.score >= 0.6], np.array([282, 326])).any()
    assert_finds_the_same(whole, found, 0.6)  # a body's box depends most on its context


@pytest.mark.parametrize(
    "place_at",
    [lambda n: 260 if n == 4 else None, lambda n: round(200 + 120 * np.sin(0.7 * n))],
    ids=["for one frame", "darting about"],
)
def test_face_between_keyframes_is_covered_among_people_who_move(two_people, tmp_path, place_at):
    x, y = WOMAN.astype(int)
    face = cv2.resize(two_people[y - 26 : y + 26, x - 22 : x + 22], (66, 78))
    frames = [np.roll(two_people[:400], 2 * n, axis=1) for n in range(8)]
    places = {n: left for n in range(8) if (left := place_at(n))}
    for n, left in places.items():
        frames[n][300:378, left : left + 66] = face
    result = orveil.anonymize(
        write_video(tmp_path / "a.mp4", frames), tmp_path / "out", color="#ff00ff"
    )
    shown = read_video(result.cameras["a"])[1]
    assert [
        n for n, left in places.items() if not hidden(near(shown[n], MAGENTA), (left + 33, 339), 14)
    ] == []


def test_verify_finds_a_face_that_the_covers_missed(two_people, tmp_path, orveil_command):
    source = write_video(tmp_path / "door.mp4", [two_people] * 2)
    run([source], tmp_path / "out", FakeModels(0, 0, 0))
    assert orveil_command("verify", tmp_path / "out.work").returncode == 0
    verdict = history.read(tmp_path / "out.work").verified
    assert verdict.models["heads"].name == "orveil-verifier"
    assert any(boxes.contains(np.array(doubt.box), WOMAN) for doubt in verdict.found["door"])


def test_detr_can_still_find_the_bodies(two_people, tmp_path):
    source = write_video(tmp_path / "door.mp4", [two_people])
    result = orveil.anonymize(source, tmp_path / "out", detector="detr-r50", color="#ff00ff")
    report = json.loads(result.report.read_text())
    assert report["models"]["bodies"]["name"] == "detr-r50"
    assert report["cameras"][0]["bodies"]["detected"] >= 2
    assert hidden(near(frames_of(result.cameras["door"], {0})[0], MAGENTA), WOMAN, 12)


def test_fetched_folder_serves_a_machine_with_no_network(orveil_command, tmp_path, monkeypatch):
    assert orveil_command("models", "--fetch", tmp_path / "models").returncode == 0
    monkeypatch.setenv("ORVEIL_MODELS", str(tmp_path / "models"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "empty"))
    pictures.write(tmp_path / "a.png", np.zeros((20, 30, 3), np.uint8))
    done = orveil_command("images", tmp_path / "a.png", "-o", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    listing = orveil_command("models").stdout.splitlines()
    assert next(line for line in listing if "detr-r50" in line).split()[-2:] == [
        "Apache-2.0",
        "yes",
    ]


def test_faces_in_an_operating_room_are_hidden(shared_data, orveil_command, tmp_path):
    stills = shared_data / "or-stills"
    done = orveil_command("images", stills / "images", "-o", tmp_path / "out", "--color", "#ff00ff")
    assert done.returncode == 0, done.stderr
    score = scoring.score(json.loads((stills / "faces.json").read_text()), tmp_path / "out")
    assert score.hidden == 7
    assert score.masked <= 0.07


@pytest.mark.parametrize("alteration", [(1, 1, 1), footage.ALTERATIONS["mirrored"]])
def test_patient_who_lies_under_a_mask_is_hidden_in_every_frame(shared_data, tmp_path, alteration):
    stills, picture = shared_data / "or-stills", tmp_path / "a.png"
    face = np.array(json.loads((stills / "faces.json").read_text())["view2"]["0"][2:])
    face = footage.altered(stills / "images/view2.jpg", picture, alteration, face)
    shifts = footage.looped(picture, source := tmp_path / "a.mp4", 2.6)
    orveil.anonymize(source, tmp_path / "out", color="#ff00ff")
    labels = {str(n): np.add(face, np.tile(shift, 2)).tolist() for n, shift in enumerate(shifts)}
    assert scoring.score({"a": labels}, tmp_path / "out").hidden == len(shifts)


def test_still_operating_room_does_not_flicker_and_its_field_stays_clear(shared_data, tmp_path):
    footage.looped(shared_data / "or-stills/images/view1.jpg", source := tmp_path / "a.mp4", 2)
    video = orveil.anonymize(source, tmp_path / "out", color="#ff00ff").cameras["a"]
    assert scoring.flicker(video) <= 0.05
    ever = np.any([near(rgb, MAGENTA) for rgb in read_video(video)[1]], axis=0)
    assert (ever[200, 230], ever[290:].any()) == (True, False)  # a head; the hands and the leg
