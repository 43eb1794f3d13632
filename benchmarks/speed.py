"""The targets for speed on 1080p, in one run, beside deface and a plain transcode by FFmpeg.

It takes about half an hour on two idle cores, of which adapting is 20 minutes.
"""

import argparse
import json
import shutil
from collections.abc import Callable
from pathlib import Path

from benchmarks import footage, gpu, live, scoring, tools
from orveil.models.runtime.engine import list_devices

PARTS = ("peers", "default", "site", "gpu", "live")
CAMERAS = ("cam0.mp4", "cam1.mp4")
CPU = ("--device", "cpu")
TARGETS = {
    "default": "CPU, default | 6 times as fast as deface",
    "site": "CPU, `--site` | Within 1.5 times a plain transcode",
    "gpu": "One GPU, four cameras, default | Within 1.5 times a plain transcode",
    "live": "`live`, one camera | Keeps its rate with under 8% masked",
}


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
        self.warm_up()

    def warm_up(self, *options: object) -> None:
        """Converts the models, which only a first run does."""
        tools.orveil(self.sources[:1], self.fresh("warm"), "--end", 1, *CPU, *options)

    def site(self, minutes: float) -> Path:
        if not (site := self.runs / "site").exists():
            for name in CAMERAS:
                footage.as_1080p(self.terrace / "early" / name, self.runs / "early" / name)
            early = (self.runs / "early" / name for name in CAMERAS)
            tools.said("adapt", *early, "-o", site, "--minutes", minutes)
        self.warm_up("--site", site)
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--runs", type=Path, default=Path("benchmarks/runs/speed"))
    parser.add_argument("--deface", type=Path, default=Path(".venv-deface/bin/deface"))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seconds", type=int, default=10, help="of each camera")
    parser.add_argument("--minutes", type=float, default=20, help="of adapting")
    args = parser.parse_args()
    bench = Bench(args.data, args.runs, args.seconds)
    sources, results = bench.sources, dict.fromkeys(PARTS, "Not run")
    site = bench.site(args.minutes) if "site" in args.parts else None

    print("| Tool | Time | CPU time | Peak memory | Hidden | Masked | Output |")
    print("|---|---|---|---|---|---|---|")
    ffmpeg = bench.row("ffmpeg", lambda out: tools.ffmpeg(sources, out), scored=False)
    if site:
        ours = bench.row("--site", lambda out: tools.orveil(sources, out, "--site", site, *CPU))
        results["site"] = f"{ours.seconds / ffmpeg.seconds:.2f} times"
    if "default" in args.parts:
        ours = bench.row("default", lambda out: tools.orveil(sources, out, *CPU))
        verify = tools.run([*tools.ORVEIL, "verify", args.runs / "out/default/covered.work", *CPU])
        print(f"| verify, after it | {verify} | | | |", flush=True)
    if "peers" in args.parts:
        deface = bench.row("deface", lambda out: tools.deface(args.deface, sources, out))
        scale = "--scale", "640x360"
        bench.row("deface at 640x360", lambda out: tools.deface(args.deface, sources, out, *scale))
        if "default" in args.parts:
            results["default"] = f"{deface.seconds / ours.seconds:.1f} times"
    if "gpu" in args.parts and (device := list_devices()[0]) != "cpu":
        cameras = gpu.four_cameras(args.data, args.runs, 30)
        results["gpu"] = f"{gpu.against_transcode(cameras, args.runs / 'gpu', device):.2f} times"
    if "live" in args.parts:
        results["live"] = live.measure_all(args.data, args.runs, ["cam0", "cam1"], list(CPU))

    print("\n| Run | Target | Result |\n|---|---|---|")
    for part, row in TARGETS.items():
        print(f"| {row} | {results[part]} |")


if __name__ == "__main__":
    main()
