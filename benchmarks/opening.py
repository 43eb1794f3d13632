"""How long from `orveil review` until a frame of every camera and the queue are on screen.

    python -m benchmarks.opening SCRATCH [WORK...]

It times ten seconds of drawn footage from four 1080p cameras, the same repeated for three hours,
and a copy of each WORK folder. All are put in SCRATCH, once. The browser is already running, and
Python's bytecode is cached.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import av
import numpy as np
from playwright.sync_api import Browser, Page, sync_playwright

from orveil.core import corrections
from orveil.core.progress import Progress
from orveil.redaction import camera_doubts
from orveil.store import edit_log
from orveil.store.camera_results import CameraResults
from orveil.store.work_folder import WorkFolder
from tests import fakes

SECONDS, FPS, CAMERAS, SIZE = 10, 25, 4, (1920, 1080)
REPEATS = 3 * 3600 // SECONDS
ACCEPTED = 3
# Of other stages, the page only counts the files.
_SHOWN = ("frames", "detections", "heads", "poses", "people")
_ON_SCREEN = """
document.querySelector("#stage[aria-busy=false]") && document.querySelector("#queue li")
    && document.querySelector("#doubt[data-seen=true]")
"""


@dataclass
class Walk(Sequence):
    """Frames that are drawn when asked for, since all of them would take gigabytes."""

    camera: int

    def __len__(self) -> int:
        return SECONDS * FPS

    def __getitem__(self, number: int) -> np.ndarray:
        step = range(len(self))[number]
        return fakes.drawn((400 + 2 * step, 200 + 100 * self.camera), size=SIZE)


def analysed(folder: Path) -> Path:
    """The models lose everyone twice, which makes for doubts."""
    folder.mkdir(parents=True)
    options = {"g": str(2 * FPS), "preset": "veryfast"}
    videos = [
        fakes.write_video(folder / f"cam{n}.mp4", Walk(n), FPS, options=options)
        for n in range(CAMERAS)
    ]

    def score(time: float) -> float:
        return 0 if 1 < time % 5 < 4 else 0.9

    fakes.run(videos, folder / "out", fakes.FakeModels(body=score, head=score, close=score))
    return past_the_first_screen(folder / "out.work")


def past_the_first_screen(work: Path) -> Path:
    views = WorkFolder(work).finished_cameras()
    edit_log.add(
        work, views, "No zones", [corrections.ZonesChecked(camera=v.camera.name) for v in views]
    )
    return work


def lengthen(work: Path) -> None:
    for view in WorkFolder(work).finished_cameras():
        _repeat_video(view.camera.path)
        for stage in view.keys:
            _repeat_chunks(view, stage)
        counts = view.timeline.model_dump(include={"chunks", "frames", "keyframes"})
        longer = {name: count * REPEATS for name, count in counts.items()}
        longer["seconds"] = view.timeline.seconds + (REPEATS - 1) * SECONDS
        view.save_timeline(view.timeline.model_copy(update=longer))


def store_doubts(work: Path) -> None:
    """As a render does. Those of an earlier version would be worked out anew on opening."""
    for view in WorkFolder(work).finished_cameras():
        camera_doubts.find_doubts(view, Progress())


def repeat_doubts(short: Path, long: Path) -> None:
    for path in short.glob("results/doubts/*/doubts.json"):
        repeated = [
            doubt
            | {name: doubt[name] + n * SECONDS for name in ("start", "end", "time")}
            | {"subject": ""}
            for doubt in json.loads(path.read_text())
            for n in range(REPEATS)
        ]
        target = long / path.relative_to(short)
        target.parent.mkdir(exist_ok=True)
        target.write_text(json.dumps(repeated))


def _repeat_video(path: Path) -> None:
    longer = path.with_stem("longer")
    with av.open(path) as source, av.open(longer, "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        packets = [(bytes(p), p) for p in source.demux(video=0) if p.size]
        for n in range(REPEATS):
            for data, old in packets:
                new, shift = av.Packet(data), round(n * SECONDS / old.time_base)
                new.stream, new.time_base, new.is_keyframe = stream, old.time_base, old.is_keyframe
                new.pts, new.dts, new.duration = old.pts + shift, old.dts + shift, old.duration
                output.mux(new)
    longer.replace(path)


def _repeat_chunks(view: CameraResults, stage: str) -> None:
    count = view.timeline.chunks
    for chunk in range(count):
        first = view[stage].folder / f"{chunk:06}.npz"
        with np.load(first) as stored:
            arrays = dict(stored)
        for n in range(1, REPEATS):
            path = first.with_stem(f"{chunk + n * count:06}")
            shifts = {"time": n * SECONDS, "frame": n * SECONDS * FPS}
            if stage in _SHOWN:
                moved = {
                    k: arrays[k] + shifts[c] for k in arrays if (c := k.split(".")[1]) in shifts
                }
                np.savez(path, **arrays | moved)
            else:
                path.hardlink_to(first)


def timed(browser: Browser, work: Path, bytecode: Path) -> tuple[float, float, float, str]:
    """Seconds to the address, then to the page, and from doubt to doubt; and their count."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(bytecode)}
    command = [sys.executable, "-m", "orveil", "review", str(work), "--no-browser"]
    kept, page = (work / edit_log.EDITS_FILE).read_bytes(), browser.new_page(bypass_csp=True)
    start = time.perf_counter()
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            address, starting = server.stdout.readline().strip(), time.perf_counter() - start
            page.goto(address, wait_until="commit")
            page.wait_for_function(_ON_SCREEN, timeout=120_000)
            opening = time.perf_counter() - start - starting
            doubts = page.inner_text("#open-count")
            step = median(_accept(page) for _ in range(ACCEPTED))
        finally:
            page.close()
            server.send_signal(signal.SIGINT)
            (work / edit_log.EDITS_FILE).write_bytes(kept)
    return starting, opening, step, doubts


def _accept(page: Page) -> float:
    page.wait_for_timeout(1000)  # as short a look as anyone takes
    while page.inner_text("#accept").startswith("Next part"):
        page.keyboard.press("j")
        page.wait_for_function(_ON_SCREEN)
    start = time.perf_counter()
    page.keyboard.press("a")
    page.wait_for_function(_ON_SCREEN)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("works", type=Path, nargs="*", help="with four open doubts or more")
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    short, long = (given.scratch / name for name in ("10 seconds", "3 hours"))
    if not short.exists():
        analysed(short)
    if not long.exists():
        lengthen(analysed(long))
    works = {folder.name: folder / "out.work" for folder in (short, long)}
    for work in given.works:
        works[work.name] = given.scratch / work.name
        if not works[work.name].exists():
            past_the_first_screen(shutil.copytree(work, works[work.name]))
    for work in set(works.values()) - {works[long.name]}:
        store_doubts(work)
    repeat_doubts(works[short.name], works[long.name])
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        bytecode = given.scratch / "bytecode"
        timed(browser, short / "out.work", bytecode)
        rounds = [[timed(browser, w, bytecode) for w in works.values()] for _ in range(given.runs)]
    print(
        f"Medians of {given.runs} runs. Load: {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores."
    )
    print("| Recording | Doubts | To the address | Then on screen | Accept to next doubt |")
    print("|---|---|---|---|---|")
    for name, runs in zip(works, zip(*rounds, strict=True), strict=True):
        *seconds, doubts = zip(*runs, strict=True)
        print(f"| {name} | {doubts[0]} |", *(f"{median(own):.2f} s |" for own in seconds))


if __name__ == "__main__":
    main()
