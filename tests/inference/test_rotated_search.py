"""A head that is faint or tilted is found whole by a look at other rotations, at a bounded cost."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from fakes import SKIN, FakeModels, clear_frames, drawn, near, read_video, run, write_video
from hypothesis import given
from hypothesis import strategies as st
from inference.test_search import with_lone_head
from inference.test_site import FakeSite

from orveil.core import boxes, skeleton
from orveil.core.tables import Detections
from orveil.io.media import pictures
from orveil.models.builtin.multiscale import BuiltInDetector
from orveil.models.builtin.postprocess import FACE, HEAD, RawDetections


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
def test_still_head_is_covered_whole_after_one_look(tmp_path, out, models):
    run([room(tmp_path, lambda _: (60, 90))], out, models := Lying(**models))
    assert (clear_frames(out / "cam.mp4"), models.looks) == ([], [(1, 2, 3)])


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


def test_things_that_stay_unsure_get_few_looks_and_no_cover(tmp_path, out):
    lamps = [lambda _, x=x: (x, 90) for x in range(20, 320, 50)]
    report = run([room(tmp_path, *lamps)], out, models := Lying(turned=0.65))
    assert (len(models.looks), report.cameras[0].frames_covered) == (4, 0)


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
