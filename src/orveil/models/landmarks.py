"""Recognizes a camera's scene from brightness comparisons, without storing an image of it.

A scene is stored as pairs of nearby pixels, of which the first was nearly always the brighter.
People hide a few pairs. Another room, or a moved camera, reverses about half of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from safetensors.numpy import load_file, save_file

from orveil.core.images import resize

_SIZE = (192, 144)
_CANDIDATE_PAIRS, _MAX_PAIRS = 20_000, 600
_MAX_PAIR_PX, _MARGIN_PX = 4, 8  # the span of a pair, and the border left unused
_MIN_STABLE_SHARE = 0.9  # of the images
_MIN_CONTRAST = 0.04
_MIN_AGREEMENT = 0.75
_SHIFTS = [(dx, dy) for dx in range(-4, 5, 2) for dy in range(-4, 5, 2)]
_MIN_PAIRS = 50  # a bare wall looks like any other
_MAX_LIGHT_CHANGE = 0.5


@dataclass(frozen=True)
class SceneLandmarks:
    """The brightness comparisons that identify one camera's scene."""

    pairs: np.ndarray  # (n, 4): x and y of the brighter pixel, then of the darker
    light: np.ndarray  # from `measure_light`


def _downscale(rgb: np.ndarray) -> np.ndarray:
    return rgb if rgb.shape[1::-1] == _SIZE else resize(rgb, *_SIZE)


def _log_grey(rgb: np.ndarray) -> np.ndarray:
    small = cv2.cvtColor(_downscale(rgb), cv2.COLOR_RGB2GRAY)
    return np.log(cv2.GaussianBlur(small.astype(np.float32), (0, 0), 0.8) + 8)


def _contrasts(grey: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return grey[pairs[..., 1], pairs[..., 0]] - grey[pairs[..., 3], pairs[..., 2]]


def measure_light(rgb: np.ndarray) -> np.ndarray:
    """Returns the log brightness of each colour channel."""
    return np.log(np.percentile(_downscale(rgb)[::2, ::2], 70, axis=(0, 1)) + 10)


def extract(images: Sequence[np.ndarray]) -> SceneLandmarks:
    rng = np.random.default_rng(0)
    first = rng.integers(_MARGIN_PX, np.subtract(_SIZE, _MARGIN_PX), (_CANDIDATE_PAIRS, 2))
    second = first + rng.integers(-_MAX_PAIR_PX, _MAX_PAIR_PX + 1, (_CANDIDATE_PAIRS, 2))
    pairs = np.hstack([first, second])
    contrasts = np.array([_contrasts(_log_grey(rgb), pairs) for rgb in images])
    stable = pairs[(contrasts > _MIN_CONTRAST).mean(axis=0) >= _MIN_STABLE_SHARE][:_MAX_PAIRS]
    return SceneLandmarks(stable, np.median(list(map(measure_light, images)), axis=0))


def save(scenes: Sequence[SceneLandmarks], path: Path) -> None:
    save_file({f"{n}.{k}": v for n, one in enumerate(scenes) for k, v in vars(one).items()}, path)


def load(path: Path) -> list[SceneLandmarks]:
    arrays = load_file(path)
    count = len(arrays) // 2
    return [SceneLandmarks(arrays[f"{n}.pairs"], arrays[f"{n}.light"]) for n in range(count)]


def matches_scene(rgb: np.ndarray, scenes: Sequence[SceneLandmarks]) -> bool:
    """Returns whether the image matches a scene, and no worse than it would if shifted."""
    small, shifts = _downscale(rgb), np.tile(_SHIFTS, 2)[:, None]
    grey, light = _log_grey(small), measure_light(small)
    for scene in scenes:
        if len(scene.pairs) >= _MIN_PAIRS and np.abs(light - scene.light).max() < _MAX_LIGHT_CHANGE:
            agreeing = (_contrasts(grey, scene.pairs + shifts) > 0).mean(axis=1)
            if agreeing[_SHIFTS.index((0, 0))] >= max(_MIN_AGREEMENT, agreeing.max()):
                return True
    return False
