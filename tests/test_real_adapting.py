"""A tiny real adaptation: the demo's footage, played to and fro at two seconds a picture."""

import json
from dataclasses import replace
from fractions import Fraction
from itertools import islice

import cv2
import numpy as np
import pytest
from fakes import Killed, near, write_video
from test_real_models import HEADS, MAGENTA, frames_of, hidden

import orveil
from orveil import InputError, demo
from orveil.adaptation import decoders, lessons, run, schedules
from orveil.adaptation.request import Request
from orveil.core.progress import Progress
from orveil.core.settings import Schedule, Timing
from orveil.media import decoding, inputs
from orveil.site import stored

SCALE, TOP = 0.2, 200


def adapt(frames, folder):
    source = write_video(folder / "door.mp4", frames, fps=0.5) if frames else folder / "door.mp4"
    given = {"output": folder / "site", "rounds": 1, "detector": "detr-r50"}
    return run.adapt(Request.of(inputs.cameras([source], Timing()), given), Progress())


@pytest.fixture(scope="module")
def frames():
    some = islice(decoding.frames(demo.footage()[3], 0), 0, None, 10)
    return [
        cv2.resize(f.rgb()[TOP:1640, :1080], None, fx=SCALE, fy=SCALE, interpolation=cv2.INTER_AREA)
        for f in some
    ]


@pytest.fixture(scope="module")
def adapted(frames, tmp_path_factory):
    """Bounded by epochs and not by time, and killed once on the way."""
    folder, usual = tmp_path_factory.mktemp("adapted"), schedules.COURSES[Schedule.BUDGET]
    brief = replace(
        usual,
        detector=replace(usual.detector, epochs=8, batch=2),
        heads=replace(usual.heads, epochs=1, batch=1),
        pose=replace(usual.pose, epochs=2, batch=4),
        student=replace(usual.student, epochs=50, batch=4),
    )

    def killed(*_):
        raise Killed

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(schedules.COURSES, Schedule.BUDGET, brief)
        patch.setattr(lessons, "_CHECKED_BATCHES", 2)
        patch.setattr(lessons, "_LARGE_PICTURES", 2)
        with patch.context() as once, pytest.raises(Killed):
            once.setattr(decoders, "featured", killed)
            adapt(frames[::2] + frames[::-2], folder)
        assert not (folder / "site").exists()
        patch.setattr(run.Rounds, "_loss", killed)  # what was finished is not done again
        return folder, adapt(None, folder)


def test_losses_fall(adapted):
    losses = {check.name: check.losses for check in adapted[1].checks}
    assert list(losses) == ["detector, round 1", "heads", "pose", "student"]
    for name in ("detector, round 1", "student"):
        assert np.mean(losses[name][-5:]) < 0.9 * np.mean(losses[name][:5]), name


def test_site_holds_no_picture_pickle_or_path_and_nothing_else_is_left(adapted):
    folder, manifest = adapted
    assert sorted(path.name for path in folder.iterdir()) == ["door.mp4", "site"]
    files = [path for path in (folder / "site").rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".json", ".safetensors", ".html", ".onnx"}
    texts = "".join(path.read_text() for path in files if path.suffix in (".json", ".html"))
    assert ("<svg" in texts, "<image" in texts, str(folder) in texts) == (True, False, False)
    assert b".py" not in (folder / "site" / stored.STUDENT_INT8).read_bytes()[:20_000]
    assert stored.read(folder / "site") == manifest


def test_site_covers_its_own_view_and_hands_another_back(adapted, frames, tmp_path):
    source = write_video(tmp_path / "door.mp4", [frames[0], frames[0], frames[0][:, ::-1]])
    result = orveil.anonymize(source, tmp_path / "out", site=adapted[0] / "site", color="#ff00ff")
    [camera] = json.loads(result.report.read_text())["cameras"]
    assert camera["answered_by"] == {"student": 2, "site": 0, "general": 1}
    assert camera["bodies"]["detected"] >= 5  # of two people in three frames
    covered = frames_of(result.cameras["door"], {0, 2})
    for rgb in (covered[0], covered[2][:, ::-1]):
        assert all(
            hidden(near(rgb, MAGENTA), np.subtract(c, (0, TOP)) * SCALE, 4)
            for c in HEADS["cam04"][0]
        )


def test_footage_with_nobody_gives_a_message_and_no_site(tmp_path):
    with pytest.raises(InputError, match="hardly any people were found"):
        write_video(
            tmp_path / "door.mp4", [np.full((64, 64, 3), 90, np.uint8)] * 2, fps=Fraction(1, 10)
        )
        adapt(None, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["door.mp4"]
