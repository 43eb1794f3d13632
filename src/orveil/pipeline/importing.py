"""Turns what was changed in CVAT into corrections.

A file is compared with the export that it began as, and not with today's covers. So what it never
showed, such as a box drawn on the review page since, is not taken for deleted.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from orveil.core import boxes
from orveil.core.errors import InputError
from orveil.core.instants import equal_pairs
from orveil.core.progress import Progress
from orveil.core.tables import Covers, Frames, Tracks, rows_by
from orveil.corrections import store
from orveil.corrections.marks import Drawn, Mark, Removal, what_fits
from orveil.formats import runs
from orveil.formats.cvat import labels, reading, writing
from orveil.pipeline import exported, recognizing
from orveil.pipeline.covering import Plan
from orveil.pipeline.recognizing import Part
from orveil.work import folder
from orveil.work.folder import WorkFolder
from orveil.work.results import Results

log = logging.getLogger("orveil")

_UNMOVED = writing.GLIDING_ERROR + 0.6  # px, so that whole pixels are no change either
_GLIDING_ERROR, _MARGIN = 0.2, 0.3  # px: a drawn cover holds its box, once rounded
_MOVED_COVER = 0.5  # IoU with where it was
_NAMED_REMOVALS = 5


@dataclass(frozen=True)
class Outcome:
    """In stretches of covers. `removed` counts those of a file that is imported again, too."""

    added: int
    removed: int
    changed: bool


@dataclass
class _Differences:
    """By chunk. `heads` and `others` were added. `stale`: deleted, but not as exported any more."""

    heads: list[Covers] = field(default_factory=list)
    others: list[Covers] = field(default_factory=list)
    deleted: list[Covers] = field(default_factory=list)
    stale: int = 0


def by_recording(path: Path, files: Sequence[Path]) -> dict[Path, list[Path]]:
    """In a batch, a file goes to the case whose footage its export was stamped with."""
    if (works := folder.among(path)) == [path]:
        return {path: list(files)}
    keys = {work: set(map(exported.footage_key, WorkFolder(work).cameras())) for work in works}
    found: dict[Path, list[Path]] = {}
    for file in files:
        footage = {stamp.footage for stamp in recognizing.stamps_in(reading.read(file))}
        if len(own := [work for work in works if footage & keys[work]]) != 1:
            raise InputError(f"{file}: does not tell its case. Give that case's own work folder.")
        found.setdefault(own[0], []).append(file)
    return found


def import_cvat(
    work: WorkFolder, files: Sequence[Path], may_remove: bool, progress: Progress
) -> list[Outcome]:
    """Nothing is stored unless every file is of this recording."""
    views = work.finished_cameras()
    read = [_read(file, work, views) for file in progress.through("Reading", files)]
    progress.begin("Comparing", sum(p.view.timeline.chunks for parts in read for p in parts))
    return [
        _store(work, views, file, parts, may_remove, progress)
        for file, parts in zip(files, read, strict=True)
    ]


def _read(file: Path, work: WorkFolder, views: list[Results]) -> list[Part]:
    task = reading.read(file)
    try:
        parts = recognizing.parts(task, file, work.path, views)
    except ValueError as error:
        raise InputError(f"{file}: {error}.") from None
    if ignored := +task.ignored:
        log.warning(
            "%s: what was drawn as %s covers nothing. Draw boxes with the label %r.",
            *(file, ", ".join(map(repr, ignored)), labels.COVER),
        )
    return parts


def _store(
    work: WorkFolder,
    views: list[Results],
    file: Path,
    parts: list[Part],
    may_remove: bool,
    progress: Progress,
) -> Outcome:
    """A later file of the same export takes the earlier one's place, but keeps what that added."""
    export, corrections = _export_of(file, parts, work.path), store.read(work.path)
    title = f"From CVAT, export {export}:" if export else "From CVAT:"
    earlier = [e.id for e in corrections.edits if export and e.summary.startswith(title)]
    own = store.Applied([e for e in corrections.standing if e.id in earlier], views)
    rest = store.Applied([e for e in corrections.standing if e.id not in earlier], views)
    plans = {p.view: p for p in Plan.each(views, work.manifest.look, rest)}
    kept = {view: [m for m in own.marks(view) if isinstance(m, Drawn)] for view in views}

    removals: list[Removal] = []
    drawn: list[Mark] = []
    for part in parts:
        plan = plans[part.view]
        plan = replace(plan, marks=[*plan.marks, *((0, mark) for mark in kept[part.view])])
        found = _compare(part, plan, work.path, export, progress)
        drawn += _drawn(part.view, found)
        if may_remove:
            trails = (_trail(part.view, run) for run in runs.of_covers(found.deleted))
            removals += (Removal(**trail, margin=plan.margin) for trail in trails)
            if found.stale:
                log.warning(
                    "%s: %d deleted boxes were not removed, since the covers there have changed "
                    "after the export.",
                    *(file, found.stale),
                )
    before = [mark for view in views for mark in own.marks(view) if isinstance(mark, Removal)]
    if changed := bool(drawn) or removals != before:
        drawn_before = [mark for marks in kept.values() for mark in marks]
        summary = f"{title} {len(drawn_before) + len(drawn)} added, {len(removals)} removed"
        # Removals first, or one could take the cover that was moved from its place.
        store.add(work.path, views, summary, [*removals, *drawn_before, *drawn], "cvat", earlier)
        _tell_of(file, [mark for mark in removals if mark not in before])
    return Outcome(len(drawn), len(removals), changed)


def _tell_of(file: Path, removals: list[Removal]) -> None:
    """A slip of the hand in CVAT must not uncover a face unnoticed."""
    if removals:
        first = sorted(removals, key=lambda mark: (mark.camera, mark.start))[:_NAMED_REMOVALS]
        log.warning(
            "%s: takes away covers that were deleted or moved: %s%s. To keep them, import it "
            "again with --only-add.",
            file,
            "; ".join(f"{m.camera}, {m.start:.1f} to {m.end:.1f} s" for m in first),
            f"; and {more} more" if (more := len(removals) - len(first)) else "",
        )


def _export_of(file: Path, parts: list[Part], work: Path) -> str | None:
    """None if a box that the file lacks need not have been deleted on purpose."""
    export = parts[0].export
    if not export or any(part.export != export for part in parts):
        reason = parts[0].doubt
    elif not all(exported.has(work, export, part.view) for part in parts):
        reason = "this work folder has no record of its export"
    elif not any(len(part.covers) for part in parts):
        reason = "it holds no cover at all"
    else:
        return export
    log.warning("%s: can only add covers, and removes none, since %s.", file, reason)
    return None


def _compare(
    part: Part, plan: Plan, work: Path, export: str | None, progress: Progress
) -> _Differences:
    view, camera, found = part.view, part.view.camera, _Differences()
    exports = [export] if export else exported.exports_of(work, view)
    numbers = np.ascontiguousarray(part.covers[:, 0])
    for chunk in range(view.timeline.chunks):
        progress.advance()
        frames = view["frames"].read(chunk, "frames", Frames)
        if not len(frames):
            continue
        ends = np.array([frames.frame[0], frames.frame[-1] + 1], numbers.dtype)
        rows = part.covers[slice(*np.searchsorted(numbers, ends))]
        time, none = frames.time[rows[:, 0].astype(int) - frames.frame[0]], np.zeros(len(rows))
        theirs = exported.as_shown(Covers(rows[:, 0], time, rows[:, 1:5], none, none), camera)
        base = Covers.join(
            exported.kept(work, e, view).read(chunk, "covers", Covers) for e in exports
        )
        old, still_there = _paired(theirs, exported.as_shown(base, camera), _UNMOVED)
        new, gone = ~old & (boxes.areas(theirs.box) > 0), ~still_there & bool(export)
        if not (new.any() or gone.any()):
            continue
        now = exported.correctable(plan, chunk)
        new[new] = ~_paired(theirs[new], exported.as_shown(now, camera), _UNMOVED)[0]
        # A cover that was only moved or resized is no outline of a head, and must not teach one.
        head = (rows[:, 5] > 0) & ~_overlapping(theirs, base[gone])
        found.heads.append(theirs[new & head])
        found.others.append(theirs[new & ~head])
        # The boxes that stay are served first, so a twin of a deleted cover is never taken for it.
        spare = now[~_paired(now, base[~gone], 0.01)[0]]
        found.deleted.append(base[gone][_paired(base[gone], spare, 0.01)[0]])
        found.stale += int(gone.sum()) - len(found.deleted[-1])
    return found


def _paired(a: Covers, b: Covers, pixels: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each that have a partner of their own in the other, with no edge further off."""
    in_a, in_b, by_frame = np.zeros(len(a), bool), np.zeros(len(b), bool), dict(rows_by(b.frame))
    for frame, own in rows_by(a.frame):
        if (others := by_frame.get(frame)) is not None:
            apart = np.abs(a.box[own, None] - b.box[others]).max(axis=-1)
            rows, columns = linear_sum_assignment(np.where(apart <= pixels, apart, 1e6))
            near = apart[rows, columns] <= pixels
            in_a[own[rows[near]]] = in_b[others[columns[near]]] = True
    return in_a, in_b


def _overlapping(covers: Covers, others: Covers) -> np.ndarray:
    """For each of `covers`, which are in order of frame."""
    other, own = equal_pairs(others.frame, covers.frame)
    alike = boxes.paired_iou(covers.box[own], others.box[other]) >= _MOVED_COVER
    return np.isin(np.arange(len(covers)), own[alike])


def _drawn(view: Results, found: _Differences) -> Iterator[Drawn]:
    for parts in (found.heads, found.others):
        for run in runs.of_covers(parts):
            size = np.median(boxes.sizes(run.box), axis=0)
            what = what_fits(size) if parts is found.heads else "other"
            grown = replace(run, box=run.box + _MARGIN * np.array([-1, -1, 1, 1]))
            yield Drawn(**_trail(view, grown), what=what)


def _trail(view: Results, run: Tracks) -> dict[str, Any]:
    path = runs.waypoints(run.time, run.box, _GLIDING_ERROR)
    return {"camera": view.camera.name, "start": path[0][0], "end": path[-1][0], "path": path}
