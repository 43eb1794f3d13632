"""An archive, and stand-in models that can be sent to another process."""

import csv
import os
import re
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from fakes import FakeContent, FakeModels, walk, write_video

from orveil import cli
from orveil.core import parallel
from orveil.core.progress import Progress
from orveil.runners import loading
from orveil.runners.batch import local
from orveil.runners.batch.workers import BatchWorker

FPS = 5
DEADLY = (352, 180)  # a video of this size kills whoever looks at it
BREAKS_GPU = (368, 180)  # and one of this size makes all later calls in that process fail
_DEADLY_ONCE_FROM = 11  # seconds, which is in the third chunk
_PATIENCE = 120  # seconds, for a machine under load


def film(path, seconds=0.6, **more):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_video(path, walk(seconds, FPS, **more), FPS)


def contents(folder):
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def _run_here(request, tasks, *_):
    worker = BatchWorker(request)
    yield from ((task, worker.do(task, Progress())) for task in tasks)


def run_in_this_process(monkeypatch):
    """Saves the second that a worker's process takes to start."""
    monkeypatch.setattr(local, "run_locally", _run_here)


def fake_content(*_):
    return FakeContent()


@dataclass
class Loader:
    """Takes the place of `loading.load_models`. Each process notes in `notes` what it does.

    No case goes on until videos of so many widths are being analysed `together`.
    """

    notes: Path
    dies_once: bool = False
    together: int = 0

    def __call__(self, *_, **__):
        self.note("loaded")
        self.note(f"gpus={os.environ.get('CUDA_VISIBLE_DEVICES')}")
        self.note(f"cores={parallel.CORES}")
        return _Mortal(self)

    def note(self, what):
        with self.notes.open("a") as file:
            file.write(f"{os.getpid()} {what}\n")

    def who(self, what):
        """The process of each such note."""
        lines = self.notes.read_text().splitlines() if self.notes.exists() else []
        return [process for process, did in map(str.split, lines) if did == what]

    def meet(self, width):
        self.note(f"width={width}")
        deadline = time.monotonic() + _PATIENCE
        while len(set(re.findall(r"width=\d+", self.notes.read_text()))) < self.together:
            assert time.monotonic() < deadline, "the cases do not run at once"
            time.sleep(0.05)


class _Mortal(FakeModels):
    def __init__(self, loader):
        super().__init__()
        self._loader, self._broken = loader, False

    def detect_bodies(self, frame):
        loader = self._loader
        loader.note(frame.time)
        if frame.time == 0 and frame.rgb.std():  # not the blank on which the models are tried
            loader.meet(frame.rgb.shape[1])
        self._broken |= frame.rgb.shape[1::-1] == BREAKS_GPU
        if self._broken:
            raise RuntimeError("CUDA error: an illegal memory access was encountered\nMore.")
        is_due = loader.dies_once and frame.time >= _DEADLY_ONCE_FROM and not loader.who("died")
        if is_due or frame.rgb.shape[1::-1] == DEADLY:
            loader.note("died")
            signal.raise_signal(signal.SIGKILL)
        return super().detect_bodies(frame)


def main(alone=False):
    """The command line around the stand-in. The first argument is the file for its notes."""
    if alone:
        local.run_locally = _run_here
    together = int(os.environ.get("TOGETHER", 0))
    loading.load_models = Loader(Path(sys.argv.pop(1)), dies_once=True, together=together)
    loading.content_models = fake_content
    cli.main()
