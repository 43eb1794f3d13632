"""Turns the heads and bodies of a scene into covers. Where a region is unclear, more is covered."""

from dataclasses import dataclass

import numpy as np

from orveil.core.settings import Region
from orveil.core.tables import HIGH_SCORE, Covers, Frames, Origin, Shape, Tracks
from orveil.cover import faces, regions
from orveil.cover.carrying import Growth, carried
from orveil.cover.heads import sure
from orveil.cover.scene import SAME_HEAD, Scene, overlaps

HEADS_LONG = {Region.HALF_BODY: 4.5, Region.BODY: 8.0}
# Shares of a head's longer side. A weak head's box is less exact.
MARGIN, WEAK_MARGIN = 0.12, 0.25
_UNSEEN_MARGIN = 0.4
GROWTH = Growth(linger=0.2, unseen=0.7, lone=0.6, swerve=0.1)


@dataclass(frozen=True)
class Marks:
    """Regions at keyframes."""

    rows: Tracks
    shape: int
    doubtful: bool = False


def plan(scene: Scene, region: Region, frames: Frames) -> Covers:
    guessed = scene.heads.origin == Origin.GUESSED
    marks = [_whole(scene, scene.heads[guessed], doubtful=True), _whole(scene, leaping(scene))]
    if region in (Region.FACE, Region.EYES):
        narrow, whole = faces.narrowed(scene, region)
        marks.append(Marks(narrow, Shape.OVAL if region == Region.FACE else Shape.RECTANGLE))
        marks.append(_whole(scene, whole[whole.origin != Origin.GUESSED], doubtful=True))
    else:
        marks.append(_whole(scene, scene.heads[~guessed]))
    if region in HEADS_LONG:
        marks += bodies(scene, region)
    return Covers.join(
        carried(m.rows, scene.keyframes, frames, m.shape, m.doubtful, GROWTH) for m in marks
    )


def with_boxes(rows: Tracks, box: np.ndarray | list[np.ndarray]) -> Tracks:
    return Tracks.of(rows.columns() | {"box": np.reshape(box, (-1, 4))})


def _whole(scene: Scene, rows: Tracks, doubtful: bool = False) -> Marks:
    margin = np.where(sure(rows), MARGIN, WEAK_MARGIN)
    margin = np.where(rows.origin == Origin.FILLED, _UNSEEN_MARGIN, margin)[:, None]
    box = regions.head(rows.box, scene.width, scene.height, margin)
    return Marks(with_boxes(rows, box), Shape.OVAL, doubtful)


def leaping(scene: Scene) -> Tracks:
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
    return with_boxes(poses[leaps], poses.head[leaps])


def bodies(scene: Scene, region: Region) -> list[Marks]:
    # A box judged false that turns out to have a head of its own is a body after all.
    poses = scene.poses[scene.poses.accepted | (scene.poses.head_score >= HIGH_SCORE)]
    halved = np.array(
        [region == Region.HALF_BODY and regions.has_trunk(p) for p in poses.points], bool
    )
    halves, wholes = poses[halved], poses[~halved]
    upper = list(map(regions.half_body, halves.box, halves.points, halves.whole_body))

    heads = scene.heads[(scene.heads.score >= HIGH_SCORE) | (scene.heads.origin == Origin.FILLED)]
    alone = np.ones(len(heads), bool)
    for mine, _, overlap in overlaps(heads, poses):
        alone[mine] = overlap.max(axis=1) < SAME_HEAD
    lone = heads[alone]
    return [
        Marks(with_boxes(rows, box), Shape.RECTANGLE, doubtful)
        for rows, box, doubtful in (
            (halves, upper, False),
            (wholes, regions.body(wholes.box), region == Region.HALF_BODY),
            (lone, regions.body_under(lone.box, HEADS_LONG[region]), True),
        )
    ]
