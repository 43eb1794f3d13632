"""A run with `--site`, around stand-ins for the student and the large models."""

import json
import shutil
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from fakes import FakeModels, Killed, clear_frames, drawn, run, walk, write_video
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

from orveil import InputError
from orveil.core.tables import Detections, Poses
from orveil.inference import first_pass
from orveil.io.media import decoding
from orveil.models import landmarks, site_store
from orveil.models.students import predict, registry
from orveil.tracking import tracker

STORED = Path(__file__).parents[1] / "stored/site-version-1"


class FakeSite:
    """`student`: the scores of a `FakeModels`. `knows`: a function of the time."""

    has_student = True

    def __init__(self, knows=lambda _: True, **student):
        self.student, self.teacher, self._knows = FakeModels(**student), FakeModels(), knows
        self.record = self.teacher.models["heads"].model_copy(update={"name": "site"})

    def knows_camera(self, frame):
        return self._knows(frame.time)

    def run_student(self, frame):
        found = self.student.detect([frame])
        return found.poses, found.heads


@pytest.fixture(scope="module")
def four_seconds(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("walk") / "cam.mp4", walk(4, fps=10), fps=10)


def test_student_does_the_work_and_a_large_model_only_checks(four_seconds, out):
    site, general = FakeSite(), FakeModels()
    [camera] = run([four_seconds], out, general, adapted=site).cameras
    assert clear_frames(out / "cam.mp4") == []
    assert (general.calls, +site.teacher.calls) == ({}, {"head": 1})
    assert camera.answered_by.student == camera.keyframes


def test_large_models_look_at_a_body_whose_head_the_student_is_unsure_of(four_seconds, out):
    def dip(time):
        return 0.05 if 1 <= time < 2 else 0.9

    site = FakeSite(head=dip, close=dip)
    [camera] = run([four_seconds], out, adapted=site).cameras
    assert (clear_frames(out / "cam.mp4"), camera.frames_in_doubt) == ([], 0)
    assert 4 <= site.teacher.calls["close"] <= 6


@pytest.mark.parametrize(("every_frame", "looks"), [(False, range(4, 13)), (True, range(40, 99))])
def test_looks_that_find_nothing_are_rare_and_more_is_covered(
    four_seconds, out, every_frame, looks
):
    site = FakeSite(head=0, close=0)
    site.teacher = FakeModels(head=0, close=0.05)
    [camera] = run([four_seconds], out, adapted=site, every_frame=every_frame).cameras
    assert (clear_frames(out / "cam.mp4"), camera.frames_in_doubt) == ([], 40)
    assert site.teacher.calls["close"] in looks


def test_source_is_decoded_twice_where_the_student_answers(four_seconds, out, monkeypatch):
    passes, frames = [], decoding.read_frames_exact

    def counted(*given):
        passes.append(0)
        for frame in frames(*given):
            passes[-1] += 1
            yield frame

    monkeypatch.setattr(decoding, "read_frames_exact", counted)
    run([four_seconds], out, adapted=FakeSite())
    assert passes == [40, 40]


def test_unseen_body_is_taken_to_lie_as_it_did_before():
    def bodies(frame, *box):
        rows = Detections.at(frame, frame / 5, np.array([box]), np.ones(1))
        return tracker.threshold_only(rows)

    before = first_pass.guess_poses(
        bodies(0, 100, 100, 300, 160), Poses.empty(), Detections.empty()
    )
    before.head[:] = (260, 110, 300, 150)
    later = first_pass.guess_poses(bodies(2, 110, 105, 310, 165), before, Detections.empty())
    np.testing.assert_allclose(later.head, [(270, 115, 310, 155)], atol=0.01)
    assert later.head_score.tolist() == [0]


@pytest.mark.parametrize("body", [0, 0.3])
def test_person_whom_the_student_misses_is_caught_by_their_motion(four_seconds, out, body):
    def blind(time):
        return 0 if time < 1.5 else 0.9

    site = FakeSite(body=lambda time: blind(time) or body, head=blind, close=blind)
    report = run([four_seconds], out, adapted=site)
    assert clear_frames(out / "cam.mp4") == []
    assert 7 <= report.cameras[0].answered_by.site <= 10
    assert any("large models stood in" in notice for notice in report.notices)


@pytest.mark.parametrize("score", [0.4, 0.75, lambda time: 0.9 if 1.9 < time < 2.3 else 0.5])
def test_moving_head_that_only_the_checks_see_is_followed(four_seconds, out, score):
    site = FakeSite(body=0, head=0, close=0)
    site.teacher = FakeModels(body=0, head=score)
    run([four_seconds], out, adapted=site)
    assert clear_frames(out / "cam.mp4") == []


def test_still_person_whom_the_student_misses_is_caught_by_the_spot_check(tmp_path, out):
    clip = write_video(tmp_path / "cam.mp4", [drawn((160, 40))] * 40, fps=10)
    [camera] = run([clip], out, adapted=FakeSite(body=0, head=0, close=0)).cameras
    assert clear_frames(out / "cam.mp4") == []
    assert camera.answered_by.student == 0


def test_still_head_that_only_the_check_sees_and_faintly_stays_covered(tmp_path, out):
    clip = write_video(tmp_path / "cam.mp4", [drawn((160, 40))] * 45, fps=10)
    site = FakeSite(body=0, head=0, close=0)
    site.teacher = FakeModels(head=0.45)
    run([clip], out, adapted=site)
    assert (clear_frames(out / "cam.mp4"), site.teacher.calls["head"]) == ([], 1)


def test_view_that_the_site_does_not_know_goes_to_the_general_models(four_seconds, out):
    site, general = FakeSite(knows=lambda time: time < 2), FakeModels()
    report = run([four_seconds], out, general, adapted=site)
    by = report.cameras[0].answered_by
    assert general.calls == Counter(body=by.general, head=3)
    assert (by.student, clear_frames(out / "cam.mp4")) == (13, [])
    assert any("does not know the view of cam" in notice for notice in report.notices)


def test_results_with_and_without_a_site_are_kept_apart_and_resume(long_clip, out):
    def dying(time):
        if time > 7:
            raise Killed
        return 0.9

    run([long_clip], out)
    with pytest.raises(Killed):
        run([long_clip], out, adapted=FakeSite(body=dying))
    site, general = FakeSite(), FakeModels()
    [camera] = run([long_clip], out, adapted=site).cameras
    assert 0 < site.student.calls["body"] < camera.keyframes - 20
    assert run([long_clip], out, general).cameras[0].answered_by is None
    assert not general.calls


def furnished(seed, size=(640, 360)):
    rng = np.random.default_rng(seed)
    return cv2.resize(
        rng.integers(30, 220, (27, 48, 3), np.uint8), size, interpolation=cv2.INTER_NEAREST
    )


def with_people(rgb, seed, count):
    rgb = rgb.copy()
    for x, y, shade in (
        np.random.default_rng(seed).integers(0, (600, 200, 255), (count, 3)).tolist()
    ):
        cv2.rectangle(rgb, (x, y), (x + 50, y + 160), (shade,) * 3, -1)
    return rgb


VIEW = landmarks.extract([with_people(furnished(0), seed, 2) for seed in range(30)])


@given(st.integers(100, 999), st.floats(0.75, 1.1))
def test_view_is_known_with_other_people_in_much_the_same_light(seed, light):
    assert landmarks.matches_scene(np.uint8(with_people(furnished(0), seed, 7) * light), [VIEW])


@given(st.integers(1, 999), st.integers(8, 200), st.sampled_from([0, 1]))
def test_other_room_and_moved_camera_are_not(seed, shift, axis):
    assert not landmarks.matches_scene(furnished(seed), [VIEW])
    assert not landmarks.matches_scene(np.roll(furnished(0), shift, axis), [VIEW])


@pytest.mark.parametrize("light", [0.3, (0.3, 1, 0.3)])
def test_same_view_in_other_light_is_not(light):
    assert not landmarks.matches_scene(np.uint8(furnished(0) * np.array(light)), [VIEW])


def test_bare_wall_is_no_known_view():
    wall = np.full((360, 640, 3), 128, np.uint8)
    assert not landmarks.matches_scene(wall, [landmarks.extract([wall] * 5)])


@pytest.fixture
def site(tmp_path):
    return shutil.copytree(STORED, tmp_path / "site")


def test_version_1_still_opens(site, tmp_path):
    """What users have. Never write it anew. A student is too large to keep, so its layout is."""
    assert site_store.read_manifest(site).student.area == 76800
    assert landmarks.matches_scene(furnished(0), landmarks.load(site / site_store.LANDMARKS))

    expected, rng = json.loads((site / "student/layout.json").read_text()), np.random.RandomState(0)
    weights = {
        name: np.float32(
            rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)
            if len(shape) > 1
            else np.full(shape, 0.1 if name.endswith(("mean", "bias")) else 0.7)
        )
        for name, shape in expected["shapes"].items()
    }
    save_file(
        {name: np.asarray(values) for name, values in weights.items()},
        tmp_path / "model.safetensors",
    )
    seen = predict.run_student(
        registry.load_student("resnet18", tmp_path, torch.device("cpu")).predict,
        furnished(0),
        76800,
    )
    np.testing.assert_allclose([seen.bodies[0], seen.heads[0]], expected["first"], atol=0.1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda site: (site / "site.json").unlink(), "not a site"),
        (lambda site: (site / "site.json").write_text("{"), "site.json: damaged"),
        (
            lambda site: (site / "site.json").write_text('{"format": "orveil-site", "version": 3}'),
            "newer",
        ),
        (lambda site: (site / site_store.LANDMARKS).write_bytes(b"0"), "missing or changed"),
    ],
)
def test_bad_site_is_refused_before_any_work(site, clip, out, change, message):
    change(site)
    with pytest.raises(InputError, match=message):
        run([clip], out, site=site)
    assert not Path(f"{out}.work").exists()


def test_site_is_replaced_whole_or_not_at_all(site):
    with pytest.raises(Killed), site_store.atomic_folder(site) as new:
        (new / "half").touch()
        raise Killed
    assert (site_store.read_manifest(site).version, len(list(site.parent.iterdir()))) == (1, 1)
    (site / "north").symlink_to(STORED, target_is_directory=True)
    with pytest.raises(InputError, match="not a site's"):
        site_store.check_replaceable(site)
