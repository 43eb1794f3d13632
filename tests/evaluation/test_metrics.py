"""The paper's metrics, against cases worked out by hand."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pytest import approx
from scipy.optimize import linear_sum_assignment

from orveil.core import boxes
from orveil.core.labels import Instance, stack_boxes
from orveil.evaluation.failures import FailurePatterns, analyse_failures
from orveil.evaluation.metrics import EvalFrame, EvalPart, EvalSettings, measure, part_box

UNSEEN = (np.nan, np.nan)


def person(left, score=1.0, face=None, width=100, **more):
    """200 px tall. `face`: the x of the point between the eyes, or the three points."""
    if isinstance(face, int):
        face = [(face - 5, 20), (face + 5, 20), (face, 40)]
    points = None if face is None else np.array(face, float)
    return Instance(np.array([left, 0.0, left + width, 200]), score, points, **more)


def scores(found, true, part=EvalPart.BODY, **rules):
    return measure([EvalFrame(0, found, true)], part, EvalSettings(**rules)).scores


def failures(found, true):
    pictures = [EvalFrame(0, found, true)]
    return analyse_failures(
        pictures, measure(pictures, EvalPart.FACE, EvalSettings()), EvalPart.FACE, EvalSettings()
    )


def f3(precision, recall):
    return 10 * precision * recall / (9 * precision + recall)


def test_the_threshold_is_the_one_with_the_best_f3():
    true = [person(0), person(200), person(400, hard=True), person(600, hard=True)]
    found = [person(0, 0.9), person(200, 0.8), person(900, 0.7), person(400, 0.6)]
    found += [person(1000 + 200 * n, 0.3) for n in range(16)] + [person(600, 0.2)]
    # At 0.8, F3(2/2, 2/4) = .526; at 0.6, F3(3/4, 3/4) = .75; at 0.2, F3(4/21, 4/4) = .702.
    assert scores(found, true).model_dump() == approx(
        {
            "f3": 0.75, "precision": 3 / 4, "recall": 3 / 4, "hard_recall": 1 / 2,
            "holistic_recall": None, "threshold": 0.6, "labelled": 4,
        }
    )  # fmt: skip


def test_recall_weighs_nine_times_as_much_as_precision():
    found = [person(0, 0.9), person(200, 0.2), *(person(900 + 200 * n, 0.5) for n in range(6))]
    result = scores(found, [person(0), person(200)])
    # 10 * 2/8 * 1 / (9 * 2/8 + 1), which beats 10 * 1 * 1/2 / (9 + 1/2) at 0.9.
    assert (result.f3, result.threshold, result.hard_recall) == (approx(10 / 13), 0.2, None)


def test_equal_scores_stand_or_fall_together():
    assert scores([person(0, 0.5), person(500, 0.5)], [person(0)]).precision == 1 / 2


def test_a_second_box_on_one_person_is_false():
    result = scores([person(0, 0.9), person(5, 0.8), person(300, 0.7)], [person(0), person(300)])
    assert (result.precision, result.recall) == (2 / 3, 1)


@pytest.mark.parametrize(("width", "iou", "recall"), [(50, 0.5, 1), (49, 0.5, 0), (49, 0.3, 1)])
def test_bodies_match_from_the_stated_overlap(width, iou, recall):
    assert scores([person(0, width=width)], [person(0)], iou=iou).recall == recall


def test_a_box_between_two_people_gives_way():
    # The surer box fits the first (85/115) better than the second (75/125). The other fits only
    # the first, so a greedy match would find one.
    assert scores([person(15, 0.9), person(-10, 0.8)], [person(0), person(40)]).f3 == 1


def test_finding_nothing_scores_zero_and_labelling_nothing_scores_none():
    result = scores([], [person(0, hard=True, person="a")])
    assert list(result.model_dump().values()) == [0, 0, 0, 0, 0, None, 1]
    assert measure([EvalFrame(0, [person(0)], [])], EvalPart.BODY, EvalSettings()) is None


def test_holistic_recall_needs_every_view_of_a_person_at_one_instant():
    a, b, nameless = person(0, person="a"), person(200, person="b"), person(400)
    pictures = [
        EvalFrame(0, [person(0), person(200)], [a, b]),
        EvalFrame(0, [person(0)], [a, b]),
        EvalFrame(1, [person(200), person(400)], [b, nameless]),
        EvalFrame(1, [], [a, nameless]),
    ]
    result = measure(pictures, EvalPart.BODY, EvalSettings()).scores
    # Found: a at 0, b at 1, one of the nameless. Not: b at 0, a at 1, the other nameless.
    assert (result.recall, result.holistic_recall) == (5 / 8, 3 / 6)


@pytest.mark.parametrize(
    ("points", "face", "eyes"),
    [
        ([(40, 20), (60, 24), (70, 60)], (55, 40), (50, 22)),
        ([UNSEEN, (60, 24), (70, 60)], (65, 42), (60, 24)),
        ([(40, 20), (60, 24), UNSEEN], (50, 22), (50, 22)),
    ],
)
def test_faces_and_eyes_are_squares_on_the_bounds_of_their_points(points, face, eyes):
    for part, (x, y) in ((EvalPart.FACE, face), (EvalPart.EYES, eyes)):
        box = part_box(person(0, face=points), part, EvalSettings())
        assert box.tolist() == [x - 20, y - 20, x + 20, y + 20]


# Squares of 40 px, d apart, have the IoU (40 - d) / (40 + d): .311 at 21 and .290 at 22.
@pytest.mark.parametrize("part", [EvalPart.FACE, EvalPart.EYES])
@pytest.mark.parametrize(("apart", "size", "recall"), [(21, 40, 1), (22, 40, 0), (22, 160, 1)])
def test_faces_match_at_three_tenths(part, apart, size, recall):
    found, true = [person(0, face=50 + apart)], [person(0, face=50)]
    assert scores(found, true, part, face_size=size).recall == recall


def test_each_part_has_its_own_figures():
    true = [person(0, face=50, person="a"), person(200, face=250, person="b", hard=True)]
    true += [person(400, face=450, person="c", hard=True)]
    low_chin = [(245, 20), (255, 20), (250, 100)]  # moves the face by 30 px, and not the eyes
    found = [person(0, 0.9, 50), person(200, 0.8, low_chin), person(400, 0.7)]
    expected = {
        EvalPart.BODY: [1, 1, 1, 2 / 2, 3 / 3, 0.7, 3],
        EvalPart.FACE: [f3(1, 1 / 3), 1, 1 / 3, 0 / 2, 1 / 3, 0.9, 3],
        EvalPart.EYES: [f3(1, 2 / 3), 1, 2 / 3, 1 / 2, 2 / 3, 0.8, 3],
    }
    for part, figures in expected.items():
        assert list(scores(found, true, part).model_dump().values()) == approx(figures)


@pytest.mark.parametrize("part", [EvalPart.FACE, EvalPart.EYES])
@pytest.mark.parametrize(
    ("faces", "precision"), [([250], 1), ([230, 270], 1 / 2), ([350], 1 / 2), ([], 1)]
)
def test_a_body_with_no_eye_in_view_pardons_one_face_on_it(part, faces, precision):
    true = [person(0, face=50), person(200, face=[UNSEEN, UNSEEN, (250, 40)])]
    result = scores([person(0, face=x) for x in (50, *faces)], true, part)
    assert (result.precision, result.recall, result.labelled) == (precision, 1, 1)


def test_an_ignored_area_pardons_all_that_is_half_within_it():
    true = [person(0), person(200, width=300, ignored=True)]
    result = scores([person(left) for left in (0, 200, 300, 450, 451)], true)
    assert (result.precision, result.labelled) == (1 / 2, 1)


NEIGHBOUR = person(0, face=70)
MISSED = person(60, face=130)


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("missed_body", [NEIGHBOUR]),
        ("missed_keypoints", [NEIGHBOUR, person(60)]),
        ("missed_keypoints", [NEIGHBOUR, person(60, score=0.7)]),
        ("duplicated_keypoints", [NEIGHBOUR, person(60, face=72)]),
        ("merged_bodies", [person(0, face=70, width=150)]),
        ("merged_bodies", [person(20, face=70, width=140)]),  # though it fits the missed one best
        ("inaccurate_keypoints", [NEIGHBOUR, person(60, face=155)]),
    ],
)
def test_each_failure_pattern(pattern, found):
    assert failures(found, [NEIGHBOUR, MISSED]).patterns == FailurePatterns(**{pattern: 1})


def test_a_right_face_below_the_threshold_is_a_missed_body():
    noise = [person(900 + 200 * n, 0.5, 950 + 200 * n) for n in range(30)]
    # F3(1, 1/2) = .526 beats F3(2/32, 1) = .4.
    result = failures([NEIGHBOUR, replace(MISSED, score=0.2), *noise], [NEIGHBOUR, MISSED])
    assert result.patterns == FailurePatterns(missed_body=1)


def test_the_oracle_parts_misses_between_detection_and_pose():
    true = [person(200 * n, face=200 * n + 50) for n in range(5)]
    found = [true[0], true[1], person(400), person(600, face=690)]
    assert failures(found, true).oracle.model_dump() == {
        "recall": 4 / 5, "missed_by_detection": 1 / 5, "missed_by_pose": 2 / 5,
    }  # fmt: skip


@st.composite
def crowd_members(draw):
    """On a coarse grid, so that overlaps and ties are common."""
    left = 15 * draw(st.integers(0, 6))
    return person(
        left,
        draw(st.sampled_from([0.2, 0.5, 0.9])),
        draw(st.sampled_from([None, left + 35, left + 50])),
        hard=draw(st.booleans()),
        person=draw(st.sampled_from("abc")),
    )


crowds = st.lists(crowd_members(), min_size=1, max_size=6)


@given(crowds, crowds)
def test_as_many_match_as_can_at_every_threshold(found, true):
    curve = measure([EvalFrame(0, found, true)], EvalPart.BODY, EvalSettings()).curve
    assert curve.thresholds.tolist() == sorted({f.score for f in found}, reverse=True)
    for threshold, precision, recall in zip(*vars(curve).values(), strict=True):
        kept = [f for f in found if f.score >= threshold]
        fits = boxes.iou(stack_boxes(kept), stack_boxes(true)) >= 0.5
        most = fits[linear_sum_assignment(fits, maximize=True)].sum()
        assert (precision, recall) == (most / len(kept), most / len(true))


@given(crowds, crowds)
@example([person(15)], [person(0, hard=True), person(30)])
def test_the_order_of_the_input_does_not_matter(found, true):
    true = [*true, person(500, face=550)]
    for part in EvalPart:
        assert scores(found, true, part) == scores(found[::-1], true[::-1], part)
    assert failures(found, true) == failures(found[::-1], true[::-1])


@given(crowds, crowds)
def test_every_missed_face_has_one_pattern(found, true):
    true = [*true, person(500, face=550)]
    faces, result = scores(found, true, EvalPart.FACE), failures(found, true)
    assert sum(dict(result.patterns).values()) == approx((1 - faces.recall) * faces.labelled)
    assert faces.recall + result.oracle.missed_by_detection + result.oracle.missed_by_pose == (
        approx(1)
    )
