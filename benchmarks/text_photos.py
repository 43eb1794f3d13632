"""Photographs of text from ICDAR 2003, with the masks of their ink that ICDAR 2013 added."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from defusedxml import ElementTree
from PIL import Image

from orveil.core import boxes

_SAME_WORD_IOU, _SAME_PHOTO = 0.7, 0.6  # the second: of the words of either set


@dataclass(frozen=True)
class Photo:
    """`words`: the boxes of the words that the labellers could read."""

    path: Path
    mask: Path
    words: np.ndarray

    def ink_counts(self, fill: np.ndarray) -> np.ndarray:
        """For each word, its pixels of ink: those under the fill, and all."""
        ink = cv2.imread(str(self.mask)).min(axis=-1) < 255
        parts = (np.s_[y1 : y2 + 1, x1 : x2 + 1] for x1, y1, x2, y2 in self.words.astype(int))
        return np.array([(fill[part][ink[part]].sum(), ink[part].sum()) for part in parts])


def load(photos: Path, masks: Path, copies: Path) -> list[Photo]:
    """Pairs the two sets, whose files have other names, by their sizes and their words' places."""
    known = []
    for image in ElementTree.parse(photos / "words.xml").getroot():
        tags = image.iter("taggedRectangle")
        places = np.reshape(
            [[float(t.get(k)) for k in ("x", "y", "width", "height")] for t in tags], (-1, 4)
        )
        places[:, 2:] += places[:, :2]
        if (path := photos / image.findtext("imageName")).exists() and len(places):
            known.append((path, _size(path), places))
    copies.mkdir(parents=True, exist_ok=True)
    paired = []
    for mask in sorted(masks.glob("*_GT.bmp")):
        words, size = _words(mask.with_suffix(".txt")), _size(mask)
        likeness = {path: _likeness(words, places) for path, own, places in known if own == size}
        if max(likeness.values(), default=0) >= _SAME_PHOTO:
            copy = copies / f"{mask.stem.removesuffix('_GT')}.jpg"
            paired.append(Photo(shutil.copy(max(likeness, key=likeness.get), copy), mask, words))
    return paired


def _size(path: Path) -> tuple[int, int]:
    with Image.open(path) as image:
        return image.size


def _words(labels: Path) -> np.ndarray:
    """A line gives a letter's colour, centre and box. An empty one ends a word; # is unreadable."""
    words = []
    for word in labels.read_text("latin-1").strip().split("\n\n"):
        letters = [line.split()[5:9] for line in word.splitlines() if line and line[0] != "#"]
        words += [boxes.bounds(np.array(letters, float).reshape(-1, 2))] if letters else []
    return np.reshape(words, (-1, 4))


def _likeness(first: np.ndarray, second: np.ndarray) -> float:
    return (boxes.iou(first, second) >= _SAME_WORD_IOU).sum() / max(len(first), len(second))
