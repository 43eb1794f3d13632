"""The stages' cache keys."""

from importlib import import_module

from fakes import run

from orveil.pipeline import stages
from orveil.store.work_folder import WorkFolder
from orveil.tracking import tracker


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
