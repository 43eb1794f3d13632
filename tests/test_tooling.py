"""The scorer behind the figures, and the labels that training derives."""

import numpy as np
import pytest

from benchmarks import scoring
from orveil.media import pictures
from training import head_fit


def test_scorer_counts_the_ellipse_in_each_face_and_the_masked_share(tmp_path):
    rgb = np.zeros((100, 100, 3), np.uint8)
    rgb[:50] = (255, 0, 255)
    pictures.write(tmp_path / "a.png", rgb)
    faces = [[10, 10, 30, 30], [40, 40, 60, 60], [70, 70, 90, 90]]
    score = scoring.score({"a": {"0": faces}}, tmp_path)
    assert (score.shares.tolist(), score.hidden, score.masked) == ([1, 0.5, 0], 1, 0.5)
    assert scoring.score({"a": {"0": faces}}, tmp_path, (0.3, 0.5)).hidden == 2
    with pytest.raises(ValueError, match="lacks frame 1"):
        scoring.score({"a": {"1": faces}}, tmp_path)


@pytest.mark.parametrize("turn", [1, 1j, -1])
def test_chin_is_derived_below_the_nose_however_the_head_is_turned(turn):
    face = np.array([10j, 10, -10, 24 + 6j, -24 + 6j]) * turn
    points = np.zeros((17, 3))
    points[:5] = np.column_stack([face.real, face.imag, np.full(5, 2)])
    head = head_fit.fit(points)
    assert abs(head.chin / turn - 35j) < 4
    assert abs(head.top / turn + 37j) < 4
