"""A recording's review status. All that is said of a sign-off, anywhere, is derived here."""

import copy
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Literal

from orveil.core.corrections import (
    AcceptedDoubt,
    DismissedDoubt,
)
from orveil.core.files import REPORT_FILE, FileStamp, stamp
from orveil.core.progress import Progress
from orveil.core.records import FOUND_KINDS, Doubt, DoubtKind
from orveil.redaction import camera_doubts
from orveil.redaction.doubt_closing import lost_cover_doubts
from orveil.release import history, json_report, lapses
from orveil.release.doubt_queue import DoubtQueue
from orveil.release.edited_recording import EditedRecording
from orveil.release.history import ReleaseHistory, SignOffRecord
from orveil.release.json_report import DoubtEntry, DoubtSummary, ReviewClaims, ReviewSummary
from orveil.release.sample_answers import SampleAnswers
from orveil.store import edit_log
from orveil.store.camera_results import CameraResults
from orveil.store.work_folder import MANIFEST_FILE, WorkFolder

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


class ReviewStatus(EditedRecording):
    """A snapshot of a review. It needs no lock, and reads chunks only for uncached doubts."""

    def __init__(self, work: WorkFolder, cameras: list[CameraResults] | None = None) -> None:
        super().__init__(work, cameras)
        self.history, self.answers = history.read(work.path), SampleAnswers(self)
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
        if found := {group.lead.kind for group in self.doubts.blocking} & FOUND_KINDS:
            return lapses.HEADS_FOUND if DoubtKind.FOUND_IN_OUTPUT in found else lapses.MORE_FOUND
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
        corrections = list(map(self.closings, range(len(self.cameras))))
        spans = [
            [
                *(self.model_doubts[camera] or []),
                *(one for one in found.get(results.camera.name, []) if not one.covered),
                *lost_cover_doubts(corrections[camera], results.timeline.seconds),
                *(doubt for own, doubt, _ in self.answers.faces_seen if own == camera),
            ]
            for camera, results in enumerate(self.cameras)
        ]
        return DoubtQueue(spans, corrections, self.answers.unmended)

    @cached_property
    def text_warnings(self) -> list[list[Doubt]]:
        """By camera, the text that `verify` found in the last render, which does not hide it."""
        found = self.history.verdict.text if self.history.verdict else {}
        return [list(found.get(results.camera.name, [])) for results in self.cameras]

    def doubt_summary(self) -> DoubtSummary:
        doubts = self.doubts
        leads = (group.parts[0] for group in islice(doubts.open_groups(), _MAX_DOUBTS_LISTED))
        first = [DoubtEntry(camera=self.cameras[n].camera.name, **vars(one)) for n, one in leads]
        closed = len(doubts.groups) - doubts.open_count
        return DoubtSummary(open=doubts.open_count, closed=closed, first=first)

    def summary(self) -> ReviewSummary:
        doubts = self.doubt_summary()
        return ReviewSummary(doubts=doubts, edits=self.edit_counts, notices=self.notices)
