"""Finds the heads on which a cover can be narrowed to the face or the eyes."""

from dataclasses import replace

import numpy as np

from orveil.core import boxes, skeleton
from orveil.core.settings import Region
from orveil.core.tables import Faces, Poses, Tracks
from orveil.cover import regions
from orveil.cover.heads import sure
from orveil.cover.scene import SAME_HEAD, TRUSTED_HEAD, Scene, overlaps

_OWN_FACE = 0.5  # IoU of a head with the one that a face was found on


def narrowed(scene: Scene, region: Region) -> tuple[Tracks, Tracks]:
    """The heads with a clear face, boxed for `region`; and the heads that must be covered whole."""
    heads, poses = scene.heads, scene.poses[scene.poses.head_score >= TRUSTED_HEAD]
    faces, claims = _owners(heads, scene.faces, _OWN_FACE), _owners(heads, poses, SAME_HEAD)
    clear, box = sure(heads), heads.box.copy()
    for row in np.flatnonzero(clear):
        places = _places(box[row], scene.faces[faces[row]], poses[claims[row]], region)
        clear[row] = bool(places)
        box[row] = boxes.bounds(np.reshape(places, (-1, 2))) if places else box[row]
    narrow = lasting(clear, scene)
    return replace(heads, box=box)[narrow], heads[~narrow]


def _owners(heads: Tracks, owners: Poses | Faces, least: float) -> list[np.ndarray]:
    rows = [np.empty(0, int)] * len(heads)
    for mine, theirs, overlap in overlaps(heads, owners):
        for row, own in zip(mine, overlap >= least, strict=True):
            rows[row] = theirs[own]
    return rows


def _places(head: np.ndarray, faces: Faces, poses: Poses, region: Region) -> list[np.ndarray]:
    """None unless all that lie on this head agree: they may be two people, one behind the other."""
    pairs = list(zip(poses.points, poses.whole_body, strict=True))
    if not len(faces):  # a student finds no faces, but gives the eyes and the chin
        place = regions.face if region == Region.FACE else regions.eyes
        clear = all(regions.has_face(points, head) for points, _ in pairs)
        return [place(points, head, more) for points, more in pairs] * clear
    if not regions.is_clear(faces, head).all():
        return []
    if region == Region.FACE:
        return [*regions.found_face(faces.box), *regions.landmarks(poses, skeleton.WHOLE_FACE)]
    if not regions.has_eyes(np.concatenate([faces.points, poses.points])).all():
        return []
    return [*regions.found_eyes(faces), *regions.landmarks(poses, skeleton.WHOLE_EYES)]


def lasting(clear: np.ndarray, scene: Scene) -> np.ndarray:
    """Clear on the same track at the keyframes either side too: one alone may be luck."""
    tracks, count = scene.heads.track, len(scene.keyframes)
    place = np.searchsorted(scene.keyframes.frame, scene.heads.frame)
    held = set(zip(tracks[clear].tolist(), place[clear].tolist(), strict=True))
    return np.array(
        [
            all((track, near) in held for near in (at - 1, at, at + 1) if 0 <= near < count)
            for track, at in zip(tracks.tolist(), place.tolist(), strict=True)
        ],
        bool,
    )
