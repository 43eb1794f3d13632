"""Runs `anonymize`, `batch` and `adapt` on a GPU, and compares their covers with the CPU's.

The footage is four cameras of 1080p at 15 frames a second: Terrace's two, and their mirror images.
"""

import argparse
import shutil
import subprocess
from pathlib import Path

import numpy as np

import orveil
from benchmarks import footage, tools


def four_cameras(data: Path, runs: Path, seconds: int) -> list[Path]:
    sources = [runs / f"{seconds}s/cam{n}.mp4" for n in range(4)]
    for source, mirror in zip(sources[:2], sources[2:], strict=True):
        footage.as_1080p(data / "terrace/crowded" / source.name, source, seconds)
        if not mirror.exists():
            flip = ["-i", source, "-vf", "hflip", "-preset", "veryfast", "-crf", "18"]
            subprocess.run(["ffmpeg", "-v", "error", *flip, mirror], check=True)
    return sources


def against_transcode(sources: list[Path], folder: Path, device: str) -> float:
    """Times a default run into `folder`, and divides that by FFmpeg's time."""
    shutil.rmtree(folder, ignore_errors=True)
    tools.orveil(sources, folder / "warm", "--device", device, "--end", 0.2)
    ours = tools.orveil(sources, folder / "out", "--device", device)
    return ours.seconds / tools.ffmpeg(sources, folder / "ffmpeg").seconds


def agreement(work: Path, reference: Path) -> str:
    """Compares the covered pixels of two runs, in every fifth frame."""
    ours, theirs, counts = orveil.load(work), orveil.load(reference), np.zeros(3)
    for name, camera in theirs.cameras.items():
        for frame in range(0, camera.frames, 5):
            first, second = ours.mask(name, frame), theirs.mask(name, frame)
            counts += [np.count_nonzero(m) for m in (first & second, first | second, second)]
    both, either, expected = counts
    return f"IoU {both / either:.3f}; {both / expected:.1%} of the CPU's covered pixels"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--runs", type=Path, default=Path("benchmarks/runs/speed"))
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seconds", type=int, default=30, help="of each camera")
    parser.add_argument("--minutes", type=float, default=2, help="of adapting")
    args = parser.parse_args()
    sources, folder = four_cameras(args.data, args.runs, args.seconds), args.runs / "gpu"
    device, cpu = ("--device", args.device), ("--device", "cpu")

    ratio = against_transcode(sources, folder, args.device)
    print(f"| Run on {args.device} | Time | Covers against the CPU's |\n|---|---|---|")
    tools.orveil(sources, folder / "cpu", *cpu)
    same = agreement(folder / "out.work", folder / "cpu.work")
    print(f"| anonymize | {ratio:.2f} times FFmpeg's | {same} |", flush=True)

    for case in range(4):
        (folder / f"cases/{case}").mkdir(parents=True)
        for source in sources:
            shutil.copy(source, folder / f"cases/{case}")
    seconds, *_ = tools.said("batch", folder / "cases", "-o", folder / "batch", *device)
    same = agreement(folder / "batch.work/0", folder / "cpu.work")
    print(f"| batch of four such cases | {seconds:.0f} s | {same} |", flush=True)

    site = folder / "site"
    seconds, *_ = tools.said("adapt", *sources[:2], "-o", site, "--minutes", args.minutes, *device)
    for name, where in (("site-device", device), ("site-cpu", cpu)):
        tools.orveil(sources[:2], folder / name, "--site", site, *where)
    same = agreement(folder / "site-device.work", folder / "site-cpu.work")
    print(f"| adapt, and then --site | {seconds:.0f} s | {same} |")


if __name__ == "__main__":
    main()
