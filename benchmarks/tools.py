"""Runs orveil and its peers as whole processes."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass
from pathlib import Path

from PIL import Image

from benchmarks.scoring import MAGENTA

ORVEIL = (sys.executable, "-m", "orveil")


@dataclass(frozen=True)
class Cost:
    seconds: float
    core_seconds: float
    peak_bytes: int

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s | {self.core_seconds:.1f} s | {self.peak_bytes / 1e9:.2f} GB"


def run(command: list[object]) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {process.args}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(
        time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit
    )


def said(*arguments: object) -> tuple[float, str, str]:
    """The seconds that an orveil command took, its output, and its notices."""
    start, command = time.perf_counter(), [*ORVEIL, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr)
    return time.perf_counter() - start, done.stdout, done.stderr


def orveil(sources: list[Path], output: Path, *options: object) -> Cost:
    command = "anonymize" if sources[0].suffix == ".mp4" else "images"
    return run([*ORVEIL, command, *sources, "-o", output, "--color", MAGENTA, *options])


def ffmpeg(sources: list[Path], output: Path) -> Cost:
    """Only decodes and encodes, all sources at once, with its defaults for all but the preset."""
    output.mkdir(parents=True, exist_ok=True)
    commands = [
        ["ffmpeg", "-v", "error", "-i", source, "-preset", "veryfast", output / source.name]
        for source in sources
    ]
    with ThreadPoolExecutor(len(sources)) as pool:
        seconds, core_seconds, peaks = zip(*map(astuple, pool.map(run, commands)), strict=True)
    return Cost(max(seconds), sum(core_seconds), sum(peaks))


def deface(program: Path, sources: list[Path], output: Path, *options: object) -> Cost:
    """With its default settings, and its whole box filled."""
    output.mkdir(parents=True, exist_ok=True)
    fill = output.parent / "magenta.png"
    Image.new("RGB", (8, 8), MAGENTA).save(fill)
    # One process for all: it then writes beside its inputs, so it gets links to them.
    links = [output / source.name for source in sources]
    for link, source in zip(links, sources, strict=True):
        link.unlink(missing_ok=True)
        link.symlink_to(source.resolve())
    cost = run([program, *links, "--replacewith", "img", "--replaceimg", fill, *options])
    for link in links:
        link.with_stem(f"{link.stem}_anonymized").replace(link)
    return cost
