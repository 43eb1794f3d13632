"""Reads a finished run's covers by frame number, with no lock and without writing anything."""

import time
from bisect import bisect_right
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from orveil.core.corrections import Hiding
from orveil.core.errors import InputError
from orveil.core.records import Box
from orveil.core.tables import Category, Covers, Frames, Shape
from orveil.redaction.cover_plan import CoverPlan
from orveil.redaction.painting import painted_mask
from orveil.release import history, json_report
from orveil.store import documents
from orveil.store.case_table import BATCH_MANIFEST
from orveil.store.edit_log import EDITS_FILE, EditLog
from orveil.store.work_folder import WorkFolder, find_under, is_work_folder

_CACHED_CHUNKS = 2200  # three hours; ten covers in each of 25 frames a second take 100 MB
_APPEND_SECONDS = 0.2  # more than it takes to save an edit
_KINDS = {
    Category.UNKNOWN: "person",
    Category.HEAD: "head",
    Category.FACE: "face",
    Category.BODY: "body",
    Category.TEXT: "text",
    Category.SCREEN: "screen",
    Category.OUTSIDE_BODY: "blackout",
}


class StoredCovers:
    """One camera's covers. A chunk's are planned when one of its frames is first asked for."""

    def __init__(self, plan: CoverPlan) -> None:
        self._plan, self.camera = plan, plan.results.camera
        self.frames = plan.results.timeline.frames
        self._marks = {edit: c.mark for edit, c in plan.corrections if isinstance(c, Hiding)}
        self._count_until = cache(self._read_count_until)
        self._chunk = lru_cache(_CACHED_CHUNKS)(lambda chunk: plan.chunk(chunk)[1])

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredCovers, (self._plan,)

    def describe(self, frame: int) -> list[tuple[Box, str, str]]:
        """Returns the box, shape and kind of each of a frame's covers."""
        covers = self._covers(frame)
        columns = covers.box, covers.shape, covers.edit, covers.category
        return [
            (
                tuple(box),
                "oval" if shape == Shape.OVAL else "rectangle",
                self._marks[edit] if edit else _KINDS[category],
            )
            for box, shape, edit, category in zip(*(c.tolist() for c in columns), strict=True)
        ]

    def mask(self, frame: int) -> np.ndarray:
        return painted_mask(self._covers(frame), self.camera)

    def _covers(self, frame: int) -> Covers:
        chunks = range(self._plan.results.timeline.chunks)
        try:
            covers = self._chunk(bisect_right(chunks, frame, key=self._count_until))
        except FileNotFoundError as error:
            work = self._plan.results.root.parent
            raise InputError(
                f"{work}: moved, cleared or analysed anew since it was loaded. Load it again."
            ) from error
        return covers[covers.frame == frame]

    def _read_count_until(self, chunk: int) -> int:
        """Returns the number of frames up to a chunk's end. A pause leaves chunks empty."""
        for earlier in range(chunk, -1, -1):
            if len(frames := self._plan.results["frames"].read(earlier, "frames", Frames)):
                return int(frames.frame[-1]) + 1
        return 0


def open_run(path: Path) -> dict[str, StoredCovers]:
    """Returns each camera's covers, as a render of this work or output folder would paint them."""
    work = WorkFolder(_find_work(path))
    cameras, look = work.finished_cameras(), work.manifest.look
    if any(stage not in one for one in cameras for stage in look.content_of(one.camera, False)):
        raise InputError(f"{work.path}: the analysis is not finished. Run its command again.")
    plans = CoverPlan.per_camera(cameras, look, _read_edits(work.path).resolve(cameras))
    return {plan.results.camera.name: StoredCovers(plan) for plan in plans}


def _read_edits(work: Path) -> EditLog:
    """As `edit_log.read`, which would take a lock and repair an append that was cut short."""
    try:
        return documents.read(work / EDITS_FILE, EditLog) or EditLog()
    except InputError:
        time.sleep(_APPEND_SECONDS)
    if (work / EDITS_FILE).with_suffix(".journal").exists():
        raise InputError(f"{work}: its last edit is half saved. `orveil review` finishes it.")
    return documents.read(work / EDITS_FILE, EditLog) or EditLog()


def _find_work(path: Path) -> Path:
    """Returns the work folder itself, or the one in the default place that rendered `path`."""
    folder = path.resolve()
    if is_work_folder(folder):
        return folder
    if not folder.exists():
        raise InputError(f"{path}: no such folder. Check the path.")
    claims = json_report.read_claims(folder)
    for root in (folder, *folder.parents):  # a batch has one tree, beside its whole output
        work = Path(f"{root}.work") / folder.relative_to(root)
        rendered = history.read(work).rendered if claims and is_work_folder(work) else None
        if claims and rendered and rendered.report == claims.digest:
            return work
    for tree in (folder, Path(f"{folder}.work")):
        if (tree / BATCH_MANIFEST).is_file() and (cases := find_under(tree, required=False)):
            raise InputError(f"{path}: holds a batch. Load one of its cases, such as {cases[0]}.")
    raise InputError(
        f"{path}: not a work folder, nor the last output of one beside it. Give the work folder, "
        "which is OUT.work unless the run named another."
    )
