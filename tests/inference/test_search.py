"""The finer search is spent sparingly, and still finds a small head that has no body."""

import cv2
import numpy as np
import pytest
from fakes import RADIUS, SKIN, FakeModels, clear_frames, drawn, run, walk, write_video
from hypothesis import given
from hypothesis import strategies as st

from orveil.core import boxes
from orveil.core.images import crop_letterbox
from orveil.core.parallel import MAX_IN_FLIGHT, parallel_map
from orveil.core.protocols import Findings, Frame
from orveil.core.tables import Detections, Origin, Route, Routes, Tracks
from orveil.inference.first_pass import FirstPass
from orveil.inference.router import ModelRouter
from orveil.models.builtin import multiscale
from orveil.models.preprocess import PATCH


def with_lone_head(frames, place_at):
    for number, rgb in enumerate(frames):
        if place := place_at(number / 10):
            cv2.circle(rgb, np.round(place).astype(int).tolist(), RADIUS, SKIN, -1)
    return frames


def test_whole_picture_is_searched_once_a_second_and_at_both_ends(long_clip, out):
    models = FakeModels()
    run([long_clip], out, models)
    assert sorted(map(int, models.scans)) == [0, *range(12), 11]
    assert models.calls["head"] == 14


def test_every_frame_is_searched_whole_on_request(clip, out):
    models = FakeModels()
    run([clip], out, models, every_frame=True)
    assert len(models.scans) == 30


@pytest.mark.parametrize(
    "place_at",
    [
        lambda _: (20, 160),
        lambda time: (20 + 70 * time, 160),
        lambda time: (20, 160) if 1.05 < time < 1.35 else None,
        lambda time: (20, 160) if time > 1.75 else None,
    ],
    ids=["still", "moving", "between two scans", "appears and stays"],
)
def test_head_with_no_body_is_covered_in_every_frame(tmp_path, out, place_at):
    source = write_video(tmp_path / "cam.mp4", with_lone_head(walk(4, fps=10), place_at), fps=10)
    run([source], out, FakeModels(head=0, small=0.9))
    assert clear_frames(out / "cam.mp4") == []


def test_still_head_costs_no_search_between_scans(tmp_path, out):
    frames, models = (
        with_lone_head(walk(4, fps=10), lambda _: (20, 160)),
        FakeModels(head=0, small=0.9),
    )
    run([write_video(tmp_path / "cam.mp4", frames, fps=10)], out, models)
    assert models.calls["head"] == 6


corners = st.tuples(st.integers(-50, 600), st.integers(-50, 400))


@given(st.lists(st.tuples(corners, st.integers(5, 300)), min_size=1, max_size=6))
def test_windows_hold_every_place_in_whole_patches(squares):
    whole = np.array([2, 0, 42, 30]) * PATCH
    places = np.array([[x, y, x + side, y + side] for (x, y), side in squares], float)
    windows = np.array(multiscale._windows_around(places, whole))
    inside = places.clip(np.tile(whole[:2], 2), np.tile(whole[2:], 2))
    assert (boxes.ioa(inside[boxes.areas(inside) > 0], windows).max(axis=1) > 0.999).all()
    assert (boxes.ioa(windows, whole[None]) == 1).all()
    assert (boxes.sizes(windows) % PATCH == 0).all()


def test_only_pure_black_bars_are_left_out():
    rgb = np.pad(drawn((160, 40)), ((0, 0), (64, 64), (0, 0)))
    assert crop_letterbox(rgb, 32).tolist() == [64, 0, 384, 180]
    rgb[90, 10] = 12
    assert crop_letterbox(rgb, 32).tolist() == [0, 0, 384, 180]


@pytest.mark.parametrize(
    ("side", "score", "known", "route", "kept"),
    [(20, 0.4, 0, Route.GENERAL, True), (60, 0.4, 0, Route.GENERAL, False),
     (60, 0.9, 0, Route.GENERAL, True), (60, 0.9, 0.9, Route.GENERAL, False),
     (60, 0.9, 0.4, Route.GENERAL, True), (60, 0.4, 0, Route.STUDENT, True)],
)  # fmt: skip
def test_large_head_from_a_crop_counts_only_if_confident_and_new(side, score, known, route, kept):
    box = boxes.from_centres(np.array([[160.0, 40]]), side)

    class Cropping(FakeModels):
        def estimate_poses(self, frame, bodies):
            return super().estimate_poses(frame, bodies)[0], Detections.at(0, 0, box, [score])

    first = FirstPass(Routes([0], [0], [route]), Findings(heads=Detections.at(0, 0, box, [known])))
    body = Tracks([0], [0], [[145, 30, 175, 140]], [0.9], [1], [Origin.DETECTED], [True])
    router = ModelRouter(Cropping(), None, first, thorough=True)
    assert len(router.estimate_poses(Frame(0, 0, drawn((160, 40))), body)[1]) == kept


def test_workers_keep_the_order_and_hold_few_items():
    made = []
    for done, result in enumerate(
        parallel_map(lambda n: -n, (made.append(n) or n for n in range(50)))
    ):
        assert result == -done
        assert len(made) <= done + MAX_IN_FLIGHT
