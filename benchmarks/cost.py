"""Time and peak memory on four 1080p cameras, beside deface."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import footage, tools


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--deface", type=Path, required=True, help="the deface 1.5.0 program")
    parser.add_argument("--frames", type=int, default=50, help="of each camera")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        sources = [folder / f"cam{number}.mp4" for number in range(4)]
        for number, source in enumerate(sources):
            # Two stretches of each of the two cameras: equal files would share their results.
            original = args.data / f"terrace/crowded/cam{number % 2}.mp4"
            footage.as_1080p(original, source, number // 2 * 375, args.frames)
        ours = tools.orveil(sources, folder / "orveil")
        peer = tools.deface(args.deface, sources, folder / "deface")
    print("| Tool | Time | Against deface | Peak memory | Against deface |\n|---|---|---|---|---|")
    for name, cost in (("orveil", ours), ("deface", peer)):
        time = f"{cost.seconds:.0f} s | {cost.seconds / peer.seconds:.2f}"
        memory = f"{cost.peak_bytes / 1e9:.2f} GB | {cost.peak_bytes / peer.peak_bytes:.2f}"
        print(f"| {name} | {time} | {memory} |")


if __name__ == "__main__":
    main()
