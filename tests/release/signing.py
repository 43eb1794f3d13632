"""Recordings with real doubts, and everything on disk that may claim a sign-off."""

import csv
import hashlib
import json

from fakes import run, walk, write_video
from reviewing import blind_from

FPS = 5


def make_recording(folder, name="out", work=None, seconds=4):
    """The models lose the walker after a second, so doubts are open."""
    folder.mkdir(parents=True, exist_ok=True)
    source = write_video(folder / f"{name}-cam.mp4", walk(seconds, FPS), FPS)
    run([source], folder / name, blind_from(1, 99), work=work, color="#ff00ff")
    return work or folder / f"{name}.work"


def report(out):
    return json.loads((out / "report.json").read_text())


def checksums_pass(out):
    if not (out / "SHA256SUMS").exists():
        return False
    pairs = (line.split("  ") for line in (out / "SHA256SUMS").read_text().splitlines())
    return all(hashlib.sha256((out / name).read_bytes()).hexdigest() == h for h, name in pairs)


def claims(out, work):
    """Whether each of these claims a sign-off: report.json, SHA256SUMS and report.html."""
    page = work / "report.html"
    in_report = report(out)["reviewed"] or report(out)["sign_off"] is not None
    in_page = page.exists() and "Signed off" in page.read_text()
    return [in_report, (out / "SHA256SUMS").exists(), in_page]


def summary(batch):
    with (batch / "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["case"]: row for row in csv.DictReader(file)}
