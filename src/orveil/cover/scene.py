"""What covers are planned from."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from orveil.core import boxes
from orveil.core.tables import Detections, Frames, Poses, Tracks

TRUSTED_HEAD = 0.3  # the score of a body's own head
SAME_HEAD = 0.3  # IoU


@dataclass(frozen=True)
class Scene:
    """What was found in a stretch of one camera. `heads` are the tracked ones of both witnesses."""

    width: int
    height: int
    keyframes: Frames
    poses: Poses
    heads: Tracks


def overlaps(
    heads: Detections, poses: Poses
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Frame by frame: the rows of the heads, those of the poses, and their heads' IoU."""
    for frame in np.intersect1d(heads.frame, poses.frame):
        mine, theirs = np.flatnonzero(heads.frame == frame), np.flatnonzero(poses.frame == frame)
        yield mine, theirs, boxes.iou(heads.box[mine], poses.head[theirs])
