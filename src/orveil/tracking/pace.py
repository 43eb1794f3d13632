"""What a box file does not say about time: which frames were looked at, and how far apart."""

import numpy as np

from orveil.core import boxes
from orveil.core.instants import equal_pairs
from orveil.core.tables import HIGH_SCORE, Detections

_CONTINUOUS = 0.5  # mean IoU of a box with the best in the next frame
_DENSE, _KEYFRAME_LOSS = 0.7, 0.19  # such an IoU, and how much of it may go between keyframes
_MOST_STRIDE = 5
_SAMPLED_BOXES = 3000


def spacing(frames: np.ndarray) -> int:
    """The usual step between the frames that a detector saw, from those that have a box."""
    steps, counts = np.unique(np.diff(np.unique(frames)), return_counts=True)
    # A few stray boxes far apart are no sign of a detector that skips frames.
    return int(steps[counts.argmax()]) if counts.max(initial=0) >= max(3, counts.sum() / 3) else 1


def looked_at(frames: np.ndarray, first: int, last: int) -> np.ndarray:
    """The frames with a box, and those from `first` to `last` where the detector found nobody."""
    if not len(seen := np.unique(frames)):
        return np.arange(first, last + 1)
    step = spacing(seen)
    gaps = np.flatnonzero(np.diff(seen) >= 2 * step)
    empty = [np.arange(seen[gap], seen[gap + 1] - step + 1, step) for gap in gaps]
    ends = [np.arange(seen[0], first - 1, -step), np.arange(seen[-1], last + 1, step)]
    return np.sort(np.concatenate([seen, *empty, *(beyond[1:] for beyond in ends)]))


def stride(cameras: list[Detections], step: int) -> int | None:
    """Every how many `step`s a keyframe is needed. None if frames are unrelated instants."""
    overlaps = [_overlap(cameras, step * n) for n in range(1, _MOST_STRIDE + 1)]
    if overlaps[0] < _CONTINUOUS:
        return None
    near = np.cumprod(np.array(overlaps) >= overlaps[0] - _KEYFRAME_LOSS)
    return int(near.sum()) if overlaps[0] >= _DENSE else 1


def _overlap(cameras: list[Detections], frames: int) -> float:
    best = []
    for found in cameras:
        sure = found[found.score >= HIGH_SCORE]
        sure = sure[:: len(sure) // _SAMPLED_BOXES + 1]
        i, j = equal_pairs(sure.frame + frames, found.frame)
        np.maximum.at(own := np.zeros(len(sure)), i, boxes.paired_iou(sure.box[i], found.box[j]))
        best.append(own)
    return float(np.concatenate(best).sum() / max(sum(map(len, best)), 1))
