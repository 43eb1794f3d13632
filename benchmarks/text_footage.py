"""Footage with names and dates drawn on it, and the place of their ink in every frame."""

import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import cycle
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from benchmarks.footage import HD, HD_RATE
from orveil.core import boxes

SECONDS = 6  # so that a clip crosses the border between two chunks
_IN_SLOTS = (
    "fixed", "12 px", "angled", "clock", "half-second", "moving", "turning", "fading",
    "translucent", "white", "handwritten", "quarter turns",
)  # fmt: skip
_IN_LANES = ("crossing", "crossing", "ticker")  # these go from one edge of the frame to the other
KINDS = (*_IN_SLOTS, "in a corner", *_IN_LANES[1:])
_STYLES = ("plain", "outlined", "boxed", "plain", "colour only")
_COLUMNS, _ROWS = 3, 3  # each caption has a slot of its own, so that no other's cover helps it
_LANE = 60  # pixels below each row of slots, for a caption that crosses the frame
_TRANSLUCENT = 0.35
_SIZES = {"12 px": (12, 12), "fixed": (14, 70), "handwritten": (24, 50), "in a corner": (12, 20)}
_LIGHT, _DARK = ((255, 255, 255), (255, 235, 60), (200, 200, 200)), ((0, 0, 0), (20, 30, 130))
_EQUAL_LUMA = ((220, 60, 60), (40, 150, 70))
_FIRST_NAMES = ("Maria", "John", "Aiko", "Pedro", "Ingrid", "Omar", "Chloe", "Viktor", "Priya")
_SURNAMES = (
    "Hartmann", "Okafor", "Lindqvist", "Moreau", "Tanaka", "Kowalski", "Fernandez", "Brennan",
    "Petrov", "Nguyen", "Schneider", "Castillo", "Whitfield",
)  # fmt: skip


@dataclass(frozen=True)
class Caption:
    """A line of text. `size`: the height of "Hg". `speed`: its greatest, in pixels a second."""

    kind: str
    surname: str
    text: str
    font: str
    size: int
    style: str
    colour: tuple[int, ...]
    angle: float
    centre: tuple[float, float]
    speed: float
    start: float

    def layers(self, time: float) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """The top left corner, and the opacity of the ink and of what backs it, if it shows."""
        age, text, angle, centre = time - self.start, self.text, self.angle, np.array(self.centre)
        opacity = min(age, 3 - age, 1) if self.kind == "fading" else 1
        opacity *= _TRANSLUCENT if self.kind == "translucent" else 1
        if opacity <= 0 or (self.kind == "half-second" and not 0 <= age < 0.5):
            return None
        if self.kind == "clock":
            text = f"2024-03-17 09:41:{17 + time:05.2f}"
        elif self.kind in ("moving", "turning"):
            centre += (110, 70) * np.sin(self.speed / 130 * age * np.array([1, 0.8]) + (0, 1))
            angle += 15 * np.sin(2 * age) if self.kind == "turning" else 0
        elif self.kind in _IN_LANES:
            centre[0] += self.speed * age
        ink, backing = _draw(text, self.font, self.size, self.style, round(angle, 1))
        corner = (centre - np.divide(ink.shape[::-1], 2)).round().astype(int)
        if self.kind == "in a corner":  # its ink touches both edges
            x, y, width, height = cv2.boundingRect((ink > 0).view(np.uint8))
            corner = np.where(centre > 0, np.subtract(HD, (x + width, y + height)), (-x, -y))
        return corner, ink * opacity, backing * opacity

    def ink(self, time: float) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns of the frame's pixels that its ink tints by a quarter or more."""
        if not (layers := self.layers(time)):
            return np.empty(0, int), np.empty(0, int)
        points = np.argwhere(layers[1].T >= 0.25) + layers[0]
        points = points[((points >= 0) & (points < HD)).all(axis=1)]
        return points[:, 1], points[:, 0]

    def cut_out(self, rgb: np.ndarray, time: float) -> np.ndarray:
        """Its part of a frame, turned level and enlarged to 40 px letters, as a reader likes it."""
        rows, columns = self.ink(time)
        turn = cv2.getRotationMatrix2D((0, 0), -self.angle, 40 / self.size)
        corners = boxes.bounds(np.column_stack([columns, rows]) @ turn[:, :2].T)
        turn[:, 2] = 12 - corners[:2]
        size = (boxes.sizes(corners) + 24).astype(int).tolist()
        return cv2.warpAffine(rgb, turn, size, None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)

    def paint(self, rgb: np.ndarray, time: float) -> None:
        if layers := self.layers(time):
            corner, ink, backing = layers
            low, high = corner.clip(0, HD), (corner + ink.shape[::-1]).clip(0, HD)
            if (high > low).all():
                part = rgb[low[1] : high[1], low[0] : high[0]]
                own = tuple(map(slice, (low - corner)[::-1], (high - corner)[::-1]))
                behind = np.full(3, 0 if sum(self.colour) > 380 else 235)
                pair = _EQUAL_LUMA if self.style == "colour only" else (behind, self.colour)
                for opacity, colour in zip((backing, ink), pair, strict=True):
                    part[:] = part + opacity[own][..., None] * np.subtract(colour, part)


@cache
def _font(name: str, size: int) -> ImageFont.FreeTypeFont:
    listed = subprocess.run(["fc-list", "-f", "%{file}\n"], capture_output=True, check=True)
    for path in map(Path, listed.stdout.decode().splitlines()):
        if path.stem == name and path.suffix in (".ttf", ".otf"):
            _, top, _, bottom = ImageFont.truetype(path, 100).getbbox("Hg")
            return ImageFont.truetype(path, size * 100 / (bottom - top))
    raise SystemExit(f"The font {name} is not installed. See benchmarks/text.py for the packages.")


@lru_cache(256)
def _draw(text: str, name: str, size: int, style: str, angle: float) -> list[np.ndarray]:
    font, pad = _font(name, size), size // 3
    left, top, right, bottom = font.getbbox(text)
    shape, at = (int(right - left) + 2 * pad, int(bottom - top) + 2 * pad), (pad - left, pad - top)
    ink = Image.new("L", shape)
    backing = Image.new("L", shape, 255 * (style in ("boxed", "colour only")))
    ImageDraw.Draw(ink).text(at, text, 255, font)
    if style == "outlined":
        ImageDraw.Draw(backing).text(at, text, 255, font, stroke_width=max(1, size // 14))
    turned = (layer.rotate(angle, Image.Resampling.BICUBIC, True) for layer in (ink, backing))
    return [np.asarray(layer, np.float32) / 255 for layer in turned]


@dataclass(frozen=True)
class Fonts:
    printed: tuple[str, ...]
    handwritten: tuple[str, ...]


def captions(background: np.ndarray, fonts: Fonts, seed: int) -> list[Caption]:
    """Thirteen captions. Four seeds in a row give three of each kind that has a slot."""
    rng = np.random.default_rng(seed)
    width, height = HD[0] / _COLUMNS, HD[1] / _ROWS
    slots = [(width * (x + 0.5), height * y + 150) for x in range(_COLUMNS) for y in range(_ROWS)]
    lanes = [(HD[0] / 2, height * (y + 1) - 0.75 * _LANE) for y in rng.permutation(_ROWS)]
    corner = (float(rng.choice((0, HD[0]))), float(rng.choice((0, HD[1]))))
    in_slots = rng.permutation(np.roll(_IN_SLOTS, seed * len(slots))[: len(slots)]).tolist()
    kinds, surnames = [*in_slots, *_IN_LANES, "in a corner"], rng.permutation(_SURNAMES).tolist()
    return [
        _caption(kind, surname, centre, background, fonts, rng)
        for kind, surname, centre in zip(kinds, surnames, [*slots, *lanes, corner], strict=True)
    ]


def _caption(
    kind: str, surname: str, centre: tuple[float, float], background: np.ndarray, fonts: Fonts,
    rng: np.random.Generator,
) -> Caption:  # fmt: skip
    least, most = _SIZES.get(kind, (14, 35))
    size = round(least * (most / least) ** rng.random())
    day, month, year = rng.integers((1, 1, 1935), (29, 13, 2010))
    name = f"{rng.choice(_FIRST_NAMES)} {surname}"
    text = name if size > 20 else f"{name} {day:02}.{month:02}.{year}"
    text = "  +++  ".join([text] * 30) if kind == "ticker" else text
    plain = kind in ("translucent", "white", "handwritten")
    style = "plain" if plain else str(rng.choice(_STYLES))
    x, y = np.clip(centre, (100, 20), np.subtract(HD, (100, 20))).astype(int)
    dark = background[y - 20 : y + 20, x - 100 : x + 100].mean() < 128
    colours = _LIGHT if (dark if style == "plain" else rng.random() < 0.6) else _DARK
    colour = _LIGHT[0] if kind == "white" else colours[rng.integers(len(colours))]
    angles = {
        "angled": rng.uniform(-80, 80), "handwritten": rng.uniform(-8, 8),
        "quarter turns": rng.choice((90, 180, 270)),
    }  # fmt: skip
    speeds = {"crossing": (400, 900), "ticker": (80, 300)}.get(kind, (40, 500))
    starts = (2.5, 3.5) if kind in _IN_LANES else (0, 3 if kind == "fading" else 5.4)
    font = rng.choice(fonts.handwritten if kind == "handwritten" else fonts.printed)
    return Caption(
        kind, surname, text.upper() if rng.random() < 0.4 else text, str(font), size, style, colour,
        float(angles.get(kind, 0)), centre, rng.choice((-1, 1)) * rng.uniform(*speeds),
        rng.uniform(*starts),
    )  # fmt: skip


def filmed(video: Path, start: float = 0) -> Iterator[np.ndarray]:
    """A clip's worth of a video, enlarged until it fills 1080p."""
    with av.open(video) as container:
        frames = (frame for frame in container.decode(video=0) if frame.time >= start)
        for number in range(SECONDS * HD_RATE):
            frame = next(one for one in frames if one.time - start >= number / HD_RATE - 1e-3)
            yield _filling(frame.to_ndarray(format="rgb24"))


def still(picture: Path, sway: float = 0) -> Iterator[np.ndarray]:
    """A picture as a camera films it, with noise, and swaying by so many pixels."""
    rgb, rng = _filling(cv2.imread(str(picture), cv2.IMREAD_COLOR_RGB)), np.random.default_rng(0)
    noise = [
        rng.normal(0, 3, (*HD[::-1], 1)).round().astype(np.int8).repeat(3, 2) for _ in range(7)
    ]
    for number, own in zip(range(SECONDS * HD_RATE), cycle(noise), strict=False):
        shift = sway * np.sin(np.multiply((2.1, 1.3), number / HD_RATE))
        matrix = np.column_stack([np.eye(2), shift])
        moved = cv2.warpAffine(rgb, matrix, HD, borderMode=cv2.BORDER_REPLICATE) if sway else rgb
        yield cv2.add(moved, own, dtype=cv2.CV_8U)


def _filling(rgb: np.ndarray) -> np.ndarray:
    height = min(len(rgb), rgb.shape[1] * HD[1] // HD[0])
    return cv2.resize(rgb[:height], HD, interpolation=cv2.INTER_CUBIC)


def write(frames: Iterable[np.ndarray], drawn: list[Caption], target: Path) -> None:
    if target.exists():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    with av.open(partial := target.with_suffix(".partial"), "w", format="mp4") as writing:
        stream = writing.add_stream("libx264", HD_RATE, {"crf": "20", "preset": "veryfast"})
        stream.width, stream.height = HD
        for number, rgb in enumerate(frames):
            for caption in drawn:
                caption.paint(rgb, number / HD_RATE)
            writing.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
        writing.mux(stream.encode(None))
    partial.rename(target)
