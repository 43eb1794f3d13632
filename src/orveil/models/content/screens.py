"""Detects monitors, tablets and phones with a DETR that was trained on COCO."""

import json

import numpy as np

from orveil.core import boxes
from orveil.core.tables import LOW_SCORE
from orveil.models.adapters.hf_bodies import input_size, run_detector
from orveil.models.arrays import Weights
from orveil.models.runtime.engine import Engine
from orveil.models.selection import LocalModel

CLASSES = ("tv", "laptop", "cell phone")
INPUT_AREA = 800 * 600
MARGIN = 0.05  # of a box's size, on each side
DUPLICATE_IOU = 0.7


class ScreenDetector:
    """Finds whole devices. Any thread may call it."""

    def __init__(self, local: LocalModel, engine: Engine) -> None:
        self._calibrate = local.model.calibrate_scores
        self._network = engine.load(Weights("objects", local.path, local.sha256, int8=True))
        labels = json.loads((local.path / "config.json").read_bytes())["label2id"]
        self._classes = [labels[name] for name in CLASSES]

    def __call__(
        self, rgb: np.ndarray, where: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns boxes in pixels and calibrated scores. It searches the whole frame."""
        size = rgb.shape[1::-1]
        found, chances = run_detector(self._network, rgb, input_size(None, *size, INPUT_AREA))
        scores = self._calibrate(chances[:, self._classes].sum(axis=1))
        kept = boxes.nms(found, scores, DUPLICATE_IOU)
        kept = kept[scores[kept] >= LOW_SCORE]
        return boxes.clip(boxes.scale(found[kept], 1 + 2 * MARGIN), *size), scores[kept]
