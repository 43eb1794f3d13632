"""The commands that take a work folder take a batch's, and zones may be for some cases only."""

import json
from pathlib import Path

import pytest
from batching import film
from fakes import near, read_video
from review.test_exchange import through_cvat
from runners.test_batch import OUT, WORK, batch, loader, report  # noqa: F401

from orveil.store import edit_log

CASES = {"or1/hip": ["top", "side"], "or1/knee": ["top"], "or2/hand": ["top"]}


@pytest.fixture
def run(batch):  # noqa: F811
    for number, (case, cameras) in enumerate(CASES.items()):
        for camera in cameras:
            film(Path("archive", case, f"{camera}.mp4"), 0.6 + 0.2 * number)
    return lambda *options: batch("--depth", 2, "--no-cross-view", *options)


def with_zones(folder=OUT):
    videos = sorted(folder.rglob("*.mp4"))
    covered = [v for v in videos if near(read_video(v)[1][0][165:175, 5:15], (0, 0, 0)).all()]
    return [video.relative_to(folder).with_suffix("").as_posix() for video in covered]


@pytest.mark.parametrize(
    ("case", "camera", "covered"),
    [
        ("", "side", ["or1/hip/side"]),
        ("or1", "top", ["or1/hip/top", "or1/knee/top"]),
        ("*/h*", "", ["or1/hip/side", "or1/hip/top", "or2/hand/top"]),
    ],
)
def test_zones_for_a_camera_a_room_or_some_cases(run, case, camera, covered):
    Path("z.csv").write_text(f"case,camera,x,y,w,h\n{case},{camera},0,160,20,20")
    assert run("--zones", "z.csv") == (0, dict.fromkeys(CASES, "done"))
    assert with_zones() == covered


@pytest.mark.parametrize(("row", "cause"), [(",sid", "no camera 'sid'"), ("or3,", "no case 'or3'")])
def test_zone_that_no_case_would_use_is_refused_before_any_work(run, command, row, cause):
    Path("z.csv").write_text(f"case,camera,x,y,w,h\n{row},0,160,20,20")
    code, _, told = command("batch", "archive", "-o", OUT, "--depth", 2, "--zones", "z.csv")
    assert (code, cause in told, list(OUT.rglob("*.mp4"))) == (2, True, [])


def test_render_export_and_report(run, command):
    run()
    Path("z.csv").write_text("case,x,y,w,h\nor2,0,160,20,20")
    assert command("render", WORK, "-o", OUT, "--zones", "z.csv", "--region", "body")[0] == 0
    assert with_zones() == ["or2/hand/top"]
    assert {report(case)["look"]["region"] for case in CASES} == {"body"}
    assert command("export", WORK, "-o", "boxes")[0] == 0
    assert set(Path("boxes").rglob("*.txt")) == {
        Path("boxes", case, f"{camera}.txt") for case, own in CASES.items() for camera in own
    }
    assert command("report", WORK)[0] == 0
    assert all((WORK / case / "report.html").exists() for case in CASES)
    assert command("report", WORK, "-o", "one.html")[0] == 0
    assert all(f"<td>{case}</td>" in Path("one.html").read_text() for case in CASES)


def test_one_case_that_fails_does_not_stop_the_others(run, command):
    run()
    Path("archive/or1/knee/top.mp4").unlink()
    code, _, told = command("render", WORK, "-o", "again")
    assert (code, "the source is gone" in told) == (1, True)
    assert Path("again/or2/hand/top.mp4").exists()


def test_evaluate_pools_the_cases_that_have_labels(run, command):
    run()
    command("export", WORK, "-o", "truth")
    Path("truth/or1/hip").rename("elsewhere")
    with Path("truth/or2/hand/top.txt").open("a") as file:
        file.write("1,99,0,0,20,20,1,-1,-1,-1\n")
    code, said, told = command("evaluate", WORK, "truth", "--json")
    assert (code, "or1/hip" in told) == (0, True)
    body = json.loads(said)["body"]
    assert (body["labelled"], body["recall"]) == (10, pytest.approx(0.9))


def test_import_finds_the_case_of_a_file(run, command):
    def widened(root):
        for box in root.iterfind("track[@label='cover']/box"):
            box.set("xtl", "0")

    run()
    command("export", WORK, "--format", "cvat", "-o", "cvat")
    saved = through_cvat(Path("cvat/or1/knee/top.xml"), widened)
    assert command("import", WORK, saved)[0] == 0
    assert [case for case in CASES if edit_log.read(WORK / case).active] == ["or1/knee"]
