"""Judges output by its pixels alone. It must be painted with an opaque magenta fill.

Labels are `{file's stem: {frame number: [[x1, y1, x2, y2], ...]}}`; a picture is frame 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image

MAGENTA = "#ff00ff"
HIDDEN_FROM = 0.9  # of the ellipse within a face's box

Labels = dict[str, dict[str, list[list[float]]]]


@dataclass(frozen=True)
class Score:
    """`shares`: how much of each face is under the fill. `masked`: the mean share of a frame."""

    shares: np.ndarray
    masked: float

    @property
    def hidden(self) -> int:
        return int((self.shares >= HIDDEN_FROM).sum())

    def __str__(self) -> str:
        faces = len(self.shares)
        hidden = f"{self.hidden / faces:.1%} ({self.hidden}/{faces})" if faces else ""
        return f"{hidden} | {self.masked:.1%}"


def score(labels: Labels, folder: Path, part: tuple[float, float] = (0, 1)) -> Score:
    """`part`: the band of each face that counts, from its top (0) to its bottom (1)."""
    files = {path.stem: path for path in folder.iterdir() if path.suffix != ".json"}
    shares, masked = [], []
    for stem, faces_by_frame in labels.items():
        left = {int(number): faces for number, faces in faces_by_frame.items()}
        for number, rgb in enumerate(_frames(files[stem])):
            if number in left:
                fill = _fill(rgb)
                masked.append(fill.mean())
                shares += [_share(fill, face, part) for face in left.pop(number)]
        if left:
            raise ValueError(f"{files[stem]} lacks frame {min(left)}")
    return Score(np.array(shares), float(np.mean(masked)))


def limbs(points: dict[str, list[list[int]]], folder: Path) -> float:
    """The share of these points, by each picture's stem, that is under the fill."""
    files, covered = {path.stem: path for path in folder.iterdir()}, []
    for stem, own in points.items():
        fill = _fill(next(_frames(files[stem])))
        covered += [fill[min(y, len(fill) - 1), min(x, fill.shape[1] - 1)] for x, y in own]
    return float(np.mean(covered))


def flicker(video: Path) -> float:
    """How often in a second a pixel that is ever covered goes between covered and clear.

    A change within 2 px of a cover's rim does not count.
    """
    with av.open(video) as container:
        rate = float(container.streams.video[0].average_rate)
    changes, count, ever, before = 0, 0, False, None
    for fill in map(_fill, _frames(video)):
        near = cv2.dilate(fill.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
        if before:
            changes += np.count_nonzero((before[0] & ~near) | (fill & ~before[1]))
        count, ever, before = count + 1, ever | fill, (fill, near)
    return changes / max(np.count_nonzero(ever), 1) * rate / count


def fills(path: Path) -> Iterator[np.ndarray]:
    """The mask of the fill in each frame of a video or picture."""
    return map(_fill, _frames(path))


def _fill(rgb: np.ndarray) -> np.ndarray:
    return (rgb[..., 0] >= 170) & (rgb[..., 1] <= 90) & (rgb[..., 2] >= 170)


def _frames(path: Path) -> Iterator[np.ndarray]:
    if path.suffix != ".mp4":
        yield np.array(Image.open(path).convert("RGB"))
        return
    with av.open(path) as container:
        for frame in container.decode(video=0):
            yield frame.to_ndarray(format="rgb24")


def _share(fill: np.ndarray, face: list[float], part: tuple[float, float]) -> float:
    left, top, right, bottom = face[:4]
    x = (np.arange(fill.shape[1]) + 0.5 - (left + right) / 2) / max((right - left) / 2, 1)
    y = (np.arange(fill.shape[0]) + 0.5 - (top + bottom) / 2) / max((bottom - top) / 2, 1)
    columns, rows = np.abs(x) <= 1, (y >= 2 * part[0] - 1) & (y <= 2 * part[1] - 1)
    counted = fill[rows][:, columns][np.hypot(x[columns], y[rows, None]) <= 1]
    return float(counted.mean()) if counted.size else 0.0
