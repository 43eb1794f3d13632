"""When a sign-off lapses, when it stays, and what the reports say of it."""

import base64
import io
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from fakes import FakeModels, drawn, read_video, run, walk, write_video
from PIL import Image
from release.signing import FPS, checksums_pass, claims, make_recording, report
from reviewing import Reviewer, blind

from orveil.core.errors import InputError
from orveil.core.records import DoubtKind
from orveil.io.media import pictures
from orveil.release.output_folder import OutputFolder
from orveil.runners import loading

OUT, WORK = Path("out"), Path("out.work")
VIDEO = OUT / "out-cam.mp4"
ALL, NONE = [True] * 3, [False] * 3
CORNER = [0, 150, 30, 180]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = make_recording(tmp_path_factory.mktemp("made")).parent
    Reviewer(folder / WORK, blind).job("verify")
    return folder.rename(f"{folder}-moved")  # so that no copy of it finds this output


@pytest.fixture
def orveil(made, command, monkeypatch, tmp_path):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr(loading, "load_models", lambda *_, **__: blind())
    return command


@pytest.fixture
def reviewer(orveil, tmp_path):
    return Reviewer(tmp_path / WORK, blind, "Ann")


@pytest.fixture
def signed(reviewer):
    reviewer.accept_all()
    reviewer.post("/release", by="Ann")
    assert claims(OUT, WORK) == ALL
    return reviewer


def page(reviewer):
    response = reviewer.client.get("/api/recordings/0/report")
    assert response.headers["content-type"].startswith("text/html")
    return response.text


def find_heads(reviewer):
    Reviewer(WORK.resolve(), FakeModels).job("verify")


def change_a_file(reviewer):
    VIDEO.write_bytes(VIDEO.read_bytes() + b"0")
    reviewer.job("verify")


@pytest.mark.parametrize(
    ("act", "reason"),
    [
        (lambda reviewer: reviewer.do("zone", box=CORNER), "the covers changed"),
        (lambda reviewer: reviewer.sample(missed=True), "a reviewer saw a face"),
        (lambda reviewer: reviewer.post("/undo"), "taken back"),
        (find_heads, "found an uncovered head"),
        (change_a_file, "failed a check"),
    ],
)
def test_sign_off_lapses_everywhere_and_its_analysis_is_kept(signed, orveil, act, reason):
    act(signed)
    assert claims(OUT, WORK) == NONE
    status = signed.get()["status"]
    assert (status["signed_by"], reason in status["lapsed"]) == (None, True)
    assert "lapsed" in page(signed)
    assert "lapsed" in (WORK / "report.html").read_text()
    assert (orveil("clear", WORK)[0], (WORK / "results").is_dir()) == (1, True)


def test_lapsed_sign_off_comes_back_with_neither_an_undo_nor_a_render(signed):
    signed.do("zone", box=CORNER)
    signed.post("/undo")
    assert signed.job("render")["signed_by"] is None
    assert claims(OUT, WORK) == NONE


def test_edit_that_a_crash_kept_from_the_reports_is_made_good_by_the_next_command(
    signed, orveil, monkeypatch
):
    with monkeypatch.context() as crashed:
        crashed.setattr("orveil.review.recording.Recording.sync", lambda _: None)
        signed.do("zone", box=CORNER)
    assert claims(OUT, WORK) == ALL
    assert (orveil("clear", WORK)[0], claims(OUT, WORK)) == (1, NONE)


def test_sign_off_stays_through_all_that_changes_nothing(signed, orveil):
    signed.sample()
    signed.do("zones-checked")
    signed.post("/undo")
    assert orveil("render", WORK, "-o", OUT)[0] == orveil("verify", WORK)[0] == 0
    assert (claims(OUT, WORK), checksums_pass(OUT)) == (ALL, True)
    signed.post("/release", by="Ann")
    signed.post("/release", by="Ann")
    assert (WORK / "release.json").read_text().count('"statement"') == 2  # the sample is new


def test_release_stays_signed_beside_a_preview_until_an_edit_makes_it_untrue(signed, orveil):
    assert orveil("render", WORK, "-o", "preview", "--style", "blur")[0] == 0
    assert (checksums_pass(OUT), report(Path("preview"))["reviewed"]) == (True, False)
    assert "earlier render" in signed.get()["status"]["lapsed"]
    signed.do("zone", box=CORNER)
    assert claims(OUT, WORK) == NONE


def test_same_files_in_another_folder_are_signed_and_lapse_together(signed, orveil):
    assert orveil("render", WORK, "-o", "copy")[0] == 0
    assert checksums_pass(OUT) == checksums_pass(Path("copy")) is True
    signed.sample(missed=True)
    assert claims(OUT, WORK) == claims(Path("copy"), WORK) == NONE


def test_other_recording_cannot_replace_a_release_and_says_so_of_an_unsigned_one(signed, orveil):
    other = make_recording(Path(), "other", seconds=2)
    code, _, error = orveil("render", other, "-o", OUT)
    assert (code, "signed-off release" in error, checksums_pass(OUT)) == (2, True, True)
    signed.post("/undo")
    code, _, told = orveil("render", other, "-o", OUT)
    assert (code, "held another render" in told) == (0, True)
    assert signed.get()["status"]["render"] == "missing"


def test_second_render_into_one_folder_is_refused_while_the_first_runs(orveil):
    with OutputFolder(OUT, Path("another.work")).exclusive():
        code, _, error = orveil("render", WORK, "-o", OUT)
    assert (code, "another run is rendering" in error) == (2, True)


def test_output_that_is_moved_away_is_missing_and_is_withdrawn_when_it_returns(signed, orveil):
    OUT.rename("shipped")
    status = signed.get()["status"]
    assert [status[key] for key in ("render", "verify", "signed_by")] == ["missing", "none", "Ann"]
    assert ("missing" in page(signed), orveil("verify", WORK)[0]) == (True, 1)
    Path("shipped").rename(OUT)
    assert (signed.get()["status"]["verify"], claims(OUT, WORK)) == ("passed", ALL)
    OUT.rename("shipped")
    signed.do("zone", box=CORNER)
    Path("shipped").rename(OUT)
    signed.get()
    assert claims(OUT, WORK) == NONE


def test_cleared_release_lapses_when_its_files_fail_their_hashes(signed, orveil):
    assert (orveil("clear", WORK)[0], claims(OUT, WORK)) == (0, ALL)
    VIDEO.write_bytes(b"0")
    assert (orveil("verify", WORK)[0], claims(OUT, WORK)) == (1, NONE)


def test_open_doubts_are_signed_only_on_request_and_every_report_counts_them(reviewer, orveil):
    left = reviewer.queue()["open"]
    assert (left > 0, orveil("release", WORK, "--by", "Ann")[0]) == (True, 1)
    assert orveil("release", WORK, "--by", "Ann", "--accept-open")[0] == 0
    stated = f"Doubts left open: {left}. There was no random sample"
    assert report(OUT)["doubts"]["open"] == report(OUT)["sign_off"]["open_doubts"] == left
    assert stated in report(OUT)["sign_off"]["statement"]
    assert stated in (WORK / "report.html").read_text()
    for _ in range(3):
        reviewer.sample()
    reviewer.post("/release", by="Ann", accept_open=True)
    assert report(OUT)["sign_off"]["sample"]["bound"] == pytest.approx(1 - 0.05 ** (1 / 3))
    assert ("at most 63.2%" in page(reviewer), orveil("verify", WORK)[0]) == (True, 0)


def test_face_in_the_sample_blocks_any_sign_off_until_it_is_covered_and_accepted(reviewer, orveil):
    def release():
        reviewer.job("render")
        reviewer.job("verify")
        return orveil("release", WORK, "--by", "Ann", "--accept-open")[0]

    frame = reviewer.sample(missed=True)
    doubt = reviewer.queue()["doubts"][0]
    assert (doubt["kind"], doubt["time"]) == (DoubtKind.FACE_SEEN, frame["time"])
    for way in ("accept", "dismiss"):
        with pytest.raises(PermissionError, match="Cover it first"):
            reviewer.do(way, doubt=doubt["id"])
    reviewer.post("/api/accept", doubts=[doubt])
    assert release() == 1
    zone = reviewer.do("zone", box=[0, 0, 320, 60])
    assert release() == 1
    reviewer.do("accept", doubt=doubt["id"])
    assert release() == 0
    reviewer.do("revoke", edit=zone.id)
    assert (reviewer.queue()["blocking"], release()) == (1, 1)


def test_findings_outlast_a_coarser_search_until_they_are_covered(reviewer, orveil, monkeypatch):
    def found():
        doubts = reviewer.queue()["doubts"]
        return {doubt["id"] for doubt in doubts if doubt["kind"] == DoubtKind.FOUND_IN_OUTPUT}

    monkeypatch.setattr(loading, "load_models", lambda *_, **__: FakeModels())
    orveil("verify", WORK, "--search-every", 0.2)
    first = found()
    reviewer.job("verify")
    assert found() == first != set()
    assert "found a face" in orveil("release", WORK, "--by", "Ann", "--accept-open")[2]
    reviewer.do("draw", time=0, box=[0, 0, 320, 90], start=0, end=4)
    reviewer.job("render")
    reviewer.job("verify")
    assert found() == set()
    reviewer.post("/undo")
    reviewer.job("render")
    reviewer.job("verify")
    assert found() == first


def test_finding_that_was_accepted_under_a_cover_opens_when_that_is_taken_back(reviewer):
    find_heads(reviewer)
    zone, found = reviewer.do("zone", box=CORNER), reviewer.queue()["blocking"]
    reviewer.accept_all()
    reviewer.do("revoke", edit=zone.id)
    assert reviewer.queue()["blocking"] == found > 0


def test_render_that_is_refused_ends_no_sign_off(signed, orveil):
    Path("taken").touch()
    assert orveil("render", WORK, "-o", "taken", "--style", "blur")[0] == 2
    assert (claims(OUT, WORK), signed.get()["status"]["render"]) == (ALL, "current")


def test_verify_of_an_outdated_render_says_nothing_of_its_files(reviewer, orveil):
    reviewer.do("zone", box=CORNER)
    assert orveil("verify", WORK)[0] == 1
    reviewer.post("/undo")
    assert reviewer.get()["status"]["verify"] == "passed"


def test_face_in_one_photograph_holds_up_no_other(tmp_path):
    for number in range(2):
        pictures.write(tmp_path / f"{number}.png", drawn((100 + number, 40)))
    run(sorted(tmp_path.glob("*.png")), tmp_path / "out", stills=True)
    reviewer = Reviewer(tmp_path / WORK)
    for camera in range(2):
        reviewer.do("sample", camera=camera, frame=0, missed=True)
    reviewer.do("zone", camera=0, box=CORNER)
    first, second = sorted(reviewer.queue()["doubts"], key=lambda doubt: doubt["camera"])
    reviewer.do("accept", doubt=first["id"])
    assert [doubt["id"] for doubt in reviewer.queue()["doubts"]] == [second["id"]]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_folder_whose_name_is_not_unicode_is_reviewed(tmp_path):
    source = write_video(tmp_path / "cam.mp4", walk(1, FPS), FPS)
    run([source], tmp_path / "caf\udce9")
    (reviewer := Reviewer(tmp_path / "caf\udce9.work")).sample()
    assert reviewer.queue()["sample"]["checked"] == 1


def test_thing_that_keeps_its_place_is_found_once(tmp_path):
    run([write_video(tmp_path / "cam.mp4", [drawn((99, 40))] * 20, 1)], tmp_path / "out", blind())
    (reviewer := Reviewer(tmp_path / WORK)).job("verify")
    [doubt] = [doubt for doubt in reviewer.queue()["doubts"] if doubt["blocking"]]
    assert (doubt["start"], doubt["end"]) == (0, 19)


def test_report_says_what_was_uncovered_by_whom_and_when_a_zone_holds(reviewer):
    assert "Every head that was found is covered" in page(reviewer)
    reviewer.do("delete", time=0.4, cover=reviewer.covers(0.4)[0]["box"], start=0.2, end=0.6)
    reviewer.do("zone", box=CORNER, start=2, end=3)
    assert "older than the last edit" in page(reviewer)
    reviewer.job("render")
    text = page(reviewer)
    assert "Every head that was found" not in text
    for fact in ("A cover was deleted", "0:00.2 to 0:00.6", "0:02.0 to 0:03.0", "<td>Ann</td>"):
        assert fact in text
    assert any("reviewer deleted" in notice for notice in report(OUT)["notices"])


def test_unsigned_report_never_counts_fewer_open_doubts_than_there_are(reviewer):
    reviewer.accept_all()
    reviewer.job("render")
    assert report(OUT)["doubts"]["open"] == 0
    reviewer.post("/undo")
    assert report(OUT)["doubts"]["open"] == reviewer.queue()["open"] > 0


def test_photographs_are_checked_one_by_one_and_reported_as_photographs(tmp_path):
    paths = [tmp_path / f"{n}.png" for n in range(3)]
    for number, path in enumerate(paths):
        pictures.write(path, drawn((100 + number, 40)))
    run(paths, tmp_path / "out", stills=True)
    reviewer = Reviewer(tmp_path / WORK)
    reviewer.get("/cameras/0/pictures", second=0)
    reviewer.do("zones-checked")
    for _ in paths:
        reviewer.sample()
    assert reviewer.get("/api/sample") == {"done": True, "more": 0}
    assert reviewer.get()["sample"]["bound"] == 0
    text = page(reviewer)
    assert ("only 1 of 3 photographs" in text, "None shows a face" in text) == (True, True)
    assert [word for word in ("Camera", "Length", "Sound", "at most") if word in text] == []


def test_sample_shows_the_released_pixels_of_any_style(tmp_path):
    source = write_video(tmp_path / "cam.mp4", walk(1, FPS), FPS)
    run([source], tmp_path / "out", style="pixelate")
    [frame] = Reviewer(tmp_path / WORK).get("/cameras/0/released", time=0.4)["frames"]
    shown = np.asarray(Image.open(io.BytesIO(base64.b64decode(frame["jpeg"]))), float)
    head = np.s_[25:65, 175:215]
    released, clear = (
        np.abs(read_video(path)[1][2] - shown)[head].mean()
        for path in (tmp_path / "out/cam.mp4", source)
    )
    assert released < 0.7 * clear  # both are compressed, so neither is 0


def test_output_that_cannot_be_withdrawn_is_named(signed, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(OutputFolder, "publish_review", refuse)
    with pytest.raises(PermissionError, match="Do not share the folder"):
        signed.do("zone", box=CORNER)


def test_new_analysis_that_is_interrupted_has_ended_the_sign_off(signed):
    class Stopped(FakeModels):
        def detect(self, frames):
            raise InputError("stopped")

    with pytest.raises(InputError, match="stopped"):
        run([Path("out-cam.mp4")], OUT, Stopped(heads="new"), color="#ff00ff")
    assert claims(OUT, WORK) == NONE
