"""One camera saved as consecutive files."""

import shutil

import av
import numpy as np
import pytest
from fakes import FakeModels, Killed, clear_frames, drawn, near, read_video, run, write_video
from recorded import FPS, assert_seeks_and_verifies, beeping, beeps_in, cut_to, tagged

import orveil
from orveil import InputError
from orveil.core.settings import RenderSettings, TimingSettings
from orveil.core.timing import Spans
from orveil.io.media import inputs
from orveil.io.media.footage import open_footage
from orveil.runners import loading

BLACK = (0, 0, 0)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "cam").mkdir()
    return tmp_path / "cam"


def blank(path, seconds=4, stamp=0, made=None, size=(32, 32)):
    count, first = round(seconds * FPS), stamp * FPS
    prepare = tagged(creation_time=f"2024-01-31T{made}Z") if made else tagged()
    frames = [drawn(size=size)] * count
    return write_video(path, frames, FPS, pts=range(first, first + count), prepare=prepare)


def walking(folder, lost):
    """Three files of 2 s, with a beep 1 s into each, and someone who is elsewhere in each."""
    folder.mkdir(exist_ok=True)
    for number, (name, x) in enumerate({"9.mkv": 40, "10.mkv": 260, "11.mkv": 150}.items()):
        first = 0 if lost is None else number * (2 + lost) * FPS
        frames = [drawn((x + 2 * step, 40)) for step in range(2 * FPS)]
        prepare = beeping(first / FPS, 2)
        write_video(folder / name, frames, FPS, pts=range(first, first + 10), prepare=prepare)
    return folder


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    """Its files begin at 0, 5 and 10 s."""
    root = tmp_path_factory.mktemp("joined")
    run([walking(root / "cam", lost=3)], root / "out", keep_audio=True)
    return root


def test_frames_and_sound_keep_their_times_across_the_lost_seconds(joined):
    wanted = np.add.outer([0, 5, 10], np.arange(10) / FPS).ravel()
    np.testing.assert_allclose(read_video(joined / "out/cam.mp4")[0], wanted, atol=1e-3)
    np.testing.assert_allclose(beeps_in(joined / "out/cam.mp4"), [1, 6, 11], atol=0.03)
    report = (joined / "out/report.json").read_text()
    assert "joined from 3 files. By their clocks, 6.0 s were lost" in report
    assert "missing" not in report
    assert ".mkv" not in report


def test_covers_are_found_afresh_after_a_gap_and_not_carried_over_it(joined):
    frames = read_video(joined / "out/cam.mp4")[1]
    assert clear_frames(joined / "out/cam.mp4") == []
    assert not near(frames[9], BLACK)[:, 100:].any()
    assert not near(frames[10], BLACK)[:, :220].any()


def test_joined_camera_is_reviewed_verified_and_painted_again_after_a_move(
    joined, tmp_path, command
):
    shutil.copytree(joined, tmp_path / "old")
    run([tmp_path / "old/cam"], tmp_path / "old/out")
    moved = (tmp_path / "old").rename(tmp_path / "new")
    assert command("render", moved / "out.work", "-o", moved / "out", "--keep-audio")[0] == 0
    assert (moved / "out/cam.mp4").read_bytes() == (joined / "out/cam.mp4").read_bytes()
    assert_seeks_and_verifies(moved / "out.work")

    shutil.copy(moved / "cam/9.mkv", moved / "cam/11.mkv")
    code, _, error = command("render", moved / "out.work", "-o", moved / "out")
    assert (code, "changed since" in error) == (2, True)


def test_killed_run_resumes_in_a_later_file(joined, out):
    whole, second = FakeModels(), FakeModels()
    run([joined / "cam"], out.with_name("whole"), whole)
    first = FakeModels(dies_after=whole.calls.total() - 2)
    with pytest.raises(Killed):
        run([joined / "cam"], out, first)
    run([joined / "cam"], out, second, keep_audio=True)
    assert second.calls.total() < whole.calls.total() / 2
    assert (out / "cam.mp4").read_bytes() == (joined / "out/cam.mp4").read_bytes()


def test_head_with_no_body_is_covered_on_both_sides_of_a_loss_that_no_clock_shows(folder, out):
    report = run([walking(folder, lost=None)], out, FakeModels(body=0))
    np.testing.assert_allclose(np.diff(read_video(out / "cam.mp4")[0]), 1 / FPS, atol=1e-3)
    assert clear_frames(out / "cam.mp4") == []
    assert "At 2 of 2 joins the files do not tell" in report.notices[0]


@pytest.mark.parametrize(
    ("start", "end", "times", "beeps"),
    [(6.4, 10.4, [0, 0.2, 0.4, 3.6, 3.8], []), (3, 8, np.arange(10) / FPS, [1])],
    ids=["across a gap", "from gap to gap"],
)
def test_python_call_takes_a_span_of_listed_files(
    joined, out, monkeypatch, start, end, times, beeps
):
    monkeypatch.setattr(loading, "load_models", lambda *_, **__: FakeModels())
    files = [str(joined / f"cam/{number}.mkv") for number in (9, 10, 11)]
    result = orveil.anonymize([files], out, start=start, end=end, keep_audio=True)
    np.testing.assert_allclose(read_video(result.cameras["9"])[0], times, atol=1e-3)
    np.testing.assert_allclose(beeps_in(result.cameras["9"]), beeps, atol=0.03)
    assert clear_frames(result.cameras["9"]) == []
    assert not any("cut short" in notice for notice in result.notices)


@pytest.mark.parametrize("pasted", [False, True], ids=["in a folder", "pasted into one file"])
def test_head_that_has_moved_a_little_at_a_seam_is_covered_up_to_it(folder, out, pasted):
    """Too little changes there to make a keyframe."""
    for name in ("1.ts", "2.ts"):
        write_video(folder / name, [drawn((100 + 3 * step, 40)) for step in range(9)])
    source = folder.with_suffix(".ts")
    source.write_bytes(b"".join(path.read_bytes() for path in sorted(folder.iterdir())))
    run([source if pasted else folder], out)
    assert (len(read_video(out / "cam.mp4")[0]), clear_frames(out / "cam.mp4")) == (18, [])


def test_file_cut_short_before_the_last_is_told_of_and_moves_no_other(folder, out):
    for name in ("1.mkv", "2.mkv"):
        write_video(folder / name, [drawn((160, 40))] * 10, FPS, "mjpeg", "yuvj420p")
    cut_to(folder / "1.mkv", 0.55)
    notices = " ".join(run([folder], out).notices)
    assert "File 1 of 2: The file is cut short: it states 2.0 s but ends at 0.8 s" in notices
    assert read_video(out / "cam.mp4")[0][-10] == pytest.approx(2)


def test_no_frame_is_reordered_across_a_pause_of_hours(folder, tmp_path):
    blank(folder / "1.mp4", made="09:00:00")
    blank(folder / "2.mp4", made="14:00:00")
    [camera] = inputs.load_cameras([folder], TimingSettings())
    open_footage(camera).write(tmp_path, lambda _: None, RenderSettings(), False, Spans())
    with av.open(tmp_path / "cam.mp4") as container:
        waits = [(p.pts - p.dts) * p.time_base for p in container.demux() if p.size]
    assert 0 < max(waits) <= 1
    wanted = np.add.outer([0, 5 * 3600], np.arange(20) / FPS).ravel()
    np.testing.assert_allclose(read_video(tmp_path / "cam.mp4")[0], wanted, atol=1e-3)


_CLOCKS = {
    "timestamps": ({"1.ts": {"stamp": 50}, "2.ts": {"stamp": 57}}, [3]),
    "tags": ({"1.mp4": {"made": "09:00:00"}, "2.mp4": {"made": "09:00:09"}}, [5]),
    "tags at closing": (
        {"1.mov": {"seconds": 9, "made": "09:00:09"}, "2.mov": {"made": "09:00:15"}},
        [2],
    ),
    "names": ({"ch1_20240131235958.avi": {}, "ch1_20240201000005.avi": {}}, [3]),
    "names before an export's tags": (
        {
            "2024-01-31 09-00-00.mkv": {"made": "17:00:00"},
            "2024-01-31 09-00-06.mkv": {"made": "17:00:01"},
        },
        [2],
    ),
    "fractions add up": (
        {f"{n}.mp4": {"seconds": 3.6, "made": f"09:00:{4 * n:02}"} for n in range(4)},
        [0, 0, 1.2],
    ),
    "one date in all": (
        {"GH010007.MP4": {"made": "09:00:00"}, "GH020007.MP4": {"seconds": 1, "made": "09:00:00"}},
        [None],
    ),
    "a moment repeated": ({"1.mp4": {"made": "09:00:00"}, "2.mp4": {"made": "09:00:03"}}, [None]),
    "no clock": ({"1.h264": {}, "2.h264": {}}, [None]),
}


@pytest.mark.parametrize(("files", "lost"), _CLOCKS.values(), ids=_CLOCKS)
def test_lost_time_is_read_from_whatever_clock_the_files_have(folder, files, lost, caplog):
    for name, how in files.items():
        blank(folder / name, **how)
    (folder / "Thumbs.db").write_text("x")
    [camera] = inputs.load_cameras([folder], TimingSettings())
    assert [part.lost for part in camera.continued_in] == pytest.approx(lost)
    assert "Thumbs.db" in caplog.text


_NOT_ONE = {
    "names differ": {"north.mp4": {}, "south.mp4": {}},
    "names number cameras": {"cam01.mp4": {}, "cam02.mp4": {}},
    "sizes are 32x32 and 64x32": {"1.mp4": {}, "2.mp4": {"size": (64, 32)}},
    "times overlap": {"1.mp4": {"made": "09:00:00"}, "2.mp4": {"made": "09:00:01"}},
    "recorded times overlap": {"1.mp4": {"made": "09:00:00"}, "2.mp4": {"made": "09:00:00"}},
    "made 8 hours after": {"1.mp4": {"made": "09:00:00"}, "2.mp4": {"made": "17:00:00"}},
}


@pytest.mark.parametrize("said", _NOT_ONE)
def test_folder_that_is_not_one_cameras_is_refused_with_the_cause(folder, command, said):
    for name, how in _NOT_ONE[said].items():
        blank(folder / name, **how)
    code, _, error = command("anonymize", folder, "-o", "out")
    assert (code, error.count("\n"), said in error) == (2, 1, True)


def test_later_file_inside_the_output_is_refused(folder, tmp_path):
    with pytest.raises(InputError, match=r"2\.mp4: this source is inside the output"):
        run([[blank(tmp_path / "1.mp4"), blank(folder / "2.mp4")]], folder)
