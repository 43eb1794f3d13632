"""A batch signed off on its study's sample, with doubts open. Never write this sample anew.

It has corrections of version 3, releases of version 2, and version 1 of `cases.json` and of
`study-sample.json`.
"""

import shutil
from pathlib import Path

import pytest
from release.signing import checksums_pass, summary
from reviewing import Reviewer
from store.test_stored_review import filled


@pytest.fixture
def reviewer(tmp_path):
    stored = Path(__file__).parents[1] / "stored/study-version-1"
    return Reviewer(shutil.copytree(stored, tmp_path, dirs_exist_ok=True) / "work")


def test_its_sign_offs_sample_and_failed_case_still_stand(reviewer, tmp_path):
    queue = reviewer.queue()
    assert [one["state"] for one in queue["recordings"]] == ["signed off", "signed off", "failed"]
    assert (queue["sample"]["checked"], queue["sample"]["missed"], queue["blocking"]) == (4, 1, 0)
    assert all(checksums_pass(tmp_path / "out" / case) for case in "ab")


def test_new_render_covers_what_the_signed_one_did(reviewer, command, tmp_path):
    assert command("render", "work", "-o", "again")[0] == 0
    for case in "ab":
        signed, again = (filled(tmp_path / out / case / "cam.mp4") for out in ("out", "again"))
        assert (signed != again).mean(axis=(1, 2)).max() < 0.001


def test_face_in_one_recording_still_ends_both_sign_offs(reviewer, tmp_path):
    reviewer.sample(missed=True)
    assert [row["signed off"] for row in summary(tmp_path / "work").values()] == ["no", "no", ""]
