"""Faces hidden, and what that costs in picture: orveil with default settings, beside deface."""

import argparse
import json
from pathlib import Path

from benchmarks import footage, scoring, tools

SETS = ("terrace", "terrace-dimmed", "or-stills", "masked-faces", "or-empty")

# The labels have no eye points. In an upright face's box, the eyes lie in this band.
EYE_BAND = (0.3, 0.5)


def _load(name: str, data: Path, runs: Path) -> tuple[list[Path], scoring.Labels]:
    if name == "or-empty":
        sources = sorted((data / "or-stills/empty").iterdir())
        return sources, {source.stem: {"0": []} for source in sources}
    folder = data / ("terrace/crowded" if name.startswith("terrace") else name)
    sources = sorted(folder.glob("*.mp4")) or sorted((folder / "images").iterdir())
    if name == "terrace-dimmed":
        for source in sources:
            footage.dimmed(source, runs / "sources" / source.name)
        sources = [runs / "sources" / source.name for source in sources]
    return sources, json.loads((folder / "faces.json").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--runs", type=Path, default=Path("benchmarks/runs"))
    parser.add_argument("--deface", type=Path, help="the deface 1.5.0 program")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--regions", nargs="+", default=["head", "face", "eyes"])
    args = parser.parse_args()

    print("| Set | Tool | Hidden | Masked |\n|---|---|---|---|")
    for name in args.sets:
        runs = args.runs / name
        sources, labels = _load(name, args.data, runs)
        for region in args.regions:
            output = runs / region
            tools.orveil(sources, output, "--region", region, "--work", runs / "work")
            print(f"| {name} | orveil, {region} | {scoring.score(labels, output)} |", flush=True)
            if region == "eyes":
                band = scoring.score(labels, output, EYE_BAND)
                print(f"| {name} | the same, eye band only | {band} |", flush=True)
        if args.deface:
            tools.deface(args.deface, sources, runs / "deface")
            print(f"| {name} | deface | {scoring.score(labels, runs / 'deface')} |", flush=True)


if __name__ == "__main__":
    main()
