"""Judges output by its pixels alone. It must be painted with an opaque magenta fill.

Labels are `{file's stem: {frame number: [[x1, y1, x2, y2], ...]}}`; a picture is frame 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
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
                fill = (rgb[..., 0] >= 170) & (rgb[..., 1] <= 90) & (rgb[..., 2] >= 170)
                masked.append(fill.mean())
                shares += [_share(fill, face, part) for face in left.pop(number)]
        if left:
            raise ValueError(f"{files[stem]} lacks frame {min(left)}")
    return Score(np.array(shares), float(np.mean(masked)))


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
