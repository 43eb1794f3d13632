"""A recording with its edits applied: its cover plans, and what can be said of the edits."""

from collections import Counter
from collections.abc import Collection
from functools import cached_property
from itertools import chain

from orveil.core.corrections import (
    AcceptedDoubt,
    Correction,
    CoverRemoval,
    CoverZone,
    Hiding,
    KeepZone,
    NotAHead,
    Silence,
    SpanCorrection,
    Uncovering,
    ZonesChecked,
)
from orveil.core.records import FOUND_KINDS, Role
from orveil.redaction.apply_edits import time_span
from orveil.redaction.cover_plan import CoverPlan, zone_has_frames
from orveil.store import edit_log
from orveil.store.camera_results import CameraResults
from orveil.store.work_folder import WorkFolder, result_key
from orveil.tracking.bytetrack import BODIES


class EditedRecording:
    def __init__(self, work: WorkFolder, cameras: list[CameraResults] | None = None) -> None:
        self.work, self.cameras = work, cameras or work.finished_cameras()
        self.corrections = edit_log.read(work.path)
        self.applied = self.corrections.resolve(self.cameras)
        self.plans = CoverPlan.per_camera(self.cameras, work.manifest.look, self.applied)

    def hash_with(
        self, chosen: list[list[Correction]], *more: object, without: Collection[str] = ()
    ) -> str:
        """Hashes the corrections with the roles and the stages' keys, `without` some stages."""
        results = [
            (
                entry.camera.output,
                {n: key for n, key in entry.results.items() if n not in without},
                *entry.role_key,
            )
            for entry in self.work.manifest.cameras
        ]
        dumps = [[c.model_dump_json(exclude_defaults=True) for c in group] for group in chosen]
        return result_key(results, dumps, *more)

    @cached_property
    def plan_key(self) -> str:
        """Returns a hash of everything that decides the released pixels and sound."""
        chosen = [[c for _, c in plan.corrections] for plan in self.plans]
        return self.hash_with(chosen, self.work.manifest.look.model_dump(exclude_defaults=True))

    @property
    def stills(self) -> bool:
        return self.cameras[0].camera.kind == "picture"

    @property
    def seeks_heads(self) -> bool:
        return any(results.camera.role is not Role.ENDOSCOPE for results in self.cameras)

    @cached_property
    def edits(self) -> list[edit_log.Edit]:
        """The edits that change what is released."""
        applied = {edit for plan in self.plans for edit, _ in plan.corrections}
        return [edit for edit in self.corrections.active if edit.id in applied]

    @cached_property
    def _empty_zones(self) -> list[tuple[int, Correction]]:
        """Returns the zones that hold no frame, with their edits. A longer span may use them."""
        return [
            (edit, c)
            for plan in self.plans
            for edit, c in plan.corrections
            if isinstance(c, CoverZone | KeepZone) and not zone_has_frames(plan.results, c)
        ]

    @cached_property
    def edit_counts(self) -> dict[str, int]:
        """Counts the edits by the kinds of correction in them."""
        pairs = (pair for plan in self.plans for pair in plan.corrections)
        kinds = {(edit, c.mark) for edit, c in pairs if (edit, c) not in self._empty_zones}
        return dict(sorted(Counter(kind for _, kind in kinds).items()))

    @cached_property
    def uncovered(self) -> list[tuple[int, Uncovering]]:
        """The corrections that take a cover away, with their edits."""
        pairs = (pair for plan in self.plans for pair in plan.corrections)
        return [(edit, c) for edit, c in pairs if isinstance(c, Uncovering) and uncovers(c)]

    @cached_property
    def zones_unchecked(self) -> list[int]:
        """The cameras in which nobody has looked for screens and text."""
        by_camera = enumerate(map(self.applied.for_camera, self.cameras))
        return [n for n, group in by_camera if not any(isinstance(c, ZonesChecked) for c in group)]

    @property
    def notices(self) -> list[str]:
        notices = []
        if clear := self.edit_counts.get("clear"):
            notices.append(f"Spans in which a reviewer left someone clear on purpose: {clear}.")
        if taken := {edit for edit, c in self.uncovered if isinstance(c, CoverRemoval | NotAHead)}:
            notices.append(f"Covers that a reviewer deleted, moved or made smaller: {len(taken)}.")
        zones = [zone for plan in self.plans for zone in plan.keep_zones]
        if not all(zone.objects_only for zone in zones):
            notices.append("In the zones of kind keep, only the heads that are sure are covered.")
        if in_view := sum(zone.objects_only for zone in zones):
            notices.append(f"Zones in which a reviewer left text and screens in view: {in_view}.")
        if inside := self.edit_counts.get("inside"):
            notices.append(f"Spans in which a reviewer lifted the endoscope's blackout: {inside}.")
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

    def revoked_since(self, camera: int, edit: int) -> list[Correction]:
        """Returns a camera's corrections that were active at this edit, and are no longer."""
        log = self.corrections
        if len(log.active) == len(log.edits):
            return []
        now = {one.id for one in log.active}
        gone = [one for one in log.active_before(edit) if one.id not in now]
        return edit_log.ActiveCorrections(gone, self.cameras).for_camera(self.cameras[camera])

    def closings(self, camera: int) -> list[Correction]:
        """Returns the corrections, less each acceptance of a finding whose cover went later."""
        return [
            c
            for edit, c in self.applied.by_camera[self.cameras[camera].camera.name]
            if not (
                isinstance(c, AcceptedDoubt)
                and c.kind in FOUND_KINDS
                and self._lost_cover(camera, edit, c)
            )
        ]

    def _lost_cover(self, camera: int, since: int, span: SpanCorrection) -> bool:
        later = (c for edit, c in self.plans[camera].corrections if edit > since)
        removed = (c for c in later if isinstance(c, CoverRemoval) and uncovers(c))
        revoked = (c for c in self.revoked_since(camera, since) if isinstance(c, Hiding | Silence))
        return any(time_span(c).overlaps(span.start, span.end) for c in chain(removed, revoked))


def uncovers(correction: Correction) -> bool:
    is_enlarged = isinstance(correction, CoverRemoval) and correction.enlarged
    return isinstance(correction, Uncovering) and not is_enlarged


def _is_sparse(results: CameraResults) -> bool:
    if results.camera.role is not Role.ROOM:
        return False
    return results.timeline.seconds > BODIES.max_age * (results.timeline.frames - 1) + 0.01
