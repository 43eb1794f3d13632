"""Draws lines of text on tiles, and films tiles of both classes alike."""

import string
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from orveil.models.content.text_lines import PATCH_LINE, PATCH_SIZE
from training.lines_data import TILE_SIZE

_Item = TypeVar("_Item")

_FONT_SIZE = 36
_LOWER = "eeeeetttaaaaooooiiinnnssshhrrrddllcumwfgypbvkjxqz"  # about as often as in English
_DIGITS = string.digits * 2 + ":.-/"
_BLOCKS = {  # of Unicode
    "Cyrillic": (0x410, 0x450), "Greek": (0x3B1, 0x3CA), "Han": (0x4E00, 0x6000),
    "Kana": (0x3042, 0x3093), "Hangul": (0xAC00, 0xD7A0), "Arabic": (0x627, 0x63B),
    "Hebrew": (0x5D0, 0x5EB), "Devanagari": (0x905, 0x93A), "Thai": (0xE01, 0xE2F),
}  # fmt: skip
# Fonts, their share of the lines, and their scripts. The benchmark reports on other fonts.
_FONTS = (
    ("*/dejavu/DejaVuS*", 14, ["Latin"]),
    ("*/liberation/*", 22, ["Latin"]),
    ("*/roboto/**/*", 12, ["Latin"] * 5 + ["Cyrillic", "Greek"]),
    ("*/noto/NotoS[ae][nr][si]*Display-*", 5, ["Latin"]),
    ("*/oxygen/*", 3, ["Latin"]),
    ("*/unifont/unifont.otf", 4, ["Latin"] * 9 + [*_BLOCKS]),
    ("*/dustin/[DdP][ue]*", 5, ["Latin"]),
    *((f"*/{folder}/*", 2.5, ["Latin"]) for folder in (
        "fifthhorseman", "comic-neue", "bwht", "sjfonts", "kristi", "rufscript", "dancingscript",
        "ecolier-court", "tomsontalks", "femkeklaver",
    )),
    ("*/dseg/DSEG[17]*", 6, ["Digits"]),
    ("*/wqy/*", 4, ["Han", "Han", "Kana", "Hangul"]),
    *((f"*/noto/NotoSans{name}-*", 1, [name]) for name in list(_BLOCKS)[-4:]),
)  # fmt: skip


@cache
def _fonts(folder: Path, files: str) -> list[ImageFont.FreeTypeFont]:
    if not (paths := sorted(path for path in folder.glob(files) if path.is_file())):
        raise SystemExit(f"No font is {folder / files}. See training/README.md.")
    return [ImageFont.truetype(path, _FONT_SIZE) for path in paths]


def _pick(items: Sequence[_Item], rng: Generator) -> _Item:
    return items[rng.integers(len(items))]


def _word(script: str, rng: Generator) -> str:
    count = rng.integers(2, 9)
    if script in _BLOCKS:
        return "".join(map(chr, rng.integers(*_BLOCKS[script], count)))
    letters = _DIGITS if script == "Digits" or rng.random() < 0.25 else _LOWER
    word = "".join(_pick(letters, rng) for _ in range(count))
    return _pick((word, word.title(), word.title(), word.upper(), word.upper()), rng)


def writing(fonts: Path, rng: Generator) -> np.ndarray:
    """Returns the opacity of a line that the detector has boxed loosely, and of others near it."""
    shares = np.array([share for _, share, _ in _FONTS])
    files, _, scripts = _FONTS[rng.choice(len(shares), p=shares / shares.sum())]
    font, script = _pick(_fonts(fonts, files), rng), _pick(scripts, rng)
    text = " ".join(_word(script, rng) for _ in range(_pick((1, 1, 2, 2, 3, 3), rng)))
    left, top, right, bottom = font.getbbox(text)
    image = Image.new("L", (int(right - left) + 8, int(bottom - top) + 8))
    bolder = int(rng.random() < 0.25 and script in ("Latin", "Digits"))
    ImageDraw.Draw(image).text((4 - left, 4 - top), text, 255, font, stroke_width=bolder)
    zoom = PATCH_LINE * rng.uniform(0.5, 1.15) / max(bottom - top, 14)
    zooms = zoom * np.exp(rng.normal(-0.12, 0.3)), zoom
    line = cv2.resize(np.asarray(image), None, None, *zooms, cv2.INTER_AREA)
    ink, pitch = np.zeros(TILE_SIZE[::-1], np.uint8), len(line) * rng.uniform(0.95, 1.7)
    for row in [0] + [row for row in (-2, -1, 1, 2) if rng.random() < 0.5] * (rng.random() < 0.3):
        shear = rng.normal(0, 0.08)
        x = (TILE_SIZE[0] - line.shape[1] - shear * len(line)) / 2 + row * rng.normal(0, 30)
        matrix = np.array([[1, shear, x], [0, 1, (TILE_SIZE[1] - len(line)) / 2 + row * pitch]])
        ink |= cv2.warpAffine(line, matrix, TILE_SIZE)
    if rng.random() < 0.25:  # as a hand writes, or cloth folds
        waves = cv2.resize(rng.normal(0, 1.3, (7, 14, 2)), TILE_SIZE, interpolation=cv2.INTER_CUBIC)
        places = np.dstack(np.meshgrid(*map(range, TILE_SIZE))) + waves
        ink = cv2.remap(ink, places.astype(np.float32), None, cv2.INTER_LINEAR)
    return ink / np.float32(255)


def _blend(view: np.ndarray, colour: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    return view + (colour.astype(np.float32) - view) * opacity[..., None]


def _colour(rng: Generator) -> np.ndarray:
    kind = rng.integers(4)
    grey = (rng.uniform(0, 50), rng.uniform(205, 255), rng.uniform(0, 255))
    return np.full(3, grey[kind]) if kind < 3 else rng.uniform(0, 255, 3)


def pattern(rng: Generator) -> np.ndarray:
    """Returns the opacity of a row of like shapes, as of keys, sockets, teeth or windows."""
    ink, size = np.zeros(TILE_SIZE[::-1], np.uint8), rng.uniform((3, 8), (26, 28))
    pitch, count = size[0] + rng.uniform(2, 12), rng.integers(1, 12)
    box, turn, is_round = size.tolist(), rng.normal(0, 6), rng.random() < 0.25
    for row in (0, -1, 1)[: _pick((1, 1, 2, 3), rng)]:
        for place in np.arange(count) - (count - 1) / 2:
            centre = np.add(np.divide(TILE_SIZE, 2), (place * pitch, row * 1.6 * size[1]))
            shape = centre, box, turn
            if is_round:
                cv2.ellipse(ink, shape, 255, -1, cv2.LINE_AA)
            else:
                cv2.fillConvexPoly(ink, cv2.boxPoints(shape).astype(np.int32), 255, cv2.LINE_AA)
    return ink * rng.uniform(0.5, 1, (1, 12)).repeat(16, axis=1).astype(np.float32) / 255


def draw(tile: np.ndarray, ink: np.ndarray, rng: Generator) -> np.ndarray:
    """Draws on a tile that has no text: plainly, with an outline, or on a label."""
    view, style = tile.astype(np.float32), rng.random()
    if rng.random() < 0.4:  # small text has a softer background than what the detector picked out
        view = cv2.GaussianBlur(view, (0, 0), rng.uniform(1, 5))
    if style < 0.15:
        view = _blend(view, _colour(rng), cv2.dilate(ink, np.ones((rng.integers(3, 6),) * 2)))
    elif style < 0.55:
        x, y, width, height = cv2.boundingRect((ink > 0.2).view(np.uint8))
        label, pads = np.zeros_like(ink), np.exp(rng.uniform(0.5, 4.2) + rng.normal(0, 0.4, 4))
        corners = (x, y, x + width, y + height) + pads * (-1, -1, 1, 1)
        cv2.rectangle(label, *corners.astype(int).reshape(2, 2).tolist(), rng.uniform(0.7, 1), -1)
        view = _blend(view, _colour(rng), label)
    behind = view[cv2.dilate(ink, np.ones((3, 3))) >= 0.3 * ink.max()]
    least = _pick((40, 70, 110), rng)
    colours = [_colour(rng) for _ in range(8)]
    contrasts = [np.median(np.abs(behind[::7] - one).max(axis=1)) for one in colours]
    colour = colours[np.argmax(np.minimum(contrasts, least))]
    opacity = rng.uniform(0.3, 1) if rng.random() < 0.3 and max(contrasts) >= least > 70 else 1
    return _blend(view, colour, ink * opacity).clip(0, 255).astype(np.uint8)


def film(tile: np.ndarray, is_text: bool, rng: Generator) -> np.ndarray:
    """Returns a patch. What is no text may be cut anywhere, as that gives more of it."""
    freely = not is_text and rng.random() < 0.4
    angle = rng.uniform(0, 360) if freely else rng.normal(0, 3) + 180 * (rng.random() < 0.25)
    zoom = np.exp(rng.normal(-0.2, 0.3) if freely else rng.normal(0, 0.1))
    matrix = cv2.getRotationMatrix2D((0, 0), angle, zoom)
    matrix[:, 0] *= -1 if not is_text and rng.random() < 0.5 else 1
    centre = np.divide(TILE_SIZE, 2) + rng.normal(0, (20, 10) if freely else (8, 2))
    matrix[:, 2] = centre - matrix[:, :2] @ np.divide(PATCH_SIZE, 2)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    view = cv2.warpAffine(tile, matrix, PATCH_SIZE, None, flags, cv2.BORDER_REFLECT)
    view = view[..., rng.permutation(3)] if rng.random() < 0.3 else view
    view = 255 - view if rng.random() < 0.12 else view
    if not is_text and rng.random() < 0.2:  # as `draw` blurs what lies behind text
        view = cv2.GaussianBlur(view, (0, 0), rng.uniform(1, 3))
    if rng.random() < 0.15:
        kernel, reach = np.zeros((7, 7), np.float32), rng.integers(-3, 4, 2)
        cv2.line(kernel, (3 - reach).tolist(), (3 + reach).tolist(), 1)
        view = cv2.filter2D(view, -1, kernel / kernel.sum())
    shrink = rng.uniform(0.45, 1) if rng.random() < 0.6 else 1  # small in its frame
    view = cv2.resize(np.ascontiguousarray(view), None, None, shrink, shrink, cv2.INTER_AREA)
    gain, noise = np.exp(rng.normal(-0.08, 0.22)), rng.uniform(0, 5) * (rng.random() < 0.4)
    view = (view - 110.0) * gain + rng.normal(110, 15) + rng.normal(0, noise, (*view.shape[:2], 1))
    view = view.clip(0, 255).astype(np.uint8)
    if rng.random() < 0.5:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 95))]
        view = cv2.imdecode(cv2.imencode(".jpg", view, quality)[1], cv2.IMREAD_COLOR)
    return cv2.resize(view, PATCH_SIZE)
