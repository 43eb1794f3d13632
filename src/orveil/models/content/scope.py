"""Says how likely each frame of an endoscope's stream is to be outside the body."""

from collections.abc import Iterable

import cv2
import numpy as np
from scipy.special import expit

from orveil.core import images
from orveil.models.arrays import Weights
from orveil.models.preprocess import SCOPE_SIDE
from orveil.models.runtime.engine import Engine
from orveil.models.selection import LocalModel

_SEARCH_SIDE = 256  # the borders are found at this size
_BORDER_LEVEL = 12  # the brightest value of a black border, after compression


def prepare(rgb: np.ndarray, side: int = SCOPE_SIDE) -> np.ndarray:
    """Returns the network's input: all that lies within any black borders, as a small square."""
    small = images.resize(rgb, _SEARCH_SIDE, _SEARCH_SIDE)
    black = cv2.inRange(small, (0, 0, 0), (_BORDER_LEVEL,) * 3)
    x, y, width, height = cv2.boundingRect(cv2.bitwise_not(black))
    if min(width, height) >= _SEARCH_SIDE // 4:  # less is a gleam in a dark picture
        small = small[y : y + height, x : x + width]
    return images.resize(small, side, side)


class ScopeClassifier:
    def __init__(self, local: LocalModel, engine: Engine) -> None:
        self._model = local.model
        self._network = engine.load(Weights("scope", local.path, local.sha256))

    def __call__(self, frames: Iterable[np.ndarray]) -> np.ndarray:
        """Returns a calibrated score for each RGB frame. It holds one frame at a time."""
        logits = [self._network(prepare(rgb)[None])[0].item() for rgb in frames]
        return self._model.calibrate_scores(expit(logits)).astype(np.float32)
