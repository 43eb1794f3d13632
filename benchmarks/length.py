"""Time and peak memory of `anonymize` and `verify` on a long recording, against a tenth of it.

`real` is an hour of one camera with the real models. `stand-ins` is three hours of four drawn
cameras with the tests' stand-ins for the models. Together they take about 40 core-minutes.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks import footage, tools
from tests import fakes

_WITH_STAND_INS = """
from orveil import cli
from orveil.runners import loading
from tests import fakes
loading.load_models = lambda *_, **__: fakes.FakeModels()
loading.content_models = lambda *_, **__: fakes.FakeContent()
cli.main()
"""
_DRAWN_RATE, _DRAWN_SIZE = 2, (240, 136)


def real_minute(data: Path, folder: Path) -> list[Path]:
    """Five seconds of a crowd, and then its last frame for the rest, which keeps the cost down."""
    source, target = data / "terrace/crowded/cam0.mp4", folder / "cam0.mp4"
    filters = "fps=15,trim=end=5,tpad=stop_mode=clone:stop_duration=55"
    subprocess.run(
        ["ffmpeg", "-v", "error", "-y", "-i", source, "-vf", filters, target], check=True
    )
    return [target]


def drawn_minute(folder: Path) -> list[Path]:
    """Two people who never stop walking, from four sides."""
    turns = 2 * np.pi * np.arange(60 * _DRAWN_RATE) / (60 * _DRAWN_RATE)
    floor = np.array([[np.sin(2 * turns), np.cos(3 * turns)], [np.cos(turns), np.sin(4 * turns)]])
    paths = []
    for number, angle in enumerate((0, 1.2, 2.6, 4.1)):
        cos, sin = np.cos(angle), np.sin(angle)
        seen = (np.array([[cos, -sin], [sin, cos]]) @ floor).transpose(2, 0, 1)
        frames = [fakes.drawn(*(heads * (65, 8) + (120, 22)), size=_DRAWN_SIZE) for heads in seen]
        paths.append(fakes.write_video(folder / f"cam{number}.mp4", frames, _DRAWN_RATE))
    return paths


def measure(name: str, minute: list[Path], minutes: int, command: list[str], gap: float) -> None:
    costs = {}
    for length in (minutes // 10, minutes):
        folder = minute[0].parent / str(length)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for source in minute:
            footage.repeated(source, folder / source.name, length)
        sources = [folder / source.name for source in minute]
        costs["anonymize", length] = tools.run(
            [*command, "anonymize", *sources, "-o", folder / "out"]
        )
        search = "--search-every", gap
        costs["verify", length] = tools.run([*command, "verify", folder / "out.work", *search])
    for step in ("anonymize", "verify"):
        short, long = costs[step, minutes // 10], costs[step, minutes]
        print(
            f"| {name}, {minutes} min | {step} | {short.core_seconds:.0f} s | "
            f"{long.core_seconds:.0f} s | {short.peak_bytes / 1e9:.2f} GB | "
            f"{long.peak_bytes / 1e9:.2f} GB |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--runs", type=Path, default=Path("benchmarks/runs/length"))
    parser.add_argument("--parts", nargs="+", default=["real", "stand-ins"])
    parser.add_argument("--search-every", type=float, default=10, help="as for `orveil verify`")
    args = parser.parse_args()
    print("| Run | Command | CPU time: a tenth | All | Peak memory: a tenth | All |")
    print("|---|---|---|---|---|---|")
    for name in args.parts:
        (folder := args.runs / name).mkdir(parents=True, exist_ok=True)
        if name == "real":
            minute = real_minute(args.data, folder)
            shutil.rmtree(warm := folder / "warm", ignore_errors=True)  # this converts the models
            tools.said("anonymize", *minute, "-o", warm / "out", "--end", 0.2)
            tools.said("verify", warm / "out.work")
            measure(name, minute, 60, list(tools.ORVEIL), args.search_every)
        else:
            command = [sys.executable, "-c", _WITH_STAND_INS]
            measure(name, drawn_minute(folder), 180, command, args.search_every)


if __name__ == "__main__":
    main()
