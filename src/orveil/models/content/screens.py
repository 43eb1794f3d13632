"""Detects monitors, tablets and phones with a DETR that was trained on COCO."""

import json

import numpy as np

from orveil.core import boxes
from orveil.core.tables import HIGH_SCORE, LOW_SCORE
from orveil.models.adapters.hf_bodies import input_size, run_detector
from orveil.models.arrays import Weights
from orveil.models.runtime.engine import Engine
from orveil.models.selection import LocalModel

CLASSES = ("tv", "laptop", "cell phone")  # COCO's "tv" includes monitors
INPUT_AREA = 850_000  # DETR's own size; below it, small screens are lost
MARGIN = 8  # pixels of the input: a small box's sides are off by as much as a large one's
DUPLICATE_IOU = 0.7


class ScreenDetector:
    """Finds whole devices. Any thread may call it."""

    def __init__(self, local: LocalModel, engine: Engine) -> None:
        self._low, self._high = local.model.low, local.model.high
        self._network = engine.load(Weights("objects", local.path, local.sha256, int8=True))
        labels = json.loads((local.path / "config.json").read_bytes())["label2id"]
        self._classes = [labels[name] for name in CLASSES]

    def __call__(
        self, rgb: np.ndarray, where: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns boxes in pixels and calibrated scores. It searches the whole frame."""
        width, height = rgb.shape[1::-1]
        size = input_size(None, width, height, INPUT_AREA)
        found, by_class = run_detector(self._network, rgb, size)
        # Summed, since COCO has no tablets: the model takes one for a bit of each class.
        chances = by_class[:, self._classes].sum(axis=1)
        kept = boxes.nms(found, chances, DUPLICATE_IOU)
        kept = kept[chances[kept] >= self._low]
        margin = MARGIN * (width * height / INPUT_AREA) ** 0.5 * np.array([-1, -1, 1, 1])
        return boxes.clip(found[kept] + margin, width, height), self._calibrate(chances[kept])

    def _calibrate(self, chances: np.ndarray) -> np.ndarray:
        """On a log scale, so that a faint screen is covered and `verify` names only clear ones."""
        knots = np.log([self._low, self._high, 1])
        return np.interp(np.log(chances), knots, (LOW_SCORE, HIGH_SCORE, 1))
