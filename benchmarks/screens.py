"""`--hide screens`: how many screens are covered whole, and how much else is masked.

`--coco` is a folder in COCO's layout, with `annotations/instances_val2017.json` and `val2017/`.
The pictures with an even id were used to choose the settings, so only the odd ones are measured.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from benchmarks import scoring, tools

WHOLE_FROM = 0.99  # of a labelled box
SMALL = 32 * 32  # COCO's limit, in pixels of the box
CLASSES = ("tv", "laptop", "cell phone")
# So far apart that no picture's covers reach the next.
VIDEO_RATE, GREY = Fraction(1, 4), (128, 128, 128)

# Model-labelled: the monitors and laptops in `or-stills`, all switched off. Displays of pumps and
# other devices, and things that may or may not be a monitor, are not labelled.
OPERATING_ROOM = {
    "empty1": [("tv", 220, 145, 277, 183)],
    "empty2": [("tv", 964, 0, 1024, 44)],
    "empty3": [("laptop", 776, 59, 865, 146)],
    "empty4": [("tv", 15, 282, 97, 334), ("tv", 368, 307, 416, 349),
               ("laptop", 640, 392, 680, 422)],
    "empty5": [("tv", 761, 253, 819, 303), ("laptop", 0, 253, 88, 317)],
    "empty6": [("tv", 509, 36, 579, 97)],
}  # fmt: skip


@dataclass(frozen=True)
class Picture:
    """`screens`: the class and corners of each."""

    path: Path
    screens: list[tuple]

    @property
    def size(self) -> tuple[int, int]:
        with Image.open(self.path) as image:
            return image.size


def _coco(folder: Path, count: int) -> list[Picture]:
    """The first `count` pictures with a person and a screen, and half as many with no screen."""
    coco = json.loads((folder / "annotations/instances_val2017.json").read_text())
    names, labels = {c["id"]: c["name"] for c in coco["categories"]}, defaultdict(list)
    for row in coco["annotations"]:
        x, y, width, height = map(int, row["bbox"])
        labels[row["image_id"]].append((names[row["category_id"]], x, y, x + width, y + height))
    files = {image["id"]: folder / "val2017" / image["file_name"] for image in coco["images"]}
    pictures = [
        Picture(files[number], [box for box in own if box[0] in CLASSES])
        for number, own in sorted(labels.items())
        if number % 2 and any(box[0] == "person" for box in own)
    ]
    # Those that fit a 4:3 video, as a camera's frames do.
    fitting = [one for one in pictures if one.path.exists() and one.size[1] <= 480 < one.size[0]]
    with_screens = [one for one in fitting if one.screens][:count]
    return with_screens + [one for one in fitting if not one.screens][: count // 2]


def _operating_room(data: Path) -> list[Picture]:
    paths = sorted((data / "or-stills").glob("*/*.jpg"))
    return [Picture(path, OPERATING_ROOM.get(path.stem, [])) for path in paths]


def _as_video(pictures: list[Picture], folder: Path, size: tuple[int, int]) -> Path:
    """A video with one picture in the top left corner of each frame."""
    folder.mkdir(parents=True, exist_ok=True)
    with av.open(path := folder / "pictures.mp4", "w") as video:
        stream = video.add_stream("libx264", VIDEO_RATE, {"crf": "18", "preset": "veryfast"})
        stream.width, stream.height = size
        for picture in pictures:
            (frame := Image.new("RGB", size, GREY)).paste(Image.open(picture.path))
            video.mux(stream.encode(av.VideoFrame.from_image(frame)))
        video.mux(stream.encode(None))
    return path


def _fills(pictures: list[Picture], output: Path) -> Iterator[np.ndarray]:
    files = list(output.glob("*.mp4")) or [output / one.path.name for one in pictures]
    fills = (fill for file in files for fill in scoring.fills(file))
    for picture, fill in zip(pictures, fills, strict=True):
        width, height = picture.size
        yield fill[:height, :width]


def _measure(name: str, pictures: list[Picture], sources: list[Path], runs: Path) -> None:
    heads, both, work = runs / "heads", runs / "screens", runs / "work"
    tools.orveil(sources, both, "--hide", "screens", "--work", work)
    tools.said("render", work, "-o", heads, "--hide", "heads")
    shares, masked = defaultdict(list), defaultdict(list)
    fills = zip(pictures, _fills(pictures, both), _fills(pictures, heads), strict=True)
    for picture, fill, of_heads in fills:
        needless = fill & ~of_heads
        for kind, x1, y1, x2, y2 in picture.screens:
            size = "small" if (x2 - x1) * (y2 - y1) < SMALL else "not small"
            # Head covers hide some screens by chance, above all in a video of unrelated pictures.
            box = np.s_[y1 : y2 + 1, x1 : x2 + 1]
            alone = ["clear of head covers"] * bool(of_heads[box].mean() < 1 - WHOLE_FROM)
            for group in ("all", kind, size, *alone):
                shares[group].append(fill[box].mean())
            needless[y1:y2, x1:x2] = False
        masked["with" if picture.screens else "without"].append(needless.mean())
    print(f"\n{name}\n\n| Screens | Covered whole | At least half |\n|---|---|---|")
    for group, own in sorted(shares.items()):
        whole, half = (sum(share >= least for share in own) for least in (WHOLE_FROM, 0.5))
        print(f"| {group} | {whole / len(own):.0%} ({whole}/{len(own)}) | {half / len(own):.0%} |")
    for group, own in masked.items():
        print(
            f"Masked besides heads and screens, in {len(own)} pictures {group} a screen: "
            f"{np.mean(own):.2%}, and {max(own):.1%} at most.",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--coco", type=Path, help="without it, only the operating room is run")
    parser.add_argument("--count", type=int, default=80, help="COCO's pictures with a screen")
    parser.add_argument("--runs", type=Path, default=Path("benchmarks/runs/screens"))
    args = parser.parse_args()

    room = _operating_room(args.data)
    sets = {"or-stills": (room, [one for one in room if one.screens], (1024, 768))}
    if args.coco:
        pictures = _coco(args.coco, args.count)
        sets["coco"] = pictures, pictures, (640, 480)
    for name, (stills, frames, size) in sets.items():
        runs = args.runs / name
        _measure(f"{name}, anonymize", frames, [_as_video(frames, runs, size)], runs / "video")
        _measure(f"{name}, images", stills, [one.path for one in stills], runs / "images")


if __name__ == "__main__":
    main()
