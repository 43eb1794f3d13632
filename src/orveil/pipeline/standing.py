"""How a recording stands: its corrections, its doubts, and how far it is on the way to release."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import UnionType
from typing import Literal

from orveil.core.doubts import Doubt
from orveil.core.progress import Progress
from orveil.corrections import closing, sampling, store
from orveil.corrections.marks import (
    Clear,
    Keep,
    Mark,
    Painted,
    Removal,
    Sampled,
    Zone,
    ZonesChecked,
)
from orveil.pipeline import doubting
from orveil.pipeline.covering import Plan, holds_a_frame
from orveil.release import history
from orveil.release.report import Doubts, Moment, Review
from orveil.tracking.bytetrack import BODIES
from orveil.work.folder import WorkFolder, result_key
from orveil.work.results import Results

_LISTED = 10  # doubts, in the report


@dataclass(frozen=True)
class Raised:
    camera: int
    doubt: Doubt
    open: bool


class Standing:
    """A snapshot, which needs no lock. It reads chunks only for doubts that are not stored."""

    def __init__(self, work: WorkFolder, views: list[Results] | None = None) -> None:
        self.work, self.views = work, views or work.finished_cameras()
        self.corrections, self.history = store.read(work.path), history.read(work.path)
        self.applied = self.corrections.on(self.views)
        self.plans = Plan.each(self.views, work.manifest.look, self.applied)

    def _key(self, kinds: type | UnionType, *more: object) -> str:
        results = [(entry.camera.output, entry.results) for entry in self.work.manifest.cameras]
        marks = [
            [
                mark.model_dump_json(exclude_defaults=True)
                for _, mark in plan.marks
                if isinstance(mark, kinds)
            ]
            for plan in self.plans
        ]
        return result_key(results, marks, *more)

    @cached_property
    def plan_key(self) -> str:
        """Names all that decides the released pixels."""
        return self._key(Painted, self.work.manifest.look.model_dump(exclude_defaults=True))

    @property
    def render(self) -> Literal["none", "stale", "current"]:
        if not self.history.rendered:
            return "none"
        return "current" if self.history.rendered.plan == self.plan_key else "stale"

    @property
    def output(self) -> Path | None:
        rendered = self.history.rendered
        return rendered.output_from(self.work.path) if rendered else None

    def doubts(self, of_the_models: list[list[Doubt] | None] | None = None) -> list[Raised]:
        """The weightiest first. `of_the_models`: by camera, for who cannot wait for them all."""
        if of_the_models is None:
            of_the_models = [doubting.doubts_of(view, Progress()) for view in self.views]
        found = self.history.verified.found if self.history.verified else {}
        every = []
        for camera, view in enumerate(self.views):
            marks = self.applied.marks(view)
            own = [
                *(of_the_models[camera] or []),
                *found.get(view.camera.name, []),
                *closing.raised(marks, view.timeline.seconds),
            ]
            closed = closing.closed(own, marks)
            every += [Raised(camera, d, not done) for d, done in zip(own, closed, strict=True)]
        return sorted(every, key=lambda raised: -raised.doubt.weight)

    def tally(self) -> Doubts:
        every = self.doubts()
        still = [raised for raised in every if raised.open]
        first = [
            Moment(camera=self.views[one.camera].camera.name, **one.doubt.model_dump())
            for one in still[:_LISTED]
        ]
        return Doubts(open=len(still), closed=len(every) - len(still), first=first)

    @cached_property
    def _idle(self) -> list[tuple[int, Mark]]:
        """The zones that hold no frame, with their edits. They stay, for a longer span."""
        return [
            (edit, mark)
            for plan in self.plans
            for edit, mark in plan.marks
            if isinstance(mark, Zone | Keep) and not holds_a_frame(plan.view, mark)
        ]

    @property
    def edits(self) -> list[store.Edit]:
        """Those that change what is released."""
        applied = {edit for plan in self.plans for edit, _ in plan.marks}
        return [edit for edit in self.corrections.standing if edit.id in applied]

    @property
    def zones_checked(self) -> bool:
        every = map(self.applied.marks, self.views)
        return all(any(isinstance(mark, ZonesChecked) for mark in own) for own in every)

    @property
    def edit_counts(self) -> dict[str, int]:
        """By the kinds of marks in them."""
        every = (numbered for plan in self.plans for numbered in plan.marks)
        kinds = {(edit, mark.mark) for edit, mark in every if (edit, mark) not in self._idle}
        return dict(sorted(Counter(kind for _, kind in kinds).items()))

    @property
    def notices(self) -> list[str]:
        notices = []
        if clear := self.edit_counts.get("clear"):
            notices.append(f"Spans in which a reviewer left someone clear on purpose: {clear}.")
        if any(isinstance(mark, Keep) for plan in self.plans for _, mark in plan.marks):
            notices.append("In the zones of kind keep, only the heads that are sure are covered.")
        if sparse := [view.camera.name for view in self.views if _is_sparse(view)]:
            notices.append(
                f"The frames of {', '.join(sparse)} are over {BODIES.patience:g} s apart, so "
                "tracking cannot recover anyone who is missed in one. Is that their true rate?"
            )
        if self._idle:
            notices.append(
                f"Zones that hold no frame, and so do nothing: {len(self._idle)}, the first in "
                f"{self._idle[0][1].camera}. Each lies before the start, after the end or between "
                "two frames. Are their times seconds or H:MM:SS?"
            )
        if strays := self.applied.strays:
            notices.append(
                f"Corrections that are for other or changed footage: {strays}. They are kept, "
                "and were not applied."
            )
        return notices

    def review(self) -> Review:
        return Review(doubts=self.tally(), edits=self.edit_counts, notices=self.notices)

    @cached_property
    def sample_basis(self) -> str:
        """Covering more leaves a sample's bound true. Anything else calls for a new sample."""
        look = self.work.manifest.look
        cuts, scale = [plan.cuts.spans for plan in self.plans], [look.margin] * (look.margin != 1)
        return self._key(Removal | Clear | Keep, look.region, look.style, cuts, *scale)

    @property
    def sample(self) -> sampling.Sample:
        checked = {
            (camera, mark.frame): mark.missed
            for camera, view in enumerate(self.views)
            for mark in self.applied.marks(view)
            if isinstance(mark, Sampled) and mark.basis == self.sample_basis
        }
        frames = [view.timeline.frames for view in self.views]
        return sampling.Sample(frames, checked, self.corrections.seed, self.sample_basis)


def _is_sparse(view: Results) -> bool:
    return view.timeline.seconds > BODIES.patience * (view.timeline.frames - 1) + 0.01
