"""Clocks that drift, and seconds that are lost between a camera's files."""

from dataclasses import replace

import numpy as np
import pytest
import room
from fakes import FakeModels, clear_frames, run
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import drift
from benchmarks.drift import Fault
from orveil.core import corrections
from orveil.core.progress import Progress
from orveil.core.tables import People
from orveil.core.timing import SharedClock
from orveil.multiview.association import associate_cameras
from orveil.store import edit_log, work_folder

STEADY = Fault()
CLOSE = 0.2  # seconds, in which someone who walks moves by under half their width


def recorded(places, *faults):
    """A camera for each fault, and its own time at each of the room's frames."""
    owns = [fault.recorded(np.arange(len(places)) / room.FPS) for fault in faults]
    frame, person = np.indices(places.shape[:2]).reshape(2, -1)
    rng, views = np.random.default_rng(0), []
    for (name, box), own in zip(room.cameras(places, len(owns)).items(), owns, strict=True):
        rows = np.column_stack([frame, person + 1, rng.normal(box, 1).reshape(-1, 4)])
        views.append(drift.view(name, room.SIZE, rows, own))
    return views, owns


def followed(places, *faults):
    """What was learned, and how far the cameras are then out of step at each frame."""
    views, owns = recorded(places, *faults)
    learned = drift.learned(views)
    return learned, drift.errors(learned.cameras, owns)


FAULTS = {
    "drift": (70, [STEADY, Fault(slow=0.015)], ["The clock of cam1 drifts: it ends 1"]),
    "a step": (60, [STEADY, Fault(lost={30: 2})], ["cam1 seems to have lost 2 s at 29.9 s"]),
    "a long step": (85, [STEADY, Fault(lost={30: 20})], ["cam1 seems to have lost 20 s at 29.9"]),
    "both": (90, [STEADY, Fault(-0.01, {50: 3})], ["ahead of that of cam0", "lost 3 s at 50."]),
    "a step in each": (
        90,
        [Fault(lost={30: 2}), Fault(lost={60: 3})],
        ["cam0 seems to have lost 2 s at 29.9 s", "cam1 seems to have lost 3 s at 59.9 s"],
    ),
    "the first of three": (50, [Fault(lost={25: 2}), STEADY, STEADY], ["cam0 seems to have lost"]),
}


@pytest.mark.parametrize(("seconds", "faults", "notices"), FAULTS.values(), ids=FAULTS)
def test_offset_is_followed_all_along(seconds, faults, notices):
    learned, errors = followed(room.wandering(seconds), *faults)
    assert (errors > CLOSE).sum() <= 1  # the frame beside a step
    assert np.median(errors) < CLOSE / 4
    for said, wanted in zip(learned.sync[0].notices, notices, strict=True):
        assert wanted in said


def test_steady_clocks_are_left_alone():
    learned, _ = followed(room.wandering(70), STEADY, STEADY)
    assert [(ties.offset, ties.slips, ties.notices) for ties in learned.sync] == [(0, (), [])] * 2


def test_drift_too_great_to_learn_the_whole_from_is_followed_from_a_part():
    learned, errors = followed(room.wandering(320, people=2), STEADY, Fault(slow=0.02))
    assert errors[: -10 * room.FPS].max() < CLOSE  # after the last reading, the offset is held
    assert learned.cameras[1].clock.drift == pytest.approx(6.4, abs=0.3)
    assert len(learned.sync[0].notices) == 1


def test_step_while_nobody_moves_is_put_where_one_file_follows_another():
    places = room.wandering(60)
    still = np.concatenate([places[:150], places[[150] * 100], places[150:]])
    (first, second), _ = recorded(still, STEADY, Fault(lost={37: 2}))
    [(at, lost)] = (
        drift.learned([first, replace(second, file_starts=(10.0, 37.0))]).cameras[1].clock.jumps
    )
    assert (36.9 < at < 37, lost) == (True, pytest.approx(2, abs=CLOSE))


def test_stretch_in_which_the_clock_cannot_be_followed_is_skipped_with_a_notice():
    stutter = Fault(lost={40 + 4 * n: 1 for n in range(7)})
    learned, errors = followed(room.wandering(100), STEADY, stutter)
    [(start, end)] = learned.cameras[1].unsure
    assert 35 <= start < 42
    assert 56 < end <= 68
    assert max(*errors[: 35 * room.FPS], *errors[-25 * room.FPS :]) < CLOSE
    assert learned.sync[0].notices[-1] == (
        f"Cross-view recovery is off for cam1 from {start:.1f} s to {end:.1f} s: "
        "its clock could not be followed."
    )
    parts = [part for _, part in associate_cameras(learned.cameras, learned.associator, Progress())]
    rows = People.join(second for _, second in parts)
    skipped, vouched = (start <= rows.time) & (rows.time < end), rows.score > drift.SCORE + 0.01
    assert not vouched[skipped].any()
    assert vouched[~skipped].mean() > 0.95


def test_step_beyond_reach_switches_the_stage_off_from_there():
    learned, _ = followed(room.wandering(120), STEADY, Fault(lost={50: 45}))
    assert not learned.sync[1].slips
    assert "moved at 49.9 s, or to have lost time there" in learned.sync[0].notices[0]
    assert "off for cam1 from 49.9 s to 74.8 s" in learned.sync[0].notices[-1]


LOST, MISSING = range(125, 135), range(190, 215)  # frames of cam1: the room's, and its own


@pytest.fixture(scope="module")
def in_two_files(tmp_path_factory):
    """cam1 loses 2 s between its files, and later its detector is blind to one person."""
    place, boxes = tmp_path_factory.mktemp("files"), room.cameras(room.wandering(52, people=2))
    boxes["cam1"] = np.delete(boxes["cam1"], LOST, axis=0)
    scores = np.full(boxes["cam1"].shape[:2], 0.9)
    scores[MISSING, 0] = 0
    room.write_boxes(place / "boxes", boxes, {"cam1": scores})
    (place / "cam1").mkdir()
    room.write_films(place / "cam1", dict(enumerate(np.split(boxes.pop("cam1"), LOST[:1]))))
    films = [*room.write_films(place, boxes), place / "cam1"]
    (place / "zones.csv").write_text("camera,x,y,w,h,start,end\ncam1,0,250,20,20,40,45\n")
    given = {"detections": place / "boxes", "zones": place / "zones.csv", "offsets": {"cam1": 1}}
    return place, run(films, place / "out", FakeModels(head=0), **given)


def test_face_with_no_box_is_found_through_the_other_camera_after_a_step(in_two_files):
    place, report = in_two_files
    assert report.cameras[1].bodies.placed_from_other_views >= 0.8 * len(MISSING)
    assert len(set(clear_frames(place / "out/cam1.mp4")) & set(MISSING)) <= 3


def test_report_gives_the_step_and_corrects_a_given_offset_that_is_wrong(in_two_files):
    report = in_two_files[1]
    found = report.cameras[1].cross_view
    assert found.offset == pytest.approx(0, abs=0.11)
    assert np.array(found.slips) == pytest.approx(np.array([(25, 0), (25, 2)]), abs=0.05)
    assert any("cam1 is out of step" in notice for notice in report.notices)
    assert "cam1 seems to have lost 2 s at 25.0 s. This was allowed for." in report.notices


def test_zones_and_cuts_follow_the_clock_that_was_found(in_two_files):
    with work_folder.open_work(in_two_files[0] / "out.work") as work:
        views = work.cameras()
        edit_log.add(work.path, views, "A cut", [corrections.Cut(camera="cam0", start=20, end=30)])
        zone, cut = edit_log.read(work.path).resolve(views).for_camera(views[1])
    assert (cut.start, cut.end) == pytest.approx((20, 28), abs=0.11)
    assert (zone.start, zone.end) == pytest.approx((38, 44), abs=0.11)  # found, and as given


@given(
    st.floats(-9, 9),
    st.floats(-1, 1),
    st.lists(st.tuples(st.integers(1, 99), st.floats(0.1, 30)), max_size=4),
)
def test_any_clock_runs_forward_and_maps_back(offset, slow, jumps):
    clock = SharedClock(offset, ((0, 0), (100, slow)))
    for at, lost in jumps:
        clock = clock.with_jump(at, lost)
    own = np.arange(-5, 105) + 0.5
    shared = clock.to_shared(own)
    assert (np.diff(shared) > 0).all()
    assert clock.to_camera(shared) == pytest.approx(own)
    assert not clock.missed(shared).any()
    assert clock.missed(np.array([clock.to_shared(at) - lost / 2 for at, lost in jumps])).all()
    assert clock.drift == pytest.approx(slow, abs=1e-6)
