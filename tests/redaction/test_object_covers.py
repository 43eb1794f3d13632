import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from orveil.core import boxes
from orveil.core.records import DoubtKind
from orveil.core.tables import Category, Frames, Origin, Shape, Tracks
from orveil.redaction.object_covers import object_doubts, plan_object_covers

FPS, NAME = 10, (100, 50, 200, 70)


def rows_of(places, score=0.9):
    """`places`: pairs of a frame's number and a box."""
    frame, box = (np.array(column) for column in zip(*places, strict=True))
    same = (np.full(len(frame), value) for value in (score, 1, Origin.DETECTED, score > 0.35))
    return Tracks(frame, frame / FPS, box.astype(float), *same)


def plan(places, start=0, end=100):
    numbers = np.arange(start, end)
    frames = Frames(numbers, numbers / FPS, np.zeros(len(numbers)))
    return plan_object_covers(rows_of(places), frames, Category.TEXT)


_BOXES = st.tuples(*[st.integers(0, 60)] * 2, *[st.integers(1, 40)] * 2).map(
    lambda b: (b[0], b[1], b[0] + b[2], b[1] + b[3])
)
_STAYS = st.lists(st.tuples(st.integers(0, 12), st.integers(1, 8), _BOXES), min_size=1, max_size=6)


@given(_STAYS, st.integers(0, 20))
def test_every_box_lies_in_an_opaque_cover_wherever_the_chunk_ends(stays, cut):
    places = [(start + n, box) for start, length, box in stays for n in range(length)]
    covers = plan(places, 0, 20)
    for number, box in places:
        assert boxes.ioa(np.array([box]), covers.box[covers.frame == number]).max() == 1
    assert (covers.shape == Shape.BLOCK).all()
    assert np.array_equal(
        np.vstack([plan(places, 0, cut).box, plan(places, cut, 20).box]), covers.box
    )


def test_a_crossing_name_is_covered_where_it_was_not_yet_and_no_longer_found():
    path = np.array([np.add(NAME, (40 * n, 0, 40 * n, 0)) for n in range(30)])
    covers = plan([(n, path[n]) for n in range(10, 20)])
    assert set(range(8, 22)) <= set(covers.frame) <= set(range(7, 23))
    assert (boxes.ioa(path[covers.frame], covers.box).diagonal() == 1).all()


def test_a_clock_whose_box_changes_is_one_steady_cover():
    covers = plan([(n, (100, 50 - n // 7 % 2, 200 + n // 5 % 3 * 4, 70)) for n in range(110)])
    assert (covers.frame.tolist(), len(np.unique(covers.box, axis=0))) == (list(range(100)), 1)


def test_a_fixed_cover_stays_while_someone_walks_past_but_not_for_ever():
    covers = plan([(n, NAME) for n in [*range(10, 20), *range(40, 50), *range(90, 100)]])
    assert set(range(8, 52)) <= set(covers.frame) <= {*range(6, 54), *range(86, 100)}


def test_a_moving_box_leaves_no_trail():
    covers = plan([(n, np.add(NAME, (8 * n, 0, 8 * n, 0))) for n in range(20)], 0, 20)
    assert (covers.frame.tolist(), boxes.sizes(covers.box)[:, 0].max()) == (list(range(20)), 106)


def test_words_of_a_line_are_joined_but_not_lines_that_only_touch_at_a_corner():
    assert len(plan([(0, NAME), (0, (202, 50, 260, 70))])) == 1
    assert len(plan([(0, NAME), (0, (200, 70, 300, 90))])) == 2


def test_a_faint_thing_is_a_doubt_if_it_lasts_and_has_no_cover():
    def doubts(*rows):
        return object_doubts(Tracks.join(rows), DoubtKind.FAINT_TEXT)

    lasting = [(n, NAME) for n in (10, 15, 20)]
    [doubt] = doubts(rows_of(lasting, 0.2))
    assert (doubt.start, doubt.end, doubt.box) == (1, 2, NAME)
    assert not doubts(rows_of(lasting[:2], 0.2))
    assert not doubts(rows_of(lasting, 0.2), rows_of(lasting))
    assert doubts(rows_of([(0, NAME)], 0.2))  # a still picture
