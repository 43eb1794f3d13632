"""A patient's name in a file name stays out of the output folder."""

import json

import pytest
from fakes import FakeModels, drawn, near, read_video, run, walk, write_video

from orveil import InputError
from orveil.core.corrections import CoverZone
from orveil.io.media import pictures
from orveil.store import edit_log
from orveil.store.work_folder import WorkFolder

FRAMES = walk(0.2)


def videos(folder, *names):
    return [write_video(folder / f"{name}.mp4", FRAMES) for name in names]


def traces(out):
    paths = list(out.rglob("*"))
    in_files = [path for path in paths if path.is_file() and b"Jane Roe" in path.read_bytes()]
    return in_files + [path for path in paths if "Jane Roe" in path.name]


def is_blacked(video, x, y):
    return near(read_video(video)[1][0], (0, 0, 0))[y, x]


def test_no_name_reaches_the_output_even_after_a_run_that_kept_them(tmp_path, out):
    (folder := tmp_path / "Jane Roe, empty room").mkdir()
    for number in (9, 10):
        pictures.write(folder / f"Jane Roe {number}.PNG", drawn())
    sources = [*videos(tmp_path, "Jane Roe"), folder]
    assert "Jane Roe" in " ".join(run(sources, out).notices)

    report = run(sources, out, neutral_names=True)
    assert sorted(report.files) == ["camera-1.mp4", "camera-2/000001.png", "camera-2/000002.png"]
    assert traces(out) == []
    first = json.loads((tmp_path / "out.work/manifest.json").read_text())["cameras"][0]["camera"]
    assert (first["name"], first["source_name"]) == ("camera-1", "Jane Roe")


def test_unrelated_pictures_are_numbered(tmp_path, out):
    paths = [tmp_path / "Jane Roe.JPG", tmp_path / "Jane Roe.png"]
    for path in paths:
        pictures.write(path, drawn())
    report = run(paths, out, stills=True, neutral_names=True)
    assert (sorted(report.files), traces(out)) == (["000001.jpg", "000002.png"], [])


def test_switching_them_on_keeps_results_and_corrections(tmp_path, out):
    sources, models = videos(tmp_path, "Jane Roe"), FakeModels()
    run(sources, out)
    work = WorkFolder(tmp_path / "out.work")
    zone = CoverZone(camera="Jane Roe", box=(0, 140, 40, 180), label="Jane Roe's badge")
    edit_log.add(work.path, work.cameras(), "Zone in Jane Roe", [zone])
    run(sources, out, models, neutral_names=True)
    assert is_blacked(out / "camera-1.mp4", 20, 160)
    assert (models.calls, traces(out)) == ({}, [])


@pytest.mark.parametrize(
    ("names", "second"),
    [(["a", "b"], "b"), (["a", "b"], "camera-2"), (["camera-2", "camera-1"], "camera-1")],
    ids=["own", "neutral", "own name that is another's neutral one"],
)
def test_offsets_zones_and_box_files_find_their_camera(tmp_path, out, names, second):
    zones, boxes = tmp_path / "zones.csv", tmp_path / "boxes"
    zones.write_text(f"camera,x,y,w,h\n{second},0,140,40,40\n")
    boxes.mkdir()
    (boxes / f"{names[0]}.txt").write_text("")
    (boxes / f"{second}.txt").write_text("1,1,145,31,30,110,0.9\n")
    choices = {"offsets": {second: 3}, "zones": zones, "detections": boxes}
    report = run(videos(tmp_path, *names), out, neutral_names=True, **choices)
    assert [(c.offset, c.bodies.detected > 0) for c in report.cameras] == [(0, False), (3, True)]
    assert [is_blacked(out / f"camera-{n}.mp4", 20, 160) for n in (1, 2)] == [False, True]


def test_missing_box_file_is_asked_for_by_the_sources_name(tmp_path, out):
    (tmp_path / "camera-2.txt").write_text("")
    with pytest.raises(InputError, match=r"no b\.txt"):
        run(videos(tmp_path, "camera-2", "b"), out, neutral_names=True, detections=tmp_path)
