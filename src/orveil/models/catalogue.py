"""The models that orveil knows by name: source, revision, licence and own thresholds."""

from dataclasses import dataclass

import numpy as np

from orveil.core.tables import HIGH_SCORE, LOW_SCORE


@dataclass(frozen=True)
class Model:
    """`low` and `high` are the raw scores that behave like the paper's 0.1 and 0.6."""

    name: str
    role: str
    source: str
    revision: str = "main"
    licence: str = "unknown"
    low: float = LOW_SCORE
    high: float = 0.5

    def on_common_scale(self, raw: np.ndarray) -> np.ndarray:
        return np.interp(raw, (0, self.low, self.high, 1), (0, LOW_SCORE, HIGH_SCORE, 1))


DFINE = Model("d-fine", "bodies", "ustc-community/dfine-small-coco", "main", "Apache-2.0", 0.15)
DETR = Model(
    "detr-r50",
    "bodies",
    "facebook/detr-resnet-50",
    "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "Apache-2.0",
    low=0.2,
    high=0.9,
)
DINOV2 = Model(
    "dinov2-small",
    "features",
    "facebook/dinov2-small",
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "Apache-2.0",
)
HEADS = Model("orveil-heads", "heads", "built in", "1", "Apache-2.0", low=0.15, high=0.6)
KEYPOINTS = Model("orveil-keypoints", "keypoints", "built in", "1", "Apache-2.0")

DETECTORS = (DFINE, DETR)  # in order of preference
FROM_HUB = (*DETECTORS, DINOV2)
BUILT_IN = (HEADS, KEYPOINTS)
