"""Several cases at once on one machine. The GPUs are only named, and nothing uses them."""

import io
import os
import signal
from multiprocessing import connection
from pathlib import Path

import pytest
from batching import BREAKS_GPU, DEADLY, Loader, contents, film, rows
from fakes import clear_frames
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from orveil.cli import terminal
from orveil.core import machine
from orveil.models.runtime import engine
from orveil.runners import loading
from orveil.runners.batch import local, slots
from orveil.store import work_folder

GB = 2**30


def statuses():
    return {row["case"]: row["status"] for row in rows(Path("out.work/summary.csv"))}


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(engine, "list_devices", lambda: ["cuda:0", "cuda:1", "cpu"])
    monkeypatch.setattr(machine, "usable_cores", lambda: 2)
    monkeypatch.setattr(machine, "usable_memory", lambda: 64 * GB)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,GPU-ab12")


@pytest.mark.parametrize(
    ("cores", "memory", "gpus", "jobs", "cases", "expected"),
    [
        (2, 16, 0, None, 99, [(2, 1)]),
        (10, 64, 0, None, 99, [(4, 1), (3, 1), (3, 1)]),
        (64, 5, 0, None, 99, [(32, 1)] * 2),
        (64, 1, 0, None, 99, [(64, 1)]),
        (64, 999, 0, None, 2, [(32, 1)] * 2),
        (2, 1, 0, 3, 99, [(1, 1)] * 3),
        (4, 64, 2, None, 99, [(2, 2)] * 2),
        (64, 999, 2, None, 99, [(32, 4)] * 2),
        (16, 64, 2, 5, 99, [(8, 3), (8, 2)]),
        (16, 64, 4, None, 2, [(8, 1)] * 2),
    ],
)
def test_machine_is_divided_by_gpus_cores_and_memory(cores, memory, gpus, jobs, cases, expected):
    planned = slots.divide(cores, memory * GB, gpus, jobs, cases)
    assert [(slot.cores, slot.cases) for slot in planned] == expected


@given(st.integers(1, 300), st.integers(0, 999), st.integers(0, 8), st.integers(1, 500))
def test_default_division_uses_every_core_and_fits_in_memory(cores, memory, gpus, cases):
    planned = slots.divide(cores, memory * GB, gpus, None, cases)
    assert sum(slot.cores for slot in planned) == max(cores, len(planned))
    assert min(slot.cases for slot in planned) >= 1
    fitting = max(1, memory * GB // slots.MEMORY_PER_CASE)
    assert sum(slot.cases for slot in planned) <= min(cases, fitting)


@pytest.mark.parametrize(
    ("device", "expected"),
    [("CUDA", [(1, "5"), (1, "GPU-ab12")]), ("cuda:1", [(1, None)]), ("cpu", [(0, None)])],
)
def test_named_device_is_the_one_that_is_used(two_gpus, device, expected):
    planned = slots.plan_local(device, None, 9)
    assert [(s.gpus, s.environment().get("CUDA_VISIBLE_DEVICES")) for s in planned] == expected


def test_each_gpu_runs_two_cases_at_once_and_a_crash_costs_only_its_own(
    two_gpus, command, monkeypatch, tmp_path
):
    for name, width in zip("abcd", (320, 304, DEADLY[0], 336), strict=True):
        film(Path("archive", name, "cam.mp4"), size=(width, 180))
    monkeypatch.setattr(loading, "load_models", loader := Loader(tmp_path / "notes", together=4))

    code, _, told = command("batch", "archive", "-o", "out", "--offset", "side=1")

    assert (code, statuses()) == (1, {"a": "done", "b": "done", "c": "failed", "d": "done"})
    assert not any(map(clear_frames, Path("out").rglob("*.mp4")))
    [first_gpu, *_], [second_gpu] = loader.who("gpus=5"), loader.who("gpus=GPU-ab12")
    assert loader.who("width=352")[0] == loader.who("width=320")[0] == first_gpu
    assert loader.who("width=304") == loader.who("width=336") == [second_gpu]
    assert loader.who("cores=1") == loader.who("loaded")
    assert len(loader.who("loaded")) == len(set(loader.who("loaded")))
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "5,GPU-ab12"
    assert "Running 4 cases at a time on 2 GPUs and 2 cores." in told
    for name in "bd":
        assert told.count(f"Notice: {name}: It has no camera 'side'") == 1
        assert f"\n{name}: Painting..." in told


def test_worker_whose_gpu_fails_is_replaced(command, monkeypatch, tmp_path):
    film(Path("archive/a/cam.mp4"), size=BREAKS_GPU)
    film(Path("archive/b/cam.mp4"))
    monkeypatch.setattr(loading, "load_models", Loader(tmp_path / "notes"))

    code, _, told = command("batch", "archive", "-o", "out", "--jobs", 1, "--device", "cpu")

    assert (code, statuses()) == (1, {"a": "failed", "b": "done"})
    assert "a: The GPU failed: CUDA error: an illegal memory access" in told


@pytest.fixture
def _ctrl_c_works():
    """A shell's background jobs start with it ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("_ctrl_c_works")
def test_ctrl_c_stops_every_worker_and_leaves_nothing_locked(command, monkeypatch, tmp_path):
    for name, width in zip("abc", (304, 320, 336), strict=True):
        film(Path("archive", name, "cam.mp4"), size=(width, 180))
    monkeypatch.setattr(loading, "load_models", loader := Loader(tmp_path / "notes", together=3))

    def press_once_both_work(pipes):
        if not (loader.who("width=304") and loader.who("width=320")):
            return connection.wait(pipes, 0.05)
        for process in (*loader.who("loaded"), os.getpid()):
            os.kill(int(process), signal.SIGINT)
        return []

    monkeypatch.setattr(local, "wait", press_once_both_work)
    monkeypatch.setattr(local, "_SHUTDOWN_SECONDS", 0.2)

    assert command("batch", "archive", "-o", "out", "--jobs", 2, "--device", "cpu")[0] == 130

    assert (set(statuses().values()), contents(Path("out"))) == ({"not run"}, {})
    assert len(set(loader.who("loaded"))) == 2
    for process in loader.who("loaded"):
        with pytest.raises(ProcessLookupError):
            os.kill(int(process), 0)
    for folder in ("out.work", "out.work/a", "out.work/b"):
        with work_folder.lock_folder(Path(folder)):
            pass


def test_terminal_shows_one_bar_for_each_running_case(monkeypatch):
    console = Console(file=io.StringIO(), force_terminal=True, width=100, color_system=None)
    monkeypatch.setattr(terminal, "_console", console)
    bars = terminal.NamedProgress()
    for name in ("[red]hip", "knee", "ended"):
        progress = bars.add(name)
        for task in ("Hashing", "Painting"):
            progress.begin(task, 4)
            progress.advance()
    bars.remove("ended")
    console.print(bars.shown())
    shown = [line.split() for line in console.file.getvalue().splitlines()]
    assert [(*words[:2], words[-2]) for words in shown] == [
        ("[red]hip:", "Painting", "25%"), ("knee:", "Painting", "25%"),
    ]  # fmt: skip
