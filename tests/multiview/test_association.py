"""`associate`: from box files alone to one id for each person."""

import numpy as np
import pytest
import room
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from benchmarks import pairs
from orveil import InputError
from orveil.core.progress import Progress
from orveil.core.settings import Association
from orveil.core.tables import Detections
from orveil.multiview import box_grouping
from orveil.multiview.candidates import CandidatePairs
from orveil.runners.associate import associate_files

PLACES = room.wandering()


@pytest.fixture
def joined(tmp_path, out):
    """The ids that each camera's true boxes get."""

    def ids(boxes, scores=None):
        paths = room.write_boxes(tmp_path / "boxes", boxes, scores)
        associate_files(paths, room.SIZE, out, Association.MIXTURE, Progress())
        return [room.ids_given(out / f"{name}.txt", box) for name, box in boxes.items()]

    return ids


def agreement(a, b):
    return ((a == b) & (a > 0)).mean()


def test_each_person_has_one_id_in_all_cameras_and_through_time(joined, caplog):
    ids = joined(room.cameras(PLACES, 3))
    assert min(agreement(ids[0], other) for other in ids[1:]) > 0.96
    # The drawn people walk through each other, and there boxes alone cannot tell who is who.
    apart = np.linalg.norm(PLACES[:, :, None] - PLACES[:, None], axis=-1) + 9 * np.eye(3)
    for own, alone in zip(ids[0].T, (apart.min(axis=-1) > 0.5).T, strict=True):
        stretches = [own[alone & (np.cumsum(~alone) == n)] for n in range(len(own))]
        assert sum(np.bincount(one, minlength=1).max() for one in stretches) > 0.95 * alone.sum()
    assert ids[0].max() == 3
    assert not caplog.messages


def test_frames_that_are_not_continuous_are_joined_one_by_one(joined, caplog):
    places = np.random.default_rng(0).uniform(-2.5, 2.5, (300, 3, 2))
    assert agreement(*joined(room.cameras(places))) > 0.95
    assert "do not seem continuous" in caplog.text


def test_someone_whom_one_camera_alone_sees_gets_no_match(joined):
    scores = {name: np.full(PLACES.shape[:2], 0.9) for name in ("cam0", "cam1")}
    scores["cam0"][100:160, 0] = scores["cam1"][100:160, 1] = 0
    a, b = joined(room.cameras(PLACES), scores)
    assert agreement(a[100:160, 1], b[100:160, 0]) < 0.1


def test_weak_box_is_kept_only_if_another_camera_vouches_for_it(joined):
    boxes = room.cameras(PLACES)
    ghost = room.seen(room.wandering(people=1, seed=9), 0)
    boxes["cam1"] = np.concatenate([boxes["cam1"], ghost], axis=1)
    scores = np.full(boxes["cam1"].shape[:2], 0.9)
    scores[:, 3], scores[100:160, 0], scores[np.r_[85:100, 160:175], 0] = 0.2, 0.2, 0
    a, b = joined(boxes, {"cam1": scores})
    assert agreement(a[100:160, 0], b[100:160, 0]) > 0.9
    assert (b[:, 3] > 0).mean() < 0.05


@pytest.mark.parametrize(("frames", "way"), [(7, "earlier"), (-22, "later")])
def test_offset_is_found_and_allowed_for(joined, caplog, frames, way):
    boxes = room.cameras(PLACES)
    boxes["cam1"] = np.roll(boxes["cam1"], -frames, axis=0)
    a, b = joined(boxes)
    assert (
        f"cam1 is out of step: it shows the same moment {abs(frames)} frames {way}" in caplog.text
    )
    assert agreement(a[25:-25], np.roll(b, frames, axis=0)[25:-25]) > 0.95


def test_moved_camera_is_noticed_and_learned_anew(joined, caplog):
    places = room.wandering(80)
    boxes = room.cameras(places, 3)
    boxes["cam2"] = room.seen(places, 3.8, pan=60 * (np.arange(400) >= 220))
    ids = joined(boxes)
    [notice] = caplog.messages
    assert notice.startswith("cam2 seems to have been moved at frame")
    assert abs(int(notice.split("frame ")[1].split(".")[0]) - 221) <= 5
    assert agreement(ids[0][230:], ids[2][230:]) > 0.95


STRANGERS = {
    "shares nothing": room.seen(room.wandering(seed=5), 3.8),
    "moves all the time": room.seen(PLACES, 3.8, pan=45 * room.wandering(seed=7)[:, 0, 0]),
}


@pytest.mark.parametrize("fault", STRANGERS)
def test_camera_that_cannot_help_is_left_out_with_a_notice(joined, caplog, fault):
    a, b, c = joined(room.cameras(PLACES) | {"cam2": STRANGERS[fault]})
    assert "Cross-view recovery is off for cam2: no steady relation" in caplog.text
    assert agreement(a, b) > 0.98
    assert (c > 0).mean() > 0.97
    assert not set(c[c > 0]) & set(a[a > 0])


@pytest.mark.parametrize(
    ("boxes", "notice"),
    [
        (room.cameras(PLACES[:60], 1), "only one camera"),
        (room.cameras(PLACES[:1]), "too little footage"),
        (room.cameras(PLACES[:20]), "too little footage"),
        (room.cameras(PLACES[:1].repeat(250, axis=0)), "no steady relation"),
    ],
    ids=["one camera", "one frame", "short", "nobody moves"],
)
def test_with_nothing_to_learn_from_every_sure_box_is_kept(joined, caplog, boxes, notice):
    assert all((ids > 0).mean() > 0.97 for ids in joined(boxes))
    assert notice in caplog.text


@pytest.mark.parametrize("text", ["", "2000000,-1,5,5,20,50,0.9\n"])
def test_empty_and_far_apart_files_come_through(tmp_path, out, text):
    paths = room.write_boxes(tmp_path / "boxes", room.cameras(PLACES[:10]))
    paths[1].write_text(text)
    summary = associate_files(paths, room.SIZE, out, Association.MIXTURE, Progress())
    assert summary.kept == 30 + bool(text)
    assert (out / "cam1.txt").read_text().count("\n") == bool(text)


def test_sources_are_never_replaced(tmp_path):
    paths = room.write_boxes(tmp_path, room.cameras(PLACES[:10]))
    with pytest.raises(InputError, match="would replace it"):
        associate_files(paths, room.SIZE, tmp_path, Association.MIXTURE, Progress())


def test_command_names_the_line_of_a_malformed_file(tmp_path, out, orveil_command):
    paths = room.write_boxes(tmp_path, room.cameras(PLACES[:10]))
    paths[1].write_text("1,-1,5,5,20,50,0.9\n2,-1,5,five,20,50,0.9\n")
    done = orveil_command("associate", *paths, "--size", "480x270", "-o", out)
    assert (done.returncode, "cam1.txt, line 2" in done.stderr, out.exists()) == (2, True, False)


@given(arrays(float, (4, 3), elements=st.floats(-30, 30)))
def test_a_box_has_at_most_one_match(log_odds):
    a, b = (Detections.at(0, 0, np.ones((n, 4)), np.ones(n)) for n in log_odds.shape)
    chances = CandidatePairs(a, b).marginals(log_odds.ravel()).reshape(log_odds.shape)
    assert (chances >= 0).all()
    assert (chances.sum(axis=1) <= 1 + 1e-6).all()


@given(arrays(float, (7, 7), elements=st.floats(-5, 5)), arrays(int, 7, elements=st.integers(0, 2)))
def test_a_group_never_has_two_boxes_of_one_camera(scores, camera):
    scores = (scores + scores.T) * (camera[:, None] != camera)
    labels = box_grouping.group_instant(scores, camera, np.zeros(7))
    assert len(set(zip(labels, camera, strict=True))) == 7


def test_pairs_in_a_real_operating_room(shared_data, tmp_path):
    assert pairs.measure(shared_data / "mvor/bodies", "640x480", tmp_path).f1 >= 0.97
