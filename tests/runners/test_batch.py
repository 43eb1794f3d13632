"""`orveil batch` on this machine."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest
from batching import DEADLY, Loader, contents, film, rows, run_in_this_process
from fakes import Killed, clear_frames, read_video, walk
from PIL import Image
from reviewing import Reviewer

from orveil.core.errors import InputError
from orveil.io.formats import case_list
from orveil.release import rendering
from orveil.review import server
from orveil.runners import loading
from orveil.runners.batch import completion

OUT, WORK = Path("out"), Path("out.work")


@pytest.fixture
def loader(command, monkeypatch, tmp_path):
    monkeypatch.setattr(loading, "load_models", loader := Loader(tmp_path / "notes"))
    return loader


@pytest.fixture
def batch(command, loader, monkeypatch):
    """Its exit code and each case's status."""
    run_in_this_process(monkeypatch)

    def call(*options, source="archive"):
        code, call.said, call.told = command("batch", source, "-o", OUT, *options)
        return code, {row["case"]: row["status"] for row in rows(WORK / "summary.csv")}

    return call


@pytest.fixture
def two(command):
    film(Path("archive/a/cam.mp4"))
    film(Path("archive/b/cam.mp4"), 0.8)


@pytest.fixture
def signed(two, batch, command):
    """Of the two, `a` is signed off."""
    batch()
    assert command("verify", WORK)[0] == 0
    Reviewer(WORK).accept_all()
    assert command("release", WORK / "a", "--by", "Ann")[0] == 0
    return contents(OUT / "a")


def report(case):
    return json.loads((OUT / case / "report.json").read_text())


def pictures(folder, stem):
    folder.mkdir(parents=True)
    for number, rgb in enumerate(walk(0.4, 5)):
        Image.fromarray(rgb).save(folder / f"{stem}{number}.png")


def test_batch_mirrors_the_archive_and_outlives_a_bad_file_and_a_crash(command, loader):
    for name in ("2024/hip/left.mp4", "2024/hip/right.mp4", "2024/knee/cam.mp4", "z/cam.mp4"):
        film(Path("archive", name), 2)
    film(Path("archive/broken/cam.mp4")).write_bytes(b"no video")
    film(Path("archive/crash/cam.mp4"), size=DEADLY)

    code, said, _ = command("batch", "archive", "-o", OUT, "--jobs", 1)

    assert code == 1
    assert list(contents(OUT)) == [
        "2024/hip/left.mp4", "2024/hip/report.json", "2024/hip/right.mp4",
        "2024/knee/cam.mp4", "2024/knee/report.json", "z/cam.mp4", "z/report.json",
    ]  # fmt: skip
    assert not any(map(clear_frames, OUT.rglob("*.mp4")))
    assert clear_frames("archive/z/cam.mp4")
    table = {row["case"]: row for row in rows(WORK / "summary.csv")}
    assert (table["2024/hip"]["cameras"], table["2024/hip"]["length"]) == ("2", "0:00:02")
    assert "cam.mp4" in table["broken"]["reason"]
    assert "died" in table["crash"]["reason"]
    assert "3 done, 2 failed" in said
    assert all(f"\n{case} " in said for case in table)
    assert len(loader.who("loaded")) == 2  # once, and once more after the crash
    assert WORK.stat().st_mode & 0o777 == 0o700
    listed = [one.name for one in server.open_recordings(WORK)]
    assert listed == ["2024/hip", "2024/knee", "broken", "crash", "z"]


def test_second_run_does_only_what_is_new_changed_or_damaged(two, batch, loader):
    assert batch() == (0, {"a": "done", "b": "done"})
    assert batch() == (0, {"a": "skipped", "b": "skipped"})
    assert len(loader.who("loaded")) == 1

    film(Path("archive/a/cam.mp4"), 1)
    film(Path("archive/c/cam.mp4"))
    assert batch() == (0, {"a": "done", "b": "skipped", "c": "done"})
    assert len(read_video(OUT / "a/cam.mp4")[1]) == 5

    whole = contents(OUT)
    (OUT / "b/cam.mp4").unlink()
    (OUT / "c/cam.mp4").write_bytes(b"someone else's")
    assert batch() == (1, {"a": "skipped", "b": "done", "c": "failed"})
    assert contents(OUT) == whole | {"c/cam.mp4": b"someone else's"}
    assert len(loader.who("loaded")) == 2

    shutil.rmtree("archive/c")
    assert batch("--region", "body") == (0, {"a": "done", "b": "done"})
    assert report("a")["look"]["region"] == "body"
    assert f"not of this batch: {OUT.resolve() / 'c'}" in batch.told


def test_copied_archive_is_skipped_and_can_be_reviewed_where_it_now_is(two, batch, command):
    batch()
    shutil.copytree("archive", "copy", copy_function=shutil.copy)
    shutil.rmtree("archive")
    assert batch(source="copy") == (0, {"a": "skipped", "b": "skipped"})
    assert command("verify", WORK)[0] == 0

    film(Path("other/a/cam.mp4"), 1)
    assert batch(source="other") == (1, {"a": "failed"})
    assert "a was made from" in batch.said


def test_corrections_are_painted_with_no_model_and_in_the_reviewers_look(
    two, batch, command, loader
):
    batch()
    command("render", WORK / "a", "-o", OUT / "a", "--region", "body")
    assert batch() == (0, {"a": "skipped", "b": "skipped"})
    Reviewer(WORK / "a").do("zone", box=[0, 150, 50, 180])
    assert batch() == (0, {"a": "done", "b": "skipped"})
    assert (report("a")["edits"], report("a")["look"]["region"]) == ({"zone": 1}, "body")
    assert len(loader.who("loaded")) == 1


def test_run_that_is_killed_after_painting_does_not_pass_for_the_one_before(
    two, batch, monkeypatch
):
    def die(*_):
        raise Killed

    batch("--region", "body")
    with monkeypatch.context() as patched, pytest.raises(Killed):
        patched.setattr(completion, "record_done", die)
        batch("--region", "eyes")
    assert report("a")["look"]["region"] == "eyes"
    assert batch("--region", "body") == (0, {"a": "done", "b": "skipped"})
    assert report("a")["look"]["region"] == "body"


def test_sign_off_outlasts_every_change_unless_asked(signed, batch, command):
    os.utime("archive/a/cam.mp4", (1, 1))
    assert batch() == (0, {"a": "skipped", "b": "skipped"})
    assert [row["signed off"] for row in rows(WORK / "summary.csv")] == ["yes", "no"]
    assert batch("--style", "blur") == (1, {"a": "failed", "b": "done"})
    assert "--redo-signed" in batch.said
    assert batch()[1]["a"] == "skipped"
    assert command("verify", WORK / "a")[0] == 0

    film(Path("archive/a/cam.mp4"), 1)
    assert batch()[1]["a"] == "failed"
    assert contents(OUT / "a") == signed

    assert batch("--redo-signed") == (0, {"a": "done", "b": "skipped"})
    assert not report("a")["reviewed"]


def test_case_whose_sign_off_an_edit_ended_is_rendered_again(signed, batch):
    Reviewer(WORK / "a").do("zone", box=[0, 150, 50, 180])
    assert batch() == (0, {"a": "done", "b": "skipped"})
    assert [row["signed off"] for row in rows(WORK / "summary.csv")] == ["no", "no"]


def test_release_whose_work_folder_is_lost_is_replaced_only_on_request(signed, batch):
    shutil.rmtree(WORK)
    assert (batch()[1]["a"], report("a")["reviewed"]) == ("skipped", True)
    assert (batch("--redo-signed")[1]["a"], report("a")["reviewed"]) == ("done", False)


def test_cleared_and_shipped_cases_stay_finished(signed, batch, command):
    assert command("clear", WORK, "--unreviewed")[0] == 0
    for case in "ab":
        os.utime(f"archive/{case}/cam.mp4", (1, 1))
    assert batch() == (0, {"a": "skipped", "b": "skipped"})

    shipped = OUT.rename("shipped")
    assert batch() == (0, {"a": "skipped", "b": "done"})
    assert contents(OUT / "b")["cam.mp4"] == contents(shipped / "b")["cam.mp4"]

    (shipped / "a").rename(OUT / "a")
    shutil.rmtree(WORK)
    assert batch()[1]["a"] == "skipped"
    assert contents(OUT / "a") == signed


def test_case_list_lets_no_real_name_out(batch):
    for name in ("Meier top.mp4", "Meier side 1.mp4", "Meier side 2.mp4"):
        film(Path("Meier", name), 1)
    pictures(Path("Okafor/Okafor cam"), "Okafor")
    film(Path("Tanaka.mp4")).write_bytes(b"no video")
    Path("Silva.mp4").symlink_to("Silva.mp4")
    Path("list.csv").write_text(
        "patient,pseudonym,file,camera,start,end,offset\n"
        "Meier,P1,Meier/Meier top.mp4,Meier top,0.4,1.4,0.2\n"
        "Meier,P1,Meier/Meier side 1.mp4,Meier side\n"
        "Meier,P1,Meier/Meier side 2.mp4,Meier side\n"
        "Okafor,P2,Okafor\nTanaka,P3,Tanaka.mp4\nSilva,P4,Silva.mp4\n"
    )
    ended = {"P1": "done", "P2": "done", "P3": "failed", "P4": "failed"}
    assert batch(source="list.csv") == (1, ended)

    released = contents(OUT)
    assert list(released) == [
        "P1/camera-1.mp4", "P1/camera-2.mp4", "P1/report.json",
        "P2/camera-1/000001.png", "P2/camera-1/000002.png", "P2/report.json",
    ]  # fmt: skip
    spans = [(camera["start"], camera["frames"]) for camera in report("P1")["cameras"]]
    assert spans == [(pytest.approx(0.2), 4), (pytest.approx(0.4), 5)]
    shared = b"".join([*released.values(), (WORK / "summary.csv").read_bytes()])
    for name in ("Meier", "Okafor", "Tanaka", "Silva"):
        assert name.encode() not in shared
        assert name.encode() in (WORK / "details.csv").read_bytes()

    Path("list.csv").write_text(Path("list.csv").read_text().replace("1.4", "1.2"))
    assert batch(source="list.csv") == (1, ended | {"P2": "skipped"})


def test_neutral_name_of_a_case_is_never_given_to_another(batch):
    film(Path("archive/Meier/Meier.mp4"))
    batch("--neutral-names")
    film(Path("archive/Abel/Abel.mp4"), 0.8)
    assert batch("--neutral-names") == (0, {"case-0002": "done", "case-0001": "skipped"})
    assert [path.parts[1:] for path in sorted(OUT.rglob("*.mp4"))] == [
        ("case-0001", "camera-1.mp4"), ("case-0002", "camera-1.mp4"),
    ]  # fmt: skip
    assert batch()[0] == 2
    assert "must not mix" in batch.told


def test_names_stay_text_in_a_spreadsheet(batch):
    for name in ("=1+1", "a;@b", "Müller"):
        film(Path("archive", name, "cam.mp4")).write_bytes(b"no video")
    assert list(batch()[1]) == ["'=1+1", "a;'@b", "Müller"]
    assert (WORK / "summary.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_dry_run_shows_groups_faults_hours_and_disk_and_touches_nothing(command):
    for name in ("hip/top.mp4", "hip/side/part1.mp4", "hip/side/part2.mp4", "knee/good.mp4"):
        film(Path("archive", name), 2)
    for name in ("knee/bad1.mp4", "knee/bad2.mp4", "hip/notes.docx"):
        Path("archive", name).write_bytes(b"no video")

    code, said, _ = command("batch", "archive", "-o", OUT, "--dry-run")

    assert code == 1
    assert [path.name for path in Path().iterdir()] == ["archive"]
    for part in (
        "hip: to do", "top.mp4  320x180  0:00:02", "side.mp4  320x180  0:00:04", "(2 files)",
        "knee: would fail", "bad1.mp4", "bad2.mp4", "notes.docx", "0:00:06", "2 cameras",
        "Disk for the output", "Disk for the work",
    ):  # fmt: skip
        assert part in said
    assert "good.mp4" not in said


@pytest.mark.parametrize(
    ("files", "options", "expected"),
    [
        ("one.mp4 a/x.mp4 .Trash/x.mp4 @eaDir/x.mp4", [], "a one"),
        ("a/top/1.mp4 a/top/2.mp4 a/side/1.mp4", [], "a"),
        ("y/a/cam1.mp4 y/a/cam2.mp4 y/b/cam1.mp4", [], "y/a y/b"),
        ("y/m/a/x.mp4 y/m/b/x.mp4", [], "y/m/a y/m/b"),
        ("y/a/x.mp4 y/b/x.mp4", ["--depth", 2], "y/a y/b"),
        ("report.json/x.mp4 a/x.mp4 a.mp4", [], "a report.json-2 a-2"),
    ],
)
def test_recordings_are_found_as_archives_hold_them(command, files, options, expected):
    for path in (Path("archive", name) for name in files.split()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    said = command("batch", "archive", "-o", OUT, "--dry-run", *options)[1]
    assert [line.split(":")[0] for line in said.splitlines() if ", from" in line] == (
        expected.split()
    )


def test_output_inside_the_archive_is_not_taken_for_a_recording(two, batch):
    for name in "ab":
        Path("archive", name).rename(name)
    batch(source=".")
    assert batch(source=".") == (0, {"a": "skipped", "b": "skipped"})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("archive -o out --work out/work", "must be apart"),
        ("archive/a -o archive", "lies inside"),
        ("archive -o out --work archive/a", "no batch's work tree"),
        ("nowhere -o out", "no such folder"),
        ("archive -o out --zones none.csv", "no such file"),
        ("archive/a/cam.mp4 -o out", "orveil anonymize"),
    ],
)
def test_bad_usage_is_refused_before_anything_is_written(two, command, arguments, cause):
    before = sorted(Path().rglob("*"))
    code, _, error = command("batch", *arguments.split())
    assert (code, cause in error, sorted(Path().rglob("*"))) == (2, True, before)


def test_fault_that_every_case_would_meet_stops_the_batch(two, batch, monkeypatch):
    def no_models(*_, **__):
        raise InputError("There is no such detector.")

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr(loading, "load_models", no_models)
        assert batch() == (2, {"a": "not run", "b": "not run"})
    with monkeypatch.context() as patched:
        patched.setattr(rendering, "paint", full)
        assert batch() == (1, {"a": "failed", "b": "not run"})
    assert ("disk is full" in batch.told, contents(OUT)) == (True, {})
    assert batch() == (0, {"a": "done", "b": "done"})


def listed(tmp_path, text, encoding="utf-8"):
    (tmp_path / "list.csv").write_text(text, encoding, newline="")
    return [
        (case.pseudonym, case.start, case.end, [entry.files for entry in case.entries])
        for case in case_list.read(tmp_path / "list.csv")
    ]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("pseudonym,file,start,end\n007,ä/a.mp4,1.5,90\n007,ä/b.mp4,,\n", "utf-8"),
        ("Cases\r\n\r\nStudy ID;Files;From;To\r\n007;ä\\a.mp4|ä\\b.mp4;1,5;0:01:30", "utf-8-sig"),
        ('End\tStart (s)\tPath\tAlias\n1:30\t1.5\t"ä/a.mp4; ä/b.mp4"\t007 \n\t\t\t\n', "utf-16"),
        (
            "No,Day,Room,Team,Kind,Alias,File,From,Stop\n1,,,,,007,ä/a.mp4|ä/b.mp4,1.5E+00,90",
            "utf-8",
        ),
    ],
)
def test_case_list_reads_the_same_however_it_was_saved(tmp_path, text, encoding):
    files = [[tmp_path / "ä/a.mp4"], [tmp_path / "ä/b.mp4"]]
    assert listed(tmp_path, text, encoding) == [("007", 1.5, 90, files)]


def test_case_is_one_however_its_name_was_pasted(tmp_path):
    text = "pseudonym,file,case\nP1,a.mp4,Zo\u00eb Meier\nP1,b.mp4,Zoe\u0308\u00a0 Meier"
    assert listed(tmp_path, text) == [("P1", None, None, [[tmp_path / f"{n}.mp4"] for n in "ab"])]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (",a.mp4", "line 2: there is no pseudonym"),
        ("../P1,a.mp4", "cannot name a folder"),
        ("NUL,a.mp4", "reserves"),
        ("P1,a.mp4\np1,b.mp4", "line 3: .* only by capitals"),
        ("P1,a.mp4\nP1,a.mp4", "twice"),
        ("P1,a.mp4,Meier\nP1,b.mp4,Okafor", "another case"),
        ("Meier,a.mp4,meier", "the case's own name"),
        ("P1,a.mp4,,9,5", "not after the start"),
        ("P1,a.mp4,,noon", "start is 'noon'"),
        ('P1,a.mp4,,12,"1,800"', "fraction or thousands"),
        ("", "no cases"),
        ("P1,", "there is no file"),
    ],
)
def test_unusable_case_list_names_the_line_and_the_cause(tmp_path, lines, cause):
    with pytest.raises(InputError, match=cause):
        listed(tmp_path, f"pseudonym,file,case,start,end\n{lines}")


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("start (min),end (min)", "1.5,4"),
        ("start,duration", "90,2:30"),
        ("Start [ms],Length (minutes)", "90000,2.5"),
        ("start,end,patient name,patient id", "90,240,Anna Meier,4711"),
    ],
)
def test_case_lists_limits_are_read_under_any_usual_heading(tmp_path, headings, cells):
    [case] = listed(tmp_path, f"pseudonym,file,{headings}\nP1,a.mp4,{cells}")
    assert case[1:3] == (90, 240)


@pytest.mark.parametrize(
    ("headings", "cells", "cause"),
    [
        ("start,end", "0.006944444,0.03125", "how a spreadsheet stores 0:10:00"),
        ("start frame,end frame", "10,20", "looks like a limit"),
        ("end,duration", "10,20", "disagree"),
        ("start (min)", "1:30", "remove the unit"),
        ("start,from", "1,2", "'start' and 'from' both"),
    ],
)
def test_case_lists_limit_that_would_be_dropped_is_refused(tmp_path, headings, cells, cause):
    with pytest.raises(InputError, match=cause):
        listed(tmp_path, f"pseudonym,file,{headings}\nP1,a.mp4,{cells}")
