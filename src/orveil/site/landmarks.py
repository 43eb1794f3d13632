"""Knows a camera's view again, without keeping a picture of it.

A view is some pairs of nearby places, of which the first was nearly always the brighter. People
hide a few pairs. Another room, or a moved camera, turns about half of them round.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from safetensors.numpy import load_file, save_file

from orveil.core.scaling import resized

_SIZE = (192, 144)
_TRIED, _KEPT = 20_000, 600
_REACH, _RIM = 4, 8  # cells between the places of a pair, and kept free at the edges
_STEADY = 0.9  # of the pictures
_CONTRAST = 0.04
_AGREEING = 0.75
_NUDGES = [(dx, dy) for dx in range(-4, 5, 2) for dy in range(-4, 5, 2)]
_LEAST = 50  # pairs: a bare wall is like any other
_OTHER_LIGHT = 0.5


@dataclass(frozen=True)
class View:
    """`pairs`: (n, 4), x and y of the brighter place and of the darker. `light`: see `light_of`."""

    pairs: np.ndarray
    light: np.ndarray


def _small(rgb: np.ndarray) -> np.ndarray:
    return rgb if rgb.shape[1::-1] == _SIZE else resized(rgb, *_SIZE)


def _grey(rgb: np.ndarray) -> np.ndarray:
    small = cv2.cvtColor(_small(rgb), cv2.COLOR_RGB2GRAY)
    return np.log(cv2.GaussianBlur(small.astype(np.float32), (0, 0), 0.8) + 8)


def _contrasts(grey: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return grey[pairs[..., 1], pairs[..., 0]] - grey[pairs[..., 3], pairs[..., 2]]


def light_of(rgb: np.ndarray) -> np.ndarray:
    """The log brightness of each colour."""
    return np.log(np.percentile(_small(rgb)[::2, ::2], 70, axis=(0, 1)) + 10)


def of(pictures: Sequence[np.ndarray]) -> View:
    rng = np.random.default_rng(0)
    first = rng.integers(_RIM, np.subtract(_SIZE, _RIM), (_TRIED, 2))
    pairs = np.hstack([first, first + rng.integers(-_REACH, _REACH + 1, (_TRIED, 2))])
    contrasts = np.array([_contrasts(_grey(rgb), pairs) for rgb in pictures])
    steady = pairs[(contrasts > _CONTRAST).mean(axis=0) >= _STEADY][:_KEPT]
    return View(steady, np.median(list(map(light_of, pictures)), axis=0))


def save(views: Sequence[View], path: Path) -> None:
    save_file({f"{n}.{k}": v for n, view in enumerate(views) for k, v in vars(view).items()}, path)


def load(path: Path) -> list[View]:
    arrays = load_file(path)
    return [View(arrays[f"{n}.pairs"], arrays[f"{n}.light"]) for n in range(len(arrays) // 2)]


def shows(rgb: np.ndarray, views: Sequence[View]) -> bool:
    """Whether the picture agrees with one of the views, and better than if it were nudged."""
    small, nudges = _small(rgb), np.tile(_NUDGES, 2)[:, None]
    grey, light = _grey(small), light_of(small)
    for view in views:
        if len(view.pairs) >= _LEAST and np.abs(light - view.light).max() < _OTHER_LIGHT:
            agreeing = (_contrasts(grey, view.pairs + nudges) > 0).mean(axis=1)
            if agreeing[_NUDGES.index((0, 0))] >= max(_AGREEING, agreeing.max()):
                return True
    return False
