"""Time, memory and faces hidden on 1080p, beside deface and plain re-encoding.

It takes one to two hours on two cores, of which adapting is 20 minutes.
"""

import argparse
import json
import shutil
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from benchmarks import footage, scoring, tools

PARTS = ("peers", "default", "site", "length")
CAMERAS = ("cam0.mp4", "cam1.mp4")


class Bench:
    def __init__(self, data: Path, runs: Path, seconds: int) -> None:
        self.terrace, self.runs = data / "terrace", runs
        self.sources, self.labels = [runs / f"{seconds}s" / name for name in CAMERAS], {}
        faces = json.loads((self.terrace / "crowded/faces.json").read_text())
        for source in self.sources:
            original = self.terrace / "crowded" / source.name
            footage.as_1080p(original, source, seconds)
            every = footage.faces_in_1080p(original, faces[source.stem]).items()
            self.labels[source.stem] = {
                n: f for n, f in every if int(n) < seconds * footage.HD_RATE
            }
        tools.orveil(self.sources, self.fresh("warm"), "--end", 1)  # this converts the models

    @cached_property
    def site(self) -> Path:
        if not (site := self.runs / "site").exists():
            for name in CAMERAS:
                footage.as_1080p(self.terrace / "early" / name, self.runs / "early" / name)
            early = (self.runs / "early" / name for name in CAMERAS)
            tools.said("adapt", *early, "-o", site, "--minutes", 20)
        tools.orveil(self.sources, self.fresh("warm"), "--site", site, "--end", 1)
        return site

    def fresh(self, name: str) -> Path:
        shutil.rmtree(self.runs / "out" / name, ignore_errors=True)
        return self.runs / "out" / name / "covered"

    def row(self, name: str, tool: Callable[[Path], tools.Cost], scored: bool = True) -> tools.Cost:
        cost = tool(output := self.fresh(name))
        hidden = scoring.score(self.labels, output) if scored else "|"
        size = sum(path.stat().st_size for path in output.glob("*.mp4")) / 1e6
        print(f"| {name} | {cost} | {hidden} | {size:.0f} MB |", flush=True)
        return cost

    def length(self, options: list[object], seconds: float) -> None:
        costs = []
        for times in (1, 10):
            source = self.runs / f"length/{times * seconds}.mp4"
            footage.repeated(self.sources[0], source, times, seconds)
            costs.append(tools.orveil([source], self.fresh("length"), *options))
        short, long = costs
        print(
            f"{options or 'default'}, {seconds} s: {short}; ten times that: {long}; ratios "
            f"{long.seconds / short.seconds:.2f}, {long.peak_bytes / short.peak_bytes:.2f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--runs", type=Path, default=Path("benchmarks/runs/speed"))
    parser.add_argument("--deface", type=Path, default=Path(".venv-deface/bin/deface"))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seconds", type=int, default=30, help="of each camera")
    args = parser.parse_args()
    bench = Bench(args.data, args.runs, args.seconds)
    sources = bench.sources
    site = ["--site", bench.site] if {"site", "length"} & set(args.parts) else []

    print("| Tool | Time | Peak memory | Hidden | Masked | Output |\n|---|---|---|---|---|---|")
    rows = {}
    if {"site", "peers"} & set(args.parts):
        rows["ffmpeg"] = bench.row("ffmpeg", lambda out: tools.ffmpeg(sources, out), scored=False)
    if "site" in args.parts:
        rows["site"] = bench.row("site", lambda out: tools.orveil(sources, out, *site))
    if "default" in args.parts:
        rows["default"] = bench.row("default", lambda out: tools.orveil(sources, out))
    if "peers" in args.parts:
        for name, scale in (("deface", []), ("deface 640x360", ["--scale", "640x360"])):
            rows[name] = bench.row(
                name, lambda out, scale=scale: tools.deface(args.deface, sources, out, *scale)
            )
    for ours in ("default", "site"):
        for peer in ("ffmpeg", "deface", "deface 640x360"):
            if {ours, peer} <= rows.keys():
                print(f"{ours} / {peer}: {rows[ours].seconds / rows[peer].seconds:.3f}", flush=True)
    if "length" in args.parts:
        bench.length(site, 15)
        bench.length([], 6)


if __name__ == "__main__":
    main()
