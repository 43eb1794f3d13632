"""The random sample: how it is drawn, what voids it, and the bound that it gives."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from release.signing import make_recording
from reviewing import Reviewer
from scipy.stats import binom

from orveil.release import random_sample
from orveil.release.history import SampleResult
from orveil.release.random_sample import RandomSample

CORNER = [0, 150, 30, 180]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return make_recording(tmp_path_factory.mktemp("made")).parent


@pytest.fixture
def reviewer(made, tmp_path):
    return Reviewer(shutil.copytree(made, tmp_path / "copy") / "out.work")


def counts(reviewer):
    sample = reviewer.get()["sample"]
    return sample["checked"], sample["missed"]


def test_sample_cannot_be_steered(reviewer):
    first = reviewer.get("/sample")
    with pytest.raises(PermissionError, match="not the frame that was drawn"):
        reviewer.do("sample", frame=first["frame"] + 1, missed=False)
    reviewer.sample()
    reviewer.post("/undo")
    assert reviewer.get("/sample") == first


def test_face_counts_whatever_is_edited_or_undone(reviewer):
    reviewer.sample()
    reviewer.sample(missed=True)
    with pytest.raises(PermissionError, match="still counts"):
        reviewer.post("/undo")
    with pytest.raises(PermissionError, match="still counts"):
        reviewer.do("revoke", edit=2)
    cover = reviewer.covers(0.4)[0]["box"]
    reviewer.do("adjust", time=0.4, cover=cover, box=np.add(cover, (-9, -9, 9, 9)).tolist())
    assert counts(reviewer) == (2, 1)
    reviewer.post("/undo")
    reviewer.do("delete", time=0.4, cover=cover)
    assert counts(reviewer) == (1, 1)


def test_face_counts_though_another_reviewers_edit_has_changed_the_draw(reviewer):
    shown = reviewer.get("/sample")["frame"]
    reviewer.do("delete", time=0.4, cover=reviewer.covers(0.4)[0]["box"])
    reviewer.do("sample", frame=shown, missed=True)
    assert counts(reviewer) == (1, 1)


def test_face_that_an_older_orveil_recorded_blocks_and_outlasts_a_deleted_cover(reviewer, tmp_path):
    reviewer.sample(missed=True)
    log = json.loads((path := tmp_path / "copy/out.work/corrections.json").read_text())
    [answer] = log["edits"][0]["marks"]
    del answer["analysis"], answer["time"], log["edits"][0]["by"]
    path.write_text(json.dumps(log | {"version": 2}))
    reviewer.do("delete", time=0.4, cover=reviewer.covers(0.4)[0]["box"])
    assert (counts(reviewer), reviewer.queue()["blocking"]) == ((1, 1), 1)


def test_second_reviewer_who_sees_a_face_in_a_checked_frame_overrules_the_first(reviewer):
    frame = reviewer.sample()["frame"]
    reviewer.do("sample", frame=frame, missed=True)
    assert counts(reviewer) == (1, 1)


@pytest.mark.parametrize("undo", [True, False])
def test_sample_starts_over_only_if_a_cover_that_it_saw_is_taken_back(reviewer, undo):
    reviewer.sample()
    zone = reviewer.do("zone", box=CORNER)
    reviewer.post("/undo") if undo else reviewer.do("revoke", edit=zone.id)
    assert counts(reviewer) == (1, 0)
    zone = reviewer.do("zone", box=CORNER)
    reviewer.sample()
    reviewer.do("revoke", edit=zone.id)
    assert counts(reviewer) == (0, 0)


def test_frames_that_are_cut_are_neither_drawn_nor_counted(reviewer):
    reviewer.do("cut", start=0.4, end=3.4)
    assert sorted(reviewer.sample()["frame"] for _ in range(4)) == [0, 1, 18, 19]
    sample = reviewer.get()["sample"]
    assert (sample["frames"], sample["complete"], sample["bound"]) == (4, True, 0)


def test_each_frame_is_drawn_once():
    every = [(0, n) for n in range(100)] + [(1, n) for n in range(200)]
    assert sorted(RandomSample([100, 200], {}, 1, "").to_check()) == every


def check_study(lengths, count, basis=""):
    """Checks `count` frames in the study's order, and returns each recording's sample."""
    checked = [{} for _ in lengths]
    for _ in range(count + 1):
        samples = [
            RandomSample([length], dict(own), 1, basis, name=str(n))
            for n, (length, own) in enumerate(zip(lengths, checked, strict=True))
        ]
        n = int(np.argmin([sample.progress.next or np.inf for sample in samples]))
        checked[n][next(samples[n].to_check())] = False
    return samples


def test_study_draws_from_each_recording_by_its_length():
    drawn = Counter()
    for basis in range(150):
        samples = check_study([1000, 3000, 6000], 10, str(basis))
        drawn.update({n: len(sample.checked) for n, sample in enumerate(samples)})
    assert [drawn[n] / 1500 for n in range(3)] == pytest.approx([0.1, 0.3, 0.6], abs=0.04)


def test_study_counts_only_up_to_a_voided_part_but_keeps_every_miss():
    parts = [sample.progress for sample in check_study([1000, 1000, 1000], 60)]
    assert random_sample.combine(parts).checked == 60
    parts[0] = parts[0].model_copy(update={"clean": [], "next": parts[0].clean[0]})
    parts[1] = parts[1].model_copy(update={"missed": 2})
    after = random_sample.combine(parts)
    assert (after.checked < 15, after.missed) == (True, 2)


@given(st.integers(1, 3000), st.integers(0, 20))
def test_bound_is_the_rate_at_which_so_few_faces_are_seen_one_time_in_twenty(clean, missed):
    bound = random_sample.upper_bound(clean, missed, 10**9)
    assert binom.cdf(missed, clean + missed, bound) == pytest.approx(0.05, rel=1e-4)


@given(st.integers(0, 400), st.integers(0, 3), st.sampled_from([0.05, 0.01, 0.001]))
def test_frames_needed_are_the_fewest_that_give_the_bound(clean, missed, wanted):
    frames = 10**7
    sample = SampleResult(checked=clean + missed, missed=missed, bound=None, frames=frames)
    more = random_sample.frames_needed(sample, wanted)
    assert random_sample.upper_bound(clean + more, missed, frames) <= wanted
    assert not more or random_sample.upper_bound(clean + more - 1, missed, frames) > wanted
