"""The detector of screens: around a stand-in network, and once for real."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from fakes import FakeModels
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from orveil.core import boxes
from orveil.core.tables import COVER_SCORE, HIGH_SCORE, LOW_SCORE
from orveil.io.media import pictures
from orveil.models import catalogue, hub
from orveil.models.content.loading import ContentModels
from orveil.models.content.screens import ScreenDetector
from orveil.runners import loading

NAMES = ("person", "laptop", "chair", "cell phone", "tv")
MIDDLE = (0.5, 0.5, 0.2, 0.1)  # a centre and a size


@pytest.fixture(scope="module")
def detect(tmp_path_factory):
    """Runs the detector on a network whose queries each give a box and chances by class."""
    folder = tmp_path_factory.mktemp("detr")
    (folder / "config.json").write_text(
        json.dumps({"label2id": {n: NAMES.index(n) for n in NAMES}})
    )
    local = SimpleNamespace(model=catalogue.SCREENS, path=folder, sha256="0")

    def call(*queries, rgb=None):
        found = np.array([[box for box, _ in queries]])
        chances = np.array([[[own.get(name, 0) for name in NAMES] for _, own in queries]], float)
        engine = SimpleNamespace(load=lambda _: lambda _: (found, chances))
        return ScreenDetector(local, engine)(room(1000, 850) if rgb is None else rgb)

    return call


def room(width, height):
    return np.full((height, width, 3), 99, np.uint8)


@pytest.mark.parametrize("name", NAMES)
def test_only_screens_are_found(detect, name):
    assert len(detect((MIDDLE, {name: 0.99}))[0]) == (name not in ("person", "chair"))


@pytest.mark.parametrize(
    ("chances", "scores"),
    [
        ({"tv": 0.07}, []),
        ({"tv": 0.08}, [LOW_SCORE]),
        ({"tv": 0.2}, [COVER_SCORE]),
        ({"tv": 0.07, "laptop": 0.07, "cell phone": 0.06}, [COVER_SCORE]),  # a tablet
        ({"tv": 0.5}, [HIGH_SCORE]),
    ],
)
def test_the_thresholds_for_a_doubt_a_cover_and_a_finding(detect, chances, scores):
    assert detect((MIDDLE, chances))[1].tolist() == approx(scores)


def test_a_screen_has_one_box_with_a_margin_that_grows_with_the_frame(detect):
    queries = ((0.505, 0.5, 0.2, 0.1), {"laptop": 0.6}), (MIDDLE, {"tv": 0.9})
    assert detect(*queries)[0].tolist() == [approx([392, 374.5, 608, 475.5])]
    assert detect(*queries, rgb=room(2000, 1700))[0].tolist() == [approx([784, 749, 1216, 951])]


@given(st.integers(2, 300), st.integers(2, 300), st.tuples(*[st.floats(0, 1)] * 4))
def test_a_box_holds_the_screen_and_stays_in_the_frame(detect, width, height, query):
    (box,), _ = detect((query, {"tv": 1}), rgb=room(width, height))
    centre, size = np.reshape(query, (2, 2)) * (width, height)
    screen = boxes.clip(boxes.from_centres(centre, size), width, height)
    assert boxes.contains(box, screen.reshape(2, 2)).all()
    assert (box == boxes.clip(box, width, height)).all()


def test_without_the_model_a_run_stops_at_once_and_says_how_to_fetch_it(command, monkeypatch, clip):
    models, fetched = FakeModels(), []
    monkeypatch.setattr(loading, "load_models", lambda *_, **__: models)
    monkeypatch.setenv(hub.FOLDER_VARIABLE, "empty")
    code, _, told = command("anonymize", clip, "-o", "out", "--hide", "screens")
    assert (code, models.calls.total(), list(Path().glob("out/*.mp4"))) == (1, 0, [])
    monkeypatch.setattr(hub, "download", lambda model, _: fetched.append(model.source))
    assert command(*told.split("`")[1].split()[1:])[0] == 0
    assert catalogue.SCREENS.source in fetched


@pytest.mark.slow
def test_the_real_model_finds_an_ultrasound_monitor_and_leaves_the_floor(shared_data):
    rgb = pictures.read(shared_data / "or-stills/empty/empty6.jpg")
    found, scores = ContentModels("cpu", full_precision=True)["screens"](rgb)
    sure, monitor = found[scores >= COVER_SCORE], np.array([[509, 36, 579, 97]])
    assert boxes.ioa(monitor, sure).max() == 1
    assert boxes.areas(sure).sum() < 0.03 * rgb[..., 0].size
