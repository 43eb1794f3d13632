"""Finds the heads on which a cover can be narrowed to the face or the eyes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from orveil.core import boxes
from orveil.core.tables import Tracks
from orveil.cover import regions
from orveil.cover.faces import lasting
from orveil.cover.scene import SAME_HEAD, TRUSTED_HEAD, Scene, overlaps

_PART_INSIDE, _LEAST_PART = 0.85, 0.15  # of a sighting's area, and of the head's


def narrowed(
    scene: Scene, place: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
) -> tuple[Tracks, Tracks]:
    """The heads with a clear face, boxed by `place`; and the heads that must be covered whole."""
    heads, poses = scene.heads, scene.poses
    poses = poses[(poses.head_score >= TRUSTED_HEAD) | regions.head_is_placed(poses.points)]
    clear, box = np.zeros(len(heads), bool), heads.box.copy()
    pairs = list(overlaps(heads, poses))
    for mine, theirs, overlap in pairs:
        for row, claimed_by in zip(mine, overlap >= SAME_HEAD, strict=True):
            # Every pose on this head must agree: they may be two people, one behind the other.
            claims, head = theirs[claimed_by], heads.box[row]
            if len(claims) and all(regions.has_face(poses.points[n], head) for n in claims):
                found = np.array(
                    [place(poses.points[n], head, poses.whole_body[n]) for n in claims]
                )
                clear[row], box[row] = True, boxes.bounds(found.reshape(-1, 2))

    narrow, part = lasting(clear, scene), np.zeros(len(heads), bool)
    for mine, _, overlap in pairs:
        part[mine] = _parts(heads.box[mine], overlap >= SAME_HEAD)[:, narrow[mine]].any(axis=1)
    return replace(heads, box=box)[narrow], heads[~narrow & ~part]


def _parts(box: np.ndarray, claims: np.ndarray) -> np.ndarray:
    """Whether a sighting (rows) is a piece of another (columns), as large heads often have.

    It lies within the other, is too large for someone far behind, and has no body of its own.
    """
    inside = boxes.share_inside(box, boxes.grown(box, 1.1)) >= _PART_INSIDE
    large = boxes.areas(box)[:, None] >= _LEAST_PART * boxes.areas(box)
    return inside & large & (claims[:, None] <= claims).all(axis=-1)
