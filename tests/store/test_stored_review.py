"""A signed-off work folder of version 2, with every kind of mark. Never write it anew."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from fakes import FakeModels, near, read_video
from reviewing import Reviewer

from orveil.runners import loading
from orveil.store import edit_log

MAGENTA = 255, 0, 255


@pytest.fixture(autouse=True)
def _copy(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "stored/version-2", tmp_path, dirs_exist_ok=True)


def filled(video):
    return np.array([near(rgb, MAGENTA) for rgb in read_video(video)[1]])


def test_its_edits_sample_and_sign_off_still_stand(tmp_path):
    shown = Reviewer(tmp_path / "work").get()
    status = [shown["status"][name] for name in ("render", "verify", "signed_by")]
    assert (status, shown["sample"]["checked"]) == (["current", "passed", "Reviewer"], 1)
    kinds = {mark.mark for edit in edit_log.read(tmp_path / "work").active for mark in edit.marks}
    assert kinds == {
        "drawn", "removal", "clear", "zone", "blackout", "cut",
        "accepted", "dismissed", "zones-checked", "sampled",
    }  # fmt: skip


def test_its_released_files_still_pass_verify(command, monkeypatch):
    monkeypatch.setattr(loading, "load_models", lambda *_, **__: FakeModels())
    code, _, error = command("verify", "work")
    assert code == 0, error


def test_new_render_covers_what_the_signed_one_did(command, tmp_path):
    assert command("render", "work", "-o", "again")[0] == 0
    then, now = tmp_path / "out", tmp_path / "again"
    for name in ("a.mp4", "b.mp4"):
        signed, again = filled(then / name), filled(now / name)
        assert len(signed) == len(again) == 35
        assert (signed != again).mean(axis=(1, 2)).max() < 0.005
    edits = [json.loads((out / "report.json").read_text())["edits"] for out in (then, now)]
    assert edits[0] == edits[1]
