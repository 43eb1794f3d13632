import numpy as np
import pytest
from fakes import FakeModels, drawn, run, write_video
from hypothesis import given
from hypothesis import strategies as st

from orveil.core import boxes
from orveil.core.tables import Detections, Frames, Links, Origin, Tracklets
from orveil.review.exporters import export_mot
from orveil.store import work_folder
from orveil.tracking import bytetrack, tracker

STEP = 0.2


def person(scores, x=100, speed=0, size=(40, 120)):
    """One score for each keyframe; 0 where the detector finds nothing."""
    frames = np.flatnonzero(scores)
    centres = np.column_stack([x + speed * frames * STEP, np.full(len(frames), 200)])
    return Detections(
        frames, frames * STEP, boxes.from_centres(centres, np.array(size)), np.array(scores)[frames]
    )


def together(*people):
    found = Detections.join(people)
    return found[np.argsort(found.frame, kind="stable")]


def accepted(*people):
    frames = Frames(np.arange(100), np.arange(100) * STEP, np.ones(100))
    tracks = tracker.interpolate_gaps(
        tracker.track_both_ways(together(*people), bytetrack.BODIES), frames
    )
    tracks = tracker.score_tracks(tracks)
    return tracks[tracks.accepted]


def test_low_scores_are_recovered_after_a_high_one_and_before_it():
    tracks = accepted(person([0.2] * 3 + [0.9] * 6 + [0.2] * 3, speed=40))
    assert tracks.frame.tolist() == list(range(12))
    assert len(set(tracks.track)) == 1
    assert (tracks.origin == Origin.WEAK).sum() == 6


def test_forward_pass_alone_cannot_recover_what_came_before():
    links, _ = bytetrack.run_pass(person([0.2, 0.2, 0.9, 0.2]), Tracklets.empty(), bytetrack.BODIES)
    assert links.to_frame.tolist() == [Links.NONE, Links.NONE, Links.NONE, 2]


def test_low_scores_alone_make_no_track():
    assert len(accepted(person([0.4] * 20))) == 0


def test_one_lucky_score_does_not_vouch_for_a_long_weak_track():
    assert accepted(person([0.12] * 20 + [0.65] + [0.12] * 20)).frame.tolist() == [20]


def test_gap_is_filled_along_the_path():
    tracks = accepted(person([0.9] * 6 + [0] * 5 + [0.9] * 6, speed=60))
    assert len(set(tracks.track)) == 1
    assert tracks.frame[tracks.origin == Origin.FILLED].tolist() == [6, 7, 8, 9, 10]
    np.testing.assert_allclose(tracks.box, person([1] * 17, speed=60).box, atol=0.01)


def test_long_absence_ends_a_track():
    tracks = accepted(person([0.9] * 5 + [0] * 15 + [0.9] * 5))
    assert (len(tracks), len(set(tracks.track))) == (10, 2)


def test_people_who_pass_each_other_keep_their_ids():
    tracks = accepted(person([0.9] * 20, 0, 60), person([0.9] * 20, 230, -60))
    directions = [set(np.sign(np.diff(rows.box[:, 0]))) for _, rows in tracks.groups("track")]
    assert directions == [{1}, {-1}]


def test_weak_track_on_part_of_a_body_is_merged_into_it():
    part = person([0.7, 0.3] * 8, size=(30, 50))
    tracks = accepted(person([0.95] * 16), part)
    assert boxes.sizes(tracks.box).tolist() == [[40, 120]] * 16


def test_sure_person_in_front_of_another_is_kept():
    assert len(accepted(person([0.95] * 16), person([0.9] * 16, size=(30, 50)))) == 32


crowds = st.lists(
    st.builds(
        person,
        st.lists(st.sampled_from([0, 0.2, 0.5, 0.9]), min_size=12, max_size=12),
        st.integers(0, 200),
        st.integers(-80, 80),
    ),
    min_size=1,
    max_size=4,
)


@given(crowds, st.integers(0, 12), st.booleans())
def test_a_pass_in_two_pieces_equals_one_pass(people, cut, backward):
    found, order = together(*people), -1 if backward else 1
    whole, _ = bytetrack.run_pass(found, Tracklets.empty(), bytetrack.BODIES, backward)
    pieces, alive = [], Tracklets.empty()
    for piece in [found[found.frame < cut], found[found.frame >= cut]][::order]:
        links, alive = bytetrack.run_pass(piece, alive, bytetrack.BODIES, backward)
        pieces.append(links)
    np.testing.assert_equal(Links.join(pieces[::order]).columns(), whole.columns())


@given(crowds)
def test_high_scores_are_always_tracked_and_no_track_is_in_two_places(people):
    tracks = tracker.track_both_ways(together(*people), bytetrack.BODIES)
    assert (tracks.track[tracks.score > 0.6] > 0).all()
    for _, rows in tracks[tracks.track > 0].groups("track"):
        assert (np.diff(rows.frame) > 0).all()


def exported(sources, tmp_path, models=None):
    run(sources, tmp_path / "out", models)
    with work_folder.open_work(tmp_path / "out.work") as work:
        export_mot(work, tmp_path / "mot")
    return np.loadtxt(tmp_path / "mot/cam.txt", delimiter=",")


def test_backward_pass_reaches_from_the_last_chunk_to_the_first(long_clip, tmp_path):
    rows = exported([long_clip], tmp_path, FakeModels(body=lambda t: 0.9 if t > 11 else 0.45))
    assert rows[:, 0].tolist() == list(range(1, 181))
    assert set(rows[:, 1]) == {1}


def test_mot_has_a_row_per_body_per_frame_and_ids_are_not_reused(tmp_path):
    first, second = drawn((60, 40), (160, 40)), drawn((60, 40), (260, 40))
    frames = [first] * 15 + [drawn((60, 40))] * 40 + [second] * 15
    rows = exported([write_video(tmp_path / "cam.mp4", frames, fps=5)], tmp_path)
    spans = {int(i): rows[rows[:, 1] == i] for i in set(rows[:, 1])}
    assert {i: (len(r), round(r[0, 2], -1)) for i, r in spans.items()} == {
        1: (70, pytest.approx(45, abs=5)),
        2: (pytest.approx(15, abs=4), pytest.approx(145, abs=5)),
        3: (15, pytest.approx(245, abs=5)),
    }
    np.testing.assert_allclose(rows[0, [0, 3, 4, 5, 6]], [1, 31, 31, 110, 0.9], atol=2)
