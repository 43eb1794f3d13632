"""From the voice detector's scores to silences and doubts."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orveil.core.tables import COVER_SCORE, SOUND_RATE, SOUND_WINDOW, Scores
from orveil.inference.listening import score_sound
from orveil.redaction.speech import speech_doubts, speech_spans

WINDOW = SOUND_WINDOW / SOUND_RATE
RUNS = st.tuples(st.sampled_from([0, 0, 0, 0.15, 0.25, 0.36, 0.9]), st.integers(1, 30))
SCORES = st.lists(RUNS, min_size=1, max_size=12).map(
    lambda runs: np.repeat(*zip(*runs, strict=True))
)


def table(scores):
    numbers = np.arange(len(scores))
    return Scores(numbers, numbers * WINDOW, scores)


@given(SCORES)
def test_all_speech_is_silenced_with_margins_and_nothing_far_from_it(scores):
    spans, times = speech_spans([table(scores)]), np.arange(-1, len(scores) * WINDOW + 1, 0.01)
    spoken = np.flatnonzero(scores >= COVER_SCORE) * WINDOW
    after = times[:, None] - spoken
    assert spans.mask(times)[((after >= -0.2) & (after <= WINDOW + 0.1)).any(axis=1)].all()
    assert not spans.mask(times)[(np.abs(after) > 0.35).all(axis=1)].any()
    assert all(start - end >= 0.3 for (_, end), (start, _) in pairwise(spans.spans))


@given(SCORES, SCORES)
def test_higher_scores_never_silence_less(scores, others):
    higher = np.maximum(scores, np.resize(others, len(scores)))
    assert not speech_spans([table(scores)]).without(speech_spans([table(higher)])).spans


@given(SCORES, st.integers(1, 40))
def test_chunks_change_nothing(scores, size):
    whole = table(scores)
    chunks = [whole[whole.frame // size == n] for n in range(len(scores) // size + 2)]
    assert speech_spans(iter(chunks)) == speech_spans([whole])
    assert speech_doubts(iter(chunks)) == speech_doubts([whole])


@given(SCORES)
def test_doubts_are_never_about_what_is_silenced(scores):
    spans = speech_spans([table(scores)])
    assert not any(spans.contains(doubt.time) for doubt in speech_doubts([table(scores)]))


def test_each_minute_raises_its_strongest_faint_sound():
    scores = np.zeros(6000)
    scores[[100, 500, 900, 2500, 5000]] = 0.22, 0.3, 0.9, 0.21, 0.15
    first, second = speech_doubts([table(scores)])
    assert (first.time, second.time) == pytest.approx((500 * WINDOW, 2500 * WINDOW))
    assert first.weight > second.weight


@settings(max_examples=25)
@given(st.integers(1, 60 * SOUND_RATE), st.integers(1000, 30 * SOUND_RATE))
def test_each_window_is_scored_once_at_its_own_time(length, piece):
    sound = np.arange(length, dtype=np.float32)[None]
    pieces = ((at / SOUND_RATE - 1, sound[:, at : at + piece]) for at in range(0, length, piece))
    rows = Scores.join(score_sound(pieces, lambda samples: samples[0, ::SOUND_WINDOW]))
    assert np.array_equal(rows.score, sound[0, ::SOUND_WINDOW])
    np.testing.assert_allclose(rows.time + 1, sound[0, ::SOUND_WINDOW] / np.float64(SOUND_RATE))
