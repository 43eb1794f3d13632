"""What each stage adds to the bodies found on video. Every exported box counts, at IoU 0.3."""

import argparse
import shutil
from pathlib import Path

from benchmarks import bodies, tools

STAGES = {
    "threshold": ["--no-tracking", "--no-cross-view"],
    "tracking": ["--no-cross-view"],
    "paper": ["--association", "paper"],
    "small": ["--association", "small"],
    "cross-view": [],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--runs", type=Path, default=Path("benchmarks/runs"))
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=list(STAGES))
    parser.add_argument("--detector", default="orveil-net")
    args = parser.parse_args()

    folder, runs = args.data / "terrace/crowded", args.runs / "terrace"
    print("| Stages | F3 | Precision | Recall | Holistic recall |\n|---|---|---|---|---|")
    for stage in args.stages:
        options = "--work", runs / "work", "--detector", args.detector, *STAGES[stage]
        tools.orveil(sorted(folder.glob("*.mp4")), runs / "ablation", *options)
        shutil.rmtree(runs / stage, ignore_errors=True)
        tools.said("export", runs / "work", "-o", runs / stage)
        print(f"| {stage} | {bodies.of_every_box(runs / stage, folder / 'bodies')} |", flush=True)


if __name__ == "__main__":
    main()
