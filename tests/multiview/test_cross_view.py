"""Recovery across views within `anonymize`."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import room
from fakes import FakeModels, Killed, clear_frames, run

from orveil import InputError
from orveil.core.progress import Progress
from orveil.core.settings import Association
from orveil.multiview import self_mva
from orveil.release.rendering import render_again
from orveil.review.exporters import export_mot
from orveil.store import work_folder

BOXES = room.cameras(room.wandering(40, people=2))
WEAK, MISSING = range(40, 60), range(120, 145)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """The detector of cam1 is unsure of one person for a time, and later blind to them."""
    place, scores = tmp_path_factory.mktemp("room"), np.full((200, 2), 0.9)
    scores[25:75, 0] = scores[MISSING, 0] = 0
    scores[WEAK, 0] = 0.2
    room.write_boxes(place / "boxes", BOXES, {"cam1": scores})
    return room.write_films(place, BOXES), place / "boxes"


def anonymized(recording, out, models=None, **choices):
    films, boxes = recording
    return run(films, out, models or FakeModels(head=0), detections=boxes, **choices)


def exported(out):
    with work_folder.open_work(Path(f"{out}.work")) as work:
        export_mot(work, out.with_name("mot"))
    return [room.ids_given(out.with_name("mot") / f"{n}.txt", box) for n, box in BOXES.items()]


@pytest.fixture(scope="module")
def crossed(recording, tmp_path_factory):
    out = tmp_path_factory.mktemp("crossed") / "out"
    return out, anonymized(recording, out)


@pytest.fixture
def work(crossed, out):
    """A copy beside `out`, so that a run does only what differs."""
    return shutil.copytree(f"{crossed[0]}.work", Path(f"{out}.work"))


@pytest.mark.usefixtures("work")
def test_face_with_no_box_at_all_is_found_through_the_other_camera(recording, crossed, out):
    assert len(set(clear_frames(crossed[0] / "cam1.mp4")) & set(MISSING)) <= 3
    alone = anonymized(recording, out, cross_view=False)
    assert len(set(clear_frames(out / "cam1.mp4")) & set(MISSING)) >= 15
    assert alone.cameras[1].cross_view is None


def test_report_counts_what_each_stage_recovered(crossed):
    first, second = crossed[1].cameras
    assert first.bodies.recovered_across_views == 0
    assert first.bodies.placed_from_other_views <= 0.01 * first.bodies.detected
    assert second.bodies.recovered_across_views >= 0.9 * len(WEAK)
    assert second.bodies.placed_from_other_views >= 0.8 * len(MISSING)
    steady = {"offset": 0, "slips": (), "partners": ["cam0"], "moved_at": []}
    assert second.cross_view.model_dump() == steady


def test_export_gives_a_person_one_id_in_both_cameras(crossed):
    a, b = exported(crossed[0])
    assert (a == b)[b > 0].mean() > 0.98
    assert (b[WEAK, 0] > 0).mean() >= 0.9


def test_run_killed_in_the_second_look_resumes_to_the_same_result(recording, crossed, work, out):
    shutil.rmtree(work / "results/people")
    with pytest.raises(Killed):
        anonymized(recording, out, FakeModels(head=0, dies_after=50))
    next(work.glob("results/linked/*/000003.npz")).unlink()
    models = FakeModels(head=0)
    assert anonymized(recording, out, models).cameras == crossed[1].cameras
    assert 0 < models.calls.total() <= 35


def test_without_tracking_a_gap_is_not_filled(tmp_path, out):
    boxes, scores = {"cam0": BOXES["cam0"][:20]}, np.full((20, 2), 0.9)
    scores[8:10, 0], scores[14, 1] = 0, 0.3
    room.write_boxes(tmp_path / "boxes", boxes, {"cam0": scores})
    short = room.write_films(tmp_path, boxes), tmp_path / "boxes"
    counts = [anonymized(short, out, tracking=on).cameras[0].bodies for on in (True, False)]
    assert [(c.filled_in, c.recovered_by_tracking) for c in counts] == [(2, 1), (0, 0)]


@pytest.mark.usefixtures("work")
def test_papers_preset_runs_with_appearance(recording, out, monkeypatch):
    brief = replace(self_mva.PRESETS[Association.PAPER], epochs=1, batch=64)
    monkeypatch.setitem(self_mva.PRESETS, Association.PAPER, brief)
    models = FakeModels(head=0)
    bodies = anonymized(recording, out, models, association="paper").cameras[1].bodies
    assert models.calls["appearance"] == 400
    assert (bodies.recovered_across_views, bodies.placed_from_other_views) == (len(WEAK), 0)


def test_camera_with_no_box_file_is_refused_before_any_work(recording, tmp_path, out):
    with pytest.raises(InputError, match=r"no cam0\.txt"):
        anonymized((recording[0], tmp_path), out)
    assert not list(tmp_path.iterdir())


def test_stored_folder_with_joined_cameras_still_opens(tmp_path):
    """What users have. Never write it anew."""
    copy = shutil.copytree(Path(__file__).parents[1] / "stored/version-1-joined", tmp_path / "copy")
    report = render_again(copy / "work", tmp_path / "out", {}, False, Progress())
    assert report.cameras[1].cross_view.partners == ["cam0"]
    assert report.cameras[1].bodies.placed_from_other_views > 0
    assert clear_frames(tmp_path / "out/cam0.mp4") == []
