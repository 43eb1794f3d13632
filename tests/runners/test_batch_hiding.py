"""`--hide` and roles in a batch, and the time that `--dry-run` expects."""

import json
import shutil
from pathlib import Path

import pytest
from batching import film, rows, run_in_this_process
from contents import NAME, labelled, showing, video
from fakes import INK, FakeContent, FakeModels, walk
from reviewing import Reviewer

from orveil.core import machine
from orveil.core.errors import OrveilError
from orveil.models.runtime import engine
from orveil.release import history, rendering
from orveil.runners import loading
from orveil.runners.batch import forecast

OUT, WORK = Path("out"), Path("out.work")
ANONYMIZE = "anonymize", "archive/a/cam.mp4", "-o", OUT / "a", "--work", WORK / "a"


@pytest.fixture
def batch(command, monkeypatch):
    """Its exit code and each case's status."""
    monkeypatch.setattr(loading, "load_models", lambda *_, **__: FakeModels())
    monkeypatch.setattr(loading, "content_models", lambda *_: FakeContent())
    run_in_this_process(monkeypatch)
    Path("archive/a").mkdir(parents=True)
    video(Path("archive/a/cam.mp4"), labelled(walk(0.4, 10)))

    def call(*options, source="archive"):
        code, call.said, call.told = command("batch", source, "-o", OUT, *options)
        return code, [row["status"] for row in rows(WORK / "summary.csv")]

    return call


def report(case="a"):
    return json.loads((OUT / case / "report.json").read_text())


def name_shows():
    return showing(OUT / "a/cam.mp4", NAME, INK).max() > 0


def test_finished_case_is_done_again_when_more_is_to_be_hidden(batch, command):
    assert (batch(), name_shows()) == ((0, ["done"]), True)
    Path("study.toml").write_text('hide = ["text"]')
    assert (batch("--settings", "study.toml"), name_shows()) == ((0, ["done"]), False)
    assert batch("--hide", "text") == (0, ["skipped"])

    command("render", WORK / "a", "-o", OUT / "a", "--hide", "heads", "--region", "body")
    assert name_shows()
    assert (batch("--hide", "text"), name_shows()) == ((0, ["done"]), False)
    assert report()["look"]["region"] == "body"
    assert batch("--hide", "text") == (0, ["skipped"])


def test_finished_case_is_done_again_when_its_role_changes(batch, command):
    Path("list.csv").write_text("pseudonym,file,role\na,archive/a/cam.mp4,")
    batch(source="list.csv")
    for role, status in (("room", "skipped"), ("screen", "done"), ("Screen", "skipped")):
        Path("list.csv").write_text(f"pseudonym,file,role\na,archive/a/cam.mp4,{role}")
        assert batch(source="list.csv") == (0, [status])
    assert showing(OUT / "a/camera-1.mp4", NAME, INK).max() == 0

    command(*ANONYMIZE, "--neutral-names")
    assert report()["cameras"][0]["role"] == "room"
    assert batch(source="list.csv") == (0, ["done"])
    assert report()["cameras"][0]["role"] == "screen"


@pytest.mark.parametrize("options", ["--hide=text", "--role=cam=screen"])
def test_release_that_hides_less_than_is_asked_is_never_skipped(batch, command, options):
    batch(options)
    command(*ANONYMIZE)
    assert command("verify", WORK)[0] == 0
    Reviewer(WORK / "a").accept_all()
    assert command("release", WORK / "a", "--by", "Ann")[0] == 0
    for change in (
        lambda: None,
        lambda: OUT.rename("shipped"),
        lambda: (Path("shipped").rename(OUT), shutil.rmtree(WORK)),
    ):
        change()
        assert (batch(options), "--redo-signed" in batch.said) == ((1, ["failed"]), True)
    assert (batch(), report()["reviewed"]) == ((0, ["skipped"]), True)
    assert (batch(options, "--redo-signed"), name_shows()) == ((0, ["done"]), False)
    assert not report()["reviewed"]


@pytest.mark.parametrize("step", ["record", "__getitem__"])
def test_content_model_that_does_not_load_is_no_fault_of_a_case(batch, monkeypatch, step):
    def missing(*_):
        raise OrveilError("The detector of text is missing.")

    film(Path("archive/b/cam.mp4"))
    with monkeypatch.context() as patched:
        patched.setattr(FakeContent, step, missing)
        assert batch("--hide", "text") == (1, ["not run", "not run"])
    assert "The models cannot be loaded. The detector of text is missing." in batch.told
    made = []

    def load(*_):
        made.append(FakeContent())
        return made[-1]

    monkeypatch.setattr(loading, "content_models", load)
    assert batch("--hide", "text") == (0, ["done", "done"])
    assert sum(bool(content.calls) for content in made) == 1  # one set served both cases


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("footage")
    for name in ("hip/top.mp4", "hip/Lap.mp4", "hip/vitals.mp4", "knee/top.mp4", "1.mp4", "2.mp4"):
        film(folder / "archive" / name)
    return folder / "archive"


@pytest.fixture
def planned(command, footage):
    """Gives the exit code, each camera that is not of the room, and all that was printed."""

    def call(lines, *options, header="pseudonym,file,camera,role"):
        (footage.parent / "list.csv").write_text(f"{header}\n{lines}".replace("@", "archive/"))
        source = footage.parent / "list.csv" if lines else footage
        code, said, told = command("batch", source, "-o", OUT, "--dry-run", *options)
        cameras = [line.split("  ")[-2:] for line in said.splitlines() if "  as " in line]
        roles = [f"{Path(path.split(' (')[0]).stem}={role[3:]}" for role, path in cameras]
        return code, " ".join(sorted(roles)), said + told

    return call


@pytest.mark.parametrize(
    ("lines", "options", "expected"),
    [
        ("P,@hip/top.mp4,,NA\nP,@hip/Lap.mp4,, Endoscope ", "", "Lap=endoscope"),
        ("P,@1.mp4,lap,\nP,@2.mp4,lap,endoscope\nP,@hip/top.mp4,,-", "", "1=endoscope"),
        ("P,@1.mp4,the lap,endoscope\nP,@2.mp4,\uff34he\u00a0lap.,endoscope", "", "1=endoscope"),
        ("P,@1.mp4;@2.mp4,lap,endoscope", "", "1=endoscope"),
        ("P,@hip/top.mp4;@hip/vitals.mp4,,room;screen", "", "vitals=screen"),
        ('P,@hip,,"lap = endoscope, vitals=screen"', "", "Lap=endoscope vitals=screen"),
        ("P,@hip,,room\nP,@hip/Lap.mp4,,endoscope", "", "Lap=endoscope"),
        ("P,@knee,,screen", "", "top=screen"),
        ("P,@1.mp4,Scope\nQ,@knee", "--role=scope=endoscope", "1=endoscope"),
        ("P,@hip/top.mp4,,room\nQ,@knee", "--role=top=screen", "top=screen"),
        ("P,@1.mp4,,1-tile2=screen", "--grid=2x1", "1=screen"),
        ("", "--role=lap=endoscope --role=vitals=screen", "Lap=endoscope vitals=screen"),
        ("", "--neutral-names --role=lap=endoscope", "Lap=endoscope"),
    ],
)
def test_role_reaches_the_camera_that_is_meant(planned, lines, options, expected):
    assert planned(lines, *options.split())[:2] == (0, expected)


@pytest.mark.parametrize(
    ("lines", "options", "code", "cause"),
    [
        ("P,@1.mp4,,surgeon", "", 2, "line 2: the role is 'surgeon'"),
        ("P,@1.mp4;@2.mp4,,screen", "", 2, "a role for each file"),
        ("P,@1.mp4,a,screen\nP,@2.mp4,a,room", "", 2, "line 3: the camera 'a' is given two roles"),
        ("P,@hip,,lap=screen;LAP=room", "", 2, "two roles"),
        ("P,@1.mp4,,screen;1=endoscope", "", 1, "two roles"),
        ("P,@hip,,endoscope", "", 1, "as in NAME=endoscope"),
        ("P,@1.mp4,,screen", "--grid=2x1", 1, "1-tile1, 1-tile2. Say which"),
        ("P,@hip,,scope=endoscope", "", 1, "names no camera: 'scope'. Use one of Lap, top, vitals"),
        ("", "--role=lapp=endoscope", 2, "has a camera 'lapp'. Did you mean 'Lap'?"),
        ("", "--role=lapp=endoscope --shard=2/4", 2, "has a camera 'lapp'"),
    ],
)
def test_role_is_never_guessed_or_dropped(planned, lines, options, code, cause):
    ended, roles, said = planned(lines, *options.split())
    assert (ended, roles) == (code, "")
    assert cause in said


def test_roles_come_from_settings_and_not_from_a_column_by_another_name(planned):
    Path("study.toml").write_text('[batch]\njobs = 2\n[batch.role]\nlap = "endoscope"')
    code, roles, said = planned("", "--settings", "study.toml")
    assert (code, roles) == (0, "Lap=endoscope")
    assert "knee: It has no camera 'lap'" in said and "2 cases at a time" in said
    code, _, said = planned("P,@1.mp4,screen", header="pseudonym,file,Camera role")
    assert (code, "Call it 'role'" in said) == (2, True)


def test_dry_run_scales_the_time_to_the_footage_and_the_workers(planned, monkeypatch):
    # Each 0.6 s of a camera takes two hours, of which one is for its 320x180 pixels at 5 fps.
    monkeypatch.setattr(forecast, "CODING_CORE_SECONDS", 6000 * 108)
    monkeypatch.setattr(forecast, "CORE_SECONDS", 6000 * 109)
    monkeypatch.setattr(machine, "usable_cores", lambda: 8)
    monkeypatch.setattr(machine, "usable_memory", lambda: 2**40)
    monkeypatch.setattr(engine, "list_devices", lambda: ["cpu"])
    said = planned("")[2]  # one camera, one, one and three
    assert "about 6 to 24 core-hours" in said and "2 cases at a time on 8 cores" in said
    assert "GPU" not in said and "Not counted" not in said
    assert "That is 45 minutes to 3 hours here" in planned("", "--jobs=1")[2]
    said = planned("", "--jobs=4", "--hide=text", "--device=cuda")[2]
    assert "That is 90 minutes to 6 hours here" in said  # the longest case, on its two cores
    assert "GPU: unknown, since no rate was measured" in said and "Not counted: --hide." in said
    said = planned("", "--ray=auto")[2]
    assert "That is" not in said and "GPU: unknown" in said


def test_render_says_for_each_case_what_it_no_longer_hides(batch, command, monkeypatch):
    monkeypatch.setattr(rendering, "ContentModels", lambda *_: FakeContent())
    batch("--hide", "text")
    told = " ".join(command("render", WORK, "-o", OUT, "--hide", "screens")[2].split())
    assert f"{OUT / 'a'}: no longer hidden: text." in told
    assert ("give --hide text,screens" in told, name_shows()) == (True, True)
    assert "no longer" not in command("render", WORK, "-o", OUT, "--hide", "text,screens")[2]


def test_nothing_claims_a_search_for_heads_in_an_endoscope(batch, command):
    batch("--role", "cam=endoscope")
    said = command("verify", WORK)[1]
    assert ("uncovered heads" in said, "No head is sought" in said) == (False, True)
    command("report", WORK / "a")
    page = (WORK / "a/report.html").read_text()
    assert "afresh for heads" not in page and "Every head that was found" not in page
    assert history.read(WORK / "a").verdict.searched == 0
