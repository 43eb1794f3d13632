"""Tells a thing that keeps its place, such as a lamp, from the real heads that come by."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from orveil.core import boxes
from orveil.core.corrections import NotAHead
from orveil.core.tables import LOW_SCORE, Origin, Poses, Tracks, rows_by
from orveil.redaction import legacy, regions
from orveil.redaction.cover_rules import Scene
from orveil.redaction.head_tracking import claims

SAME_PLACE_IOU = 0.4
AWAY = 1.0  # in sizes: a box this far off is no longer jitter
_JITTER_IOU = 0.2  # for a row of a track that is mostly at the place
_SAME_BODY_IOU = 0.5
SCORE_MARGIN = 0.15  # a head that scores this much more than the thing is something else
_HOLD_SECONDS = 5.0  # a sign of a real head keeps its track's covers this long each way


def distances(box: np.ndarray, place: np.ndarray) -> np.ndarray:
    """Returns how far each box's centre is from that of `place`, in sizes of `place`."""
    offset = (boxes.centres(box) - boxes.centres(place)) / boxes.sizes(place).clip(1)
    return np.asarray(np.linalg.norm(offset, axis=-1))


def is_at(box: np.ndarray, place: np.ndarray) -> np.ndarray:
    return boxes.iou(box, place[None])[:, 0] >= SAME_PLACE_IOU


def keeps_place(box: np.ndarray) -> bool:
    return bool(distances(box, np.median(box, axis=0)).max() <= AWAY / 2)


def covered_heads(scene: Scene) -> Tracks:
    """Returns all heads that get a cover, in order of frame. Legacy rules also guess some."""
    heads, poses = scene.heads, scene.poses
    if scene.plan is legacy.plan_covers:
        headless = poses.accepted | regions.has_head_point(poses.points)
        headless[claims(heads, poses)[1]] = False
        poses, last_id = poses[headless], heads.track.max(initial=0)
        score, origin = np.tile([[LOW_SCORE], [Origin.GUESSED]], len(poses))
        own_ids = np.where(poses.track > 0, len(poses) + poses.track, 1 + np.arange(len(poses)))
        changes = {"box": poses.head, "score": score, "origin": origin, "track": last_id + own_ids}
        heads = Tracks.join([heads, Tracks.of(poses.columns() | changes)])
    return heads[np.argsort(heads.frame, kind="stable")]


def on_moving_track(poses: Poses) -> np.ndarray:
    moving = np.zeros(len(poses), bool)
    for track, rows in rows_by(poses.track):
        moving[rows] = track > 0 and not keeps_place(poses.box[rows])
    return moving


def drop_things(scene: Scene, things: Sequence[NotAHead]) -> Scene:
    """Returns the scene without the things and their false bodies. Whatever is in doubt stays."""
    if not things:
        return scene
    heads, poses, moving = scene.heads, scene.poses, on_moving_track(scene.poses)
    head_rows, pose_rows = claims(heads, poses)
    false, false_body = np.zeros(len(heads), bool), np.zeros(len(poses), bool)
    for thing in things:
        alike = boxes.iou(poses.box, np.reshape(thing.bodies, (-1, 4))) >= _SAME_BODY_IOU
        own_body, on_other_body = alike.any(axis=1) & ~moving, np.zeros(len(heads), bool)
        on_other_body[head_rows[(poses.accepted & ~own_body)[pose_rows]]] = True
        false |= _is_thing(heads, thing, on_other_body)
        false_body |= own_body
    rest = heads[~false]
    for row in np.flatnonzero(false_body):
        # A body that holds any other head may be that person's, wherever it points.
        others = boxes.centres(rest.box[rest.frame == poses.frame[row]])
        false_body[row] = not boxes.contains(poses.box[row], others).any()
    false_body[pose_rows[false[head_rows] & ~poses.accepted[pose_rows]]] = True
    false_body[pose_rows[~false[head_rows]]] = False
    return replace(scene, heads=rest, poses=poses[~false_body])


def _is_thing(heads: Tracks, thing: NotAHead, on_other_body: np.ndarray) -> np.ndarray:
    place = np.array(thing.box)
    real = on_other_body | (heads.score > thing.score + SCORE_MARGIN)
    real |= distances(heads.box, place) > AWAY
    overlap = boxes.iou(heads.box, place[None])[:, 0]
    false = overlap >= SAME_PLACE_IOU
    for track in np.unique(heads.track[false]):
        rows = np.flatnonzero(heads.track == track)
        if false[rows].mean() > 0.5:
            false[rows] = overlap[rows] >= _JITTER_IOU
        apart = np.abs(heads.time[rows, None] - heads.time[rows[real[rows]]])
        false[rows] &= (apart > _HOLD_SECONDS).all(axis=1)
    return false
