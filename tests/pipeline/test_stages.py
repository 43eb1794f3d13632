"""The stages' cache keys, and the way of a new class of detection through all of them."""

from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
from fakes import ROOM, FakeModels, near, read_video, run

from orveil.core.progress import Progress
from orveil.core.records import DoubtKind
from orveil.core.tables import Category, Detections, Objects, Shape
from orveil.models import catalogue, hub
from orveil.models.adapters import onnx_detector
from orveil.models.general import GeneralModels
from orveil.pipeline import stages
from orveil.redaction import camera_doubts, cover_rules, doubt_rules
from orveil.redaction.cover_plan import CoverPlan
from orveil.store.work_folder import WorkFolder
from orveil.tracking import tracker

SIGN, BOX = 99, np.array([[10.0, 150, 60, 170]])


def keys_of(out):
    return WorkFolder(out.with_suffix(".work")).cameras()[0].keys


def test_changed_threshold_changes_the_keys_of_its_stage_and_the_later_ones(clip, out, monkeypatch):
    run([clip], out)
    before = keys_of(out)
    name = next(name for name, value in vars(tracker).items() if name[0] == "_" and value == 2.5)
    monkeypatch.setattr(tracker, name, 2.4)
    run([clip], out)
    changed = {stage for stage, key in keys_of(out).items() if key != before[stage]}
    assert changed == {"tracks", "poses", "heads"}


def test_every_input_is_declared_before_the_stage_that_needs_it():
    earlier = set()
    for stage in stages.STAGES:
        assert set(stage.inputs) <= earlier, stage.name
        assert all(import_module(f"orveil.{module}") for module in stage.thresholds)
        earlier.add(stage.name)


class SignDetector:
    def __init__(self, path, device):
        pass

    def __call__(self, rgb):
        return BOX, np.array([0.9])


@pytest.fixture
def with_signs(monkeypatch, tmp_path):
    """A detector, as CONTRIBUTING.md says to add one. The built-in network is the stand-in."""
    spec = catalogue.ModelSpec(
        "signs",
        "objects",
        "tests/signs",
        files=("w",),
        adapter="onnx_detector:Signs",
        category=SIGN,
    )
    monkeypatch.setattr(onnx_detector, "Signs", SignDetector, raising=False)
    monkeypatch.setattr(catalogue, "FROM_HUB", (*catalogue.FROM_HUB, spec))
    monkeypatch.setattr(hub, "locate", lambda _: tmp_path)
    monkeypatch.setattr("orveil.models.networks.Networks._load", lambda *_, **__: None)
    models = FakeModels()
    models.detect_objects = GeneralModels(objects="signs", device="cpu").detect_objects
    return models


def test_new_class_needs_only_a_detector_a_cover_rule_and_a_doubt_rule(
    clip, out, with_signs, monkeypatch
):
    def cover_signs(scene, _):
        signs = Detections.of(scene.objects[scene.objects.category == SIGN].columns())
        tracks = tracker.track_bodies(signs, scene.keyframes)
        return [cover_rules.KeyframeCovers(tracks, Shape.BLOCK, category=SIGN)]

    def doubt_signs(evidence):
        signs = Detections.of(evidence.current(evidence.objects).columns())
        return {"guessed": {DoubtKind.FOUND_IN_OUTPUT: replace(signs, score=signs.score / 2)}}

    monkeypatch.setattr(cover_rules, "COVER_RULES", [*cover_rules.COVER_RULES, cover_signs])
    monkeypatch.setattr(doubt_rules, "DOUBT_RULES", [*doubt_rules.DOUBT_RULES, doubt_signs])
    run([clip], out, with_signs)

    assert not any(near(rgb[152:168, 12:58], ROOM).any() for rgb in read_video(out / "cam.mp4")[1])
    [plan] = CoverPlan.load_all(WorkFolder(out.with_suffix(".work")))
    assert set(plan.chunk(0)[1].category) == {Category.HEAD, SIGN}
    assert set(plan.results["detections"].read(0, "objects", Objects).category) == {SIGN}
    doubts = camera_doubts.find_doubts(plan.results, Progress())
    assert [d.box for d in doubts if d.kind == DoubtKind.FOUND_IN_OUTPUT] == [tuple(BOX[0])]
