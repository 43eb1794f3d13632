"""A batch under review: its overview, one queue for two reviewers, its sample and its report."""

import io
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from batching import film, run_in_this_process
from fakes import SKIN, clear_frames, near, run, write_video
from PIL import Image
from release.signing import claims, report, summary
from reviewing import Reviewer, blind, blind_from

from orveil.core.settings import RunSettings
from orveil.release import overview
from orveil.release.review_status import ReviewStatus
from orveil.review import recording, reviewers
from orveil.runners import loading
from orveil.runners.batch import driver
from orveil.runners.batch.case import BatchListener
from orveil.runners.batch.request import BatchRequest
from orveil.store import case_table

OUT, WORK = Path("out"), Path("out.work")


def make_batch(folder):
    """Runs, in this process, a batch of `a`, `b` and `broken`, whose walkers are lost."""
    film(folder / "archive/a/cam.mp4", 8)
    film(folder / "archive/b/cam.mp4", 6)
    (folder / "archive/broken").mkdir()
    (folder / "archive/broken/secret.mp4").write_text("no video")

    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(loading, "load_models", lambda *_, **__: blind_from(1, 99))
        run_in_this_process(patched)
        settings = RunSettings.from_flags(color="#ff00ff")
        request = BatchRequest.create(folder / "archive", folder / OUT, settings, None, False)
        driver.run_batch(request, BatchListener())


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    make_batch(folder := tmp_path_factory.mktemp("made"))
    Reviewer(folder / WORK, blind).job("/api/verify")
    return folder.rename(f"{folder}-moved")


@pytest.fixture
def ann(made, command, tmp_path):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    return Reviewer(tmp_path / WORK, blind, "Ann")


@pytest.fixture
def bob(ann):
    return Reviewer(None, name="Bob", beside=ann)


def states(reviewer):
    return {one["name"]: one["state"] for one in reviewer.queue()["recordings"]}


def keys(doubts):
    return {(doubt["recording"], doubt["id"]) for doubt in doubts}


@pytest.mark.parametrize("older", [False, True])
def test_overview_and_summary_give_every_recordings_true_state(ann, older):
    if older:
        (WORK / case_table.CASES).unlink()
        ann = Reviewer(WORK.resolve(), blind)
    assert states(ann) == {"a": "open", "b": "open", "broken": "failed"}
    assert "secret.mp4" in ann.queue()["recordings"][2]["fault"]
    ann.accept_all()
    ann.recording = 0
    ann.post("/release", by="Ann")
    assert states(ann) == {"a": "signed off", "b": "ready", "broken": "failed"}
    rows = summary(WORK)
    assert [(r["status"], r["open doubts"], r["signed off"]) for r in rows.values()] == [
        ("done", "0", "yes"), ("done", "0", "no"), ("failed", "", ""),
    ]  # fmt: skip
    ann.post("/undo")
    assert (states(ann)["a"], summary(WORK)["a"]["signed off"]) == ("lapsed", "no")
    assert "lapsed" in summary(WORK)["a"]["reason"]


def test_study_opens_from_its_overviews_alone(ann, monkeypatch):
    left = ann.queue()["open"]
    monkeypatch.setattr(overview, "_latest", {})
    monkeypatch.setattr(ReviewStatus, "load", lambda *_: pytest.fail("a recording was read"))
    queue = Reviewer(WORK.resolve()).get("/api/queue")
    assert (queue["open"], queue["pending"], queue["seconds_left"]) == (left, False, 2 * left)


def test_doubts_of_an_older_orveil_are_worked_out_while_the_study_is_open(ann, monkeypatch):
    left = ann.queue()["open"]
    for case in "ab":
        shutil.rmtree(WORK / case / "results/doubts")
        (WORK / case / "overview.json").unlink()
    monkeypatch.setattr(overview, "_latest", {})
    monkeypatch.setattr(recording, "MAX_CACHED_LOGS", 1)  # as in a study too large to hold
    assert Reviewer(WORK.resolve()).queue()["open"] == left


def test_accept_rebuilds_nothing_and_agrees_with_a_fresh_reading(ann, monkeypatch):
    first, second = [doubt for doubt in ann.queue()["doubts"] if doubt["recording"] == 0][:2]
    ann.do("accept", doubt=first["id"])
    with monkeypatch.context() as patched:
        patched.setattr(ReviewStatus, "__init__", lambda *_: pytest.fail("it was built anew"))
        ann.do("accept", doubt=second["id"])
        closed = ann.get()["closed"]
    assert closed == Reviewer(WORK.resolve()).get()["closed"] != []


def test_two_reviewers_get_other_doubts_and_undo_only_their_own(ann, bob):
    hers, his = (one.post("/api/sheet", count=2)["tiles"] for one in (ann, bob))
    assert (len(hers), len(his), keys(hers) & keys(his)) == (2, 2, set())
    assert not keys(hers) & keys(bob.queue()["doubts"])
    assert keys(bob.post("/api/claim", doubts=hers[:1])["refused"]) == keys(hers[:1])
    for reviewer in (ann, bob):
        reviewer.do("zone", box=[0, 150, 30 + len(reviewer.get()["edits"]), 180])
    assert [edit["by"] for edit in ann.get()["edits"]] == ["Ann", "Bob"]
    with pytest.raises(PermissionError, match="not your last edit"):
        ann.post("/undo", edit=bob.get()["undo_id"])
    ann.post("/undo")
    assert [edit["by"] for edit in bob.get()["edits"]] == ["Bob"]


def test_two_reviewers_who_give_no_name_do_not_undo_each_other(ann, bob):
    for reviewer in (ann, bob):
        del reviewer.client.headers["X-Reviewer"]
    ann.do("zones-checked")
    with pytest.raises(PermissionError, match="enter your names"):
        bob.post("/undo")
    assert ann.post("/undo")


def test_recording_that_was_cleared_unsigned_is_named_and_holds_up_no_other(ann, command):
    command("clear", WORK / "a", "--unreviewed")
    code, _, told = command("release", WORK, "--by", "Ann", "--accept-open")
    assert (code, "Not signed off" in told, states(ann)["b"]) == (0, True, "signed off")
    assert command("clear", WORK)[0] == 0
    assert command("release", WORK, "--by", "Ann", "--accept-open")[0] == 1


def test_summary_that_could_not_be_written_catches_up(ann, command, monkeypatch):
    ann.post("/release", by="Ann", accept_open=True)
    with monkeypatch.context() as open_in_excel:
        open_in_excel.setattr(case_table, "write_csv", lambda *_: False)
        ann.do("zone", box=[0, 150, 30, 180])
    assert summary(WORK)["a"]["signed off"] == "yes"
    command("verify", WORK / "a")
    assert summary(WORK)["a"]["signed off"] == "no"


def test_two_reviewers_sample_other_recordings(ann, bob):
    assert {one.get("/api/sample")["recording"] for one in (ann, bob)} == {0, 1}


def test_doubts_of_a_tab_that_went_quiet_are_free_again_and_its_pace_is_measured():
    now = [0.0]
    group = reviewers.Reviewers(lambda: now[0])
    group.claim(first := group.tab("1", "Ann"), [(0, "x")])
    for now[0] in (10, 22, 500):
        group.count_accepted(first, 24)
    assert group.pace == (0.5, True)
    assert (group.claim(group.tab("2", "Bob"), [(0, "x")]), group.names) == (set(), ["Bob"])


def test_sheet_is_accepted_at_once_and_what_was_set_aside_stays_open(ann):
    aside, *_ = ann.post("/api/sheet", count=48)["tiles"]
    tiles = ann.post("/api/sheet", count=48, skip=[aside])["tiles"]
    edits = ann.post("/api/accept", doubts=tiles)["edits"]
    assert sorted(edit["recording"] for edit in edits) == [0, 1]
    assert keys(ann.post("/api/sheet", count=48)["tiles"]) == keys([aside])
    assert ann.post("/api/accept", doubts=tiles)["edits"] == []


@pytest.mark.parametrize("covers", ["fill", "outline"])
def test_crop_magnifies_a_track_as_released_or_with_what_is_under_it(ann, covers):
    track, *_ = ann.post("/api/sheet", tracks=0)["tiles"]
    place = dict(zip(("x1", "y1", "x2", "y2"), track["box"], strict=True))
    query = {"time": track["time"], "covers": covers, **place}
    jpeg = ann.client.get("/api/recordings/0/cameras/0/crop", params=query).content
    middle = np.asarray(Image.open(io.BytesIO(jpeg)))[103:153, 103:153]
    assert near(middle, (255, 0, 255) if covers == "fill" else SKIN).all()
    before = ann.queue()["open"]
    ann.post("/api/accept", doubts=[track])
    assert keys([track]) - keys(ann.post("/api/sheet", tracks=0)["tiles"])
    assert ann.queue()["open"] == before


def test_study_is_signed_on_one_sample_and_lapses_whole_when_that_gets_worse(ann, command):
    needed = ann.get("/api/sample", bound=0.3)["more"]
    assert {ann.sample()["recording"] for _ in range(needed)} == {0, 1}
    assert (needed, ann.get("/api/sample", bound=0.3)["more"]) == (9, 0)
    left = ann.queue()["open"]
    assert command("release", WORK, "--by", "Ann")[0] == 1
    assert command("release", WORK, "--by", "Ann", "--accept-open")[0] == 0
    for case in "ab":
        sample = report(OUT / case)["sign_off"]["sample"]
        assert (sample["checked"], sample["recordings"], sample["frames"]) == (9, 2, 70)
    page = (WORK / "report.html").read_text()
    facts = ["signed off: 2 of 3", f"{left} open", "at most 28.4%", "<td>broken</td>", "Failed"]
    assert [fact for fact in facts if fact not in page] == []
    assert [bad for bad in ("secret", "archive", "<img") if bad in page] == []

    ann.sample()
    assert set(states(ann).values()) == {"signed off", "failed"}
    ann.sample(missed=True)
    assert [claims(OUT / case, WORK / case) for case in "ab"] == [[False] * 3] * 2
    assert "signed off: 0 of 3" in (WORK / "report.html").read_text()


def test_edit_that_only_hides_more_ends_no_other_recordings_sign_off(ann):
    for _ in range(4):
        ann.sample()
    assert ann.post("/api/release", by="Ann", accept_open=True) == {"signed": 2}
    ann.recording = 0
    ann.do("zone", box=[0, 150, 30, 180])
    assert states(ann) == {"a": "lapsed", "b": "signed off", "broken": "failed"}


def test_recording_that_was_shipped_holds_up_no_later_sign_off(ann):
    ann.post("/release", by="Ann", accept_open=True)
    (OUT / "a").rename("shipped")
    assert ann.post("/api/release", by="Bob", accept_open=True) == {"signed": 1}
    assert [one.get("signed_by") for one in ann.queue()["recordings"]] == ["Ann", "Bob", None]


def test_report_on_a_batch_is_one_page_and_keeps_a_cleared_recording(ann, command):
    ann.sample()
    ann.post("/api/release", by="Ann", accept_open=True)
    assert command("clear", WORK / "a")[0] == command("report", WORK, "-o", "report.html")[0] == 0
    page = Path("report.html").read_text()
    assert (page.count("Signed off by Ann"), "cleared since" in page) == (2, True)
    assert states(ann) == {"a": "signed off", "b": "signed off", "broken": "failed"}
    ann.recording = 1
    ann.do("zone", box=[0, 150, 30, 180])
    assert Path("report.html").read_text() == page  # it is no report on the folder that it is in


def test_lamp_is_cleared_in_the_rooms_unsigned_recordings_and_verify_lets_it_be(tmp_path):
    for name, room in (("a", 1), ("b", 1), ("other room", 2), ("signed", 1)):
        noise = np.random.default_rng(room).integers(60, 130, (18, 32, 1), np.uint8)
        rgb = cv2.resize(noise.repeat(3, axis=2), (320, 180), interpolation=cv2.INTER_CUBIC)
        frames = [cv2.circle(rgb, (200, 60), 9, SKIN, -1)] * 10
        source = write_video(tmp_path / f"{name}.mp4", frames, 5)
        run([source], tmp_path / name, work=tmp_path / "all" / name)
    reviewer = Reviewer(tmp_path / "all")
    reviewer.job("/api/verify")
    reviewer.post("/api/recordings/3/release", by="Ann", accept_open=True)
    [lamp] = reviewer.post("/api/sheet", tracks=0)["tiles"]
    edit = reviewer.do("not-a-head", doubt=lamp["id"], room=True)
    assert "as they are signed off: 1" in edit.summary
    reviewer.job("/api/render")
    reviewer.job("/api/verify")
    clear = [len(clear_frames(next((tmp_path / name).glob("*.mp4")))) for name in states(reviewer)]
    assert (clear, reviewer.queue()["blocking"]) == ([10, 10, 0, 0], 0)
    assert reviewer.post("/api/sheet", tracks=1)["tiles"] == []
