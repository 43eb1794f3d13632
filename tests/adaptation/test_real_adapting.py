"""A tiny real adaptation: the demo's footage, played to and fro at two seconds a picture."""

import json
from dataclasses import replace
from fractions import Fraction
from itertools import islice

import cv2
import fakes
import numpy as np
import pytest
import torch
from fakes import Killed, near, write_video
from test_real_models import HEADS, MAGENTA, frames_of, hidden

import orveil
from orveil import InputError
from orveil.adaptation import distillation, schedules, self_training, tune_network
from orveil.adaptation.detector_rounds import image_source
from orveil.adaptation.request import AdaptRequest
from orveil.cli import demo_data
from orveil.core import boxes, corrections
from orveil.core.progress import Progress
from orveil.core.settings import AdaptSettings, RunSettings, Schedule, TimingSettings
from orveil.io.media import decoding, inputs
from orveil.models import site_store
from orveil.store import edit_log
from orveil.store.work_folder import WorkFolder

SCALE, TOP = 0.2, 200
FIRST_HEADS = np.subtract(HEADS["cam04"][0], (0, TOP)) * SCALE


def adapt(folder, minutes=None, **more):
    cameras = inputs.load_cameras([folder / "door.mp4"], TimingSettings())
    training = AdaptSettings(rounds=1, minutes=minutes)
    request = AdaptRequest.create(cameras, folder / "site", RunSettings(), training, **more)
    return self_training.adapt(request, Progress())


def corrected(source, output):
    """A work folder whose models saw nobody, and where the first frame's heads were drawn."""
    fakes.run([source], output, fakes.FakeModels(0, 0, 0), end="1")
    work = WorkFolder(output.with_suffix(".work"))
    paths = [[(0, *box)] for box in boxes.from_centres(FIRST_HEADS, 30).tolist()]
    drawn = [corrections.DrawnCover(camera="door", start=0, end=0, path=path) for path in paths]
    edit_log.add(work.path, work.cameras(), "", drawn)
    return work.path


@pytest.fixture(scope="module")
def frames():
    some = islice(decoding.read_frames(demo_data.fetch_footage()[3], 0), 0, None, 10)
    return [
        cv2.resize(f.rgb()[TOP:1640, :1080], None, fx=SCALE, fy=SCALE, interpolation=cv2.INTER_AREA)
        for f in some
    ]


@pytest.fixture(scope="module")
def detector_losses():
    """The detector's loss at each step on one crowded picture, since its batches vary too much."""
    losses, make_loss = [], self_training.DetectorRounds._make_loss

    def recording(rounds, detector, examples, limit):
        loss = make_loss(rounds, detector, examples, limit)

        def step(rng):
            result, first = loss(rng), rounds._crowded[0]
            with torch.no_grad():
                losses.append(detector.loss([image_source(first)], [first.labels.bodies]).item())
            return result

        return step

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(self_training.DetectorRounds, "_make_loss", recording)
        yield losses


@pytest.fixture(scope="module")
def adapted(frames, detector_losses, tmp_path_factory):
    """Bounded by epochs and not by time, and killed once on the way."""
    folder, usual = tmp_path_factory.mktemp("adapted"), schedules.RECIPES[Schedule.BUDGET]
    source = write_video(folder / "door.mp4", frames[::2] + frames[::-2], fps=0.5)
    corrections = [corrected(source, tmp_path_factory.mktemp("reviewed") / "out")]
    brief = replace(
        usual,
        max_frames=6,  # both clips, and few crowded pictures, which are slow to encode
        detector=replace(usual.detector, epochs=5, batch=2),
        heads=replace(usual.heads, epochs=0.25, batch=1),
        student=replace(usual.student, epochs=30, batch=4),
    )

    def killed(*_):
        raise Killed

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(schedules.RECIPES, Schedule.BUDGET, brief)
        patch.setattr(distillation, "_MAX_VAL_BATCHES", 2)
        patch.setattr(distillation, "_MAX_TEACHER_FRAMES", 2)
        with patch.context() as once, pytest.raises(Killed):
            once.setattr(tune_network, "sample_crops", killed)
            adapt(folder, corrections=corrections)
        assert not (folder / "site").exists()
        # What was finished is not done again.
        patch.setattr(self_training.DetectorRounds, "_make_loss", killed)
        return folder, adapt(folder, corrections=corrections)


def test_losses_fall(adapted, detector_losses):
    losses = {check.name: check.losses for check in adapted[1].checks}
    assert list(losses) == ["detector, round 1", "heads and pose", "student"]
    assert detector_losses[-1] < 0.95 * detector_losses[0]
    assert np.mean(losses["student"][-5:]) < 0.9 * np.mean(losses["student"][:5])


def test_site_holds_no_picture_pickle_or_path_and_nothing_else_is_left(adapted):
    folder, manifest = adapted
    assert sorted(path.name for path in folder.iterdir()) == ["door.mp4", "site"]
    files = [path for path in (folder / "site").rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".json", ".safetensors", ".html", ".onnx"}
    texts = "".join(path.read_text() for path in files if path.suffix in (".json", ".html"))
    assert ("<svg" in texts, "<image" in texts, str(folder) in texts) == (True, False, False)
    assert "2 of 2 used, in 1 pictures, with 2 drawn heads" in texts
    assert b".py" not in (folder / "site" / site_store.STUDENT_INT8).read_bytes()[:20_000]
    assert site_store.read_manifest(folder / "site") == manifest


def test_site_covers_its_own_view_and_hands_another_back(adapted, frames, tmp_path):
    source = write_video(tmp_path / "door.mp4", [frames[0], frames[0], frames[0][:, ::-1]])
    result = orveil.anonymize(source, tmp_path / "out", site=adapted[0] / "site", color="#ff00ff")
    [camera] = json.loads(result.report.read_text())["cameras"]
    assert camera["answered_by"] == {"student": 2, "site": 0, "general": 1}
    assert camera["bodies"]["detected"] >= 5  # of two people in three frames
    covered = frames_of(result.cameras["door"], {0, 2})
    for rgb in (covered[0], covered[2][:, ::-1]):
        assert all(hidden(near(rgb, MAGENTA), centre, 4) for centre in FIRST_HEADS)


def test_footage_with_nobody_gives_a_message_and_no_site(tmp_path):
    with pytest.raises(InputError, match="hardly any people were found"):
        write_video(
            tmp_path / "door.mp4", [np.full((64, 64, 3), 90, np.uint8)] * 2, fps=Fraction(1, 10)
        )
        adapt(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["door.mp4"]
