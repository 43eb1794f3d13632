import json
import shutil
import stat
import sys
from pathlib import Path

import numpy as np
import pytest
from fakes import FakeModels, Killed, clear_frames, run, walk, write_video

from orveil import InputError, OrveilError
from orveil.core.parallel import MAX_IN_FLIGHT
from orveil.core.progress import Progress
from orveil.release.rendering import render_again
from orveil.review.exporters import export_mot
from orveil.store import work_folder


@pytest.fixture
def work(tmp_path):
    return tmp_path / "out.work"


def repaint(work, out, **changes):
    return render_again(work, out, changes, False, Progress())


def stored(work):
    return {str(p.relative_to(work)): dict(np.load(p)) for p in sorted(work.rglob("*.npz"))}


@pytest.fixture(scope="module")
def unbroken(long_clip, tmp_path_factory):
    out, models = tmp_path_factory.mktemp("unbroken") / "out", FakeModels()
    return run([long_clip], out, models), stored(out.with_suffix(".work")), models.calls.total()


@pytest.mark.parametrize("share", [0.02, 0.2, 0.5, 0.85, 0.99])
def test_killed_run_releases_nothing_and_resumes_within_a_stage(
    long_clip, out, work, unbroken, share
):
    report, results, calls = unbroken
    done = int(calls * share)
    with pytest.raises(Killed):
        run([long_clip], out, FakeModels(dies_after=done))
    assert not out.exists()
    with pytest.raises(InputError, match="not finished"):
        repaint(work, out)

    models = FakeModels()
    assert run([long_clip], out, models).cameras == report.cameras
    np.testing.assert_equal(stored(work), results)
    assert (
        done + models.calls.total() - calls <= 31 + 6 * MAX_IN_FLIGHT
    )  # a chunk, and what was in hand


@pytest.mark.parametrize(
    "stage", ["frames", "detections", "forward", "backward", "tracks", "poses"]
)
def test_lost_chunk_is_made_again_as_it_was(long_clip, out, work, stage):
    run([long_clip], out)
    before = stored(work)
    next(work.glob(f"results/{stage}/*/000001.npz")).unlink()
    run([long_clip], out)
    np.testing.assert_equal(stored(work), before)


@pytest.mark.parametrize(
    ("versions", "choices", "redone"),
    [
        ({}, {}, set()),
        ({}, {"region": "body", "style": "blur"}, set()),
        ({"bodies": "2"}, {}, {"head"}),
        ({"heads": "2"}, {}, {"body", "head"}),
        ({}, {"margin": 1.5}, set()),
        ({}, {"codec": "h265", "quality": 30}, set()),
        ({}, {"full_precision": True}, {"body", "head"}),
        ({}, {"start": 0.2}, {"body", "head"}),
        ({}, {"smallest_head": 30}, {"head"}),
        ({}, {"every_frame": True}, {"body", "head"}),
    ],
)
def test_a_change_redoes_just_what_it_affects(clip, out, versions, choices, redone):
    run([clip], out)
    models = FakeModels(**versions)
    run([clip], out, models, **choices)
    assert set(models.calls) == redone


def test_moved_source_keeps_its_results(clip, out, work):
    run([clip], out)
    moved, models = clip.rename(clip.with_name("moved.mp4")), FakeModels()
    with pytest.raises(InputError, match="source is gone"):
        repaint(work, out)
    run([moved], out, models)
    assert not models.calls


def test_changed_source_is_never_painted_with_old_covers(clip, out, work):
    run([clip], out)
    write_video(clip, [rgb[:, ::-1] for rgb in walk(1.2)])
    with pytest.raises(InputError, match="changed since"):
        repaint(work, out)
    run([clip], out)
    assert clear_frames(out / "cam.mp4") == []


def test_render_keeps_the_last_look_unless_told(clip, out, work):
    run([clip], out, region="body", color="#112233")
    look = repaint(work, out, color="#445566").look
    assert (look.region, look.color) == ("body", "#445566")


def test_work_folder_can_be_moved(clip, out, work, tmp_path):
    first = run([clip], out)
    assert repaint(shutil.move(work, tmp_path / "kept"), tmp_path / "b").cameras == first.cameras


def test_work_folder_and_source_can_move_together(clip, out, work, tmp_path):
    first = run([clip], out)
    (tmp_path / "archive").mkdir()
    for path in (clip, work):
        shutil.move(path, tmp_path / "archive")
    assert repaint(tmp_path / "archive/out.work", out).cameras == first.cameras


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no permission bits")
def test_work_folder_is_for_its_owner_only(clip, out, work):
    run([clip], out)
    assert stat.S_IMODE(work.stat().st_mode) == 0o700


def test_second_run_on_one_work_folder_is_refused(clip, out, work):
    with work_folder.open_work(work, create=True), pytest.raises(OrveilError, match="another run"):
        run([clip], out)


def test_someone_elses_folder_is_not_taken_over(clip, out, work):
    work.mkdir()
    (work / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not a work folder"):
        run([clip], out)
    assert [path.name for path in work.iterdir()] == ["notes.txt"]


def test_newer_version_is_refused_and_left_alone(clip, out, work):
    run([clip], out)
    newer = json.dumps({"format": "orveil-work", "version": 99})
    (work / "manifest.json").write_text(newer)
    with pytest.raises(InputError, match="newer orveil"):
        run([clip], out)
    assert (work / "manifest.json").read_text() == newer


@pytest.mark.parametrize("pattern", ["manifest.json", "results/heads/*/*.npz", "*/*/*/time*.json"])
def test_damaged_file_is_named(clip, out, work, pattern):
    run([clip], out)
    path = next(work.glob(pattern))
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(InputError, match=f"{path.name}: .*damaged"):
        repaint(work, out)


def test_version_1_still_opens(tmp_path):
    """The stored folder is what users have. Never write it anew: add one for each version."""
    stored_copy = shutil.copytree(Path(__file__).parents[1] / "stored/version-1", tmp_path / "copy")
    report = repaint(stored_copy / "work", tmp_path / "out")
    assert (report.cameras[0].frames, report.look.color) == (60, "#102030")
    assert clear_frames(tmp_path / "out/cam.mp4") == []
    with work_folder.open_work(stored_copy / "work") as opened:
        export_mot(opened, tmp_path / "mot")
    rows = np.loadtxt(tmp_path / "mot/cam.txt", delimiter=",")
    assert rows[:, :2].tolist() == [[frame, 1] for frame in range(1, 61)]
