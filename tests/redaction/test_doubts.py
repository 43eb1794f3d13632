"""Each kind of doubt is raised where it should be, and none where all went well."""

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

from benchmarks import queue
from orveil.core import skeleton
from orveil.core.progress import Progress
from orveil.core.records import Camera, CameraSync, Doubt, DoubtKind
from orveil.core.tables import Covers, Detections, Frames, Poses, Tracks
from orveil.redaction.camera_doubts import find_doubts
from orveil.redaction.doubt_evidence import DoubtEvidence
from orveil.redaction.doubt_rules import StageSummary, find_signs, stage_off_doubts
from orveil.redaction.doubt_spans import SpanBuilder, SpanRules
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


def test_someone_whom_no_model_ever_sees_is_doubted_by_their_motion(walker, out):
    doubts = raised(walker, out, blind_from(0, SECONDS))
    assert kinds(doubts) == {DoubtKind.MOTION}
    assert sum(doubt.end - doubt.start for doubt in doubts) > 0.6 * SECONDS
    assert "Nobody was found." in every(f"{out}.work")[-1].detail


def test_lamp_that_goes_on_and_off_is_not_motion(tmp_path, out):
    frames = [drawn((160, 40)) + np.uint8(n // 2 % 2 * 40) * (drawn() == drawn((160, 40)))
              for n in range(3 * FPS)]  # fmt: skip
    assert raised(film(tmp_path, frames), out, FakeModels()) == []


def test_still_head_with_no_body_is_one_doubt_however_long(sleeper, out):
    [doubt] = raised(sleeper, out, FakeModels(body=0))
    assert (doubt.kind, doubt.start, doubt.end) == (DoubtKind.HEAD_ALONE, 0, pytest.approx(7.9))
    assert holds(doubt, 160, 40)


def test_body_with_no_head_is_doubted_while_it_has_none(walker, out):
    unseen = during(*BLIND, 0)
    doubts = raised(walker, out, FakeModels(head=unseen, close=unseen))
    [doubt] = [doubt for doubt in doubts if doubt.kind == DoubtKind.BODY_ALONE]
    assert (doubt.start, doubt.end) == pytest.approx(BLIND, abs=0.25)


def test_uncovered_body_that_moves_goes_before_one_that_is_still(walker, sleeper, tmp_path):
    moving, still = (
        raised(source, tmp_path / name, FakeModels(body=0.3, head=0, close=0))
        for name, source in (("a", walker), ("b", sleeper))
    )
    assert moving[0].kind == still[0].kind == DoubtKind.BODY_ALONE
    assert (moving[0].weight > 10 * still[0].weight, len(still)) == (True, 1)


@pytest.mark.parametrize(("pace", "sort"), [(60, "open"), (0, "still")])
def test_weak_body_with_no_motion_of_its_own_is_furniture_only_if_it_stays(pace, sort):
    keys = Frames(np.arange(15), np.arange(15) / 5, np.ones(15))
    box = np.array([40, 30, 70, 140]) + pace * keys.time[:, None] * (1, 0, 1, 0)
    zeros = {name: np.zeros(15) for name in ("track", "origin", "accepted", "head_score")}
    points = np.zeros((15, len(skeleton.NAMES), 3))
    weak = Poses(keys.frame, keys.time, box, np.full(15, 0.3), points=points, head=box, **zeros)
    nothing = Detections.empty()
    seen = DoubtEvidence(
        320, 180, keys, keys, weak, Tracks.empty(), nothing, nothing, Covers.empty()
    )
    assert [name for name, own in find_signs(seen).items() if any(map(len, own.values()))] == [sort]


@pytest.mark.parametrize(("gap", "expected"), [(1.5, [DoubtKind.CARRIED]), (0.6, [])])
def test_cover_is_doubted_only_if_it_is_carried_for_long(tmp_path, out, gap, expected):
    frames = [drawn((x, 40)) for x in np.linspace(100, 160, 5 * FPS)]
    doubts = raised(film(tmp_path, frames), out, blind_from(1.5, 1.5 + gap))
    assert [doubt.kind for doubt in doubts] == expected
    assert all(1.5 < doubt.start < doubt.end < 1.5 + gap for doubt in doubts)


def test_head_too_faint_for_a_cover_is_doubted_in_a_single_picture(tmp_path, out):
    Image.fromarray(cv2.circle(drawn(), (90, 60), 9, SKIN, -1)).save(tmp_path / "a.png")
    run([tmp_path / "a.png"], out, FakeModels(head=0.2), stills=True)
    [doubt] = with_a_place(out)
    assert (doubt.kind, holds(doubt, 90, 60)) == (DoubtKind.FAINT_HEAD, True)


def test_person_whom_only_the_other_camera_sees_is_doubted_here(tmp_path, out):
    boxes, scores = room.cameras(room.wandering(40, people=2)), np.full((200, 2), 0.9)
    scores[150:, 0] = 0
    room.write_boxes(tmp_path / "boxes", boxes, {"cam1": scores})
    films, models = room.write_films(tmp_path, boxes), FakeModels(head=0, close=during(30, 40, 0))
    run(films, out, models, detections=tmp_path / "boxes")
    there, here = (every(f"{out}.work", camera) for camera in (0, 1))
    assert not kinds(there) & {DoubtKind.SEEN_ELSEWHERE, DoubtKind.STAGE_OFF}
    elsewhere = [doubt for doubt in here if doubt.kind == DoubtKind.SEEN_ELSEWHERE]
    assert elsewhere
    for doubt in elsewhere:
        left, top, right, _ = boxes["cam1"][round(doubt.time * room.FPS), 0]
        assert doubt.start >= 29.9
        assert holds(doubt, (left + right) / 2, top + 9)


def test_stages_that_were_off_are_one_doubt_at_the_end_of_the_queue(walker, out):
    run([walker], out, blind_from(*BLIND), tracking=False)
    *placed, last = every(f"{out}.work")
    assert (last.kind, last.start, last.end) == (DoubtKind.STAGE_OFF, 0, pytest.approx(7.9))
    assert last.detail.startswith("Tracking was off. Cross-view recovery was off")
    assert placed
    assert DoubtKind.STAGE_OFF not in kinds(placed)


def test_stage_that_was_off_for_a_time_is_doubted_for_that_time():
    camera = Camera(name="a", kind="video", path=Path("a.mp4"), output="a", width=9, height=9)
    gap = "Cross-view recovery is off for {} from 10.0 s to 20.5 s: no relation held."
    ties = CameraSync(offset=0, partners=["b"], notices=[gap.format("a"), gap.format("b")])
    faults = ["The picture is damaged, first at 40.0 s. Check the output."]
    doubts = stage_off_doubts(StageSummary(camera, 60, faults, ties, True, True, True))
    assert sorted((doubt.start, doubt.end) for doubt in doubts) == [(10, 20.5), (40, 60)]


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
            SpanBuilder(SpanRules(max_gap=1, max_length=2, min_score=0)),
            Frames([0], [0.0], [True]),
        )
        box = np.array([5, 5, 20, 20]) + 100 * np.arange(len(chances))[:, None]
        spans.add({DoubtKind.MOTION: Detections.at(0, 0.0, box, np.array(chances))}, frames, frames)
        return [doubt.weight for doubt in sorted(spans.finish(), key=lambda doubt: doubt.box)]

    faint, likely = weights(0.1, 0.6)
    assert faint < weights(0.6)[0] < likely


def test_sign_that_stays_for_long_takes_no_more_memory():
    spans, sizes = SpanBuilder(SpanRules(max_gap=1, max_length=2, min_score=0.1)), []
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
    listed = [(1, doubt(1.0, 1.4)), (1, doubt(1.2, 1.9))]
    reviewed = queue.Reviewed([np.arange(50) / 10] * 2, list(missed), listed)
    order = queue.in_queue_order(reviewed)
    assert [queue.found_within(order, s) for s in (0.05, 0.1, 0.55)] == pytest.approx(
        [0.75, 0.75, 0.875]
    )
    assert queue.best_within(reviewed, 0.1) == 1
