"""A recording's review status. All that is said of a sign-off, anywhere, is derived here."""

import copy
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Literal

from orveil.core.corrections import (
    AcceptedDoubt,
    Correction,
    CoverRemoval,
    CoverZone,
    DismissedDoubt,
    Hiding,
    KeepZone,
    NotAHead,
    SampledFrame,
    Uncovering,
    ZonesChecked,
)
from orveil.core.files import REPORT_FILE, FileStamp, stamp
from orveil.core.progress import Progress
from orveil.core.records import Doubt, DoubtKind
from orveil.redaction import camera_doubts
from orveil.redaction.apply_edits import time_span
from orveil.redaction.cover_plan import CoverPlan, zone_has_frames
from orveil.redaction.doubt_closing import lost_cover_doubts
from orveil.release import history, json_report, lapses
from orveil.release.doubt_queue import DoubtQueue
from orveil.release.history import ReleaseHistory, SignOffRecord
from orveil.release.json_report import DoubtEntry, DoubtSummary, ReviewClaims, ReviewSummary
from orveil.release.random_sample import RandomSample
from orveil.store import edit_log, frame_lookup
from orveil.store.camera_results import CameraResults
from orveil.store.work_folder import MANIFEST_FILE, WorkFolder, result_key
from orveil.tracking.bytetrack import BODIES

_MAX_DOUBTS_LISTED = 10  # in `report.json`
_OLDER_DOUBTS = 4  # the revision of the doubts that edits before version 3 were made on

RenderState = Literal["none", "stale", "missing", "current"]
VerifyState = Literal["none", "failed", "passed"]
ModelDoubts = list[list[Doubt] | None]  # by camera; None until they have been computed


def stamp_work(work: Path) -> list[FileStamp]:
    """Stamps the corrections, and the work folder's other files on which a status depends."""
    return [stamp(work / n) for n in (edit_log.EDITS_FILE, MANIFEST_FILE, history.HISTORY_FILE)]


def stamp_output(work: Path, place: history.OutputPlace | None) -> list[FileStamp]:
    folders = place.candidates(work) if place else []
    return [stamp(path) for folder in folders for path in (folder, folder / REPORT_FILE)]


class ReviewStatus:
    """A snapshot of a review. It needs no lock, and reads chunks only for uncached doubts."""

    def __init__(self, work: WorkFolder, cameras: list[CameraResults] | None = None) -> None:
        self.work, self.cameras = work, cameras or work.finished_cameras()
        self.corrections, self.history = edit_log.read(work.path), history.read(work.path)
        self.applied = self.corrections.resolve(self.cameras)
        self.plans = CoverPlan.per_camera(self.cameras, work.manifest.look, self.applied)
        self.stamps: list[FileStamp] = []

    @staticmethod
    def load(path: Path, before: "ReviewStatus | None" = None) -> "ReviewStatus":
        """Returns the status without waiting for doubts. What is unchanged `before` is reused."""
        stamps = stamp_work(path)
        if before and before.stamps[1:] == stamps[1:] + stamp_output(path, before.history.rendered):
            if before.stamps[0] == stamps[0]:
                return before
            if status := before._with_new_acceptances():
                status.stamps = [stamps[0], *before.stamps[1:]]
                return status
        if before and before.stamps[1] == stamps[1]:
            status = ReviewStatus(before.work, before.cameras)
            status.model_doubts = before.model_doubts
        else:
            work = WorkFolder(path)
            status = ReviewStatus(work, [] if work.manifest.cleared else work.cameras())
            status.model_doubts = list(map(status._stored_doubts, status.cameras))
            if status.is_pending:  # stored doubts prove that it finished, without listing chunks
                work.finished_cameras()
        status.stamps = stamps + stamp_output(path, status.history.rendered)
        return status

    def _with_new_acceptances(self) -> "ReviewStatus | None":
        """Returns the status after the new edits, if they only accept doubts, or else None."""
        log, count = edit_log.read(self.work.path), len(self.corrections.edits)
        new = log.edits[count:]
        is_appended = not count or (new and log.edits[count - 1] is self.corrections.edits[-1])
        only_accept = all(isinstance(c, AcceptedDoubt) for edit in new for c in edit.marks)
        if not (new and is_appended and only_accept and log.seed == self.corrections.seed):
            return None
        if any(edit.revokes for edit in new):
            return None
        applied, doubts = edit_log.ActiveCorrections(new, self.cameras), self.doubts
        status = copy.copy(self)
        status.corrections, status.applied = log, self.applied.extended(applied)
        status.doubts = doubts.with_accepted(list(map(applied.for_camera, self.cameras)))  # type: ignore[arg-type]
        return status

    def with_all_doubts(self) -> "ReviewStatus":
        """Returns the status with the doubts that were pending, which may take minutes."""
        if not self.is_pending:
            return self
        return self.with_doubts([camera_doubts.find_doubts(c, Progress()) for c in self.cameras])

    def with_doubts(self, model_doubts: ModelDoubts) -> "ReviewStatus":
        status = copy.copy(self)
        status.model_doubts = model_doubts
        vars(status).pop("doubts", None)
        return status

    def _key(self, chosen: list[list[Correction]], *more: object) -> str:
        results = [(entry.camera.output, entry.results) for entry in self.work.manifest.cameras]
        dumps = [[c.model_dump_json(exclude_defaults=True) for c in group] for group in chosen]
        return result_key(results, dumps, *more)

    @cached_property
    def plan_key(self) -> str:
        """Returns a hash of everything that decides the released pixels."""
        chosen = [[c for _, c in plan.corrections] for plan in self.plans]
        return self._key(chosen, self.work.manifest.look.model_dump(exclude_defaults=True))

    @property
    def output(self) -> Path | None:
        rendered = self.history.rendered
        return rendered.output_from(self.work.path) if rendered else None

    @cached_property
    def claims(self) -> ReviewClaims | None:
        """What the report in the output folder says."""
        return json_report.read_claims(self.output) if self.output else None

    @cached_property
    def render(self) -> RenderState:
        rendered, output = self.history.rendered, self.output
        if not rendered or not output:
            return "none"
        if rendered.plan != self.plan_key:
            return "stale"
        if not self.claims or self.claims.digest != rendered.report:
            return "missing"
        names = {name.partition("/")[0] for name in self.claims.files}
        return "current" if all((output / name).exists() for name in names) else "missing"

    @property
    def verify(self) -> VerifyState:
        if not (verdict := self.history.verdict) or self.render != "current":
            return "none"
        return "failed" if verdict.faults else "passed"

    @cached_property
    def checked_history(self) -> ReleaseHistory:
        """The history, in which every sign-off that is no longer true has lapsed."""
        return self.history.with_lapses(self._why_lapsed)

    @property
    def sign_off(self) -> SignOffRecord | None:
        return self.checked_history.sign_off

    def _why_lapsed(self, record: SignOffRecord) -> str | None:
        if reason := lapses.by_edits(record, self.corrections):
            return reason
        if any(group.lead.kind == DoubtKind.FOUND_IN_OUTPUT for group in self.doubts.blocking):
            return lapses.HEADS_FOUND
        if record != self.history.sign_off:
            is_here = record.output and record.output.output_from(self.work.path) == self.output
            return lapses.SUPERSEDED if is_here else None
        if self.render == "stale":
            return lapses.COVERS_CHANGED
        if (verdict := self.history.verdict) and verdict.faults:
            return lapses.CHECK_FAILED
        # An output that is gone whole was moved away, as a release is meant to be.
        if self.claims and (self.render == "missing" or not self.claims.repeats(record)):
            return lapses.FILES_CHANGED
        if record.last_edit is None and self._keeps_older_doubts:  # its undo left no trace
            unseen = (g for g in self.doubts.open_groups() if g.lead.kind != DoubtKind.FACE_SEEN)
            return lapses.DOUBT_REOPENED if any(unseen) else None
        return None

    @cached_property
    def _keeps_older_doubts(self) -> bool:
        """Whether the review began before version 3, on doubts that are still on disk."""
        older = (edit for edit in self.corrections.edits if edit.by is None)
        return any(edit.has(AcceptedDoubt | DismissedDoubt) for edit in older) and all(
            camera_doubts.read_cached(results, _OLDER_DOUBTS) is not None
            for results in self.cameras
        )

    def _stored_doubts(self, results: CameraResults) -> list[Doubt] | None:
        revision = _OLDER_DOUBTS if self._keeps_older_doubts else camera_doubts.REVISION
        return camera_doubts.read_cached(results, revision)

    @cached_property
    def model_doubts(self) -> ModelDoubts:
        stored = zip(self.cameras, map(self._stored_doubts, self.cameras), strict=True)
        return [
            camera_doubts.find_doubts(results, Progress()) if doubts is None else doubts
            for results, doubts in stored
        ]

    @property
    def is_pending(self) -> bool:
        return None in self.model_doubts

    @cached_property
    def doubts(self) -> DoubtQueue:
        found = self.history.verified.found if self.history.verified else {}
        corrections = list(map(self.applied.for_camera, self.cameras))
        spans = [
            [
                *(self.model_doubts[camera] or []),
                *found.get(results.camera.name, []),
                *lost_cover_doubts(corrections[camera], results.timeline.seconds),
                *(doubt for own, doubt, _ in self._faces_seen if own == camera),
            ]
            for camera, results in enumerate(self.cameras)
        ]
        return DoubtQueue(spans, corrections, self.unmended)

    @property
    def unmended(self) -> list[Doubt]:
        """The faces seen in the sample, on whose frames nothing more has been covered since."""
        return [doubt for _, doubt, mended in self._faces_seen if not mended]

    @cached_property
    def _faces_seen(self) -> list[tuple[int, Doubt, bool]]:
        """Each face's camera and doubt, and whether its frame may have been mended."""
        seen = []
        for camera, edit, answer in self._answers:
            if not answer.missed:
                continue
            results, time = self.cameras[camera], answer.time
            if time is None:
                time = float(frame_lookup.frame_by_number(results, answer.frame).time.sum())
            mended = self._is_mended(camera, edit, answer, time)
            if answer.time is not None or not mended:  # an older review had no doubt to accept
                doubt = Doubt(
                    kind=DoubtKind.FACE_SEEN, start=time, end=time, time=time, weight=1,
                    detail=f"Cover the face in frame {answer.frame + 1}, and then accept this.",
                )  # fmt: skip
                seen.append((camera, doubt, mended))
        return seen

    def _is_mended(self, camera: int, edit: int, answer: SampledFrame, time: float) -> bool:
        if answer.analysis != self.analysis_key if answer.analysis else self._is_void(answer):
            return True
        later = (c for own, c in self.plans[camera].corrections if own > edit)
        if any(isinstance(c, Hiding) and time_span(c).overlaps(time, time) for c in later):
            return True
        then = edit_log.active_edits([one for one in self.corrections.edits if one.id < edit])
        undone = {one.id for one in then} - {one.id for one in self.corrections.active}
        return any(one.id in undone and one.has(Uncovering) for one in then)

    def _is_void(self, answer: SampledFrame) -> bool:
        return answer.basis != self.sample_basis

    def doubt_summary(self) -> DoubtSummary:
        doubts = self.doubts
        leads = (group.parts[0] for group in islice(doubts.open_groups(), _MAX_DOUBTS_LISTED))
        first = [DoubtEntry(camera=self.cameras[n].camera.name, **vars(one)) for n, one in leads]
        closed = len(doubts.groups) - doubts.open_count
        return DoubtSummary(open=doubts.open_count, closed=closed, first=first)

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
    def edits(self) -> list[edit_log.Edit]:
        """The edits that change what is released."""
        applied = {edit for plan in self.plans for edit, _ in plan.corrections}
        return [edit for edit in self.corrections.active if edit.id in applied]

    @cached_property
    def zones_unchecked(self) -> list[int]:
        """The cameras in which nobody has looked for screens and text."""
        by_camera = enumerate(map(self.applied.for_camera, self.cameras))
        return [n for n, group in by_camera if not any(isinstance(c, ZonesChecked) for c in group)]

    @property
    def stills(self) -> bool:
        return self.cameras[0].camera.kind == "picture"

    @cached_property
    def uncovered(self) -> list[tuple[int, Uncovering]]:
        """The corrections that take a cover away, with their edits."""
        pairs = (pair for plan in self.plans for pair in plan.corrections)
        return [(edit, c) for edit, c in pairs if isinstance(c, Uncovering) and _uncovers(c)]

    @cached_property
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
        if taken := {edit for edit, c in self.uncovered if isinstance(c, CoverRemoval | NotAHead)}:
            notices.append(f"Covers that a reviewer deleted, moved or made smaller: {len(taken)}.")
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
    def analysis_key(self) -> str:
        """A hash of what decides the covers, apart from the edits."""
        look = self.work.manifest.look
        return self._key([], look.region, look.style, look.margin)

    @cached_property
    def sample_basis(self) -> str:
        """A hash of what voids the sample. Added covers do not: its bound stays true."""
        look, cuts = self.work.manifest.look, [plan.cuts.spans for plan in self.plans]
        settings = [look.region, look.style, cuts] + [look.margin] * (look.margin != 1)
        chosen = [[c for _, c in plan.corrections if _uncovers(c)] for plan in self.plans]
        return self._key(chosen, *settings, *lapses.sample_voiders(self.corrections))

    @cached_property
    def _answers(self) -> list[tuple[int, int, SampledFrame]]:
        """Every answer of any sample, with its camera and its edit."""
        return [
            (camera, edit, c)
            for camera, results in enumerate(self.cameras)
            for edit, c in self.applied.by_camera[results.camera.name]
            if isinstance(c, SampledFrame)
        ]

    @cached_property
    def sample(self) -> RandomSample:
        checked: dict[tuple[int, int], bool] = {}
        earlier_misses = 0
        for camera, _, answer in self._answers:
            if not self._is_void(answer):
                checked[camera, answer.frame] = checked.get((camera, answer.frame)) or answer.missed
            elif answer.analysis == self.analysis_key:
                earlier_misses += answer.missed
        return RandomSample(
            [results.timeline.frames for results in self.cameras], checked, self.corrections.seed,
            self.sample_basis, earlier_misses, list(self._cut_frames()), self.stills,
            self.work.path.resolve().name,
        )  # fmt: skip

    def _cut_frames(self) -> Iterator[tuple[int, range]]:
        for camera, plan in enumerate(self.plans):
            for span in plan.cuts.spans:
                yield camera, frame_lookup.numbers_in_span(plan.results, *span)


def _uncovers(correction: Correction) -> bool:
    is_enlarged = isinstance(correction, CoverRemoval) and correction.enlarged
    return isinstance(correction, Uncovering) and not is_enlarged


def _is_sparse(results: CameraResults) -> bool:
    return results.timeline.seconds > BODIES.max_age * (results.timeline.frames - 1) + 0.01
