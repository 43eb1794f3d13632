"""Decides what to cover. Wherever the region asked for cannot be placed, more is covered."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from orveil.core import boxes
from orveil.core.settings import Region
from orveil.core.tables import Covers, Frames, Origin, Poses, Shape, Tracks
from orveil.cover import regions
from orveil.cover.carrying import carried

_TRUSTED_HEAD = 0.3
_SURE_HEAD = 0.6
_SAME_HEAD = 0.3  # IoU
_HEADS_LONG = {Region.HALF_BODY: 4.5, Region.BODY: 8.0}


@dataclass(frozen=True)
class Scene:
    """What was found in a stretch of one camera. `heads` are the tracked ones of both witnesses."""

    width: int
    height: int
    keyframes: Frames
    poses: Poses
    heads: Tracks


@dataclass(frozen=True)
class _Marks:
    rows: Tracks
    shape: int
    doubtful: bool = False


def plan(scene: Scene, region: Region, frames: Frames) -> Covers:
    """The covers for `frames`, which lie within the scene."""
    marks = [*_unsure_heads(scene), _leaping_heads(scene)]
    if region in (Region.FACE, Region.EYES):
        marks += _faces(scene, region)
    else:
        marks.append(_whole_heads(scene, scene.heads))
    if region in _HEADS_LONG:
        marks += _bodies(scene, region)
    return Covers.join(carried(m.rows, scene.keyframes, frames, m.shape, m.doubtful) for m in marks)


def _with_boxes(rows: Tracks, box: np.ndarray | list[np.ndarray]) -> Tracks:
    return Tracks.of(rows.columns() | {"box": np.reshape(box, (-1, 4))})


def _whole_heads(scene: Scene, heads: Tracks, doubtful: bool = False) -> _Marks:
    box = regions.head(heads.box, scene.width, scene.height)
    return _Marks(_with_boxes(heads, box), Shape.OVAL, doubtful)


def _overlaps(heads: Tracks, poses: Poses) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Frame by frame: the rows of the heads, those of the poses, and their heads' IoU."""
    for frame in np.intersect1d(heads.frame, poses.frame):
        mine, theirs = np.flatnonzero(heads.frame == frame), np.flatnonzero(poses.frame == frame)
        yield mine, theirs, boxes.iou(heads.box[mine], poses.head[theirs])


def _unsure_heads(scene: Scene) -> Iterator[_Marks]:
    """Bodies whose head no witness has covered: the accepted, and any that point at a head."""
    poses = scene.poses[scene.poses.accepted | regions.head_is_placed(scene.poses.points)]
    placed = regions.head_is_placed(poses.points)
    covered = np.zeros(len(poses), bool)
    for _, theirs, overlap in _overlaps(scene.heads, poses):
        covered[theirs] = overlap.max(axis=0) >= _SAME_HEAD
    unsure = ~(covered & (placed | (poses.head_score >= _TRUSTED_HEAD)))

    rows = poses[unsure]
    guesses = list(map(regions.unsure_head, rows.box, rows.head))
    yield _Marks(_with_boxes(rows, guesses), Shape.OVAL, doubtful=True)
    rows = poses[unsure & ~placed]
    yield _Marks(_with_boxes(rows, list(map(regions.top_of_body, rows.box))), Shape.OVAL, True)


def _leaping_heads(scene: Scene) -> _Marks:
    """Where a head moved too far for its own track, its body's track joins the two ends."""
    heads, poses = scene.heads, scene.poses[scene.poses.track > 0]
    last_frame = dict(zip(heads.track.tolist(), heads.frame.tolist(), strict=True))
    head_ends, has_head = np.zeros((2, len(poses)), bool)
    for mine, theirs, overlap in _overlaps(heads, poses):
        has_head[theirs] = overlap.max(axis=0) >= _SAME_HEAD
        ending = np.array([last_frame[track] for track in heads.track[mine]]) == heads.frame[mine]
        head_ends[theirs] = ending[overlap.argmax(axis=0)]
    leaps = np.zeros(len(poses), bool)
    for track in np.unique(poses.track):
        before, after = (rows := np.flatnonzero(poses.track == track))[:-1], rows[1:]
        broken = has_head[before] & head_ends[before] & has_head[after]
        leaps[before[broken]] = leaps[after[broken]] = True
    return _whole_heads(scene, _with_boxes(poses[leaps], poses.head[leaps]))


def _faces(scene: Scene, region: Region) -> list[_Marks]:
    heads, poses = scene.heads, scene.poses
    poses = poses[(poses.head_score >= _TRUSTED_HEAD) | regions.head_is_placed(poses.points)]
    place = regions.face if region == Region.FACE else regions.eyes
    narrow, box = np.zeros(len(heads), bool), heads.box.copy()
    for mine, theirs, overlap in _overlaps(heads, poses):
        for row, of_poses in zip(mine, overlap, strict=True):
            # Every pose on this head must agree: they may be two people, one behind the other.
            claims = poses.points[theirs[of_poses >= _SAME_HEAD]]
            if len(claims) and all(regions.has_face(points, box[row]) for points in claims):
                found = np.array([place(points, box[row]) for points in claims])
                narrow[row], box[row] = True, boxes.bounds(found.reshape(-1, 2))
    narrow = _lasting(narrow, heads, scene.keyframes)
    shape = Shape.OVAL if region == Region.FACE else Shape.RECTANGLE
    return [
        _Marks(replace(heads, box=box)[narrow], shape),
        _whole_heads(scene, heads[~narrow], doubtful=True),
    ]


def _lasting(true: np.ndarray, rows: Tracks, keyframes: Frames) -> np.ndarray:
    """True where it is so on the same track at the keyframes either side: one alone may be luck."""
    place = np.searchsorted(keyframes.frame, rows.frame)
    held = set(zip(rows.track[true].tolist(), place[true].tolist(), strict=True))
    return true & np.array(
        [
            all((track, near) in held for near in (at - 1, at + 1) if 0 <= near < len(keyframes))
            for track, at in zip(rows.track.tolist(), place.tolist(), strict=True)
        ],
        bool,
    )


def _bodies(scene: Scene, region: Region) -> list[_Marks]:
    # A box judged false that turns out to have a head of its own is a body after all.
    poses = scene.poses[scene.poses.accepted | (scene.poses.head_score >= _SURE_HEAD)]
    halved = np.array(
        [region == Region.HALF_BODY and regions.has_trunk(p) for p in poses.points], bool
    )
    halves, wholes = poses[halved], poses[~halved]

    heads = scene.heads[(scene.heads.score >= _SURE_HEAD) | (scene.heads.origin == Origin.FILLED)]
    alone = np.ones(len(heads), bool)
    for mine, _, overlap in _overlaps(heads, poses):
        alone[mine] = overlap.max(axis=1) < _SAME_HEAD
    lone = heads[alone]
    return [
        _Marks(_with_boxes(rows, box), Shape.RECTANGLE, doubtful)
        for rows, box, doubtful in (
            (halves, list(map(regions.half_body, halves.box, halves.points)), False),
            (wholes, regions.body(wholes.box), region == Region.HALF_BODY),
            (lone, regions.body_under(lone.box, _HEADS_LONG[region]), True),
        )
    ]
