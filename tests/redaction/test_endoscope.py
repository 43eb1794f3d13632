import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orveil.core.tables import COVER_SCORE, LOW_SCORE, Scores
from orveil.models.content.scope import prepare
from orveil.redaction.endoscope import LOOK_AHEAD, MARGIN, outside_spans, scope_doubts

# Inside, not surely inside, barely outside, outside, and a failed score.
SCORES = {".": 0.01, "?": 0.2, "x": 0.4, "X": 0.99, "!": np.nan}
streams = st.text(st.sampled_from(".......??xX!"), max_size=80)
rates = st.sampled_from([1, 5, 25, 60])


def scored(stream, rate=10):
    numbers = np.arange(len(stream))
    return Scores(numbers, numbers / rate, np.array([SCORES[one] for one in stream]))


def hidden(stream, rate=10):
    scores = scored(stream, rate)
    return outside_spans([scores]).mask(scores.time)


@pytest.mark.parametrize(
    ("stream", "rate", "wanted"),
    [
        ("", 10, ""),
        ("..??????..", 10, ".........."),
        ("...X...", 10, "...#..."),
        ("...X...", 25, "..###.."),
        ("..!..", 10, "..#.."),
        (".x????????.?", 10, ".#########.."),
        (".??????x.", 10, "...#####."),
        (".?.?x.", 10, "...##."),
        ("X...X", 10, "#####"),
        ("X....X", 10, "#....#"),
        ("X.X", 1, "#.#"),
    ],
)
def test_blackout_lasts_while_unsure_reaches_back_and_joins_the_last(stream, rate, wanted):
    assert "".join(".#"[int(one)] for one in hidden(stream, rate)) == wanted


@given(streams, rates)
def test_every_frame_outside_is_hidden_and_a_sure_one_only_near_a_doubtful_one(stream, rate):
    scores, black = scored(stream, rate), hidden(stream, rate)
    assert black[~(scores.score < COVER_SCORE)].all()
    doubtful = scores.time[~(scores.score < LOW_SCORE)]
    assert all(abs(doubtful - time).min() <= LOOK_AHEAD for time in scores.time[black])


@given(streams, rates, st.integers(0, 80))
def test_a_higher_score_never_uncovers_a_frame(stream, rate, at):
    raised = stream[:at] + "X" * (at < len(stream)) + stream[at + 1 :]
    assert (hidden(raised, rate) >= hidden(stream, rate)).all()


@given(streams, rates, st.integers(0, 80))
def test_chunks_change_nothing(stream, rate, cut):
    scores = scored(stream, rate)
    parts = [scores[:cut], Scores.empty(), scores[cut:]]
    assert outside_spans(parts) == outside_spans([scores])
    assert scope_doubts(parts) == scope_doubts([scores])


@given(streams, streams, rates)
def test_later_frames_reach_back_no_further_than_a_live_run_waits(stream, later, rate):
    settled = np.arange(len(stream)) / rate < len(stream) / rate - LOOK_AHEAD - MARGIN - 1e-3
    after = hidden(stream + later, rate)[: len(stream)]
    assert (after == hidden(stream, rate))[settled].all()


def test_five_excursions_in_half_a_minute_cost_under_two_percent_of_the_inside():
    stream = ("." * 60 + "X" * 25 + "." * 65) * 5
    assert hidden(stream, 25)[[one == "." for one in stream]].mean() < 0.02


def test_doubts_are_the_nearly_hidden_frames_and_the_unsure_blackouts():
    stream = "..?..?" + "." * 12 + "xX" + "." * 12 + "xx" + "." * 12 + "?"
    doubts = scope_doubts([scored(stream, 1)])
    assert [(doubt.start, doubt.end) for doubt in doubts] == [(2, 5), (32, 33), (46, 46)]
    assert doubts[0].weight > doubts[1].weight
    assert "left clear" in doubts[0].detail
    assert "may be inside" in doubts[1].detail


@given(st.tuples(*[st.integers(0, 150)] * 4), st.integers(0, 12))
def test_black_borders_are_cut_off(borders, level):
    view = np.full((120, 160, 3), (200, 60, 40), np.uint8)
    view[:, 80:] = (40, 60, 200)
    framed = np.pad(view, (borders[:2], borders[2:], (0, 0)), constant_values=level)
    assert np.abs(prepare(framed).astype(int) - prepare(view)).mean() < 6


def test_a_gleam_in_a_dark_picture_is_not_enlarged():
    dark = np.zeros((360, 640, 3), np.uint8)
    dark[100:130, 300:340] = 255
    assert 0 < (prepare(dark) > 128).mean() < 0.01


@given(st.integers(1, 700), st.integers(1, 700), st.sampled_from([0, 13, 255]))
def test_any_frame_gives_the_networks_input(height, width, level):
    square = prepare(np.full((height, width, 3), level, np.uint8))
    assert (square.shape, square.dtype) == ((128, 128, 3), np.uint8)
    assert (square == level).all()
