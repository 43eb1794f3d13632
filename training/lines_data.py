"""Collects what the text detector proposes in public pictures, as text or as something else.

PP-OCR's recogniser tells the two apart, so these patches are model-labelled. It runs only here.
"""

import pickle
import runpy
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from orveil.core.images import resize
from orveil.models import catalogue, selection
from orveil.models.content.ppocr import LineDetector
from orveil.models.content.text_lines import PATCH_LINE, Line
from orveil.models.sessions import open_session, wrap_session
from training.datasets import Folders

TILE_SIZE = 192, 96  # larger than a patch, to leave room for shifts and turns
_RECOGNISER, _READ_HEIGHT = "PP-OCRv6_rec_small.onnx", 48
_READ, _UNREAD = 0.85, 0.6  # the recogniser's mean confidence
_MIN_LETTERS = 3  # different ones, as a row of windows is read as "0000"
_PROBABLY_TEXT = 0.93  # the detector's score
_MIN_THICKNESS, _MAX_LINES, _LONGEST, _HOLD_OUT_EVERY = 9, 6, 640, 12


@dataclass(frozen=True)
class Tile:
    rgb: np.ndarray
    is_text: bool
    score: float  # the detector's
    held_out: bool


def houses(folders: Folders) -> list[Path]:
    return sorted(folders.repositories.glob("Houses-dataset/*/*.jpg"))


def laparoscopy(folders: Folders) -> list[Path]:
    pattern = "cholect50-val/*/videos/VID{}/*[0-9].png"  # 73 and 74 are kept for measuring
    return sorted(p for n in (68, 70, 75) for p in folders.repositories.glob(pattern.format(n)))


def things(folders: Folders) -> list[Path]:
    return sorted(folders.repositories.glob("coco_yolo/coco/images/*/*.jpg"))


SETS = houses, laparoscopy, things


class _Recogniser:
    def __init__(self, path: Path) -> None:
        self._network = wrap_session(open_session(str(path), 1))

    def __call__(self, tile: np.ndarray, line: Line) -> tuple[int, float]:
        """Returns how many different letters it reads, either way up, and how surely."""
        length = np.clip(line.full_size[0] / line.full_size[1] + 0.3, 1, 6) * PATCH_LINE
        centre = (TILE_SIZE[0] - 1) / 2, (TILE_SIZE[1] - 1) / 2
        strip = cv2.getRectSubPix(tile, (int(length), int(1.15 * PATCH_LINE)), centre)
        strip = resize(strip, _READ_HEIGHT * strip.shape[1] // len(strip), _READ_HEIGHT)
        readings = []
        for turned in (strip, strip[::-1, ::-1]):
            bgr = turned.transpose(2, 0, 1)[None, ::-1].astype(np.float32)
            chances = self._network(bgr / 127.5 - 1)[0][0]
            letters = chances[chances.argmax(axis=1) > 0]  # 0 is the blank
            count = len(set(letters.argmax(axis=1)))
            readings.append((count, float(letters.max(axis=1).mean()) if count else 0.0))
        return max(readings, key=lambda one: (one[0] > 1, one[1]))


def load(
    folders: Folders, reserved: Path, cache: Path, pictures: Callable[[Folders], list[Path]]
) -> list[Tile]:
    """Returns a set's tiles, less the reserved pictures'. They are cut once, and then cached."""
    path = cache / f"lines-{pictures.__name__}.pickle"
    if not path.exists():
        is_reserved = runpy.run_path(str(reserved))["is_reserved"]
        tiles = list(_tiles(pictures(folders), is_reserved, has_signs=pictures is things))
        path.write_bytes(pickle.dumps(tiles))
        print(f"{pictures.__name__}: {len(tiles)} tiles, {sum(t.is_text for t in tiles)} of text")
    return pickle.loads(path.read_bytes())


def _tiles(
    paths: list[Path], is_reserved: Callable[[np.ndarray], bool], has_signs: bool
) -> Iterator[Tile]:
    detector = selection.locate(catalogue.TEXT).path
    propose = LineDetector(wrap_session(open_session(str(detector), 1)))
    read, rng = _Recogniser(detector.with_name(_RECOGNISER)), np.random.default_rng(0)
    for path in paths:
        rgb = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
        if rgb is None or is_reserved(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)):
            continue
        held_out = zlib.crc32(path.name.encode()) % _HOLD_OUT_EVERY == 0
        if path.parent.name.startswith("VID"):
            held_out = path.parent.name == "VID70"
        shrink = min(_LONGEST / max(rgb.shape), 1)
        rgb = resize(rgb, round(rgb.shape[1] * shrink), round(rgb.shape[0] * shrink))
        tiles = []
        for picture, where in ((rgb, None), _as_in_video(rgb, rng)):
            lines = [one for one in propose(picture, where) if one.full_size[1] >= _MIN_THICKNESS]
            for line in sorted(lines, key=lambda one: -one.score)[:_MAX_LINES]:
                patches = line.patches(picture, TILE_SIZE)
                letters, confidence = read(tile := patches[len(patches) // 2], line)
                if letters >= _MIN_LETTERS and confidence >= _READ:
                    tiles.append(Tile(tile, True, line.score, held_out))
                elif letters < 2 or confidence < _UNREAD:
                    tiles.append(Tile(tile, False, line.score, held_out))
        # Among signs, what the recogniser cannot read is often text all the same.
        suspect = has_signs and any(t.is_text or t.score >= _PROBABLY_TEXT for t in tiles)
        yield from (tile for tile in tiles if tile.is_text or not suspect)


def _as_in_video(rgb: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Returns a softer picture, and a few parts as if they had changed. It errs most in those."""
    centres = np.tile(rng.random((4, 2)) * rgb.shape[1::-1], 2)
    where = centres + rng.uniform(20, 110, (4, 4)) * (-1, -1, 1, 1)
    return cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.3, 1.3)), where
