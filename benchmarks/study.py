"""How long a study of three-hour recordings takes to open, and its doubts to show and to accept.

    python -m benchmarks.study SCRATCH

Every recording has the planted results of `benchmarks.opening`: four 1080p cameras, and five doubts
in each minute of each. They share those files, and each has its own edits. The study is compared
with one such recording alone. Requests go over loopback to the real command.
"""

import argparse
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import httpx
import numpy as np
from playwright.sync_api import Browser, sync_playwright

from benchmarks import opening
from orveil.core.corrections import AcceptedDoubt
from orveil.core.records import Doubt, DoubtKind
from orveil.redaction import camera_doubts
from orveil.release import status_sync
from orveil.store import appendable, edit_log
from orveil.store.work_folder import MANIFEST_FILE, WorkFolder

DOUBTS_A_MINUTE, SHEET, TIMED = 5, 24, 9
_ROWS_SHOWN = "n => document.querySelectorAll('#overview tbody tr').length >= n"


def plant_doubts(work: Path) -> list[AcceptedDoubt]:
    """Stores the doubts, and returns an acceptance of each, the lightest first."""
    rng, planted = np.random.default_rng(0), []
    for results in WorkFolder(work).finished_cameras():
        times = np.arange(1, results.timeline.seconds - 2, 60 / DOUBTS_A_MINUTE)
        doubts = [
            Doubt(
                kind=DoubtKind.MOTION, start=at, end=at + 1, time=at + rng.random(),
                box=(400, 200, 460, 260), weight=0.9 * rng.random(),
            )
            for at in times
        ]  # fmt: skip
        camera_doubts.store(results, doubts)
        planted += [(results.camera.name, doubt) for doubt in doubts]
    planted.sort(key=lambda pair: pair[1].weight)
    return [AcceptedDoubt(camera=name, **vars(doubt)) for name, doubt in planted]


def copy_recording(source: Path, work: Path, accepted: list[AcceptedDoubt]) -> None:
    work.mkdir(parents=True)
    shutil.copy(source / MANIFEST_FILE, work)
    (work / "results").symlink_to((source / "results").resolve())
    cameras = WorkFolder(work).cameras()
    sources = {one.camera.name: edit_log.SourceIdentity.from_results(one) for one in cameras}
    first, *_ = edits = [edit.model_dump() for edit in edit_log.read(source).edits]
    for mark in accepted:
        own = {"marks": [mark.model_dump()], "sources": {mark.camera: vars(sources[mark.camera])}}
        edits.append(first | own | {"id": len(edits) + 1})
    header = edit_log.EditLog(seed=1).model_dump(exclude={"edits"})
    appendable.write(work / edit_log.EDITS_FILE, header, "edits", edits)
    status_sync.sync(work)  # as the render and each edit do


@contextmanager
def serving(work: Path) -> Iterator[tuple[str, httpx.Client]]:
    command = [sys.executable, "-m", "orveil", "review", str(work), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        address = server.stdout.readline().decode().strip()
        base, _, token = address.partition("/?token=")
        headers = {"Authorization": f"Bearer {token}", "X-Session": "benchmark"}
        try:
            with httpx.Client(base_url=base, headers=headers, timeout=600, trust_env=False) as http:
                yield address, http
        finally:
            server.send_signal(signal.SIGINT)


def seconds_to_open(browser: Browser, study: Path, count: int) -> tuple[float, float]:
    """From the command until the overview shows, and until no recording is still loading."""
    page, start = browser.new_page(bypass_csp=True), time.perf_counter()
    with serving(study) as (address, http):
        page.goto(address, wait_until="commit")
        page.wait_for_function(_ROWS_SHOWN, arg=count, timeout=120_000)
        shown = loaded = time.perf_counter() - start
        page.close()
        while http.get("/api/queue").json()["pending"]:
            time.sleep(1)
            loaded = time.perf_counter() - start
    return shown, loaded


def seconds_to_accept(http: httpx.Client, index: int) -> tuple[float, float]:
    """Until an accept is on disk, and until the page has the new queue and recording too."""
    path, saved, refreshed = f"/api/recordings/{index}", [], []
    recording = http.get(path).json()
    for doubt in [one for one in recording["doubts"] if one["open"]][:TIMED]:
        start = time.perf_counter()
        http.post(f"{path}/edits", json={"do": "accept", "doubt": doubt["id"]}).raise_for_status()
        saved.append(time.perf_counter() - start)
        http.get("/api/queue").raise_for_status()
        http.get(path, params={"known": recording["doubts_key"]}).raise_for_status()
        refreshed.append(time.perf_counter() - start)
    return median(saved), median(refreshed)


def seconds_for_sheet(http: httpx.Client) -> float:
    """To deal a sheet, cut its crops one after another, and accept it."""
    start = time.perf_counter()
    tiles = http.post("/api/sheet", json={"count": SHEET}).json()["tiles"]
    for tile in tiles:
        place = dict(zip(("x1", "y1", "x2", "y2"), tile["box"], strict=True))
        path = f"/api/recordings/{tile['recording']}/cameras/{tile['camera']}/crop"
        http.get(path, params={"time": tile["time"], **place}).raise_for_status()
    doubts = [{"recording": tile["recording"], "id": tile["id"]} for tile in tiles]
    http.post("/api/accept", json={"doubts": doubts}).raise_for_status()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--recordings", type=int, default=200)
    args = parser.parse_args()
    source = (long := args.scratch / "3 hours") / "out.work"
    if not long.exists():
        opening.lengthen(opening.analysed(long))
    acceptances = plant_doubts(source)
    earlier = [0, 1000, len(acceptances) - 2 * TIMED]
    studies = {1: args.scratch / "alone", args.recordings: args.scratch / "study"}
    for count, study in studies.items():
        shutil.rmtree(study, ignore_errors=True)
        for number, accepted in enumerate([*earlier, *[0] * count][:count]):
            copy_recording(source, study / f"case-{number:03}", acceptances[:accepted])
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        opened = [
            median(seconds_to_open(browser, study, count)[0] for _ in range(3))
            for count, study in studies.items()
        ]
        for cache in study.glob("*/overview.json"):
            cache.unlink()
        shown, loaded = seconds_to_open(browser, study, args.recordings)
    with serving(study) as (_, http):
        total = http.get("/api/queue").json()["total"]
        accepts = [seconds_to_accept(http, index) for index in range(len(earlier))]
        sheet = median(seconds_for_sheet(http) for _ in range(3))
    print(f"{args.recordings} recordings, {total} doubts.")
    print(f"Opens in {opened[1]:.1f} s: {opened[1] / opened[0]:.2f} times one recording's time.")
    print(f"With no cached overviews it shows in {shown:.1f} s, and is whole in {loaded:.1f} s.")
    for count, (saved, refreshed) in zip(earlier, accepts, strict=True):
        print(
            f"An accept after {count} others is saved in {saved:.3f} s "
            f"({saved / accepts[0][0]:.2f} times the first), and shown in {refreshed:.3f} s."
        )
    minutes = 1000 * sheet / SHEET / 60
    print(f"A sheet of {SHEET} takes the server {sheet:.1f} s, or {minutes:.1f} minutes for 1,000.")


if __name__ == "__main__":
    main()
