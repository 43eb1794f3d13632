"""A recording's review status: its edits, open doubts, random sample and last render."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import UnionType
from typing import Literal

import numpy as np

from orveil.core.corrections import (
    ClearHead,
    Correction,
    CoverRemoval,
    CoverZone,
    KeepZone,
    PixelCorrection,
    SampledFrame,
    ZonesChecked,
)
from orveil.core.progress import Progress
from orveil.core.records import Doubt
from orveil.redaction.camera_doubts import find_doubts
from orveil.redaction.cover_plan import CoverPlan, zone_has_frames
from orveil.redaction.doubt_closing import are_closed, lost_cover_doubts
from orveil.release import history
from orveil.release.json_report import DoubtEntry, DoubtSummary, ReviewSummary
from orveil.store import edit_log
from orveil.store.camera_results import CameraResults
from orveil.store.work_folder import WorkFolder, result_key
from orveil.tracking.bytetrack import BODIES

CONFIDENCE = 0.95
_MAX_DOUBTS_LISTED = 10  # in `report.json`


@dataclass(frozen=True)
class RandomSample:
    """The random frames that reviewers check. `checked`: by camera and frame, if a face showed."""

    frames: Sequence[int]  # each camera's count
    checked: Mapping[tuple[int, int], bool]
    seed: int
    basis: str

    @property
    def missed(self) -> int:
        return sum(self.checked.values())

    @property
    def upper_bound(self) -> float | None:
        """Returns the one-sided Clopper-Pearson bound on the share of frames with a face."""
        if not self.checked:
            return None
        from scipy.special import betaincinv

        clean = len(self.checked) - self.missed
        return float(betaincinv(self.missed + 1, clean, CONFIDENCE)) if clean else 1.0

    def to_check(self) -> Iterator[tuple[int, int]]:
        """Yields unchecked (camera, frame) pairs in a fixed order, so none can be skipped."""
        rng, ends = random.Random(f"{self.seed} {self.basis}"), np.cumsum(self.frames)
        drawn: set[int] = set()
        while len(drawn) < ends[-1]:
            if (index := int(rng.random() * ends[-1])) not in drawn:
                drawn.add(index)
                camera = int(np.searchsorted(ends, index, side="right"))
                frame = int(index - ends[camera] + self.frames[camera])
                if (camera, frame) not in self.checked:
                    yield camera, frame


@dataclass(frozen=True)
class DoubtStatus:
    camera: int
    doubt: Doubt
    open: bool


class ReviewStatus:
    """A snapshot of a review. It needs no lock, and reads chunks only for uncached doubts."""

    def __init__(self, work: WorkFolder, cameras: list[CameraResults] | None = None) -> None:
        self.work, self.cameras = work, cameras or work.finished_cameras()
        self.corrections, self.history = edit_log.read(work.path), history.read(work.path)
        self.applied = self.corrections.resolve(self.cameras)
        self.plans = CoverPlan.per_camera(self.cameras, work.manifest.look, self.applied)

    def _key(self, kinds: type | UnionType, *more: object) -> str:
        results = [(entry.camera.output, entry.results) for entry in self.work.manifest.cameras]
        chosen = ([c for _, c in plan.corrections if isinstance(c, kinds)] for plan in self.plans)
        dumps = [[c.model_dump_json(exclude_defaults=True) for c in group] for group in chosen]
        return result_key(results, dumps, *more)

    @cached_property
    def plan_key(self) -> str:
        """Returns a hash of everything that decides the released pixels."""
        return self._key(PixelCorrection, self.work.manifest.look.model_dump(exclude_defaults=True))

    @property
    def render(self) -> Literal["none", "stale", "current"]:
        if not self.history.rendered:
            return "none"
        return "current" if self.history.rendered.plan == self.plan_key else "stale"

    @property
    def output(self) -> Path | None:
        rendered = self.history.rendered
        return rendered.output_from(self.work.path) if rendered else None

    def doubts(self, model_doubts: list[list[Doubt] | None] | None = None) -> list[DoubtStatus]:
        """Returns doubts by falling weight. Pass `model_doubts`, by camera, to avoid a wait."""
        if model_doubts is None:
            model_doubts = [find_doubts(results, Progress()) for results in self.cameras]
        found = self.history.verified.found if self.history.verified else {}
        statuses = []
        for camera, results in enumerate(self.cameras):
            corrections = self.applied.for_camera(results)
            doubts = [*(model_doubts[camera] or []), *found.get(results.camera.name, [])]
            doubts += lost_cover_doubts(corrections, results.timeline.seconds)
            for doubt, closed in zip(doubts, are_closed(doubts, corrections), strict=True):
                statuses.append(DoubtStatus(camera, doubt, not closed))
        return sorted(statuses, key=lambda status: -status.doubt.weight)

    def doubt_summary(self) -> DoubtSummary:
        doubts = self.doubts()
        unresolved = [status for status in doubts if status.open]
        first = [
            DoubtEntry(camera=self.cameras[one.camera].camera.name, **one.doubt.model_dump())
            for one in unresolved[:_MAX_DOUBTS_LISTED]
        ]
        return DoubtSummary(open=len(unresolved), closed=len(doubts) - len(unresolved), first=first)

    @cached_property
    def _empty_zones(self) -> list[tuple[int, Correction]]:
        """Returns the zones that hold no frame, with their edits. A longer span may use them."""
        return [
            (edit, c)
            for plan in self.plans
            for edit, c in plan.corrections
            if isinstance(c, CoverZone | KeepZone) and not zone_has_frames(plan.results, c)
        ]

    @property
    def edits(self) -> list[edit_log.Edit]:
        """Returns the edits that change what is released."""
        applied = {edit for plan in self.plans for edit, _ in plan.corrections}
        return [edit for edit in self.corrections.active if edit.id in applied]

    @property
    def zones_checked(self) -> bool:
        by_camera = map(self.applied.for_camera, self.cameras)
        return all(any(isinstance(c, ZonesChecked) for c in group) for group in by_camera)

    @property
    def edit_counts(self) -> dict[str, int]:
        """Counts the edits by the kinds of correction in them."""
        pairs = (pair for plan in self.plans for pair in plan.corrections)
        kinds = {(edit, c.mark) for edit, c in pairs if (edit, c) not in self._empty_zones}
        return dict(sorted(Counter(kind for _, kind in kinds).items()))

    @property
    def notices(self) -> list[str]:
        notices = []
        if clear := self.edit_counts.get("clear"):
            notices.append(f"Spans in which a reviewer left someone clear on purpose: {clear}.")
        if any(isinstance(c, KeepZone) for plan in self.plans for _, c in plan.corrections):
            notices.append("In the zones of kind keep, only the heads that are sure are covered.")
        if sparse := [results.camera.name for results in self.cameras if _is_sparse(results)]:
            notices.append(
                f"The frames of {', '.join(sparse)} are over {BODIES.max_age:g} s apart, so "
                "tracking cannot recover anyone who is missed in one. Is that their true rate?"
            )
        if empty := self._empty_zones:
            notices.append(
                f"Zones that hold no frame, and so do nothing: {len(empty)}, the first in "
                f"{empty[0][1].camera}. Each lies before the start, after the end or between "
                "two frames. Are their times seconds or H:MM:SS?"
            )
        if unmatched := self.applied.unmatched:
            notices.append(
                f"Corrections that are for other or changed footage: {unmatched}. They are kept, "
                "and were not applied."
            )
        return notices

    def summary(self) -> ReviewSummary:
        doubts = self.doubt_summary()
        return ReviewSummary(doubts=doubts, edits=self.edit_counts, notices=self.notices)

    @cached_property
    def sample_basis(self) -> str:
        """Returns a hash of what voids the sample. Added covers do not: its bound stays true."""
        render, cuts = self.work.manifest.look, [plan.cuts.spans for plan in self.plans]
        settings = [render.region, render.style, cuts] + [render.margin] * (render.margin != 1)
        return self._key(CoverRemoval | ClearHead | KeepZone, *settings)

    @property
    def sample(self) -> RandomSample:
        checked = {
            (camera, c.frame): c.missed
            for camera, results in enumerate(self.cameras)
            for c in self.applied.for_camera(results)
            if isinstance(c, SampledFrame) and c.basis == self.sample_basis
        }
        frames = [results.timeline.frames for results in self.cameras]
        return RandomSample(frames, checked, self.corrections.seed, self.sample_basis)


def _is_sparse(results: CameraResults) -> bool:
    return results.timeline.seconds > BODIES.max_age * (results.timeline.frames - 1) + 0.01
