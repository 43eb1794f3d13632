"""Finds the covers that reviewers have put on a person who is now to be left clear."""

from collections.abc import Iterator

import numpy as np

from orveil.core import boxes
from orveil.core.corrections import ClearHead, Correction, CoverRemoval, DrawnCover
from orveil.core.interpolation import equal_pairs
from orveil.core.tables import Covers
from orveil.redaction.apply_edits import REMOVAL_IOU, correct_covers
from orveil.review.recording import Recording
from orveil.store.frame_lookup import chunks_in_span, frames_in_span

_DRAWN_SCALE, _MIN_DRAWN_IOU = 1.3, 0.35  # of a box that was drawn for a head, against that head
_MIN_SHARE = 0.5  # of the frames: a cover that is on the person for less is a passer-by's


def unmoved_point(recording: Recording, camera: int, time: float, point: np.ndarray) -> np.ndarray:
    """For a click on a moved or resized cover, returns the centre of the models' cover."""
    corrections, at = recording.status.plans[camera].corrections, np.array([time])
    current = [(edit, c) for edit, c in corrections if isinstance(c, DrawnCover | CoverRemoval)]
    current = [(edit, c) for edit, c in current if c.overlaps(time, time)]
    for edit, cover in reversed(current):
        if isinstance(cover, DrawnCover) and boxes.contains(cover.at(at)[0], point):
            removed = [c for n, c in current if n == edit and isinstance(c, CoverRemoval)]
            point = boxes.centres(removed[0].at(at)[0]) if len(removed) == 1 else point
    return point


def own_drawn_covers(
    recording: Recording, camera: int, person: ClearHead
) -> Iterator[tuple[int, DrawnCover]]:
    """Yields the covers that were drawn on the person's head, or that replace one of theirs."""
    results, corrections = recording.results(camera), recording.status.plans[camera].corrections
    times = frames_in_span(results, person.start - 1e-3, person.end + 1e-3).time
    owned = _model_covers_of(recording, camera, person)
    for edit, cover in corrections:
        if not isinstance(cover, DrawnCover) or not len(at := times[cover.contains(times)]):
            continue
        overlap = boxes.paired_iou(cover.at(at), boxes.scale(person.at(at), _DRAWN_SCALE))
        removals = [c for n, c in corrections if n == edit and isinstance(c, CoverRemoval)]
        replaced = _removes_owned(removals, at, owned)
        if (replaced if len(replaced) else overlap >= _MIN_DRAWN_IOU).mean() >= _MIN_SHARE:
            owned = Covers.join([owned, Covers(at * 0, at, cover.at(at), at * 0, at * 0)])
            yield edit, cover


def _removes_owned(removals: list[CoverRemoval], times: np.ndarray, owned: Covers) -> np.ndarray:
    """Returns, for each of `times` at which a removal applies, whether it took one of `owned`."""
    took, applies = np.zeros((2, len(times)), bool)
    for removal in removals:
        applies |= removal.contains(times)
        rows = owned[removal.contains(owned.time)]
        same = boxes.paired_iou(rows.box, removal.at(rows.time)) >= REMOVAL_IOU
        took |= np.isin(times, rows.time[same])
    return np.asarray(took[applies])


def _model_covers_of(recording: Recording, camera: int, person: ClearHead) -> Covers:
    """Returns the models' covers that go when the person is left clear."""
    plan, parts = recording.status.plans[camera], []
    for chunk in chunks_in_span(plan.results, person.start, person.end):
        scene, frames = recording.scene(camera, chunk), recording.covers(camera, chunk)[0]
        frames = frames[person.contains(frames.time)]
        before = scene.covers(plan.region, frames, plan.margin)
        after = correct_covers(scene, plan.region, frames, [(0, person)], plan.margin)
        after = after[np.argsort(after.frame, kind="stable")]
        old, new = equal_pairs(before.frame, after.frame)
        stays = old[(before.box[old] == after.box[new]).all(axis=1)]
        parts.append(before[np.setdiff1d(np.arange(len(before)), stays)])
    return Covers.join(parts)


def stays_hidden(
    recording: Recording, camera: int, person: ClearHead, more: list[Correction]
) -> bool:
    """Returns whether, with `more` corrections, a cover is still on that head most of the time."""
    plan, hidden, count = recording.status.plans[camera], 0, 0
    for chunk in chunks_in_span(plan.results, person.start, person.end):
        scene, frames = recording.scene(camera, chunk), recording.covers(camera, chunk)[0]
        frames = frames[person.contains(frames.time)]
        corrections = [*plan.corrections, *((0, correction) for correction in more)]
        covers = correct_covers(scene, plan.region, frames, corrections, plan.margin)
        over = boxes.contains(covers.box, boxes.centres(person.at(covers.time)))
        hidden, count = hidden + len(np.unique(covers.frame[over])), count + len(frames)
    return hidden > _MIN_SHARE * count
