"""`live` on one camera of 1080p at 15 frames a second: its rate, faces hidden and share masked.

It plays each camera for 30 s in real time, so the machine must be otherwise idle. Options that it
does not know go to `orveil live`, such as `--site DIR` or `--look-ahead 2`.
"""

import argparse
import json
import shutil
from pathlib import Path

from benchmarks import footage, scoring, tools


def measure(source: Path, faces: dict[str, list], output: Path, options: list[str]) -> str:
    """Prints a camera's row, and returns a summary of it."""
    shutil.rmtree(output, ignore_errors=True)
    tools.said("live", source, "-o", output, "--color", scoring.MAGENTA, *options)
    [camera] = json.loads((output / "report.json").read_text())["cameras"]
    (output / camera["segments"][0]["file"]).rename(output / source.name)
    # With frames missing, the labels would be those of others.
    score = None if camera["frames_dropped"] else scoring.score({source.stem: faces}, output)
    written = f"{camera['frames_written']}/{camera['frames_received']}"
    print(
        f"| {source.stem} | {written} | {score or 'not scored |'} | {camera['keyframes']} "
        f"| {camera['frames_carried']} | {camera['frames_covered_more']} "
        f"| {camera['mean_delay']:.2f} s |",
        flush=True,
    )
    return f"{written} frames" + (f", {score.masked:.1%} masked" if score else "")


def measure_all(data: Path, runs: Path, cameras: list[str], options: list[str]) -> str:
    crowded, summaries = data / "terrace/crowded", []
    faces = json.loads((crowded / "faces.json").read_text())
    print("\n| Camera | Written | Hidden | Masked | Keyframes | Carried | Covered more | Delay |")
    print("|---|---|---|---|---|---|---|---|")
    for name in cameras:
        original, source = crowded / f"{name}.mp4", runs / f"30s/{name}.mp4"
        footage.as_1080p(original, source)
        labels = footage.faces_in_1080p(original, faces[name])
        summaries.append(measure(source, labels, runs / "out/live" / name, options))
    return "; ".join(summaries)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--runs", type=Path, default=Path("benchmarks/runs/speed"))
    parser.add_argument("--cameras", nargs="+", default=["cam0", "cam1"])
    args, options = parser.parse_known_args()
    measure_all(args.data, args.runs, args.cameras, options)


if __name__ == "__main__":
    main()
