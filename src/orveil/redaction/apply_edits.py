"""Applies one camera's corrections to its covers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from orveil.core import boxes
from orveil.core.corrections import (
    Blackout,
    ClearHead,
    Correction,
    CoverRemoval,
    CoverZone,
    Cut,
    DrawnCover,
    KeepZone,
    NotAHead,
    SpanCorrection,
)
from orveil.core.settings import Region
from orveil.core.tables import HIGH_SCORE, Category, Covers, Frames, Shape, rows_by
from orveil.redaction.cover_rules import LENGTH_IN_HEADS, Scene
from orveil.redaction.head_tracking import is_confident
from orveil.redaction.still_things import drop_things

REMOVAL_IOU = 0.7  # after a new analysis, a cover that differs more is another one, and stays
_CLEAR_HEAD_IOU = 0.5
_KEEP_ZONE_IOA = 0.9  # share of a weak head that must lie inside a keep zone

NumberedCorrections = Sequence[tuple[int, Correction]]  # with the id of each one's edit
_Sparing = ClearHead | KeepZone | NotAHead
_Timed = SpanCorrection | CoverZone | KeepZone | NotAHead


def correct_covers(
    scene: Scene, region: Region, frames: Frames, edits: NumberedCorrections, margin: float = 1.0
) -> Covers:
    """Applies the edits in order. A cut frame is covered whole, in case anything shows it."""
    if len(frames):
        edits = [(edit, c) for edit, c in edits if _overlaps_frames(c, frames)]
    spared = [c for _, c in edits if isinstance(c, _Sparing)]
    spared = [c for c in spared if not (isinstance(c, KeepZone) and c.objects_only)]
    covers = _model_covers(scene, region, frames, spared, margin)
    whole = np.array([0, 0, scene.width, scene.height])
    for edit, correction in edits:
        if isinstance(correction, CoverRemoval):
            covers = covers[~_match_removal(covers, correction, margin)]
        elif isinstance(correction, DrawnCover | CoverZone | Blackout | Cut):
            within = frames[time_span(correction).contains(frames.time)]
            shape, box = Shape.BLOCK, getattr(correction, "box", whole)
            if isinstance(correction, DrawnCover):
                shape, box = Shape.RECTANGLE, correction.at(within.time)
            covers = Covers.join([covers, make_covers(within, box, shape, edit)])
    # Blocks are painted last: a blur over one would reveal nothing, but would smear its edge.
    return covers[np.argsort(covers.shape == Shape.BLOCK, kind="stable")]


def time_span(correction: _Timed) -> SpanCorrection:
    if isinstance(correction, SpanCorrection):
        return correction
    start, end = (-1e9 if correction.start is None else correction.start), correction.end
    return SpanCorrection(camera=correction.camera, start=start, end=1e9 if end is None else end)


def _overlaps_frames(correction: Correction, frames: Frames) -> bool:
    if not isinstance(correction, _Timed):
        return False
    return time_span(correction).overlaps(*frames.time[[0, -1]])


def make_covers(
    frames: Frames, box: np.ndarray, shape: int, edit: int = 0, category: int = Category.UNKNOWN
) -> Covers:
    ones = np.ones(len(frames), int)
    box = np.broadcast_to(box, (len(frames), 4))
    return Covers(
        frames.frame,
        frames.time,
        box,
        ones * shape,
        ones * 0,
        edit=ones * edit,
        category=ones * category,
    )


def _match_removal(covers: Covers, removal: CoverRemoval, margin: float) -> np.ndarray:
    """Masks the best match in each frame only: another cover in that place has its own reason."""
    rows = np.flatnonzero(removal.contains(covers.time) & (covers.shape != Shape.BLOCK))
    if removal.drawn is not None:
        rows = rows[(covers.edit[rows] > 0) == removal.drawn]
    box = covers.box[rows]
    if removal.margin != margin:
        box = np.where(covers.edit[rows, None] == 0, boxes.scale(box, removal.margin / margin), box)
    iou = boxes.paired_iou(box, removal.at(covers.time[rows]))
    return _best_per_frame(covers.frame, rows, iou, REMOVAL_IOU)


def _best_per_frame(
    frame: np.ndarray, rows: np.ndarray, iou: np.ndarray, min_iou: float
) -> np.ndarray:
    chosen = np.zeros(len(frame), bool)
    for _, group in rows_by(frame[rows]):
        best = group[iou[group].argmax()]
        chosen[rows[best]] = iou[best] >= min_iou
    return chosen


def _model_covers(
    scene: Scene, region: Region, frames: Frames, spared: list[_Sparing], margin: float
) -> Covers:
    """Plans the models' covers, grouping frames by what is spared so that others do not change."""
    if not spared or not len(frames):
        return scene.covers(region, frames, margin)
    active = np.column_stack([time_span(correction).contains(frames.time) for correction in spared])
    parts = []
    for subset in np.unique(active, axis=0):
        applied = [spared[index] for index in np.flatnonzero(subset)]
        rest = drop_things(scene, [c for c in applied if isinstance(c, NotAHead)])
        for correction in applied:
            if isinstance(correction, ClearHead):
                rest = _drop_person(rest, correction)
            elif isinstance(correction, KeepZone):
                rest = _drop_weak_heads(rest, correction, region)
        parts.append(rest.covers(region, frames[(active == subset).all(axis=1)], margin))
    return Covers.join(parts)


def _drop_weak_heads(scene: Scene, zone: KeepZone, region: Region) -> Scene:
    def inside(box: np.ndarray) -> np.ndarray:
        return boxes.ioa(box, np.array([zone.box]))[:, 0] >= _KEEP_ZONE_IOA

    heads, poses = scene.heads, scene.poses
    weak = inside(poses.head) & (poses.head_score < HIGH_SCORE) & (region not in LENGTH_IN_HEADS)
    return replace(scene, heads=heads[is_confident(heads) | ~inside(heads.box)], poses=poses[~weak])


def _drop_person(scene: Scene, person: ClearHead) -> Scene:
    def near(time: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # The path reaches past the span, to the keyframes whose covers would linger into it.
        rows = np.flatnonzero((time >= person.path[0][0]) & (time <= person.path[-1][0]))
        return rows, boxes.paired_iou(box[rows], person.at(time[rows]))

    heads, poses = scene.heads, scene.poses
    matched = _best_per_frame(heads.frame, *near(heads.time, heads.box), _CLEAR_HEAD_IOU)
    rows, iou = near(poses.time, poses.head)
    others = np.setdiff1d(np.arange(len(poses)), rows[iou >= _CLEAR_HEAD_IOU])
    return replace(scene, heads=heads[~matched], poses=poses[others])
