"""Each kind of doubt is raised where it should be, and none where all went well."""

import json
import pickle
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import room
from fakes import SKIN, FakeModels, clear_frames, drawn, run, walk, write_video
from PIL import Image
from reviewing import blind_from

from benchmarks import fit_doubts, queue
from orveil.core import boxes
from orveil.core.progress import Progress
from orveil.core.records import Camera, Doubt, DoubtKind
from orveil.core.tables import Covers, Detections, Frames, Poses, Tracks
from orveil.multiview.association import ONE_CAMERA_NOTICE
from orveil.redaction.camera_doubts import find_doubts
from orveil.redaction.doubt_evidence import DoubtEvidence
from orveil.redaction.doubt_grouping import group_doubts
from orveil.redaction.doubt_rules import StageSummary, stage_off_doubts
from orveil.redaction.doubt_spans import DoubtBuilder, SpanBuilder, SpanRules
from orveil.store import work_folder

FPS, SECONDS = 10, 8
BLIND = 2.5, 6.0  # over the end of a chunk


def film(path, frames):
    return write_video(path / "cam.mp4", frames, FPS, options={"preset": "ultrafast"})


@pytest.fixture(scope="module")
def walker(tmp_path_factory):
    return film(tmp_path_factory.mktemp("walker"), walk(SECONDS, FPS))


@pytest.fixture(scope="module")
def sleeper(tmp_path_factory):
    return film(tmp_path_factory.mktemp("sleeper"), [drawn((160, 40))] * SECONDS * FPS)


@pytest.fixture(scope="module")
def blinded(walker, tmp_path_factory):
    run([walker], out := tmp_path_factory.mktemp("blinded") / "out", blind_from(*BLIND))
    return out


def every(work, camera=0):
    with work_folder.open_work(Path(work)) as opened:
        return find_doubts(opened.finished_cameras()[camera], Progress())


def with_a_place(out, camera=0):
    return [doubt for doubt in every(f"{out}.work", camera) if doubt.kind != DoubtKind.STAGE_OFF]


def raised(source, out, models):
    run([source], out, models)
    return with_a_place(out)


def kinds(doubts):
    return {doubt.kind for doubt in doubts}


def holds(doubt, x, y):
    return doubt.box[0] <= x <= doubt.box[2] and doubt.box[1] <= y <= doubt.box[3]


def during(start, end, inside, outside=0.9):
    return lambda time: inside if start <= time <= end else outside


def test_someone_who_comes_in_and_leaves_by_the_edges_raises_nothing(tmp_path, out):
    frames = [drawn((x, 40)) for x in np.linspace(-80, 400, 6 * FPS)]
    assert raised(film(tmp_path, frames), out, FakeModels()) == []


def test_someone_who_lies_still_raises_nothing(sleeper, out):
    assert raised(sleeper, out, FakeModels()) == []


def test_every_frame_that_blind_models_leave_clear_is_in_a_doubt(blinded):
    doubts, clear = with_a_place(blinded), np.array(clear_frames(blinded / "cam.mp4")) / FPS
    assert len(clear) > 2 * FPS
    assert all(any(d.start - 0.11 <= time <= d.end + 0.11 for d in doubts) for time in clear)
    assert all(BLIND[0] - 0.2 <= d.start <= d.time <= d.end <= BLIND[1] + 0.2 for d in doubts)
    assert len(doubts) <= 4


def test_track_that_ends_and_starts_in_mid_room_is_doubted_at_both_ends(sleeper, out):
    doubts = raised(sleeper, out, blind_from(1.5, 5.5))
    assert kinds(doubts) == {DoubtKind.TRACK_BREAKS}
    assert sorted(round(doubt.time) for doubt in doubts) == [2, 5]
    assert all(holds(doubt, 160, 40) for doubt in doubts)
    assert len(group_doubts([doubts])) == 1


def test_someone_whom_no_model_ever_sees_is_doubted_by_their_motion(walker, out):
    doubts = raised(walker, out, blind_from(0, SECONDS))
    assert kinds(doubts) == {DoubtKind.MOTION}
    assert sum(doubt.end - doubt.start for doubt in doubts) > 0.6 * SECONDS
    assert "Nobody was found." in every(f"{out}.work")[-1].detail


def test_lamp_that_goes_on_and_off_is_not_motion(tmp_path, out):
    frames = [drawn((160, 40)) + np.uint8(n // 2 % 2 * 40) * (drawn() == drawn((160, 40)))
              for n in range(3 * FPS)]  # fmt: skip
    assert raised(film(tmp_path, frames), out, FakeModels()) == []


def test_people_who_stand_still_raise_nothing_though_their_scores_waver(tmp_path, out):
    sways = np.random.default_rng(0).normal(0, 0.7, (40 * 4, 3, 2))
    frames = [drawn(*np.add(sway, [(70, 40), (160, 50), (250, 40)])) for sway in sways]
    source = write_video(tmp_path / "cam.mp4", frames, 4, options={"preset": "ultrafast"})

    def wavering(pace):
        return lambda time: 0.55 + 0.4 * np.sin(pace * time)

    run([source], out, FakeModels(body=wavering(2), head=wavering(3), close=wavering(5)))
    assert clear_frames(out / "cam.mp4") == []
    assert every(f"{out}.work") == []


def test_covered_head_with_no_body_is_no_doubt(sleeper, out):
    assert raised(sleeper, out, FakeModels(body=0)) == []
    assert clear_frames(out / "cam.mp4") == []


def test_body_whose_head_is_out_of_sight_is_no_doubt(walker, out):
    assert raised(walker, out, FakeModels(head=0, close=0, shows=0.05)) == []


def test_guessed_head_is_one_doubt_of_short_spans_while_the_guess_lasts(walker, out):
    unseen = during(*BLIND, 0)
    spans = raised(walker, out, FakeModels(head=unseen, close=unseen))
    assert len(group_doubts([spans])) == 1
    spans = [span for span in spans if span.kind == DoubtKind.BODY_ALONE]
    extent = min(span.start for span in spans), max(span.end for span in spans)
    assert extent == pytest.approx(BLIND, abs=0.25)
    assert all(span.end - span.start <= 2 for span in spans)


def test_patient_who_is_only_ever_seen_faintly_is_one_doubt(sleeper, out):
    [doubt] = raised(sleeper, out, FakeModels(body=0, head=0.2))
    assert (doubt.kind, doubt.start, doubt.end) == (DoubtKind.FAINT_HEAD, 0, pytest.approx(7.9))
    assert holds(doubt, 160, 40)


def test_uncovered_body_that_moves_goes_before_one_that_is_still(walker, sleeper, tmp_path):
    moving, still = (
        raised(source, tmp_path / name, FakeModels(body=0.3, head=0, close=0))
        for name, source in (("a", walker), ("b", sleeper))
    )
    assert moving[0].kind == still[0].kind == DoubtKind.BODY_ALONE
    assert (moving[0].weight > 10 * still[0].weight, len(still)) == (True, 1)


def faint_things(camera, seconds, is_seen, places=((100, 50),)):
    """The spans of a still room with one keyframe a second, in which faint heads come and go."""
    builder = DoubtBuilder(camera, seconds)
    every_key = Frames(np.arange(seconds), np.arange(seconds), np.ones(seconds))
    box = boxes.from_centres(np.array(places), 20.0)
    for start in range(0, seconds, 20):
        now, keys = every_key.between(start, start + 20), every_key.between(start - 5, start + 25)
        seen = Detections.join(
            Detections.at(n, n, box, np.full(len(box), 0.3)) for n in now.frame if is_seen(n)
        )
        empty = Poses.empty(), Tracks.empty()
        builder.add(
            DoubtEvidence(320, 180, now, keys, *empty, seen, Detections.empty(), Covers.empty()),
            keys,
        )
    return builder.finish()


def test_lamp_that_comes_and_goes_for_ten_minutes_is_one_doubt():
    spans = faint_things("a", 600, lambda second: second % 40 < 25)
    assert len(group_doubts([spans])) == 1
    assert all(any(s.start <= time <= s.end for s in spans) for time in range(10, 600, 40))


def test_brief_flickers_in_a_still_room_raise_nothing():
    assert faint_things("a", 200, lambda second: second % 23 == 0) == []


def test_other_places_and_other_cameras_are_other_doubts():
    spans = [faint_things(name, 20, lambda _: True, [(100, 50), (200, 50)]) for name in "ab"]
    assert [len(group) for group in group_doubts(spans)] == [1] * 4


def test_cover_that_is_carried_over_a_gap_is_no_doubt(tmp_path, out):
    frames = [drawn((x, 40)) for x in np.linspace(100, 160, 5 * FPS)]
    assert raised(film(tmp_path, frames), out, blind_from(1.5, 3)) == []
    assert clear_frames(out / "cam.mp4") == []


def test_head_too_faint_for_a_cover_is_doubted_in_a_single_picture(tmp_path, out):
    Image.fromarray(cv2.circle(drawn(), (90, 60), 15, SKIN, -1)).save(tmp_path / "a.png")
    run([tmp_path / "a.png"], out, FakeModels(head=0.2), stills=True)
    [doubt] = with_a_place(out)
    assert (doubt.kind, holds(doubt, 90, 60)) == (DoubtKind.FAINT_HEAD, True)


def test_person_whom_only_the_other_camera_sees_is_doubted_here(tmp_path, out):
    bodies, scores = room.cameras(room.wandering(40, people=2)), np.full((200, 2), 0.9)
    scores[150:, 0] = 0
    room.write_boxes(tmp_path / "boxes", bodies, {"cam1": scores})
    films, models = room.write_films(tmp_path, bodies), FakeModels(head=0, close=during(30, 40, 0))
    run(films, out, models, detections=tmp_path / "boxes")
    there, here = (every(f"{out}.work", camera) for camera in (0, 1))
    assert not kinds(there) & {DoubtKind.SEEN_ELSEWHERE, DoubtKind.STAGE_OFF}
    elsewhere = [doubt for doubt in here if doubt.kind == DoubtKind.SEEN_ELSEWHERE]
    assert elsewhere
    assert all(doubt.subject.startswith("person ") for doubt in elsewhere)
    assert len({doubt.subject for doubt in elsewhere}) == 1
    for doubt in elsewhere:
        left, top, right, _ = bodies["cam1"][round(doubt.time * room.FPS), 0]
        assert doubt.start >= 29.9
        assert holds(doubt, (left + right) / 2, top + 9)


def test_stages_that_were_off_are_one_doubt_at_the_end_of_the_queue(walker, out):
    run([walker], out, blind_from(*BLIND), tracking=False)
    *placed, last = every(f"{out}.work")
    assert (last.kind, last.start, last.end) == (DoubtKind.STAGE_OFF, 0, pytest.approx(7.9))
    assert last.detail == "Tracking was off."
    assert placed
    assert DoubtKind.STAGE_OFF not in kinds(placed)


def test_lone_camera_is_a_notice_and_no_doubt(blinded):
    assert DoubtKind.STAGE_OFF not in kinds(every(f"{blinded}.work"))
    assert ONE_CAMERA_NOTICE in json.loads((blinded / "report.json").read_text())["notices"]


def test_damage_is_doubted_from_where_it_starts():
    camera = Camera(name="a", kind="video", path=Path("a.mp4"), output="a", width=9, height=9)
    faults = ["The picture is damaged, first at 40.0 s. Check the output."]
    [doubt] = stage_off_doubts(StageSummary(camera, 60, faults, True, True, True))
    assert (doubt.start, doubt.end) == (40, 60)


@pytest.mark.parametrize("name", ["version-1", "version-1-joined"])
def test_folder_of_the_first_release_says_that_motion_was_not_checked(tmp_path, name):
    copy = shutil.copytree(Path(__file__).parents[1] / "stored" / name, tmp_path / "copy")
    assert any("Motion was not checked" in doubt.detail for doubt in every(copy / "work"))


def test_broken_track_is_still_doubted_with_no_record_of_motion(blinded, tmp_path):
    work = shutil.copytree(f"{blinded}.work", tmp_path / "work")
    shutil.rmtree(work / "results/doubts")
    for path in work.glob("results/frames/*/*.npz"):
        with np.load(path) as arrays:
            kept = {key: arrays[key] for key in arrays if not key.startswith("motion.")}
        np.savez(path, **kept)
    assert kinds(every(work)) == {DoubtKind.TRACK_BREAKS, DoubtKind.STAGE_OFF}


def test_doubts_that_are_worked_out_later_equal_those_of_the_render(blinded, tmp_path):
    work = shutil.copytree(f"{blinded}.work", tmp_path / "work")
    [stored] = work.glob("results/doubts/*/doubts.json")
    stored.write_text("[{")
    assert every(work) == every(f"{blinded}.work")


def test_likeliest_place_of_a_moment_leads_and_others_beside_it_count_too():
    def weights(*chances):
        spans, frames = (
            SpanBuilder(SpanRules(max_gap=1, max_length=2, min_score=0), "a"),
            Frames([0], [0.0], [True]),
        )
        box = np.array([5, 5, 20, 20]) + 100 * np.arange(len(chances))[:, None]
        spans.add({DoubtKind.MOTION: Detections.at(0, 0.0, box, np.array(chances))}, frames, frames)
        return [doubt.weight for doubt in sorted(spans.finish(), key=lambda doubt: doubt.box)]

    faint, likely = weights(0.1, 0.6)
    assert faint < weights(0.6)[0] < likely


def test_sign_that_stays_for_long_takes_no_more_memory():
    spans, sizes = SpanBuilder(SpanRules(max_gap=1, max_length=2, min_score=0.1), "a"), []
    for first in range(0, 1000, 100):
        number = first + np.arange(100)
        frames = Frames(number, number / 5, np.ones(100))
        places = Detections(number, frames.time, np.tile([5, 5, 20, 20], 100), np.full(100, 0.1))
        spans.add({DoubtKind.FAINT_HEAD: places}, frames, frames)
        sizes.append(len(pickle.dumps(spans)))
    assert sizes[-1] <= sizes[0] + 20
    assert [(doubt.start, doubt.end) for doubt in spans.finish()] == [(0, 199.8)]


def test_benchmark_counts_each_frame_once_and_gives_no_credit_outside_the_queue():
    def doubt(start, end):
        return Doubt(kind="motion", start=start, end=end, time=end, box=(0, 0, 1, 1), weight=1)

    missed = np.zeros((2, 50), int)
    missed[1, 10:15], missed[0, :5] = 3, 1
    listed = [[(1, doubt(1.0, 1.4))], [(1, doubt(1.2, 1.9))]]
    reviewed = queue.Reviewed([np.arange(50) / 10] * 2, list(missed), listed)
    order = queue.in_queue_order(reviewed)
    assert [queue.found_within(order, s) for s in (0.05, 0.1, 0.55)] == pytest.approx(
        [0.75, 0.75, 0.875]
    )
    assert queue.best_within(reviewed, 0.1) == 1


def span(weight, subject="", start=0.0):
    times = {"start": start, "end": start + 0.4, "time": start}
    return Doubt(kind="motion", box=(0, 0, 1, 1), weight=weight, subject=subject, **times)


def weights_of(groups):
    return [[(camera, span.weight) for camera, span in group] for group in groups]


def test_spans_of_one_subject_are_one_doubt_across_cameras_and_the_rest_are_alone():
    by_camera = [[span(0.1, "a"), span(0.5), span(0.4)], [span(0.3, "b"), span(0.6, "a")]]
    expected = [[(1, 0.6), (0, 0.1)], [(0, 0.5)], [(0, 0.4)], [(1, 0.3)]]
    assert weights_of(group_doubts(by_camera)) == expected


def test_subject_with_many_spans_is_split_by_weight():
    groups = group_doubts([[span(n / 100, "a") for n in range(20)]])
    assert [(len(group), group[0][1].weight) for group in groups] == [
        (8, 0.19),
        (8, 0.11),
        (4, 0.03),
    ]


def test_faint_span_does_not_pass_many_heavier_ones():
    others = [span(0.68)] * 10
    groups = group_doubts([[span(0.7, "a"), span(0.65, "a"), span(0.1, "a"), *others]])
    assert weights_of(groups) == [[(0, 0.7), (0, 0.65)], *[[(0, 0.68)]] * 10, [(0, 0.1)]]


def test_benchmark_plays_all_of_a_doubt_before_the_next():
    missed = np.zeros(50, int)
    missed[20:25] = 1
    groups = group_doubts([[span(0.9, "a"), span(0.1, "a", 1.0), span(0.5, "b", 2.0)]])
    order = queue.in_queue_order(queue.Reviewed([np.arange(50) / 10], [missed], groups))
    assert np.flatnonzero(order).tolist() == [10, 11, 12, 13, 14]


@pytest.mark.parametrize("first", [1, 3, 5])
def test_benchmark_finds_the_weakest_step_that_misses_enough_from_any_start(first):
    def run_at(strength):
        return queue.Reviewed([np.zeros(1)], [np.array([40 * strength])], [])

    assert queue.weakest_that_misses((1, 2, 3, 4, 5), first, run_at)[0] == 3


def test_fit_recovers_the_odds_that_made_its_labels():
    rng = np.random.default_rng(0)
    features = np.column_stack([np.ones(20_000), rng.random(20_000)])
    labels = rng.random(20_000) < 1 / (1 + np.exp(-features @ (-2, 3)))
    fitted = fit_doubts.fit_logistic(features, labels, np.ones(20_000))
    assert fitted == pytest.approx((-2, 3), abs=0.15)
