from pathlib import Path

import cv2
import numpy as np
import pytest
from fakes import drawn

from benchmarks.endoscope import HEIGHT, LOOKS, WIDTH, through_scope
from orveil.core.tables import COVER_SCORE, HIGH_SCORE, LOW_SCORE
from orveil.models.content.loading import ContentModels

pytestmark = pytest.mark.slow
REPOSITORIES = Path(__file__).parents[2] / "training/cache/repositories"


@pytest.fixture(scope="module")
def classify():
    return ContentModels()["scope"]


def read(paths):
    return [cv2.resize(cv2.imread(str(p), cv2.IMREAD_COLOR_RGB), (WIDTH, HEIGHT)) for p in paths]


def test_drawn_room_and_blank_frames_are_outside(classify):
    blanks = [np.full((90, 160, 3), colour, np.uint8) for colour in (0, 255, (0, 0, 255))]
    assert (classify([drawn(size=(96, 64)), *blanks]) >= HIGH_SCORE).all()
    assert classify([]).shape == (0,)


def test_operating_room_is_outside_in_every_look(classify, shared_data):
    rooms, rng = read(sorted(shared_data.glob("or-stills/images/*"))), np.random.default_rng(0)
    scores = classify(through_scope(look(rgb), rng) for rgb in rooms for look in LOOKS.values())
    assert scores.min() >= COVER_SCORE


def test_tissue_of_a_held_out_operation_is_inside(classify):
    paths = sorted(REPOSITORIES.glob("cholect50-val/*/videos/VID70/*[0-9].png"))[::10]
    if not paths:
        pytest.skip("CholecT50 is not where training/README.md puts it")
    assert (classify(read(paths)) < LOW_SCORE).mean() >= 0.9
