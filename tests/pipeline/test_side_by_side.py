"""Cameras are decoded and painted at the same time, and one's failure stops the others."""

import shutil
from itertools import count
from threading import Barrier
from time import sleep

import pytest
from fakes import clear_frames, run, walk, write_video

from orveil.core.parallel import side_by_side
from orveil.core.progress import Progress
from orveil.io.media import decoding


def test_every_pass_over_the_video_reads_both_cameras_at_once(tmp_path, out, monkeypatch):
    sources = [write_video(tmp_path / f"{n}.mp4", walk(0.4 + n / 10)) for n in range(2)]
    both, read, passes = Barrier(2, timeout=20), decoding.read_frames_exact, []

    def meeting(path, *rest):
        passes.append(path)
        both.wait()
        yield from read(path, *rest)

    monkeypatch.setattr(decoding, "read_frames_exact", meeting)
    run(sources, out)
    assert sorted(passes) == sorted(sources * 3)
    assert clear_frames(out / "0.mp4") == clear_frames(out / "1.mp4") == []


def test_copies_of_one_video_share_their_results(clip, out):
    copies = [shutil.copy(clip, clip.with_stem(f"copy{n}")) for n in range(3)]
    report = run(copies, out)
    assert [clear_frames(out / camera.output) for camera in report.cameras] == [[]] * 3


def test_first_error_ends_the_work_that_would_go_on():
    started = Barrier(2, timeout=20)

    def work(fails, progress):
        started.wait()
        if fails:
            raise KeyError
        for _ in count():
            progress.advance()

    with pytest.raises(KeyError):
        side_by_side(work, [False, True], Progress())


@pytest.mark.parametrize("failing_pass", [1, 2, 3])
def test_camera_stops_within_its_chunk_when_another_fails(tmp_path, out, monkeypatch, failing_pass):
    sources = [write_video(tmp_path / f"{n}.mp4", walk(4 - n)) for n in range(2)]
    both, read, passes, late = Barrier(2, timeout=20), decoding.read_frames_exact, [], []

    def failing(path, *rest):
        passes.append(path)
        is_due = passes.count(path) == failing_pass
        both.wait()
        if is_due and path == sources[1]:
            raise KeyError
        for frame in read(path, *rest):
            if is_due:
                late.append(sleep(0.05))
            yield frame

    monkeypatch.setattr(decoding, "read_frames_exact", failing)
    with pytest.raises(KeyError):
        run(sources, out)
    assert len(late) < len(walk(4)) / 2
