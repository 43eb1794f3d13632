"""What covers are planned from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from orveil.core import boxes
from orveil.core.settings import Region
from orveil.core.tables import Covers, Detections, Faces, Frames, Poses, Tracks

TRUSTED_HEAD = 0.3  # the score of a body's own head
SAME_HEAD = 0.3  # IoU


@dataclass(frozen=True)
class Scene:
    """What was found in a stretch of one camera. `heads`: the tracked ones that get a cover.

    `plan`: the rules that go with it, which are older ones for an older work folder.
    """

    width: int
    height: int
    keyframes: Frames
    poses: Poses
    heads: Tracks
    plan: Callable[["Scene", Region, Frames], Covers]
    faces: Faces = field(default_factory=Faces.empty)

    def covers(self, region: Region, frames: Frames, margin: float = 1.0) -> Covers:
        """For `frames`, which lie within the scene. `margin` scales each cover's sides."""
        covers = self.plan(self, region, frames)
        return covers if margin == 1 else replace(covers, box=boxes.grown(covers.box, margin))


def overlaps(
    heads: Detections, owners: Poses | Faces
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Frame by frame: the rows of the heads, those of the owners, and their heads' IoU."""
    for frame in np.intersect1d(heads.frame, owners.frame):
        mine, theirs = np.flatnonzero(heads.frame == frame), np.flatnonzero(owners.frame == frame)
        yield mine, theirs, boxes.iou(heads.box[mine], owners.head[theirs])
