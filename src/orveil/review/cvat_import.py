"""Turns the differences between a CVAT file and its original export into corrections.

A file is compared with the export that it came from, not with the current covers. So a cover that
it never had, such as one drawn on the review page since, is not taken for deleted.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from orveil.core import boxes
from orveil.core.corrections import Correction, CoverRemoval, DrawnCover, classify_drawn_box
from orveil.core.errors import InputError
from orveil.core.interpolation import equal_pairs
from orveil.core.progress import Progress
from orveil.core.tables import Covers, Frames, Tracks, rows_by
from orveil.io.formats import cvat_reader, cvat_writer, track_export
from orveil.redaction.cover_plan import CoverPlan
from orveil.review import cvat_matching, exporters
from orveil.review.cvat_matching import CameraMatch
from orveil.review.exporters import clip_covers
from orveil.store import edit_log, work_folder
from orveil.store.camera_results import CameraResults
from orveil.store.work_folder import WorkFolder

log = logging.getLogger("orveil")

_MAX_UNMOVED_PX = cvat_writer.MAX_INTERPOLATION_ERROR + 0.6  # rounding to pixels is no change
_PATH_TOLERANCE_PX, _MARGIN_PX = 0.2, 0.3  # so that a drawn cover holds its box, once rounded
_MIN_MOVED_IOU = 0.5  # of a moved cover with its old box
_MAX_LISTED_REMOVALS = 5


@dataclass(frozen=True)
class ImportResult:
    """Counts of runs of covers. `removed` includes those of a file that is imported again."""

    added: int
    removed: int
    changed: bool


@dataclass
class _CoverDiff:
    """The added (`heads`, `others`) and `deleted` covers by chunk.

    `stale` counts the deleted covers that have changed since the export.
    """

    heads: list[Covers] = field(default_factory=list)
    others: list[Covers] = field(default_factory=list)
    deleted: list[Covers] = field(default_factory=list)
    stale: int = 0


def group_by_recording(path: Path, files: Sequence[Path]) -> dict[Path, list[Path]]:
    """Groups files by work folder. In a batch, a file's export stamp identifies its case."""
    if (works := work_folder.find_under(path)) == [path]:
        return {path: list(files)}
    keys = {work: set(map(exporters.footage_key, WorkFolder(work).cameras())) for work in works}
    found: dict[Path, list[Path]] = {}
    for file in files:
        footage = {stamp.footage for stamp in cvat_matching.task_stamps(cvat_reader.read(file))}
        if len(matching := [work for work in works if footage & keys[work]]) != 1:
            raise InputError(f"{file}: does not tell its case. Give that case's own work folder.")
        found.setdefault(matching[0], []).append(file)
    return found


def import_cvat(
    work: WorkFolder, files: Sequence[Path], may_remove: bool, progress: Progress
) -> list[ImportResult]:
    """Imports each file as one edit. Nothing is stored unless all are of this recording."""
    cameras = work.finished_cameras()
    tasks = [_read_task(file, work, cameras) for file in progress.through("Reading", files)]
    progress.begin("Comparing", sum(c.results.timeline.chunks for task in tasks for c in task))
    return [
        _store_changes(work, cameras, file, matches, may_remove, progress)
        for file, matches in zip(files, tasks, strict=True)
    ]


def _read_task(file: Path, work: WorkFolder, cameras: list[CameraResults]) -> list[CameraMatch]:
    task = cvat_reader.read(file)
    try:
        matches = cvat_matching.match_task(task, file, work.path, cameras)
    except ValueError as error:
        raise InputError(f"{file}: {error}.") from None
    if ignored := +task.ignored:
        message = "%s: what was drawn as %s covers nothing. Draw boxes with the label %r."
        log.warning(message, file, ", ".join(map(repr, ignored)), cvat_writer.COVER)
    return matches


def _store_changes(
    work: WorkFolder,
    cameras: list[CameraResults],
    file: Path,
    matches: list[CameraMatch],
    may_remove: bool,
    progress: Progress,
) -> ImportResult:
    """Stores a file's edit. It replaces an earlier one of its export, but keeps what that added."""
    export, history = _find_export(file, matches, work.path), edit_log.read(work.path)
    title = f"From CVAT, export {export}:" if export else "From CVAT:"
    earlier = [e.id for e in history.edits if export and e.summary.startswith(title)]
    own = edit_log.ActiveCorrections([e for e in history.active if e.id in earlier], cameras)
    rest = edit_log.ActiveCorrections([e for e in history.active if e.id not in earlier], cameras)
    plans = {p.results: p for p in CoverPlan.per_camera(cameras, work.manifest.look, rest)}
    kept = {cam: [c for c in own.for_camera(cam) if isinstance(c, DrawnCover)] for cam in cameras}

    removals: list[CoverRemoval] = []
    drawn: list[Correction] = []
    for match in matches:
        results, plan = match.results, plans[match.results]
        plan = replace(plan, corrections=[*plan.corrections, *((0, c) for c in kept[results])])
        diff = _diff_covers(match, plan, work.path, export, progress)
        drawn += _added_corrections(results, diff)
        if may_remove:
            paths = (_path_fields(results, run) for run in track_export.cover_runs(diff.deleted))
            removals += (CoverRemoval(**fields, margin=plan.margin) for fields in paths)
            if diff.stale:
                log.warning(
                    "%s: %d deleted boxes were not removed, since the covers there have changed "
                    "after the export.",
                    *(file, diff.stale),
                )
    before = [c for cam in cameras for c in own.for_camera(cam) if isinstance(c, CoverRemoval)]
    if changed := bool(drawn) or removals != before:
        drawn_before = [c for group in kept.values() for c in group]
        summary = f"{title} {len(drawn_before) + len(drawn)} added, {len(removals)} removed"
        # Removals first, or one could take the cover that was moved from its place.
        ordered = [*removals, *drawn_before, *drawn]
        edit_log.add(work.path, cameras, summary, ordered, "cvat", earlier)
        _warn_of_removals(file, [c for c in removals if c not in before])
    return ImportResult(len(drawn), len(removals), changed)


def _warn_of_removals(file: Path, removals: list[CoverRemoval]) -> None:
    """Lists the removals, so that a slip in CVAT cannot uncover a face unnoticed."""
    if removals:
        first = sorted(removals, key=lambda c: (c.camera, c.start))[:_MAX_LISTED_REMOVALS]
        log.warning(
            "%s: takes away covers that were deleted or moved: %s%s. To keep them, import it "
            "again with --only-add.",
            file,
            "; ".join(f"{c.camera}, {c.start:.1f} to {c.end:.1f} s" for c in first),
            f"; and {more} more" if (more := len(removals) - len(first)) else "",
        )


def _find_export(file: Path, matches: list[CameraMatch], work: Path) -> str | None:
    """Returns the file's export key, or None if a missing box may not be a deliberate deletion."""
    export = matches[0].export
    if not export or any(match.export != export for match in matches):
        reason = matches[0].reason
    elif not all(exporters.has_snapshot(work, export, match.results) for match in matches):
        reason = "this work folder has no record of its export"
    elif not any(len(match.covers) for match in matches):
        reason = "it holds no cover at all"
    else:
        return export
    log.warning("%s: can only add covers, and removes none, since %s.", file, reason)
    return None


def _diff_covers(
    match: CameraMatch, plan: CoverPlan, work: Path, export: str | None, progress: Progress
) -> _CoverDiff:
    results, camera, diff = match.results, match.results.camera, _CoverDiff()
    exports = [export] if export else exporters.list_snapshots(work, results)
    numbers = np.ascontiguousarray(match.covers[:, 0])
    for chunk in range(results.timeline.chunks):
        progress.advance()
        frames = results["frames"].read(chunk, "frames", Frames)
        if not len(frames):
            continue
        ends = np.array([frames.frame[0], frames.frame[-1] + 1], numbers.dtype)
        rows = match.covers[slice(*np.searchsorted(numbers, ends))]
        time, zeros = frames.time[rows[:, 0].astype(int) - frames.frame[0]], np.zeros(len(rows))
        imported = clip_covers(Covers(rows[:, 0], time, rows[:, 1:5], zeros, zeros), camera)
        snapshots = (exporters.snapshot_chunks(work, key, results) for key in exports)
        exported = Covers.join(store.read(chunk, "covers", Covers) for store in snapshots)
        old, still_there = _match_covers(imported, clip_covers(exported, camera), _MAX_UNMOVED_PX)
        new, gone = ~old & (boxes.areas(imported.box) > 0), ~still_there & bool(export)
        if not (new.any() or gone.any()):
            continue
        current = exporters.editable_covers(plan, chunk)
        new[new] = ~_match_covers(imported[new], clip_covers(current, camera), _MAX_UNMOVED_PX)[0]
        # A cover that was only moved or resized does not outline a head, so it is no head label.
        head = (rows[:, 5] > 0) & ~_overlaps_any(imported, exported[gone])
        diff.heads.append(imported[new & head])
        diff.others.append(imported[new & ~head])
        # The boxes that stay are matched first, so a deleted cover's twin is never taken for it.
        spare = current[~_match_covers(current, exported[~gone], 0.01)[0]]
        diff.deleted.append(exported[gone][_match_covers(exported[gone], spare, 0.01)[0]])
        diff.stale += int(gone.sum()) - len(diff.deleted[-1])
    return diff


def _match_covers(a: Covers, b: Covers, pixels: float) -> tuple[np.ndarray, np.ndarray]:
    """Matches covers one to one, with every edge within `pixels`. Returns a mask of each table."""
    in_a, in_b, by_frame = np.zeros(len(a), bool), np.zeros(len(b), bool), dict(rows_by(b.frame))
    for frame, rows_a in rows_by(a.frame):
        if (rows_b := by_frame.get(frame)) is not None:
            distance = np.abs(a.box[rows_a, None] - b.box[rows_b]).max(axis=-1)
            rows, columns = linear_sum_assignment(np.where(distance <= pixels, distance, 1e6))
            near = distance[rows, columns] <= pixels
            in_a[rows_a[rows[near]]] = in_b[rows_b[columns[near]]] = True
    return in_a, in_b


def _overlaps_any(covers: Covers, others: Covers) -> np.ndarray:
    """Returns a mask of the `covers`, which are in frame order, that overlap one of `others`."""
    other_rows, rows = equal_pairs(others.frame, covers.frame)
    alike = boxes.paired_iou(covers.box[rows], others.box[other_rows]) >= _MIN_MOVED_IOU
    return np.isin(np.arange(len(covers)), rows[alike])


def _added_corrections(results: CameraResults, diff: _CoverDiff) -> Iterator[DrawnCover]:
    for parts in (diff.heads, diff.others):
        for run in track_export.cover_runs(parts):
            size = np.median(boxes.sizes(run.box), axis=0)
            what = classify_drawn_box(size) if parts is diff.heads else "other"
            grown = replace(run, box=run.box + _MARGIN_PX * np.array([-1, -1, 1, 1]))
            yield DrawnCover(**_path_fields(results, grown), what=what)


def _path_fields(results: CameraResults, run: Tracks) -> dict[str, Any]:
    path = track_export.fit_waypoints(run.time, run.box, _PATH_TOLERANCE_PX)
    return {"camera": results.camera.name, "start": path[0][0], "end": path[-1][0], "path": path}
