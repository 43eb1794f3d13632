"""A head that is faint or tilted is found whole by a look at other rotations, at a bounded cost."""

from concurrent.futures import Executor, Future
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from contents import verify
from fakes import (
    SIZE,
    SKIN,
    FakeContent,
    FakeModels,
    clear_frames,
    drawn,
    near,
    read_video,
    run,
    write_video,
)
from hypothesis import given
from hypothesis import strategies as st
from inference.test_search import with_lone_head
from inference.test_site import FakeSite
from runners.test_live_planning import buffered

from orveil.adaptation.frame_dataset import Clip, FrameDataset
from orveil.adaptation.pseudo_labels import HeadPoseLabels, collect_bodies, collect_poses_and_heads
from orveil.adaptation.schedules import TimeLimit
from orveil.core import boxes, skeleton
from orveil.core.records import Role
from orveil.core.settings import RenderSettings, TimingSettings
from orveil.core.tables import Detections, Faces, People
from orveil.inference.motion import Thumbnail
from orveil.inference.rotated_search import RotatedFrame, search_rotated
from orveil.io.media import inputs, pictures
from orveil.models.builtin.multiscale import BuiltInDetector
from orveil.models.builtin.postprocess import FACE, HEAD, RawDetections
from orveil.redaction.painting import painted_rgb
from orveil.runners.live.addresses import LiveSource
from orveil.runners.live.counters import FrameCounters
from orveil.runners.live.cover_planning import LiveCoverPlanner
from orveil.runners.live.online_analysis import OnlineAnalyser


class Lying(FakeModels):
    """Sees under half of each head, unless it is turned three times. Records its looks."""

    def __init__(self, head=0.25, turned=0.9, tilted=False):
        super().__init__(head=head, body=0, small=0)
        self.looks, self._turned, self._tilted = [], FakeModels(head=turned), tilted

    def _found(self, what, frame, box):
        return super()._found(what, frame, box - boxes.sizes(box)[:, :1] * (0, 0, 0.55, 0))

    def _points(self, frame, centre, head_seen):
        points = super()._points(frame, centre, head_seen)
        if self._tilted:
            points[:, skeleton.HEAD_TOP] = points[:, skeleton.CHIN] - (18, 0, 0)
        return points

    def search_rotated(self, frame, window, turns):
        self.looks.append(tuple(turns))
        whole = self._turned.search_heads(frame, 0, window[None])
        return [whole if n == 3 else Detections.empty() for n in turns]


def room(tmp_path, *places):
    frames = [drawn() for _ in range(40)]
    for place_at in places:
        frames = with_lone_head(frames, place_at)
    return write_video(tmp_path / "cam.mp4", frames, fps=10)


@pytest.mark.parametrize("models", [{}, {"head": 0.9, "tilted": True}], ids=["faint", "tilted"])
def test_still_head_is_covered_whole_after_two_looks(tmp_path, out, models):
    run([room(tmp_path, lambda _: (60, 90))], out, models := Lying(**models))
    assert (clear_frames(out / "cam.mp4"), models.looks) == ([], [(1, 2, 3), (3,)])


def test_moving_head_is_followed_at_the_rotation_that_found_it(tmp_path, out):
    run([room(tmp_path, lambda time: (60 + 30 * time, 90))], out, models := Lying())
    assert clear_frames(out / "cam.mp4") == []
    assert (models.looks[0], set(models.looks[1:])) == ((1, 2, 3), {(3,)})


def test_cover_ends_when_the_head_is_gone(tmp_path, out):
    run([room(tmp_path, lambda time: time < 2.5 and (60, 90))], out, Lying())
    assert clear_frames(out / "cam.mp4") == []
    assert not near(read_video(out / "cam.mp4")[1][-1], (0, 0, 0)).any()


def test_confident_upright_head_gets_no_look(tmp_path, out):
    run([room(tmp_path, lambda _: (60, 90))], out, models := Lying(head=0.9))
    assert models.looks == []


@pytest.mark.parametrize(("lean", "face", "added"), [(0, 0.9, 0), (0, 0.3, 1), (36, 0.9, 1)])
def test_look_from_a_faint_neighbour_does_not_enlarge_a_clear_upright_head(lean, face, added):
    heads = Detections.at(0, 0, [[100, 100, 140, 140], [138, 110, 158, 130]], [0.9, 0.3])
    points = np.zeros((1, len(skeleton.NAMES), 3))
    points[0, skeleton.HEAD_TOP, :2] = lean, lean - 36
    faces = Faces([0], [0], boxes.scale(heads.box[:1], 0.6), [face], points, heads.box[:1])
    larger = Detections.at(0, 0, [[95, 95, 155, 150]], [0.9])
    frame = RotatedFrame(0, 0, None, lambda _, turns: [larger] * len(turns))
    assert len(search_rotated([frame], heads, faces)) == added


PART, WHOLE, OTHER = [100, 100, 120, 130], [100, 100, 150, 130], [100, 100, 190, 160]


@pytest.mark.parametrize(
    ("keyframes", "first", "second", "box", "added"),
    [
        (3, 0.5, 0.62, WHOLE, True),
        (3, 0.9, 0.55, WHOLE, False),
        (3, 0.4, 0.9, WHOLE, False),
        (3, 0.9, 0.9, OTHER, True),
        (1, 0.5, 0.7, WHOLE, True),
        (1, 0.9, 0.62, WHOLE, False),
        (1, 0.9, 0.9, OTHER, False),
    ],
)
def test_second_crop_decides_and_a_lone_picture_needs_more(keyframes, first, second, box, added):
    def frame(n):
        def find(_, turns):
            one = ([WHOLE], [first]) if len(turns) == 3 else ([box], [second])
            return [Detections.at(n, n / 5, *one)] * len(turns)

        return RotatedFrame(n, n / 5, lambda: Thumbnail.from_rgb(drawn()), find)

    parts = Detections.join(Detections.at(n, n / 5, [PART], [0.25]) for n in range(keyframes))
    found = search_rotated(list(map(frame, range(keyframes))), parts, Faces.empty())
    assert len(found) == added * keyframes
    assert boxes.ioa(np.array([box]), found.box) == pytest.approx(1)


def test_head_that_turns_fainter_as_it_moves_is_still_followed(tmp_path, out):
    models = Lying(turned=lambda _: 0.9 if len(models.looks) <= 2 else 0.5)
    run([room(tmp_path, lambda time: (60 + 30 * time, 90))], out, models)
    assert clear_frames(out / "cam.mp4") == []


@pytest.mark.parametrize(("turned", "looks"), [(0.4, 8), (0.55, 16)])
def test_things_that_stay_unsure_get_few_looks_and_no_cover(tmp_path, out, turned, looks):
    lamps = [lambda _, x=x, y=y: (x, y) for x in range(20, 320, 50) for y in (40, 130)]
    report = run([room(tmp_path, *lamps)], out, models := Lying(turned=turned))
    assert (len(models.looks), report.cameras[0].frames_covered) == (looks, 0)


def test_picture_gets_a_look_for_every_head_that_gains(tmp_path, out):
    [rgb] = with_lone_head([drawn()], lambda _: (20, 90))
    pictures.write(tmp_path / "six.png", np.tile(rgb[:, :50], (1, 6, 1)))
    run([tmp_path / "six.png"], out, Lying(), stills=True)
    assert not near(pictures.read(out / "six.png"), SKIN).any()


def test_teacher_turns_what_the_student_finds_faintly(tmp_path, out):
    site = FakeSite()
    site.student, site.teacher = Lying(), Lying()
    [camera] = run([room(tmp_path, lambda _: (60, 90))], out, adapted=site).cameras
    assert (clear_frames(out / "cam.mp4"), camera.answered_by.student) == ([], camera.keyframes)


@pytest.mark.parametrize(("covered", "findings", "looks"), [(False, 1, 4), (True, 0, 0)])
def test_verify_turns_a_faint_head_unless_it_is_covered(tmp_path, out, covered, findings, looks):
    run([room(tmp_path, lambda _: (60, 90))], out, Lying(turned=0.9 * covered))
    # Like the real model, this one takes a cover for a faint head.
    verifier = Lying()
    verifier.search_heads = lambda frame, smallest: Detections.at(
        frame.number, frame.time, [[52, 82, 60, 98]], [0.25]
    )
    verdict = verify(tmp_path / "out.work", FakeContent(), verifier)
    assert (len(verdict.found["cam"]), verifier.looks.count((1, 2, 3))) == (findings, looks)


def test_adapt_labels_the_whole_head_as_sure(tmp_path):
    frames = with_lone_head([drawn() for _ in range(40)], lambda _: (60, 90))
    cameras = inputs.load_cameras([write_video(tmp_path / "cam.mp4", frames, 2)], TimingSettings())
    clip, models = Clip(number=0, start=0, light=0), Lying()
    dataset, forever = FrameDataset(tmp_path, cameras, [clip]), TimeLimit(float, 0, np.inf)
    someone = np.array([[200.0, 20, 230, 120]]), [0.9]  # else the camera rests
    collect_bodies(dataset, clip, lambda _, f: Detections.at(f.number, f.time, *someone), forever)
    collect_poses_and_heads(dataset, clip, [People.empty()], models, forever)
    [heads] = HeadPoseLabels.from_dataset(dataset).heads
    whole = heads.accepted & (boxes.ioa(np.array([[52.0, 82, 68, 98]]), heads.box)[0] == 1)
    assert (heads.frame[whole].tolist(), len(models.looks)) == (list(range(20)), 2)


class AtOnce(Executor):
    def submit(self, task, *given):
        (future := Future()).set_result(task(*given))
        return future


def streamed(place_at, models, seconds):
    """Returns how much skin each live frame shows, and whether it has a cover."""
    frames = with_lone_head([drawn() for _ in range(10 * seconds)], place_at)
    camera = LiveSource("cam", "file", Path(), Role.ROOM).as_camera(*SIZE)
    analyser = OnlineAnalyser(camera, models, None, AtOnce(), FrameCounters())
    planner, look, painted = LiveCoverPlanner(RenderSettings()), RenderSettings(), []
    keys = buffered(frames)[::2]
    for n, key in enumerate(keys[:-5]):  # with a look-ahead of a second
        window = analyser.analyse(keys[n + 5 : n + 6] if n else keys[:6], n / 5 - 0.1)
        painted.append(painted_rgb(frames[2 * n], planner.plan_covers([key], window)[0], look, 1))
    return [near(rgb, SKIN).sum() for rgb in painted], [near(p, (0, 0, 0)).any() for p in painted]


def test_live_holds_a_still_head_between_rare_looks_and_through_one_that_misses():
    models = Lying(turned=lambda time: 0 if 4 < time < 7 else 0.9)
    assert not any(streamed(lambda _: (60, 90), models, 12)[0])
    assert models.looks.count((1, 2, 3)) == 3


def test_live_looks_again_when_the_head_shifts_and_lets_go_when_it_leaves():
    skin, covered = streamed(lambda t: t < 4 and (60 + 9 * (t > 2), 90), Lying(), 9)
    assert (any(skin), covered[-1]) == (False, False)


def test_live_covers_a_head_again_at_once_after_it_was_hidden():
    skin, _ = streamed(lambda t: not 1 < t < 3 and (60, 90), Lying(), 9)
    assert not any(skin)


def test_live_retries_ever_more_slowly_while_a_head_stays_hidden():
    times = []
    models = Lying(turned=lambda time: times.append(time) or 0.9 * (time < 1))
    streamed(lambda t: (60 + 40 * (t > 1), 90), models, 14)
    assert np.diff(np.unique(times))[1:] == pytest.approx([0.2, 1, 2, 4, 5], abs=0.21)


def test_live_follows_a_head_that_moves_and_turns_fainter_but_not_for_ever():
    models = Lying(turned=lambda time: 0.5 if time else 0.9)
    skin, covered = streamed(lambda t: (60 + 10 * t, 90), models, 20)
    assert (any(skin[: 5 * 14]), covered[-1]) == (False, False)
    assert models.looks.count((3,)) > models.looks.count((1, 2, 3))  # more than the second crops


def read_skin(image):
    left, top, *size = cv2.boundingRect(np.uint8(near(image, SKIN)))
    box = np.array([[left, top, left + size[0], top + size[1]]], float)
    heads = RawDetections.from_boxes(HEAD, box, np.ones(1))
    return RawDetections.join([heads, replace(heads, kind=np.array([FACE]), score=np.zeros(1))])


DETECTOR = BuiltInDetector(lambda batch: [batch], read_skin)


@given(st.integers(0, 3), st.integers(45, 110), st.integers(45, 120), st.integers(6, 25))
def test_boxes_come_back_to_their_place_in_the_frame(turns, x, y, width):
    rgb = drawn()
    rgb[y : y + 12, x : x + width] = SKIN
    [found] = DETECTOR.detect_rotated(rgb, np.array([40.0, 40, 140, 140]), [turns])
    assert found.box[0] == pytest.approx([x, y, x + width, y + 12], abs=1)


def test_window_far_larger_than_the_frame_is_never_made_at_full_size(monkeypatch):
    rgb, sizes, warp = drawn(size=(3000, 2000)), [], cv2.warpAffine
    rgb[400:1600, 1000:2000] = SKIN
    monkeypatch.setattr(cv2, "warpAffine", lambda *a, **k: sizes.append(a[2]) or warp(*a, **k))
    [found] = DETECTOR.detect_rotated(rgb, np.array([-1500.0, -2000, 4500, 4000]), [1])
    assert found.box[0] == pytest.approx([1000, 400, 2000, 1600], abs=45)
    assert np.max(sizes) < 2000
