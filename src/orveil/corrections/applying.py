"""Applies one camera's marks to the covers that the models ask for."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from orveil.core import boxes
from orveil.core.settings import Region
from orveil.core.tables import HIGH_SCORE, Covers, Frames, Shape, rows_by
from orveil.corrections.marks import Blackout, Clear, Cut, Drawn, Keep, Mark, Removal, Span, Zone
from orveil.cover.heads import sure
from orveil.cover.plan import HEADS_LONG
from orveil.cover.scene import Scene

_SAME_COVER = 0.7  # IoU: after a new analysis, a cover that differs more is another, and stays
_SAME_HEAD = 0.5
_KEPT = 0.9  # of a weak head, inside a zone that is kept

Numbered = Sequence[tuple[int, Mark]]  # with the id of each one's edit


def corrected(
    scene: Scene, region: Region, frames: Frames, marks: Numbered, margin: float = 1.0
) -> Covers:
    """In the order of the edits. A cut frame is covered whole, in case anything shows it."""
    if len(frames):
        marks = [(edit, mark) for edit, mark in marks if _during(mark, frames)]
    spared = [mark for _, mark in marks if isinstance(mark, Clear | Keep)]
    covers = _of_the_models(scene, region, frames, spared, margin)
    whole = np.array([0, 0, scene.width, scene.height])
    for edit, mark in marks:
        if isinstance(mark, Removal):
            covers = covers[~_removed(covers, mark, margin)]
        elif isinstance(mark, Drawn | Zone | Blackout | Cut):
            own = frames[span_of(mark).holds(frames.time)]
            shape = Shape.RECTANGLE if isinstance(mark, Drawn) else Shape.BLOCK
            box = mark.at(own.time) if isinstance(mark, Drawn) else getattr(mark, "box", whole)
            covers = Covers.join([covers, _covers(own, box, shape, edit)])
    # Last, since a blur over a block would bring nothing back, but would smear its edge.
    return covers[np.argsort(covers.shape == Shape.BLOCK, kind="stable")]


def span_of(mark: Span | Zone | Keep) -> Span:
    if isinstance(mark, Span):
        return mark
    start, end = (-1e9 if mark.start is None else mark.start), mark.end
    return Span(camera=mark.camera, start=start, end=1e9 if end is None else end)


def _during(mark: Mark, frames: Frames) -> bool:
    return isinstance(mark, Span | Zone | Keep) and span_of(mark).meets(*frames.time[[0, -1]])


def _covers(frames: Frames, box: np.ndarray, shape: int, edit: int) -> Covers:
    each = np.ones(len(frames), int)
    box = np.broadcast_to(box, (len(frames), 4))
    return Covers(frames.frame, frames.time, box, each * shape, each * 0, edit=each * edit)


def _removed(covers: Covers, mark: Removal, margin: float) -> np.ndarray:
    """At most one in each frame: another cover in the same place has its own reason."""
    rows = np.flatnonzero(mark.holds(covers.time) & (covers.shape != Shape.BLOCK))
    box = covers.box[rows]
    if mark.margin != margin:
        box = np.where(covers.edit[rows, None] == 0, boxes.grown(box, mark.margin / margin), box)
    overlap = boxes.paired_iou(box, mark.at(covers.time[rows]))
    return _best_of_each_frame(covers.frame, rows, overlap, _SAME_COVER)


def _best_of_each_frame(
    frame: np.ndarray, rows: np.ndarray, overlap: np.ndarray, least: float
) -> np.ndarray:
    chosen = np.zeros(len(frame), bool)
    for _, own in rows_by(frame[rows]):
        best = own[overlap[own].argmax()]
        chosen[rows[best]] = overlap[best] >= least
    return chosen


def _of_the_models(
    scene: Scene, region: Region, frames: Frames, spared: list[Clear | Keep], margin: float
) -> Covers:
    """Frames are planned by what is spared in them, so all others stay just as they were."""
    if not spared or not len(frames):
        return scene.covers(region, frames, margin)
    holds = np.column_stack([span_of(mark).holds(frames.time) for mark in spared])
    parts = []
    for which in np.unique(holds, axis=0):
        rest = scene
        for mark in (spared[place] for place in np.flatnonzero(which)):
            rest = _without(rest, mark) if isinstance(mark, Clear) else _kept(rest, mark, region)
        parts.append(rest.covers(region, frames[(holds == which).all(axis=1)], margin))
    return Covers.join(parts)


def _kept(scene: Scene, zone: Keep, region: Region) -> Scene:
    """Without the weak heads in a zone that is to stay in view."""

    def inside(box: np.ndarray) -> np.ndarray:
        return boxes.share_inside(box, np.array([zone.box]))[:, 0] >= _KEPT

    heads, poses = scene.heads, scene.poses
    weak = inside(poses.head) & (poses.head_score < HIGH_SCORE) & (region not in HEADS_LONG)
    return replace(scene, heads=heads[sure(heads) | ~inside(heads.box)], poses=poses[~weak])


def _without(scene: Scene, person: Clear) -> Scene:
    def near(time: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # The path reaches past the span, to the keyframes whose covers would linger into it.
        rows = np.flatnonzero((time >= person.path[0][0]) & (time <= person.path[-1][0]))
        return rows, boxes.paired_iou(box[rows], person.at(time[rows]))

    heads, poses = scene.heads, scene.poses
    theirs = _best_of_each_frame(heads.frame, *near(heads.time, heads.box), _SAME_HEAD)
    rows, overlap = near(poses.time, poses.head)
    others = np.setdiff1d(np.arange(len(poses)), rows[overlap >= _SAME_HEAD])
    return replace(scene, heads=heads[~theirs], poses=poses[others])
