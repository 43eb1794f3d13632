"""Edits, from the page's request to the released pixels."""

import json
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from fakes import (
    GOWN,
    SKIN,
    FakeModels,
    clear_frames,
    drawn,
    near,
    read_video,
    run,
    walk,
    write_video,
)
from hypothesis import given
from hypothesis import strategies as st
from reviewing import Reviewer, blind_from

from orveil import InputError
from orveil.core import boxes, corrections
from orveil.core.records import Doubt, DoubtKind
from orveil.core.timing import Spans
from orveil.io.media import pictures
from orveil.redaction import doubt_closing
from orveil.store import edit_log

FPS, MAGENTA = 10, (255, 0, 255)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    lone = write_video(folder / "cam.mp4", walk(7, FPS), FPS)
    run([lone], folder / "missed", blind_from(2, 5.5), color="#ff00ff")
    pair = [drawn((60 + 2 * n, 40), (250 - n, 50)) for n in range(30)]
    cameras = [write_video(folder / f"{name}.mp4", pair, FPS) for name in ("a", "b")]
    run(cameras, folder / "pair", color="#ff00ff", cross_view=False, offsets={"b": 1})
    return folder


@pytest.fixture
def folder(made, tmp_path):
    return shutil.copytree(made, tmp_path / "copy")


def head_at(time):
    return boxes.from_centres(
        np.array((160 + 110 * np.sin(time * 0.8), 40 + 5 * np.sin(time * 5))), 22
    )


def skin_in(path, part):
    return [n for n, rgb in enumerate(read_video(path)[1]) if near(rgb[:, part], SKIN).sum() > 2]


LEFT, RIGHT = np.s_[:160], np.s_[160:]


def test_box_drawn_in_one_frame_hides_a_missed_head_before_and_after(folder):
    assert {28, 50} <= set(clear_frames(folder / "missed/cam.mp4"))
    reviewer = Reviewer(folder / "missed.work")
    reviewer.do("draw", time=4, box=head_at(4).tolist())
    assert reviewer.get()["status"]["render"] == "stale"
    assert reviewer.job("render")["render"] == "current"
    assert clear_frames(folder / "missed/cam.mp4") == []
    assert max(near(rgb, MAGENTA).mean() for rgb in read_video(folder / "missed/cam.mp4")[1]) < 0.06
    assert json.loads((folder / "missed/report.json").read_text())["edits"] == {"drawn": 1}


def test_edits_outlive_a_new_analysis_under_another_name_and_span(folder):
    Reviewer(folder / "missed.work").do("draw", time=4, box=head_at(4).tolist())
    renamed = (folder / "cam.mp4").rename(folder / "door.mp4")
    run([renamed], folder / "missed", FakeModels(0, 0, 0, bodies="new", heads="new"), start=1.05)
    assert clear_frames(folder / "missed/door.mp4") == []


def test_on_changed_footage_only_edits_that_hide_more_are_applied(folder):
    reviewer = Reviewer(folder / "missed.work")
    reviewer.do("zone", box=[0, 150, 50, 180])
    reviewer.do("delete", time=1, cover=reviewer.covers(1)[0]["box"])
    write_video(folder / "cam.mp4", walk(2, FPS), FPS)
    report = run([folder / "cam.mp4"], folder / "missed", color="#ff00ff")
    assert clear_frames(folder / "missed/cam.mp4") == []
    assert near(read_video(folder / "missed/cam.mp4")[1][5], MAGENTA)[152:, :48].all()
    assert any("other or changed footage: 1" in notice for notice in report.notices)


def test_delete_takes_one_cover_over_its_span_and_undo_brings_it_back(folder):
    reviewer = Reviewer(folder / "pair.work")
    left = min(cover["box"] for cover in reviewer.covers(1.5))
    reviewer.do("delete", time=1.5, cover=left, start=1, end=2)
    reviewer.job("render")
    assert skin_in(folder / "pair/a.mp4", LEFT) == list(range(10, 21))
    assert skin_in(folder / "pair/a.mp4", RIGHT) == clear_frames(folder / "pair/b.mp4") == []
    reviewer.post("/undo")
    assert len(reviewer.covers(1.5)) == 2
    with pytest.raises(PermissionError, match="nothing to undo"):
        reviewer.post("/undo")


def test_moved_cover_keeps_following_its_head(folder):
    reviewer = Reviewer(folder / "pair.work")
    before = [min(cover["box"] for cover in reviewer.covers(time)) for time in (0.5, 2.5)]
    reviewer.do("adjust", time=0.5, cover=before[0], box=np.add(before[0], (0, 20, 0, 20)).tolist())
    [moved] = [cover for cover in reviewer.covers(2.5) if cover["box"][0] < 160]
    assert moved["source"] == "drawn"
    assert moved["box"] == pytest.approx(np.add(before[1], (0, 20, 0, 20)), abs=1)


@pytest.mark.parametrize("region", ["head", "body"])
def test_consenting_person_is_clear_only_in_the_watched_span_of_one_camera(folder, region):
    run([folder / "a.mp4", folder / "b.mp4"], folder / "pair", region=region, cross_view=False)
    reviewer = Reviewer(folder / "pair.work")
    wish = {"time": 1.5, "point": [90, 40], "start": 1, "end": 2}
    with pytest.raises(PermissionError, match="Watch the whole span"):
        reviewer.do("clear", **wish)
    reviewer.get("/cameras/0/pictures", second=1)
    reviewer.do("clear", **wish)
    reviewer.job("render")
    assert skin_in(folder / "pair/a.mp4", LEFT) == list(range(10, 21))
    assert skin_in(folder / "pair/a.mp4", RIGHT) == clear_frames(folder / "pair/b.mp4") == []
    assert "left someone clear" in (folder / "pair/report.json").read_text()
    assert reviewer.job("verify")["verify"] == "passed"
    assert DoubtKind.FOUND_IN_OUTPUT not in {doubt["kind"] for doubt in reviewer.get()["doubts"]}


def test_whole_body_is_covered_in_every_camera_that_knows_the_person(tmp_path):
    copy = shutil.copytree(Path(__file__).parents[1] / "stored/version-1-joined", tmp_path / "copy")
    reviewer = Reviewer(copy / "work")
    x1, y1, x2, y2 = reviewer.covers(10)[0]["box"]
    edit = reviewer.do("body", time=10, point=[(x1 + x2) / 2, y2], start=9, end=11)
    assert [(span["camera"], span["start"], span["end"]) for span in edit.spans] == [
        pytest.approx((camera, 9, 11), abs=0.3) for camera in (0, 1)
    ]
    for camera in (0, 1):
        [body] = [c["box"] for c in reviewer.covers(10, camera) if c["source"] == "drawn"]
        x1, y1, x2, y2 = np.clip(body, 0, None).astype(int)
        assert near(read_video(copy / f"cam{camera}.mp4")[1][50], GOWN)[y1:y2, x1:x2].mean() > 0.25


def test_body_cover_that_loses_its_person_says_so_and_raises_a_doubt(folder):
    reviewer = Reviewer(folder / "missed.work")
    reviewer.do("body", time=0, point=[160, 90])
    [doubt] = [d for d in reviewer.get()["doubts"] if d["kind"] == DoubtKind.BODY_COVER_ENDS]
    assert doubt["time"] == pytest.approx(2.3, abs=0.3)
    assert (
        "Not found in b"
        in Reviewer(folder / "pair.work").do("body", time=0, point=[60, 90]).summary
    )


def test_zones_and_blackouts_are_opaque_whatever_the_style(folder, command):
    reviewer = Reviewer(folder / "pair.work")
    reviewer.do("zone", box=[-5, 100, 100, 140], label="monitor")
    reviewer.do("blackout", start=1.5, end=1.7, everywhere=True)
    assert command("render", folder / "pair.work", "-o", folder / "pair", "--style", "blur")[0] == 0
    a, b = ([near(rgb, MAGENTA) for rgb in read_video(folder / f"pair/{n}.mp4")[1]] for n in "ab")
    assert all(fill[101:139, :99].all() for fill in a)
    assert [n for n, fill in enumerate(a) if fill.all()] == [15, 16, 17]
    assert [n for n, fill in enumerate(b) if fill.any()] == [5, 6, 7]  # it starts a second later


def test_cut_leaves_all_cameras_without_the_span_and_without_a_gap(folder):
    reviewer = Reviewer(folder / "pair.work")
    with pytest.raises(PermissionError, match="b: the cuts leave no frame"):
        reviewer.do("cut", start=0.5, end=9)
    reviewer.do("cut", start=1.5, end=2.4)
    reviewer.job("render")
    for name, first_cut in (("a", 15), ("b", 5)):
        times, frames = read_video(folder / f"pair/{name}.mp4")
        assert times == pytest.approx(np.arange(20) / FPS)
        left_edges = [near(rgb, GOWN)[120].argmax() for rgb in frames]
        kept = [*range(first_cut), *range(first_cut + 10, 30)]
        assert left_edges == pytest.approx([45 + 2 * n for n in kept], abs=1)
    assert reviewer.job("verify")["verify"] == "passed"


def test_cut_takes_its_sound_along(tmp_path, command):
    def with_tone(container, _):
        sound, times = container.add_stream("aac", 48_000, layout="mono"), np.arange(144_000) / 48e3
        loud = np.select([(times > 1.05) & (times < 1.95), times > 2.5], [0.9, 0.3])
        wave = (loud * np.sin(times * 3000)).astype(np.float32)
        block = av.AudioFrame.from_ndarray(wave[None], "fltp", "mono")
        block.rate, block.pts = 48_000, 0
        container.mux([*sound.encode(block), *sound.encode(None)])

    run([write_video(tmp_path / "cam.mp4", walk(3, FPS), FPS, prepare=with_tone)], tmp_path / "out")
    Reviewer(tmp_path / "out.work").do("cut", start=1, end=1.9)
    assert command("render", "out.work", "-o", "out", "--keep-audio")[0] == 0
    with av.open(tmp_path / "out/cam.mp4") as container:
        peaks = {
            block.time: np.abs(block.to_ndarray()).max() for block in container.decode(audio=0)
        }
    assert max(peaks.values()) < 0.45
    assert min(time for time, peak in peaks.items() if peak > 0.1) == pytest.approx(1.5, abs=0.05)


def test_cut_and_drawn_box_in_a_folder_of_pictures(tmp_path):
    (tmp_path / "cam").mkdir()
    for number in range(4):
        pictures.write(tmp_path / f"cam/{number}.png", drawn((100 + 5 * number, 40)))
    run([tmp_path / "cam"], tmp_path / "out", FakeModels(0, 0, 0))
    reviewer = Reviewer(tmp_path / "out.work")
    reviewer.do("cut", start=0.2, end=0.2)
    reviewer.do("draw", time=0.4, box=[99, 29, 121, 51])
    reviewer.job("render")
    files = sorted((tmp_path / "out/cam").iterdir())
    assert [file.name for file in files] == ["0.png", "2.png", "3.png"]
    assert not any(near(pictures.read(file), SKIN).any() for file in files)
    assert reviewer.job("verify")["verify"] == "passed"


def test_zones_from_a_file_stay_until_another_file_replaces_them(clip, out, tmp_path, command):
    def corners():
        fill = near(read_video(out / "cam.mp4")[1][3], MAGENTA)
        return fill[170, 10], fill[170, 310]

    (tmp_path / "zones.csv").write_text("camera,x,y,w,h\ncam,0,160,40,20\n")
    run([clip], out, color="#ff00ff", zones=tmp_path / "zones.csv")
    run([clip], out, color="#ff00ff")
    assert corners() == (True, False)
    (tmp_path / "zones.csv").write_text("camera,x,y,w,h\n*,280,160,40,20\n")
    for _ in range(2):
        assert command("render", "out.work", "-o", out, "--zones", "zones.csv")[0] == 0
    assert corners() == (False, True)
    assert len(edit_log.read(tmp_path / "out.work").edits) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [("{", "damaged"), ('{"format": "orveil-corrections", "version": 99}', "newer orveil")],
)
def test_unreadable_corrections_stop_a_render_and_are_left_alone(folder, content, message):
    (folder / "missed.work/corrections.json").write_text(content)
    with pytest.raises(InputError, match=f"corrections.json: .*{message}"):
        run([folder / "cam.mp4"], folder / "missed")
    assert (folder / "missed.work/corrections.json").read_text() == content


def doubt(start=10, end=11, box=(10, 10, 30, 30), kind=DoubtKind.HEAD_ALONE):
    return Doubt(kind=kind, start=start, end=end, time=start, box=box, weight=0.5)


def test_accepting_closes_that_doubt_and_dismissing_all_at_its_place():
    doubts = [
        doubt(),
        doubt(10.1, 11.1, (11, 10, 31, 30)),  # as a new analysis may give it
        doubt(10, 13),
        doubt(50, 51),
        doubt(box=(100, 10, 120, 30)),
        doubt(kind=DoubtKind.MOTION),
    ]
    about = {"camera": "a", **doubts[0].model_dump()}
    assert doubt_closing.are_closed(doubts, [corrections.AcceptedDoubt(**about)]) == [
        1,
        1,
        0,
        0,
        0,
        0,
    ]
    assert doubt_closing.are_closed(doubts, [corrections.DismissedDoubt(**about)]) == [
        1,
        1,
        1,
        1,
        0,
        0,
    ]
    assert doubt_closing.are_closed(doubts, [corrections.Cut(camera="a", start=9, end=12)]) == [
        1,
        1,
        0,
        0,
        1,
        1,
    ]
    assert doubt_closing.are_closed(
        doubts, [corrections.CoverZone(camera="a", box=(0, 0, 30, 50))]
    ) == [
        1,
        0,
        1,
        1,
        0,
        1,
    ]


def test_cover_that_ends_on_another_is_not_followed_onto_it():
    false, true = np.array([10.0, 10, 30, 30]), np.array([12.0, 10, 32, 30])
    steps = [(0, np.array([false, true])), (1, np.array([true, false])), (2, np.array([true]))]
    assert [time for time, _ in corrections.follow_by_iou(steps, false, 1, 0.5)] == [0, 1]


@given(st.lists(st.tuples(st.integers(0, 500), st.integers(0, 500)), min_size=1, max_size=40))
def test_thinned_path_stays_close_to_every_step(places):
    times, box = np.arange(len(places)) / 25, boxes.from_centres(np.array(places, float), 50)
    path = corrections.simplify_path(zip(times, box, strict=True))
    assert (
        np.abs(
            corrections.PathCorrection(camera="a", start=0, end=0, path=path).at(times) - box
        ).max()
        <= 1.1
    )


@given(st.lists(st.tuples(st.integers(-5, 30), st.integers(0, 9))), st.integers(-10, 80))
def test_cuts_hold_just_the_times_in_any_of_their_spans(spans, halves):
    spans, time = [(start, start + length) for start, length in spans], halves / 2
    assert Spans.of(spans).contains(time) == any(start <= time <= end for start, end in spans)
