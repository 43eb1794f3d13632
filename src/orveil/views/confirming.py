"""Decides, after a second look, whether someone is where only the other cameras put them."""

import numpy as np

from orveil.core import boxes
from orveil.core.tables import Poses

_OWN_HEAD = 0.5  # the score of a head in the predicted box
_SAME_HEAD = 0.3  # IoU
_HIDDEN = 0.6  # of the box, behind other bodies
_GRID = (np.stack(np.meshgrid(range(6), range(6)), axis=-1).reshape(-1, 2) + 0.5) / 6


def confirmed(predicted: Poses, known: Poses) -> np.ndarray:
    """Those with a head that is nobody else's, and those hidden behind the `known` of that frame.

    An empty place that is in plain view is a mistake of the other cameras.
    """
    claimed = (boxes.iou(predicted.head, known.head) >= _SAME_HEAD).any(axis=1)
    seen = (predicted.head_score >= _OWN_HEAD) & ~claimed
    points = predicted.box[:, None, :2] + _GRID * boxes.sizes(predicted.box)[:, None]
    behind = boxes.holds(known.box, points[:, :, None]).any(axis=-1).mean(axis=-1)
    return seen | (behind >= _HIDDEN)
