"""A process that dies between any two steps on the disk, with no chance to tidy up."""

import errno
import itertools
import multiprocessing
import os
import random
import shutil
import sys

import numpy as np
import pytest
from fakes import clear_frames, read_video, run, walk, write_video
from store.test_work_folder import stored

FPS, DIED = 5, 77
_CHANGES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir"}


def _attempt(sources, out, step, fault, steps):
    """Counts each change below the output's parent, and meets the fault at one of them."""
    count = itertools.count()

    def watch(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in _CHANGES) and str(arguments[0]).startswith(str(out.parent)):
            steps.value = next(count)
            if fault == "kill" and steps.value == step:
                os._exit(DIED)
            if fault == "full disk" and steps.value >= step and event in ("open", "os.mkdir"):
                raise OSError(errno.ENOSPC, "No space left on device")

    sys.addaudithook(watch)
    try:
        run(sources, out, cross_view=False)
    except OSError as error:
        os._exit(DIED if error.errno == errno.ENOSPC else 1)


def attempt(sources, out, step=None, fault=None):
    """The exit code, and how many steps it took."""
    forks = "forkserver" in multiprocessing.get_all_start_methods()
    context = multiprocessing.get_context("forkserver" if forks else "spawn")
    if forks:
        context.set_forkserver_preload(
            ["pytest", "orveil.runners.offline", "orveil.io.media.inputs", "orveil.models.general"]
        )
    steps = context.RawValue("i")
    process = context.Process(target=_attempt, args=(sources, out, step, fault, steps))
    process.start()
    process.join()
    return process.exitcode, steps.value + 1


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    frames = [rgb[:96, 128:] for rgb in walk(5.4, FPS)]
    sources = [
        write_video(folder / "a.mp4", frames, FPS),
        write_video(folder / "b.mp4", frames[:3], FPS),
    ]
    code, steps = attempt(sources, folder / "out")
    assert (code, clear_frames(folder / "out/a.mp4")) == (0, [])
    return sources, folder, steps


def assert_whole_or_absent(out, wanted):
    names = {path.relative_to(out) for path in out.rglob("*") if path.is_file()}
    assert names <= {path.relative_to(wanted) for path in wanted.iterdir()}
    assert len(names) == 3 or not (out / "report.json").exists()
    for video in out.glob("*.mp4"):
        np.testing.assert_equal(read_video(video), read_video(wanted / video.name))


def assert_rerun_ends_as_the_unbroken_run(sources, out, folder):
    assert_whole_or_absent(out, folder / "out")
    run(sources, out, cross_view=False)
    assert sorted(path.name for path in out.iterdir()) == ["a.mp4", "b.mp4", "report.json"]
    assert_whole_or_absent(out, folder / "out")
    np.testing.assert_equal(stored(out.with_suffix(".work")), stored(folder / "out.work"))
    assert list(out.parent.rglob("*.partial")) == []


@pytest.mark.parametrize(("fault", "times"), [("kill", 12), ("full disk", 3)])
def test_any_interruption_releases_nothing_partial_and_resumes_to_the_same_result(
    unbroken, tmp_path, fault, times
):
    sources, folder, steps = unbroken
    for step in random.Random(times).sample(range(steps), times):
        out = tmp_path / str(step) / "out"
        assert attempt(sources, out, step, fault)[0] == DIED
        assert_rerun_ends_as_the_unbroken_run(sources, out, folder)


def test_kill_at_each_step_of_replacing_an_earlier_render_leaves_it_sound(unbroken, tmp_path):
    sources, folder, _ = unbroken
    for step in itertools.count():
        out = shutil.copytree(folder, tmp_path / str(step)) / "out"
        if (code := attempt(sources, out, step, "kill")[0]) != DIED:
            break
        assert_rerun_ends_as_the_unbroken_run(sources, out, folder)
    assert (code, step > 10) == (0, True)
