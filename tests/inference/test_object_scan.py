"""The scanner and the follower, on a red name that a stand-in detector finds."""

from functools import partial
from itertools import pairwise
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orveil.core import boxes
from orveil.core.tables import Frames, Tracks
from orveil.inference.first_pass import Keyframe
from orveil.inference.object_carrying import carry_over
from orveil.inference.object_following import Follower, Template
from orveil.inference.object_scan import TEXT, ObjectScanner

FPS = 15
ROOM = cv2.resize(np.random.default_rng(0).integers(60, 160, (9, 16, 3), np.uint8), (320, 180))
NOTHING = np.empty((0, 4)), np.empty(0)


def written(x, y, text="Ann Okafor"):
    font = cv2.FONT_HERSHEY_SIMPLEX
    return cv2.putText(ROOM.copy(), text, (round(x), round(y)), font, 0.5, (255, 0, 0), 1)


def ink_box(rgb):
    x, y, width, height = cv2.boundingRect((rgb[..., 0] > 200).view(np.uint8))
    return np.array([[x, y, x + width, y + height]], float)[: bool(width)]


def detect(rgb, where=None, score=0.9, margin=3):
    found = boxes.clip(ink_box(rgb) + margin * np.array([-1, -1, 1, 1]), 320, 180)
    if where is not None:
        found = found[boxes.ioa(found, where).any(axis=1)]
    return found, np.full(len(found), score)


def keyframes(pictures, fps=FPS, seams=()):
    return [
        Keyframe(n, SimpleNamespace(time=n / fps, seam=n in seams, rgb=rgb.copy))
        for n, rgb in enumerate(pictures)
    ]


def scan(pictures, detector=detect, **timing):
    return ObjectScanner(detector, TEXT).scan(keyframes(pictures, **timing))


def leaks(pictures, rows):
    """The frames in which some ink has no box."""
    shown = []
    for number, rgb in enumerate(pictures):
        ink = rgb[..., 0] > 200
        for x1, y1, x2, y2 in rows.box[(rows.frame == number) & rows.accepted].clip(0).astype(int):
            ink[y1:y2, x1:x2] = False
        shown += [number] * bool(ink.any())
    return shown


@settings(max_examples=20)
@given(st.sampled_from([5, 10, 15, 25, 30]), st.floats(0, 1))
def test_text_shown_for_half_a_second_has_a_box_in_each_of_its_frames(fps, start):
    name = written(100, 90)
    pictures = [name if start <= n / fps < start + 0.5 else ROOM for n in range(2 * fps)]
    assert leaks(pictures, scan(pictures, fps=fps)) == []


@settings(max_examples=20)
@given(st.integers(-12, 12), st.integers(-3, 3), st.integers(1, 24))
def test_moving_text_is_followed_closely_also_across_chunks(right, down, cut):
    pictures = [written(120 + right * (n - 12), 90 + down * (n - 12)) for n in range(25)]
    frames = keyframes(pictures)
    rows = Tracks.join(
        ObjectScanner(detect, TEXT).scan(own) for own in (frames[:cut], frames[cut:])
    )
    assert leaks(pictures, rows) == []
    assert np.median(boxes.sizes(rows.box)[:, 1]) < 25


def test_a_ticker_is_covered_where_it_comes_in():
    pictures = [written(-9 * n, 90, "Ann Okafor 1.2.1960, Bo Li 3.4.1971, " * 3) for n in range(20)]
    assert leaks(pictures, scan(pictures)) == []


def test_a_scene_that_does_not_change_is_searched_once():
    asked = []
    rows = scan([written(100, 90)] * 30, lambda rgb, where: asked.append(where) or detect(rgb))
    assert asked == [None]
    assert (rows.frame.tolist(), len(np.unique(rows.box, axis=0))) == (list(range(30)), 1)


def test_only_what_changed_is_searched_again():
    asked = []
    scan([ROOM] * 5 + [written(100, 90)] * 5, lambda _, where: asked.append(where) or NOTHING)
    assert boxes.ioa(asked[1], np.array([[85, 65, 205, 105]])).min() == 1


@pytest.mark.parametrize("missed", [0, 1, 2])
def test_text_that_one_scan_misses_stays_covered(missed):
    pictures, calls = [written(20 + 4 * n, 90) for n in range(25)], iter(range(99))
    rows = scan(pictures, lambda rgb, _: NOTHING if next(calls) == missed else detect(rgb))
    assert leaks(pictures, rows) == []


def test_text_that_is_found_again_in_a_much_tighter_box_is_not_forgotten():
    pictures, margins = [written(10 + 4 * n, 90) for n in range(50)], iter([18] + [3] * 99)
    rows = scan(pictures, lambda rgb, _: detect(rgb, margin=next(margins)))
    assert leaks(pictures, rows) == []
    assert boxes.sizes(rows.box[rows.frame == 49])[:, 1].max() < 25


def test_text_that_changes_as_it_moves_is_covered_on_its_way():
    rng = np.random.default_rng(0)
    words = ("".join(rng.choice(list("ABCDEGHKNOPRSUVXYZ"), 6)) for _ in range(19))
    pictures = [written(20 + 8 * n, 90, word) for n, word in enumerate(words)]
    assert leaks(pictures, scan(pictures, lambda rgb, _: detect(rgb, margin=10))) == []


def test_a_box_goes_soon_after_its_text():
    assert scan([written(100, 90)] * 10 + [ROOM] * 30).frame.max() <= 9 + TEXT.gap * FPS


def test_both_sides_of_a_seam_are_searched():
    pictures = [ROOM] * 2 + [written(20, 40), written(200, 150)] + [ROOM] * 8
    assert leaks(pictures, scan(pictures, seams=[3])) == []


def test_faint_things_are_not_accepted_and_have_rows_only_in_scans():
    rows = scan([written(100, 90)] * 20, lambda rgb, where: detect(rgb, where, score=0.2))
    assert (rows.frame.tolist(), rows.accepted.any()) == ([0, 6, 12, 18, 19], False)


def test_a_lost_thing_goes_on_in_a_growing_box():
    box = detect(written(100, 90))[0][0]
    follower = Follower(Template(written(100, 90), box), box, 0, np.zeros(2))
    assert (follower.step(written(110, 92), 0.1) - box).tolist() == [10, 2, 10, 2]
    guesses = [follower.step(ROOM, time) for time in (0.2, 0.3, 0.4)]
    assert follower.match == 0
    assert boxes.centres(guesses[-1] - box) == pytest.approx((40, 8))
    assert all(boxes.areas(a) < boxes.areas(b) for a, b in pairwise(guesses))


@given(st.tuples(*[st.integers(-60, 340)] * 2, *[st.integers(0, 90)] * 2), st.integers(-900, 900))
def test_any_box_can_be_followed_even_off_the_frame(place, speed):
    box = np.array([*place[:2], *np.add(place[:2], place[2:])], float)
    follower = Follower(Template(written(100, 90), box), box, 0, np.array([speed, 0.0]))
    assert (boxes.sizes(follower.step(written(104, 90), 0.1)) >= boxes.sizes(box) - 1e-6).all()


@pytest.mark.parametrize("speed", [0, 1])
def test_text_that_is_only_faint_in_the_next_chunk_keeps_its_box_until_it_goes(speed):
    pictures = [written(20 + speed * n, 90) for n in range(29)] + [ROOM] * 11
    frames, numbers = keyframes(pictures), np.arange(10, 40)
    before = ObjectScanner(detect, TEXT).scan(frames[:10])
    faint = ObjectScanner(partial(detect, score=0.2), TEXT).scan(frames[10:])
    rows = carry_over(before, faint, Frames(numbers, numbers / FPS, numbers * 0), TEXT.memory)
    assert leaks(pictures, Tracks.join([before, rows])) == []
    assert rows.frame.max() == 28
