"""What gets no cover, how steady covers are, and the controls on them."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from fakes import (
    GOWN,
    RADIUS,
    SKIN,
    FakeModels,
    clear_frames,
    drawn,
    near,
    read_video,
    run,
    walk,
    write_video,
)
from hypothesis import given
from hypothesis import strategies as st
from reviewing import Reviewer

from benchmarks import scoring
from orveil import InputError
from orveil.core import boxes, skeleton
from orveil.core.progress import Progress
from orveil.core.records import Camera
from orveil.core.settings import Region
from orveil.core.tables import Category, Detections, Faces, Frames, Origin, Poses
from orveil.io.media import pictures
from orveil.redaction.cover_rules import Scene
from orveil.redaction.head_tracking import track_heads
from orveil.release.rendering import render_again

MAGENTA = (255, 0, 255)


def fills(video):
    return np.array([near(rgb, MAGENTA) for rgb in read_video(video)[1]])


def covered(source, out, models=None, **choices):
    report = run([source], out, models, color="#ff00ff", **choices)
    return fills(out / "cam.mp4"), report


@pytest.fixture
def standing(tmp_path):
    return write_video(tmp_path / "cam.mp4", [drawn((160, 40))] * 40, fps=10)


def test_body_whose_head_is_out_of_sight_gets_no_cover(tmp_path, out):
    frames = [np.where(near(rgb, SKIN)[..., None], drawn(), rgb) for rgb in walk(2)]
    source = write_video(tmp_path / "cam.mp4", frames)
    assert not covered(source, out, FakeModels(head=0, close=0, shows=0.1))[0].any()
    whole = covered(source, out, FakeModels(head=0, close=0, shows=0.1), region="body")[0]
    assert whole[10][near(frames[10], GOWN)].all()


def test_look_alike_that_now_and_then_scores_enough_never_blinks(clip, out):
    def flickering(time):
        return 0.45 if round(time * 5) % 4 == 0 else 0.12

    assert not covered(clip, out, FakeModels(body=0, head=flickering))[0].any()


def test_head_whose_score_hovers_at_the_threshold_stays_covered(long_clip, out):
    def hovering(time):
        return 0.5 if round(time * 5) % 3 == 0 else 0.25

    run([long_clip], out, FakeModels(body=0, head=hovering))
    assert clear_frames(out / "cam.mp4") == []


def test_still_person_is_covered_with_no_flicker(standing, out):
    covered(standing, out, FakeModels(head=lambda time: 0.9 * (round(time) != 2)))
    assert scoring.flicker(out / "cam.mp4") == 0


def heads_at(box, score):
    count = len(box)
    keys = Frames(np.arange(count), np.arange(count) / 5, np.ones(count))
    return Detections(keys.frame, keys.time, box, np.broadcast_to(score, count)), keys


def test_one_weak_and_far_too_large_sighting_does_not_swell_a_cover():
    box, score = np.tile([100.0, 100, 130, 130], (11, 1)), np.full(11, 0.9)
    box[5], score[5] = (90, 90, 145, 145), 0.2
    found, keys = heads_at(box, score)
    heads = track_heads(found, Poses.empty(), keys)
    assert (len(heads), heads.accepted.all()) == (11, True)
    assert boxes.sizes(heads.box).max() < 32


@given(st.lists(st.floats(-3, 3), min_size=8, max_size=8), st.floats(0.1, 0.55))
def test_one_head_has_one_track_however_often_it_is_seen(errors, weak):
    box = np.tile([100.0, 100, 140, 140], (6, 1))
    found, keys = heads_at(box, 0.9)
    again, piece = (
        heads_at(box + errors[:4], 0.8)[0],
        heads_at(boxes.scale(box, 0.4) + errors[4:], weak)[0],
    )
    heads = track_heads(Detections.join([found, again, piece]), Poses.empty(), keys)
    assert heads.frame[heads.accepted].tolist() == list(range(6))


@pytest.mark.parametrize(("claimed", "covers"), [(False, 1), (True, 2)])
def test_body_that_points_beside_a_covered_head_gets_a_guess_only_if_that_is_anothers(
    claimed, covers
):
    found, keys = heads_at(np.array([[100.0, 100, 130, 130]]), 0.9)
    head = np.array([[60.0, 110, 90, 140], found.box[0]])[: 1 + claimed]
    bodies = Detections.at(0, 0, np.tile([40.0, 90, 140, 300], (len(head), 1)), np.ones(len(head)))
    poses = Poses.untracked(bodies, np.ones((len(head), 20, 3)), head, [0, 0.9][: len(head)])
    poses.accepted[:] = True
    assert track_heads(found, poses, keys).accepted.sum() == covers


@pytest.mark.parametrize(
    ("change", "covered"),
    [({}, True), ({"side": 60}, False), ({"score": 0.15}, False), ({"wrist": 110}, False),
     ({"frames": 9}, False), ({"rules": 2}, False)],
    ids=str,
)  # fmt: skip
def test_lone_picture_covers_a_faint_head_if_it_is_small_and_clear_of_limbs(change, covered):
    case = {"side": 30, "score": 0.25, "wrist": 200, "frames": 1, "rules": 3} | change
    box = boxes.from_centres(np.full((case["frames"], 2), 100), case["side"])
    found, keys = heads_at(box, case["score"])
    points, body = np.zeros((1, 20, 3)), Detections.at(0, 0, [[90, 90, 300, 400]], [0.9])
    points[0, skeleton.WRISTS[0]] = case["wrist"], 100, 0.9
    poses = Poses.untracked(body, points, np.zeros((1, 4)), [0])
    camera = Camera(name="a", kind="picture", path="a", output="a", width=500, height=500)
    scene = Scene.build(camera, keys, poses, found, Faces.empty(), case["rules"])
    assert bool(len(scene.covers(Region.HEAD, keys))) == covered


def covers_of_clear_face(left, region, rules, widened=0):
    found, keys = heads_at(np.tile([left, 60.0, left + 40, 100], (3, 1)), 0.9)
    points = np.dstack([np.tile(boxes.centres(found.box)[:, None], (20, 1)), np.ones((3, 20))])
    points[:, skeleton.HEAD_TOP, 1] -= 36
    face = replace(found, box=boxes.scale(found.box, 0.7))
    faces = Faces(**face.columns(), points=points, head=found.box)
    found = replace(found, box=found.box + np.array([0, 0, widened, 0]))
    camera = Camera(name="a", kind="video", path="a", output="a", width=500, height=500)
    return Scene.build(camera, keys, Poses.empty(), found, faces, rules).covers(region, keys)


@pytest.mark.parametrize("region", [Region.FACE, Region.EYES])
@pytest.mark.parametrize(
    ("widened", "rules", "category"),
    [(4, 4, Category.FACE), (20, 4, Category.HEAD), (20, 3, Category.FACE)],
)
def test_head_that_may_hide_another_is_covered_whole(region, widened, rules, category):
    assert set(covers_of_clear_face(100, region, rules, widened).category) == {category}


@pytest.mark.parametrize("region", [Region.HEAD, Region.FACE, Region.EYES])
@pytest.mark.parametrize(("left", "cut"), [(100, False), (1, True), (460, True)])
def test_head_that_the_frame_cuts_gets_a_larger_cover(region, left, cut):
    then, now = (covers_of_clear_face(left, region, rules) for rules in (3, 4))
    assert set(now.category) == {Category.HEAD if region is Region.HEAD else Category.FACE}
    growth = boxes.sizes(now.box)[:, 1] / boxes.sizes(then.box)[:, 1]
    assert growth == pytest.approx(1 + 0.13 * cut, abs=0.02)


@pytest.mark.parametrize(
    ("lost", "head_score", "rules", "guessed"),
    [([3], 0.9, 4, False), ([3], 0.9, 3, True), ([3], 0.5, 4, True), ([5, 6], 0.9, 4, True)],
)
def test_body_gets_no_guess_while_the_head_that_it_has_before_and_after_is_confident(
    lost, head_score, rules, guessed
):
    found, keys = heads_at(np.tile([100.0, 100, 130, 130], (7, 1)), np.full(7, 0.9))
    bodies = replace(found, box=np.tile([60.0, 90, 170, 400], (7, 1)))
    poses = Poses.untracked(bodies, np.ones((7, 20, 3)), found.box.copy(), np.full(7, 0.9))
    poses.accepted[:], poses.track[:] = True, 1
    poses.head[lost], poses.head_score[lost] = (70, 220, 150, 300), 0.4
    found = replace(found, score=np.where(np.isin(found.frame, lost), head_score, 0.9))
    camera = Camera(name="a", kind="video", path="a", output="a", width=500, height=500)
    heads = Scene.build(camera, keys, poses, found, Faces.empty(), rules).heads
    assert heads.frame[heads.origin == Origin.GUESSED].tolist() == lost * guessed


def with_face(frames, place_at):
    for number, rgb in enumerate(frames):
        if place := place_at(number):
            cv2.circle(rgb, np.round(place).astype(int).tolist(), RADIUS, SKIN, -1)
    return frames


@pytest.mark.parametrize("shown", [[11], [12], [12, 13], [13, 14]])
def test_face_that_flashes_up_beside_someone_who_walks_is_covered(tmp_path, out, shown):
    frames = with_face(walk(1), lambda number: (228, 75) if number in shown else None)
    run([write_video(tmp_path / "cam.mp4", frames)], out)
    assert clear_frames(out / "cam.mp4") == []


@pytest.mark.parametrize(("reach", "pace"), [(90, 0.7), (40, 1.1), (130, 0.3)])
def test_face_that_darts_to_and_fro_is_covered_in_every_frame(tmp_path, out, reach, pace):
    frames = with_face(walk(1.6), lambda number: (150 + reach * np.sin(number * pace), 162))
    run([write_video(tmp_path / "cam.mp4", frames)], out)
    assert clear_frames(out / "cam.mp4") == []


def test_covers_that_take_most_of_the_picture_get_a_notice(tmp_path, out):
    rgb = cv2.circle(drawn(), (160, 90), 120, SKIN, -1)
    pictures.write(tmp_path / "close.png", rgb)
    report = run([tmp_path / "close.png"], out, stills=True)
    assert any("over half of the picture in 1 frames of close" in n for n in report.notices)


def test_margin_scales_the_covers_at_render_and_stays_until_changed(standing, out, command):
    usual = covered(standing, out)[0].sum()
    for option, sides in ((["--margin", "2"], 2), ([], 2), (["--margin", "0.7"], 0.7)):
        code, _, error = command("render", f"{out}.work", "-o", out, *option)
        assert code == 0, error
        assert fills(out / "cam.mp4").sum() / usual == pytest.approx(sides**2, rel=0.15)
    report = json.loads((out / "report.json").read_text())
    assert report["look"]["margin"] == 0.7
    assert any("Faces may show" in notice for notice in report["notices"])


@pytest.mark.parametrize("margin", [0, 0.49, 4.1, float("nan")])
def test_margin_out_of_range_is_refused(standing, out, margin):
    with pytest.raises(InputError, match="Bad margin"):
        run([standing], out, margin=margin)


def test_deleted_cover_stays_deleted_under_another_margin(standing, out):
    covered(standing, out, margin=1.5)
    work = out.with_suffix(".work")
    reviewer = Reviewer(work)
    reviewer.do("delete", time=2, cover=reviewer.covers(2)[0]["box"])
    for margin in (1.5, 1, 3):
        render_again(work, out, {"margin": margin}, False, Progress())
        assert not fills(out / "cam.mp4")[20].any()


def zones(tmp_path, *rows):
    (path := tmp_path / "zones.csv").write_text("\n".join(["camera,x,y,w,h,start,end,kind", *rows]))
    return path


WEAK = {"body": 0, "head": 0.45}
GUESSED = {"head": 0, "close": 0}


@pytest.mark.parametrize(("models", "stays"), [(WEAK, False), (GUESSED, False), ({}, True)])
def test_keep_zone_drops_weak_covers_and_never_a_sure_head(standing, out, tmp_path, models, stays):
    assert covered(standing, out, FakeModels(**models))[0][:, 40, 160].all()
    file = zones(tmp_path, "cam,100,0,120,120,,,Keep")
    fill, report = covered(standing, out, FakeModels(**models), zones=file)
    assert fill[:, 40, 160].tolist() == [stays] * 40
    assert any("zones of kind keep" in notice for notice in report.notices)


def test_keep_zone_holds_only_in_its_place_and_time(standing, out, tmp_path):
    file = zones(tmp_path, "cam,100,0,120,120,1,2,keep", "cam,160,0,100,120,,,keep")
    fill = covered(standing, out, FakeModels(**WEAK), zones=file)[0]
    assert np.flatnonzero(~fill[:, 40, 160]).tolist() == list(range(10, 21))


@pytest.mark.parametrize("kind", ["", "cover", "monitor"])
def test_zone_of_any_other_kind_is_covered_even_inside_a_keep_zone(standing, out, tmp_path, kind):
    file = zones(tmp_path, f"cam,10,10,40,40,,,{kind}", "cam,0,0,320,180,,,keep")
    assert covered(standing, out, zones=file)[0][:, 12:48, 12:48].all()
