"""An archive, and stand-in models that can be sent to another process."""

import csv
import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

from fakes import FakeModels, walk, write_video

from orveil import cli
from orveil.runners import loading

FPS = 5
DEADLY = (352, 180)  # a video of this size kills whoever looks at it
_DEADLY_ONCE_FROM = 11  # seconds, which is in the third chunk


def film(path, seconds=0.6, **more):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_video(path, walk(seconds, FPS, **more), FPS)


def contents(folder):
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@dataclass
class Loader:
    """Takes the place of `runs._general_models`. Each process notes in `notes` what it does."""

    notes: Path
    dies_once: bool = False

    def __call__(self, *_, **__):
        self.note("loaded")
        self.note(f"gpus={os.environ.get('CUDA_VISIBLE_DEVICES')}")
        return _Mortal(self)

    def note(self, what):
        with self.notes.open("a") as file:
            file.write(f"{os.getpid()} {what}\n")

    def who(self, what):
        """The process of each such note."""
        lines = self.notes.read_text().splitlines() if self.notes.exists() else []
        return [process for process, did in map(str.split, lines) if did == what]


class _Mortal(FakeModels):
    def __init__(self, loader):
        super().__init__()
        self._loader = loader

    def detect_bodies(self, frame):
        loader = self._loader
        loader.note(frame.time)
        is_due = loader.dies_once and frame.time >= _DEADLY_ONCE_FROM and not loader.who("died")
        if is_due or frame.rgb.shape[1::-1] == DEADLY:
            loader.note("died")
            signal.raise_signal(signal.SIGKILL)
        return super().detect_bodies(frame)


def main():
    """The command line around the stand-in. The first argument is the file for its notes."""
    loading.load_models = Loader(Path(sys.argv.pop(1)), dies_once=True)
    cli.main()
