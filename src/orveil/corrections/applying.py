"""Applies one camera's marks to the covers that the models ask for."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from orveil.core import boxes
from orveil.core.settings import Region
from orveil.core.tables import Covers, Frames, Shape, rows_by
from orveil.corrections.marks import Blackout, Clear, Cut, Drawn, Mark, Removal, Span, Zone
from orveil.cover.plan import plan
from orveil.cover.scene import Scene

_SAME_COVER = 0.7  # IoU: after a new analysis, a cover that differs more is another, and stays
_SAME_HEAD = 0.5

Numbered = Sequence[tuple[int, Mark]]  # with the id of each one's edit


def corrected(scene: Scene, region: Region, frames: Frames, marks: Numbered) -> Covers:
    """In the order of the edits. A cut frame is covered whole, in case anything shows it."""
    if len(frames):
        marks = [(edit, mark) for edit, mark in marks if _during(mark, frames)]
    covers = _of_the_models(scene, region, frames, [m for _, m in marks if isinstance(m, Clear)])
    whole = np.array([0, 0, scene.width, scene.height])
    for edit, mark in marks:
        if isinstance(mark, Removal):
            covers = covers[~_removed(covers, mark)]
        elif isinstance(mark, Drawn | Zone | Blackout | Cut):
            own = frames[span_of(mark).holds(frames.time)]
            shape = Shape.RECTANGLE if isinstance(mark, Drawn) else Shape.BLOCK
            box = mark.at(own.time) if isinstance(mark, Drawn) else getattr(mark, "box", whole)
            covers = Covers.join([covers, _covers(own, box, shape, edit)])
    # Last, since a blur over a block would bring nothing back, but would smear its edge.
    return covers[np.argsort(covers.shape == Shape.BLOCK, kind="stable")]


def span_of(mark: Span | Zone) -> Span:
    if isinstance(mark, Span):
        return mark
    start, end = (-1e9 if mark.start is None else mark.start), mark.end
    return Span(camera=mark.camera, start=start, end=1e9 if end is None else end)


def _during(mark: Mark, frames: Frames) -> bool:
    return isinstance(mark, Span | Zone) and span_of(mark).meets(frames.time[0], frames.time[-1])


def _covers(frames: Frames, box: np.ndarray, shape: int, edit: int) -> Covers:
    each = np.ones(len(frames), int)
    box = np.broadcast_to(box, (len(frames), 4))
    return Covers(frames.frame, frames.time, box, each * shape, each * 0, edit=each * edit)


def _removed(covers: Covers, mark: Removal) -> np.ndarray:
    """At most one in each frame: another cover in the same place has its own reason."""
    rows = np.flatnonzero(mark.holds(covers.time) & (covers.shape != Shape.BLOCK))
    overlap = boxes.paired_iou(covers.box[rows], mark.at(covers.time[rows]))
    return _best_of_each_frame(covers.frame, rows, overlap, _SAME_COVER)


def _best_of_each_frame(
    frame: np.ndarray, rows: np.ndarray, overlap: np.ndarray, least: float
) -> np.ndarray:
    chosen = np.zeros(len(frame), bool)
    for _, own in rows_by(frame[rows]):
        best = own[overlap[own].argmax()]
        chosen[rows[best]] = overlap[best] >= least
    return chosen


def _of_the_models(scene: Scene, region: Region, frames: Frames, clear: list[Clear]) -> Covers:
    """Frames are planned by who is left clear in them, so all others stay just as they were."""
    if not clear or not len(frames):
        return plan(scene, region, frames)
    holds = np.column_stack([mark.holds(frames.time) for mark in clear])
    parts = []
    for which in np.unique(holds, axis=0):
        rest = scene
        for place in np.flatnonzero(which):
            rest = _without(rest, clear[place])
        parts.append(plan(rest, region, frames[(holds == which).all(axis=1)]))
    return Covers.join(parts)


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
