"""Decides what to cover. Wherever the region asked for cannot be placed, more is covered."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from orveil.core.settings import Region
from orveil.core.tables import Covers, Frames, Origin, Shape, Tracks
from orveil.cover import faces, regions
from orveil.cover.carrying import carried
from orveil.cover.scene import SAME_HEAD, TRUSTED_HEAD, Scene, overlaps

_SURE_HEAD = 0.6
_HEADS_LONG = {Region.HALF_BODY: 4.5, Region.BODY: 8.0}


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


def _unsure_heads(scene: Scene) -> Iterator[_Marks]:
    """Bodies whose head no witness has covered: the accepted, and any that point at a head."""
    poses = scene.poses[scene.poses.accepted | regions.head_is_placed(scene.poses.points)]
    placed = regions.head_is_placed(poses.points)
    covered = np.zeros(len(poses), bool)
    for _, theirs, overlap in overlaps(scene.heads, poses):
        covered[theirs] = overlap.max(axis=0) >= SAME_HEAD
    unsure = ~(covered & (placed | (poses.head_score >= TRUSTED_HEAD)))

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
    for mine, theirs, overlap in overlaps(heads, poses):
        has_head[theirs] = overlap.max(axis=0) >= SAME_HEAD
        ending = np.array([last_frame[track] for track in heads.track[mine]]) == heads.frame[mine]
        head_ends[theirs] = ending[overlap.argmax(axis=0)]
    leaps = np.zeros(len(poses), bool)
    for track in np.unique(poses.track):
        before, after = (rows := np.flatnonzero(poses.track == track))[:-1], rows[1:]
        broken = has_head[before] & head_ends[before] & has_head[after]
        leaps[before[broken]] = leaps[after[broken]] = True
    return _whole_heads(scene, _with_boxes(poses[leaps], poses.head[leaps]))


def _faces(scene: Scene, region: Region) -> list[_Marks]:
    place, shape = {
        Region.FACE: (regions.face, Shape.OVAL),
        Region.EYES: (regions.eyes, Shape.RECTANGLE),
    }[region]
    narrow, whole = faces.narrowed(scene, place)
    return [_Marks(narrow, shape), _whole_heads(scene, whole, doubtful=True)]


def _bodies(scene: Scene, region: Region) -> list[_Marks]:
    # A box judged false that turns out to have a head of its own is a body after all.
    poses = scene.poses[scene.poses.accepted | (scene.poses.head_score >= _SURE_HEAD)]
    halved = np.array(
        [region == Region.HALF_BODY and regions.has_trunk(p) for p in poses.points], bool
    )
    halves, wholes = poses[halved], poses[~halved]
    upper = list(map(regions.half_body, halves.box, halves.points, halves.whole_body))

    heads = scene.heads[(scene.heads.score >= _SURE_HEAD) | (scene.heads.origin == Origin.FILLED)]
    alone = np.ones(len(heads), bool)
    for mine, _, overlap in overlaps(heads, poses):
        alone[mine] = overlap.max(axis=1) < SAME_HEAD
    lone = heads[alone]
    return [
        _Marks(_with_boxes(rows, box), Shape.RECTANGLE, doubtful)
        for rows, box, doubtful in (
            (halves, upper, False),
            (wholes, regions.body(wholes.box), region == Region.HALF_BODY),
            (lone, regions.body_under(lone.box, _HEADS_LONG[region]), True),
        )
    ]
