"""Faces hidden, and what that costs in picture: orveil with default settings, beside deface."""

import argparse
import json
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks import footage, scoring, tools

SETS = (
    "terrace",
    "terrace-dimmed",
    "scenes",
    "limbs",
    "masked-faces",
    "masked-rotated",
    "or-stills",
    "or-looped",
    "or-altered",
    "or-patient",
    "or-empty",
)
LOOPS = "or-looped", "or-altered", "or-patient"
_PATIENT = "view2"  # the still in which the patient's head shows

# The labels have no eye points. In an upright face's box, the eyes lie in this band.
EYE_BAND = (0.3, 0.5)


def _load(name: str, data: Path, runs: Path) -> tuple[list[Path], scoring.Labels]:
    if name in ("or-empty", "limbs"):
        sources = sorted(
            (data / ("limbs/images" if name == "limbs" else "or-stills/empty")).iterdir()
        )
        return sources, {source.stem: {"0": []} for source in sources}
    if name == "or-looped":
        return _looped(*_load("or-stills", data, runs), runs)
    if name == "or-altered":
        return _looped(*_altered(*_load("or-stills", data, runs), runs), runs)
    if name == "or-patient":  # each 5 s gets a search of its own, which 4 s cannot show
        pictures, faces = _load("or-stills", data, runs)
        return _looped([one for one in pictures if one.stem == _PATIENT], faces, runs, seconds=60)
    if name == "masked-rotated":
        return _rotated(*_load("masked-faces", data, runs), runs)
    folder = data / ("terrace/crowded" if name.startswith("terrace") else name)
    sources = sorted(folder.glob("*.mp4")) or sorted((folder / "images").iterdir())
    if name == "terrace-dimmed":
        for source in sources:
            footage.dimmed(source, runs / "sources" / source.name)
        sources = [runs / "sources" / source.name for source in sources]
    return sources, json.loads((folder / "faces.json").read_text())


def _looped(
    pictures: list[Path], faces: scoring.Labels, runs: Path, seconds: float = 4
) -> tuple[list[Path], scoring.Labels]:
    videos, labels = [runs / "sources" / f"{picture.stem}.mp4" for picture in pictures], {}
    for picture, video in zip(pictures, videos, strict=True):
        own = np.reshape(faces[picture.stem]["0"], (-1, 4))
        shifts = enumerate(footage.looped(picture, video, seconds))
        labels[picture.stem] = {str(n): (own + np.tile(shift, 2)).tolist() for n, shift in shifts}
    return videos, labels


def _altered(
    pictures: list[Path], faces: scoring.Labels, runs: Path
) -> tuple[list[Path], scoring.Labels]:
    """Each picture in each of `footage.ALTERATIONS`, to show whether a find was luck."""
    targets, labels = [], {}
    for picture, (how, alter) in product(pictures, footage.ALTERATIONS.items()):
        own = np.reshape(faces[picture.stem]["0"], (-1, 4))
        targets.append(target := runs / "sources" / f"{picture.stem}-{how}.png")
        labels[target.stem] = {"0": footage.altered(picture, target, alter, own).tolist()}
    return targets, labels


def _rotated(
    pictures: list[Path], faces: scoring.Labels, runs: Path
) -> tuple[list[Path], scoring.Labels]:
    """Each picture on one side, on the other or upside down, in turn."""
    targets, labels = [runs / "sources" / f"{picture.stem}.png" for picture in pictures], {}
    for number, (picture, target) in enumerate(zip(pictures, targets, strict=True)):
        own = np.reshape([face[:4] for face in faces[picture.stem]["0"]], (-1, 4))
        labels[picture.stem] = {"0": footage.rotated(picture, target, number % 3 + 1, own).tolist()}
    return targets, labels


def _spill(name: str, data: Path, output: Path) -> str:
    if name == "limbs":
        points = json.loads((data / "limbs/limbs.json").read_text())
        return f"{scoring.limbs(points, output):.1%} of limbs"
    if name in LOOPS:
        return f"flicker at most {max(map(scoring.flicker, output.glob('*.mp4'))):.3f}"
    return ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--runs", type=Path, default=Path("benchmarks/runs"))
    parser.add_argument("--deface", type=Path, help="the deface 1.5.0 program")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--regions", nargs="+", default=["head", "face", "eyes"])
    args = parser.parse_args()

    print("| Set | Tool | Hidden | Masked | Spill |\n|---|---|---|---|---|")
    for name in args.sets:
        runs = args.runs / name
        sources, labels = _load(name, args.data, runs)

        def row(tool: str, output: Path, name: str = name, labels: scoring.Labels = labels) -> None:
            score, spill = scoring.score(labels, output), _spill(name, args.data, output)
            print(f"| {name} | {tool} | {score} | {spill} |", flush=True)

        # The looped pictures are of different moments, so their cameras must not be joined.
        apart = ["--no-cross-view"] * (name in LOOPS)
        for region in args.regions:
            output = runs / region
            tools.orveil(sources, output, "--region", region, "--work", runs / "work", *apart)
            row(f"orveil, {region}", output)
            if region == "eyes":
                band = scoring.score(labels, output, EYE_BAND)
                print(f"| {name} | the same, eye band only | {band} | |", flush=True)
        if args.deface:
            tools.deface(args.deface, sources, runs / "deface")
            row("deface", runs / "deface")


if __name__ == "__main__":
    main()
