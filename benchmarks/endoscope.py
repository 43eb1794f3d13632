"""Measures the role `endoscope` on real laparoscopy, cut with made footage from outside the body.

It shares no code with the training's own way of making such footage.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.random import Generator

from benchmarks import scoring, tools
from orveil.core import boxes
from orveil.core.images import crop_box
from orveil.core.tables import COVER_SCORE
from orveil.models.content.loading import ContentModels

WIDTH, HEIGHT, RATE = 640, 360, 25
_BLACK = 8  # the brightest value of a frame that is blacked out
_Y, _X = np.mgrid[:HEIGHT, :WIDTH]
_RADIUS = np.hypot(_X - WIDTH / 2, _Y - HEIGHT / 2).astype(np.float32) / HEIGHT
# In turn: frames inside, and then frames outside.
_HELD = ((125, 75), (100, 5), (125, 50), (100, 1), (50, 44), (75, 0))
_PLAYED = ((100, 60), (60, 1), (80, 40), (72, 5))

Shot = tuple[bool, np.ndarray]  # whether it is outside the body, and RGB


def _blurred(rgb: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.stackBlur(rgb, (round(2.45 * sigma) * 2 + 1,) * 2)


def _cast(
    rgb: np.ndarray, gains: tuple[float, ...], veil: tuple[int, ...] = (0,) * 3
) -> np.ndarray:
    return cv2.transform(rgb, np.column_stack([np.diag(gains), veil]))


LOOKS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Sharp": lambda rgb: rgb,
    "Blurred by 4 px": lambda rgb: _blurred(rgb, 4),
    "Blurred by 12 px": lambda rgb: _blurred(rgb, 12),
    "Over-exposed": lambda rgb: _cast(_blurred(rgb, 3), (2.5,) * 3),
    "Dim": lambda rgb: _cast(_blurred(rgb, 3), (0.2, 0.3, 0.2)),
    "Red": lambda rgb: _cast(_blurred(rgb, 5), (1.1, 0.5, 0.45)),
    "Pink and veiled": lambda rgb: _cast(_blurred(rgb, 5), (0.7, 0.5, 0.5), (90, 40, 50)),
}


def _fitted(rgb: np.ndarray) -> np.ndarray:
    return cv2.resize(rgb, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)


def _read(path: Path) -> np.ndarray:
    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)


def _close_up(rgb: np.ndarray, centre: np.ndarray, height: float) -> np.ndarray:
    return _fitted(crop_box(rgb, boxes.from_centres(centre, np.array([16 / 9, 1]) * height)))


def subjects(data: Path) -> dict[str, list[np.ndarray]]:
    """Returns what a scope might see outside the body. No model was trained on any of it."""
    rooms = [_fitted(_read(path)) for path in sorted(data.glob("or-stills/*/*.jpg"))]
    for video in sorted([*data.glob("terrace/crowded/*.mp4"), *data.glob("campus/*.mp4")]):
        with av.open(video) as container:
            frames = islice(container.decode(video=0), 0, 500, 100)
            rooms += [_fitted(frame.to_ndarray(format="rgb24")) for frame in frames]
    people, faces, limbs = [], [], []
    for folder in (data / "scenes", data / "masked-faces"):
        labels = json.loads((folder / "faces.json").read_text())
        for path in sorted(folder.glob("images/*")):
            rgb, own = _read(path), np.array([face[:4] for face in labels[path.stem]["0"]])
            people.append(_fitted(rgb))
            if len(own) and (heights := boxes.sizes(own)[:, 1]).max() >= 60:
                faces.append(_close_up(rgb, boxes.centres(own)[heights.argmax()], heights.max()))
    joints = json.loads(next(data.glob("limbs/*.json")).read_text())
    for path in sorted(data.glob("limbs/images/*")):
        rgb = _read(path)
        limbs.append(_close_up(rgb, np.array(joints[path.stem][0]), len(rgb) / 4))
    return {"Rooms": rooms, "People": people, "Faces, close": faces, "Limbs, close": limbs}


def through_scope(rgb: np.ndarray, rng: Generator) -> np.ndarray:
    """One in four has no mask. The others have a round one, which the frame may cut."""
    if rng.random() < 0.25:
        return rgb
    radius = rng.uniform(0.45, 0.8)
    light = ((radius - _RADIUS) * 100).clip(0, 1) * (1 - rng.uniform(0, 0.5) * _RADIUS / radius)
    return cv2.multiply(rgb, cv2.merge([light] * 3), dtype=cv2.CV_8U)


def _outside(pictures: list[np.ndarray], rng: Generator) -> Iterator[np.ndarray]:
    for look in cycle(LOOKS.values()):
        yield through_scope(look(pictures[rng.integers(len(pictures))]), rng)


def _shots(
    inside: list[np.ndarray], outside: Iterator[np.ndarray], plan: Iterator[tuple[int, int]],
    hold: int,
) -> Iterator[Shot]:  # fmt: skip
    """Follows the plan until it or the pictures from inside end. Each lasts `hold` frames."""
    left = iter(inside)
    for counts in plan:
        for is_outside, (count, pictures) in enumerate(zip(counts, (left, outside), strict=True)):
            for number in range(count):
                if number % hold == 0 and (rgb := next(pictures, None)) is None:
                    return
                yield bool(is_outside), rgb


def _write(path: Path, shots: Iterator[Shot]) -> np.ndarray:
    """Returns whether each frame is outside the body."""
    path.parent.mkdir(parents=True, exist_ok=True)
    truth = []
    with av.open(path, "w") as writing:
        stream = writing.add_stream("libx264", RATE, {"crf": "23", "preset": "veryfast"})
        stream.width, stream.height = WIDTH, HEIGHT
        for is_outside, rgb in shots:
            if rgb.max() < 2 * _BLACK:
                raise ValueError("A source frame is so dark that it would pass for a blackout")
            truth.append(is_outside)
            writing.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
        writing.mux(stream.encode(None))
    return np.array(truth)


def _share(flags: np.ndarray) -> str:
    return f"{flags.mean():.1%} ({flags.sum()}/{flags.size})"


def _run_clip(name: str, runs: Path, shots: Iterator[Shot]) -> None:
    source, out = runs / name / "lap.mp4", runs / name / "out"
    outside = _write(source, shots)
    tools.orveil([source], out, "--role", "lap=endoscope")
    seen = [(rgb.max(), scoring._fill(rgb).mean()) for rgb in scoring._frames(out / source.name)]
    brightest, filled = np.transpose(seen)
    black = (brightest < _BLACK) | (filled == 1)
    cells = (black[outside], ~black[~outside], (~black & (filled == 0))[~outside])
    print(f"| {name} | {' | '.join(map(_share, cells))} |", flush=True)


def _single_frames(inside: list[np.ndarray], outside: dict[str, list[np.ndarray]]) -> None:
    """The network alone, on far more pictures than a clip holds, and with no help from time."""
    classify, rng = ContentModels()["scope"], np.random.default_rng(1)
    print(f"\n| Taken for outside | {' | '.join(outside)} | Inside |\n|---|---|---|---|---|---|")
    everything = []
    for name, look in LOOKS.items():
        scores = [classify(through_scope(look(p), rng) for p in own) for own in outside.values()]
        everything += scores
        scores.append(classify(map(look, inside if name == "Sharp" else inside[::6])))
        print(f"| {name} | {' | '.join(_share(own >= COVER_SCORE) for own in scores)} |")
    print(f"\nAll from outside: {_share(np.concatenate(everything) >= COVER_SCORE)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, nargs="+", help="CholecT50's folders of frames")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--runs", type=Path, default=Path("benchmarks/runs"))
    parser.add_argument("--parts", nargs="+", choices=(parts := ["held", "played", "single"]))
    args = parser.parse_args()
    wanted, runs = args.parts or parts, args.runs / "endoscope"
    paths = [path for video in args.videos for path in sorted(video.glob("*[0-9].png"))]
    inside, outside = [_fitted(_read(path)) for path in paths], subjects(args.data)
    pictures = [picture for own in outside.values() for picture in own]

    print("| Clip | Outside, blacked out | Inside, not blacked out | Inside, untouched |")
    print("|---|---|---|---|")
    if "held" in wanted:
        spread = inside[:: max(len(inside) * RATE // sum(count for count, _ in _HELD), 1)]
        made = _outside(pictures, np.random.default_rng(2))
        _run_clip("held", runs, _shots(spread, made, iter(_HELD), RATE))
    if "played" in wanted:
        made = _outside(pictures, np.random.default_rng(3))
        _run_clip("played", runs, _shots(inside, made, cycle(_PLAYED), 1))
    if "single" in wanted:
        _single_frames(inside, outside)


if __name__ == "__main__":
    main()
