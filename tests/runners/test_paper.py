"""`--paper`."""

import pytest
from fakes import run

from orveil import InputError
from orveil.core.settings import RunSettings
from orveil.models import hub
from orveil.runners import loading


@pytest.mark.parametrize(
    ("fetched", "models", "told"),
    [
        (False, ["detr-r50", None, None], True),
        (True, ["deformable-detr", "rtmw", "osnet"], False),
    ],
)
def test_nearest_models_that_were_fetched_are_taken(monkeypatch, fetched, models, told):
    monkeypatch.setattr(hub, "find_local", lambda _: fetched)
    chosen = loading.apply_paper(RunSettings(paper=True))
    assert [getattr(chosen.models, role) for role in ("detector", "pose", "appearance")] == models
    [notice] = loading.paper_differences(chosen)
    assert f"bodies come from {models[0]}" in notice
    assert ("fetch rtmw" in notice, "fetch osnet" in notice) == (told, told)


def test_model_that_the_user_names_stays_and_its_path_is_not_told():
    chosen = loading.apply_paper(
        RunSettings.from_flags(paper=True, detector="/Meier/crowdhuman.onnx")
    )
    assert chosen.models.detector == "/Meier/crowdhuman.onnx"
    assert "Meier" not in loading.paper_differences(chosen)[0]
    with pytest.raises(InputError, match="Leave out --association"):
        loading.apply_paper(RunSettings.from_flags(paper=True, association="small"))


def test_report_says_what_differs(clip, out):
    report = run([clip], out, paper=True)
    assert (report.analysis.association, report.analysis.every_frame) == ("paper", True)
    assert sum("differs from the paper" in notice for notice in report.notices) == 1
