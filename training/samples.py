"""Training samples: mosaics of pictures, each seen at a random place, size, angle and light."""

import re
from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np
import torch
from numpy.random import Generator

from orveil.core import boxes, skeleton
from orveil.core.images import resize
from orveil.core.labels import ABSENT, PRESENT
from orveil.models.builtin.annotations import Annotations
from orveil.models.builtin.targets import build_targets
from orveil.models.preprocess import PATCH
from training import datasets, theatre
from training.mistakes import Mistakes, origins
from training.packing import Picture

SIDE = 28 * PATCH
_HEAD_SIZES = 11, 120  # px; larger heads are mostly found in a smaller copy of the frame
_PERSON_SIZES = 150, 700  # px, along the diagonal, where a tile shows a limb
_MISTAKE_SHARE = 0.25  # of the tiles
_MOST_ENLARGEMENT = 3
# WIDER FACE's few pictures with real caps, gowns and equipment, or with people who lie down.
_LIKE_SURGERY, _REPEATS = re.compile(r"_(Surgeons|Spa)_"), 6


class Samples(torch.utils.data.IterableDataset):
    """Endless (pixels, fine targets, coarse targets, `origins`)."""

    def __init__(self, sets: dict[str, list[Picture]]) -> None:
        self._sets = [_with_repeats(sets[read.__name__]) for read in datasets.SHARES]
        self._shares = np.divide(list(datasets.SHARES.values()), sum(datasets.SHARES.values()))
        self.mistakes = Mistakes()

    def __iter__(self) -> Iterator[list[np.ndarray]]:
        rng = np.random.default_rng(int(torch.randint(2**31, ())))
        while True:
            yield self.draw(rng)

    def draw(self, rng: Generator) -> list[np.ndarray]:
        def split(parts: int) -> list[int]:
            first = int(rng.integers(9, 20)) * PATCH
            return [first, SIDE - first] if parts == 2 else [SIDE]

        across, down = [(1, 1), (2, 1), (2, 2)][rng.choice(3, p=[0.18, 0.22, 0.6])]
        columns = [
            _stacked([self._tile((width, height), rng) for height in split(down)], axis=0)
            for width in split(across)
        ]
        return _stacked(columns, axis=1)

    def _tile(self, size: tuple[int, int], rng: Generator) -> list[np.ndarray]:
        mistake = self.mistakes.draw(rng) if rng.random() < _MISTAKE_SHARE else None
        if mistake is None:
            group = int(rng.choice(len(self._sets), p=self._shares))
            number = int(rng.integers(len(self._sets[group])))
            rgb, labels = self._read(group, number)
            scale, focus = _subject(labels, np.array(rgb.shape[1::-1]), np.array(size), rng)
        else:
            group, number = map(int, mistake[:2])
            rgb, labels = self._read(group, number)
            scale = mistake[4] * rng.lognormal(0.1, 0.2)
            focus = mistake[2:4] + rng.uniform(-0.3, 0.3, 2) * size / scale
        matrix = _view(scale, focus, np.array(size), rng)
        border = rng.integers(0, 200, 3).tolist() if rng.random() < 0.6 else (0, 0, 0)
        rgb = warped(rgb, matrix, size, border)
        if rng.random() < 0.38:
            rgb, labels = _dressed(rgb, labels, matrix, rng)
        places = origins((group, number), matrix, size)
        return [theatre.filmed(rgb, rng), *build_targets(labels, matrix, size), places]

    def _read(self, group: int, number: int) -> tuple[np.ndarray, Annotations]:
        picture = self._sets[group][number]
        return picture.read(), picture.labels


def _with_repeats(pictures: list[Picture]) -> list[Picture]:
    return pictures + [one for one in pictures if _LIKE_SURGERY.search(one.name)] * _REPEATS


def _stacked(tiles: list[list[np.ndarray]], axis: int) -> list[np.ndarray]:
    return [np.concatenate(parts, axis) for parts in zip(*tiles, strict=True)]


def _dressed(
    rgb: np.ndarray, labels: Annotations, matrix: np.ndarray, rng: Generator
) -> tuple[np.ndarray, Annotations]:
    """`rgb` has been through the `matrix`, and the labels have not."""
    heads, people = labels.heads.transform(matrix, True), labels.people.transform(matrix, False)
    inside = boxes.iou(np.array([[0, 0, *rgb.shape[1::-1]]]), heads.box)[0] > 0
    rows = np.flatnonzero(inside & (boxes.sizes(heads.box).min(axis=1) > 10))[:6]
    rgb, faceless = theatre.dressed(rgb, replace(labels, heads=heads[rows], people=people[:6]), rng)
    heads, rows = labels.heads[np.arange(len(heads))], rows[faceless]
    heads.has_face[rows], heads.face[rows] = ABSENT, np.nan
    heads.points[rows[:, None], [skeleton.NOSE, *skeleton.FACE], 2] = ABSENT
    return rgb, replace(labels, heads=heads)


def _subject(
    labels: Annotations, shape: np.ndarray, size: np.ndarray, rng: Generator
) -> tuple[float, np.ndarray]:
    """The scale and the centre of a tile that shows a head, a limb, or most of the picture."""
    least = 0.9 * size.min() / shape.max()
    scale, focus = size.max() / shape.max() * rng.uniform(1, 2), shape * rng.uniform(0.4, 0.6, 2)
    limbs = labels.people.points[:, skeleton.BODY]
    person, limb = np.nonzero(limbs[..., 2] == PRESENT)
    if len(limb) and rng.random() < 0.35:
        pick = rng.integers(len(limb))
        length = np.hypot(*boxes.sizes(labels.people.box[person[pick]]))
        scale = np.exp(rng.uniform(*np.log(_PERSON_SIZES))) / length
        focus = limbs[person[pick], limb[pick], :2]
    elif len(labels.heads) and rng.random() < 0.8:
        head = labels.heads.box[rng.integers(len(labels.heads))]
        wanted = np.exp(rng.uniform(*np.log(_HEAD_SIZES)))
        if rng.random() < 0.07:
            wanted = rng.uniform(0.5, 1.2) * size.min()
        scale, focus = wanted / max(8, boxes.sizes(head).mean()), boxes.centres(head)
        spread = np.minimum(size / max(scale, least), shape)
        focus = focus + rng.uniform((-0.5, -0.35), (0.5, 0.5)) * spread
    scale = np.clip(scale, least, max(least, _MOST_ENLARGEMENT))
    if rng.random() < 0.8:  # spend little of the tile on what lies outside the picture
        half = np.minimum(size / scale, shape) / 2
        focus = np.clip(focus, half, shape - half)
    return scale, focus


def _view(scale: float, focus: np.ndarray, size: np.ndarray, rng: Generator) -> np.ndarray:
    """An affine matrix that also turns, mirrors and squashes the picture."""
    angle = rng.uniform(-np.pi, np.pi) if rng.random() < 0.33 else rng.normal(0, 0.08)
    mirror, squash = rng.choice([-1, 1]), np.exp(rng.normal(0, 0.09))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = turn * (mirror * scale / squash, scale * squash)
    return np.column_stack([linear, size / 2 - linear @ focus])


def warped(
    rgb: np.ndarray, matrix: np.ndarray, size: tuple[int, int], border: tuple[int, ...]
) -> np.ndarray:
    linear, shape = matrix[:, :2], np.array(rgb.shape[1::-1])
    if (scale := abs(np.linalg.det(linear)) ** 0.5) < 0.7:  # warping alone would alias
        small = (shape * scale * 1.2).round().astype(int).clip(1)
        rgb, linear = resize(rgb, *small), linear * shape / small
    # OpenCV puts a pixel's centre at whole numbers, and boxes put its corner there.
    centred = np.column_stack([linear, matrix[:, 2] + linear.sum(axis=1) / 2 - 0.5])
    return cv2.warpAffine(rgb, centred, size, borderValue=border)
