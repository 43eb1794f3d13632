"""Bodies with their keypoints, as other tools take them."""

from dataclasses import dataclass

import numpy as np

from orveil.core.tables import Tracks

PLACED_POINT = 0.1  # a keypoint's score


@dataclass(frozen=True)
class Posed(Tracks):
    """`points`: as in `Poses`, or zeros for a body with no pose. `key`: the frame is a keyframe."""

    points: np.ndarray
    key: np.ndarray

    @property
    def placed(self) -> np.ndarray:
        return self.points[..., 2] >= PLACED_POINT
