"""What a reviewer's corrections say of heads, in the work folders that `adapt` is given."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from orveil.adaptation import pseudo_labels
from orveil.core import boxes
from orveil.core.examples import Labels, Marks
from orveil.core.progress import Progress
from orveil.core.tables import Frames, Poses, Tracks
from orveil.corrections.marks import Clear, Drawn, Mark, Removal
from orveil.cover import regions
from orveil.cover.scene import SAME_HEAD
from orveil.pipeline import rendering
from orveil.pipeline.covering import Plan, head_tracks
from orveil.tracking import judging
from orveil.work import folder
from orveil.work.results import Results

log = logging.getLogger("orveil")

_LOOSENESS = 1.15  # of a drawn box, around its head
_FILLS = 0.25  # of a drawn box's area: a head that the models saw there is the one meant
_HELD = 0.7  # of a head, within a cover
_TOO_SURE = 0.8  # such a head is more likely someone who consents than a mistake
_HEADS_LONG = 8.0  # a body
_MOVED = 1.3  # how far anything may be from its place at the nearest keyframe


@dataclass(frozen=True)
class Reviewed:
    """One camera of a work folder."""

    plan: Plan

    @property
    def view(self) -> Results:
        return self.plan.view

    @property
    def marks(self) -> list[Mark]:
        return [mark for _, mark in self.plan.marks]

    @property
    def telling(self) -> list[Drawn | Removal]:
        """Zones, blackouts and other things that were covered say nothing of heads."""
        return [
            mark
            for mark in self.marks
            if isinstance(mark, Removal) or (isinstance(mark, Drawn) and mark.what == "head")
        ]

    @property
    def key(self) -> str:
        return folder.result_key(self.view.keys, [mark.model_dump_json() for mark in self.marks])

    def labels(self, chunk: int, frames: Frames) -> list[tuple[Labels, np.ndarray, np.ndarray]]:
        """For each of a chunk's `frames`: its labels, the drawn heads, and the false ones."""
        view, window = self.view, self.view.around(chunk)
        keys, poses = view.keyframes(window), view.close_looks.read(window, "poses", Poses)
        heads = pseudo_labels.judged_heads(head_tracks(view, window, poses, keys))
        sure, covers = judging.evidence(heads) >= _TOO_SURE, self.plan.chunk(chunk)[1]
        found = []
        for frame, time in zip(frames.frame.tolist(), frames.time.tolist(), strict=True):
            key = keys.frame[np.abs(keys.time - time).argmin()]
            here, own = heads.frame == key, poses[poses.frame == key]
            said = Said.at(self.marks, time)
            false = np.zeros(here.sum(), bool)
            if key == frame:
                false = (
                    _false(heads[here], own, said, covers.box[covers.frame == key]) & ~sure[here]
                )
            labels = pseudo_labels.of_picture(own, own, heads[here][~false])
            labels = labels if key == frame else _all_unknown(labels)
            labels, drawn = said.amended(labels)
            found.append((labels, drawn, heads.box[here][false]))
        return found


def cameras_in(paths: Sequence[Path]) -> list[Reviewed]:
    """Those with something to learn from, once their sources are known to be unchanged."""
    found = []
    for path in folder.among_all(paths):
        if (work := folder.WorkFolder(path)).manifest.cleared:
            log.warning("%s: was cleared, so it teaches nothing until it is analysed again.", path)
        elif own := [one for one in map(Reviewed, Plan.of(work)) if one.telling]:
            found += own
        else:
            log.warning("%s: no head was drawn and no cover deleted, so it teaches nothing.", path)
    rendering.check_sources([one.view for one in found], Progress())
    return found


@dataclass(frozen=True)
class Said:
    """The boxes, (n, 4), that were marked at one moment."""

    heads: np.ndarray
    others: np.ndarray
    removed: np.ndarray
    clear: np.ndarray

    @staticmethod
    def at(marks: Sequence[Mark], time: float, scale: float = 1.0) -> "Said":
        heads = others = removed = clear = np.empty((0, 4))
        for mark in marks:
            if isinstance(mark, Drawn | Removal | Clear) and mark.meets(time, time):
                box = mark.at(np.array([time])) * scale
                if isinstance(mark, Drawn) and mark.what == "head":
                    heads = np.vstack([heads, box])
                elif isinstance(mark, Drawn):
                    others = np.vstack([others, box])
                elif isinstance(mark, Clear):
                    clear = np.vstack([clear, box])
                else:  # which may take back what was drawn before it
                    heads, others = (b[boxes.iou(b, box)[:, 0] < _HELD] for b in (heads, others))
                    removed = np.vstack([removed, box])
        return Said(heads, others, removed, clear)

    def amended(self, labels: Labels) -> tuple[Labels, np.ndarray]:
        """With the heads that were drawn, which are returned too. What was deleted is unknown."""
        sure, unknown = labels.heads.sure, labels.heads.unknown
        drawn = np.reshape([_tight(box, sure) for box in self.heads], (-1, 4))
        kept = (boxes.iou(sure, drawn) < SAME_HEAD).all(axis=1)
        rest = Marks(sure[kept], unknown[(boxes.iou(unknown, drawn) < SAME_HEAD).all(axis=1)])
        rest = rest.doubting(_within(rest.sure, self.removed) & ~_within(rest.sure, self.clear))
        heads = Marks(np.vstack([rest.sure, drawn]), np.vstack([rest.unknown, self.others]))
        # The body of a missed head was likely missed too, and is no background.
        around = [regions.body_under(drawn, _HEADS_LONG), boxes.grown(drawn, _HEADS_LONG)]
        bodies = Marks(labels.bodies.sure, np.vstack([labels.bodies.unknown, *around]))
        return Labels(bodies, heads, labels.points), drawn


def _tight(drawn: np.ndarray, seen: np.ndarray) -> np.ndarray:
    seen = seen[_within(seen, drawn[None]) & (boxes.areas(seen) >= _FILLS * boxes.areas(drawn))]
    return seen[0] if len(seen) == 1 else boxes.grown(drawn, 1 / _LOOSENESS)


def _within(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.asarray((boxes.share_inside(box, others) >= _HELD).any(axis=1))


def _false(heads: Tracks, poses: Poses, said: Said, covers: np.ndarray) -> np.ndarray:
    """Uncovered by a deletion, with nothing else to say that someone is there."""
    on_a_body = (boxes.iou(heads.box, poses.head[poses.accepted]) >= SAME_HEAD).any(axis=1)
    touched = (boxes.share_inside(heads.box, np.vstack([covers, said.clear])) > 0.1).any(axis=1)
    return _within(heads.box, said.removed) & ~on_a_body & ~touched


def _all_unknown(labels: Labels) -> Labels:
    bodies, heads = (
        Marks(marks.sure[:0], boxes.grown(np.vstack([marks.sure, marks.unknown]), _MOVED))
        for marks in (labels.bodies, labels.heads)
    )
    return Labels(bodies, heads)
