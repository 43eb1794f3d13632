"""What `--hide text` hides and costs, on drawn names and dates and on photographs of text.

It needs Tesseract and these Debian packages: fonts-dejavu fonts-liberation fonts-urw-base35
fonts-crosextra-carlito fonts-ocr-b fonts-comic-neue fonts-humor-sans fonts-dkg-handwriting
fonts-breip. docs/text.md says where the photographs come from.
"""

import argparse
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from benchmarks import scoring, text_footage, text_photos, tools
from benchmarks.footage import HD_RATE
from benchmarks.text_footage import Caption, Fonts, filmed, still
from orveil.io.media import decoding

HIDDEN_FROM = 0.99  # of the ink
_READ_FROM = 0.8  # the likeness of a word that Tesseract gives to the surname
_READ_EVERY = 10  # frames


@dataclass(frozen=True)
class Material:
    """`scenes`: by name, what yields its frames from the data folder."""

    seed: int
    fonts: Fonts
    scenes: dict[str, Callable[[Path], Iterator[np.ndarray]]]


# fmt: off
MATERIALS = {
    "develop": Material(
        0,
        Fonts(
            ("DejaVuSans", "DejaVuSansMono-Bold", "DejaVuSerif-Italic", "LiberationSans-Regular",
             "LiberationSerif-Regular", "LiberationMono-Regular", "LiberationSansNarrow-Bold"),
            ("dkg", "ComicNeue-Regular"),
        ),
        {
            "terrace": lambda data: filmed(data / "terrace/early/cam0.mp4", 40),
            "campus": lambda data: filmed(data / "campus/cam0.mp4", 20),
            "surgery": lambda data: still(data / "or-stills/images/view1.jpg", 8),
            "room": lambda data: still(data / "or-stills/empty/empty1.jpg"),
        },
    ),
    "report": Material(
        200,
        Fonts(
            ("Carlito-Regular", "Carlito-BoldItalic", "OCRB", "C059-Roman", "P052-Italic",
             "URWGothic-Book", "URWBookman-Demi", "NimbusMonoPS-Bold", "NimbusSansNarrow-Regular"),
            ("Humor-Sans", "Breip", "Z003-MediumItalic"),
        ),
        {
            "terrace": lambda data: filmed(data / "terrace/crowded/cam1.mp4", 10),
            "campus": lambda data: filmed(data / "campus/cam1.mp4", 40),
            "surgery": lambda data: still(data / "or-stills/images/large1.jpg", 8),
            "room": lambda data: still(data / "or-stills/empty/empty4.jpg"),
        },
    ),
}
# fmt: on


def make_clips(
    material: Material, data: Path, folder: Path, rounds: int
) -> Iterator[tuple[Path, list[Caption]]]:
    """Yields each scene without captions, and `rounds` times with."""
    for number, (name, scene) in enumerate(material.scenes.items()):
        for turn in range(rounds + 1):
            seed = material.seed + number + len(material.scenes) * (turn - 1)
            drawn = text_footage.captions(next(scene(data)), material.fonts, seed) if turn else []
            text_footage.write(scene(data), drawn, path := folder / f"{name}-{turn}.mp4")
            yield path, drawn


def ink_counts(drawn: list[Caption], fills: Iterable[np.ndarray]) -> np.ndarray:
    """For each frame and caption, its pixels of ink: those under the fill, and all."""
    inks = ([fill[one.ink(n / HD_RATE)] for one in drawn] for n, fill in enumerate(fills))
    return np.array([[(ink.sum(), ink.size) for ink in own] for own in inks])


def shares(counts: np.ndarray) -> np.ndarray:
    """The covered share of each count. Where there is no ink, all of it is covered."""
    return np.divide(*counts.T, out=np.ones(counts.T.shape[1:]), where=counts.T[1] > 0).T


def names_read(video: Path, drawn: list[Caption], chosen: np.ndarray) -> set[str]:
    """The surnames that Tesseract reads, when it gets each caption cut out, level and enlarged."""
    read = set()
    for number, frame in enumerate(decoding.read_frames(video, 0)):
        for caption in (one for one, due in zip(drawn, chosen[number], strict=True) if due):
            if caption.kind != "clock" and caption.surname not in read:
                words = _read(caption.cut_out(frame.rgb(), number / HD_RATE))
                likeness = partial(SequenceMatcher, None, caption.surname.lower())
                if any(likeness(word).ratio() >= _READ_FROM for word in words):
                    read.add(caption.surname)
    return read


def _read(rgb: np.ndarray) -> list[str]:
    channel = rgb[..., rgb.std(axis=(0, 1)).argmax()]
    done = subprocess.run(
        ["tesseract", "-", "-", "--psm", "7"], input=cv2.imencode(".png", channel)[1].tobytes(),
        capture_output=True, check=True, env=os.environ | {"OMP_THREAD_LIMIT": "1"},
    )  # fmt: skip
    return re.findall("[a-z]+", done.stdout.decode().lower())


def _frames_to_read(counts: np.ndarray) -> np.ndarray:
    """For each caption, its least covered frame, and every tenth in which it shows."""
    shows = counts[..., 1] > 0
    chosen = shows & (shows.cumsum(axis=0) % _READ_EVERY == 1)
    chosen[(counts[..., 1] - counts[..., 0]).argmax(axis=0), np.arange(counts.shape[1])] = True
    return chosen & shows


def _cpu_seconds(source: Path, output: Path, *options: str) -> float:
    for folder in (output, output.with_suffix(".work")):
        shutil.rmtree(folder, ignore_errors=True)
    return tools.orveil([source], output, *options).core_seconds


def _clips(material: Material, data: Path, runs: Path, rounds: int) -> None:
    print("| Clip | Ink covered | In the worst frame | Names read, before | After |", end="")
    print(" Masked for text | CPU time, to the run without |\n" + "|---" * 7 + "|")
    by_kind: dict[str, list[np.ndarray]] = {kind: [] for kind in text_footage.KINDS}
    for source, drawn in make_clips(material, data, runs / "sources", rounds):
        hidden, plain = (runs / f"{source.stem}-{name}" / source.name for name in ("text", "plain"))
        seconds = _cpu_seconds(source, hidden.parent, "--hide", "text")
        cells = [""] * 6
        if not drawn or source.stem == "terrace-1":
            without = _cpu_seconds(source, plain.parent)
            pairs = zip(scoring.fills(hidden), scoring.fills(plain), strict=True)
            cells[4] = f"{np.mean([(both & ~heads).mean() for both, heads in pairs]):.2%}"
            cells[5] = f"{seconds / without:.2f} ({seconds:.1f} s / {without:.1f} s)"
        if drawn:
            counts = ink_counts(drawn, scoring.fills(hidden))
            for caption, own in zip(drawn, counts.swapaxes(0, 1), strict=True):
                by_kind[caption.kind].append(own)
            chosen = _frames_to_read(counts)
            cells[:2] = f"{shares(counts.sum((0, 1))):.2%}", f"{shares(counts.sum(1)).min():.2%}"
            cells[2:4] = (str(len(names_read(one, drawn, chosen))) for one in (source, hidden))
        print(f"| {source.stem} | {' | '.join(cells)} |", flush=True)
    print("\n| Kind | Ink covered | Captions hidden in every frame | Frames with them hidden |")
    print("|---" * 4 + "|")
    for kind, own in [*by_kind.items(), ("all", list(chain(*by_kind.values())))]:
        counts = np.array(own)
        hidden = shares(counts) >= HIDDEN_FROM
        print(
            f"| {kind} | {shares(counts.sum((0, 1))):.2%} | {hidden.all(axis=1).sum()}/{len(own)} "
            f"| {hidden[counts[..., 1] > 0].mean():.1%} |"
        )


def _photographs(photos: list[text_photos.Photo], runs: Path) -> None:
    tools.orveil([one.path for one in photos], output := runs / "photographs", "--hide", "text")
    files = {path.stem: path for path in output.iterdir()}
    fills = (next(scoring.fills(files[one.path.stem])) for one in photos)
    words = [one.ink_counts(fill) for one, fill in zip(photos, fills, strict=True)]
    counts = np.array([own.sum(axis=0) for own in words])
    print(
        "\n| Photographs | Ink covered | Photographs hidden | Words hidden |\n" + "|---" * 4 + "|"
    )
    hidden = (shares(one) >= HIDDEN_FROM for one in (counts, np.concatenate(words)))
    cells = " | ".join(f"{one.sum()}/{len(one)}" for one in hidden)
    print(f"| {len(photos)} | {shares(counts).mean():.2%} | {cells} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--runs", type=Path, default=Path("benchmarks/runs/text"))
    parser.add_argument("--material", choices=MATERIALS, default="report")
    parser.add_argument("--rounds", type=int, default=1, help="clips with captions, of each scene")
    parser.add_argument("--photos", type=Path, help="ICDAR 2003's SceneTrialTrain")
    parser.add_argument("--masks", type=Path, help="ICDAR 2013's Challenge2_Training_Task2_GT")
    args = parser.parse_args()
    runs = args.runs / args.material
    if args.rounds:
        _clips(MATERIALS[args.material], args.data, runs, args.rounds)
    if args.photos and args.masks:
        photos = text_photos.load(args.photos, args.masks, runs / "sources")
        half = len(photos) // 2  # by number, as neighbours often show the same sign
        _photographs(photos[half:] if args.material == "report" else photos[:half], runs)


if __name__ == "__main__":
    main()
