"""Why a sign-off lapses, and which edits void a random sample."""

from bisect import bisect_right
from collections.abc import Callable

from orveil.core.corrections import Hiding, PixelCorrection, SampledFrame
from orveil.release.history import ReleaseHistory, SignOffRecord
from orveil.store.edit_log import EditLog, active_edits

COVERS_CHANGED = "the covers changed"
CHECK_FAILED = "the files failed a check"
HEADS_FOUND = "`verify` found an uncovered head"
MORE_FOUND = "`verify` found something that should be hidden"
FILES_CHANGED = "the output folder no longer holds what was signed"
DOUBT_REOPENED = "a part of the review was taken back"
STUDY_SAMPLE = "the study's random sample no longer gives the bound that it stated"
SUPERSEDED = "it was replaced, or never finished"
_FACE_SEEN = "a reviewer saw a face"


def by_edits(record: SignOffRecord, log: EditLog) -> str | None:
    """Returns why the edits since a sign-off end it, if they do."""
    last = record.last_edit
    if last is None:  # version 1 kept only the time
        last = max((e.id for e in log.edits if e.by is None and e.at <= record.at), default=0)
    if log.last_id < last:  # an older file was put back
        return DOUBT_REOPENED
    count = bisect_right(log.edits, last, key=lambda edit: edit.id)
    later = log.edits[count:]
    if any(edit.reports_face for edit in later):
        return _FACE_SEEN
    if any(edit.has(PixelCorrection) for edit in later):
        return COVERS_CHANGED
    if not any(edit.revokes for edit in later):
        return None
    then = {edit.id for edit in active_edits(log.edits[:count])}
    now = {edit.id for edit in log.active}
    changed = [e for e in log.edits[:count] if e.marks and (e.id in then) != (e.id in now)]
    if any(edit.has(PixelCorrection) for edit in changed):
        return COVERS_CHANGED
    return DOUBT_REOPENED if any(edit.id in then for edit in changed) else None


def failed_check(history: ReleaseHistory) -> Callable[[SignOffRecord], str | None]:
    """Returns the rule for when the last render's files are found to have changed."""
    return lambda record: CHECK_FAILED if record == history.sign_off else None


def sample_voiders(log: EditLog) -> list[int]:
    """Returns the edits that took away a cover under which a sampled frame had been checked."""
    voiders, last_answer, hiding = [], 0, set[int]()
    revoked_by = {edit.id: edit.revokes for edit in log.edits if edit.revokes}
    if not revoked_by:
        return []
    for index, edit in enumerate(log.edits):
        if edit.has(SampledFrame):
            last_answer = index
        elif edit.has(Hiding):
            hiding.add(edit.id)
        if last_answer and hiding & _reach(edit.revokes, revoked_by):
            checked = {e.id for e in active_edits(log.edits[: last_answer + 1])} & hiding
            if checked - {e.id for e in active_edits(log.edits[: index + 1])}:
                voiders.append(edit.id)
                last_answer = 0
    return voiders


def _reach(ids: list[int], revokes: dict[int, list[int]]) -> set[int]:
    """Returns these edits, and all that they revoke directly or through others."""
    reached, pending = set[int](), list(ids)
    while pending:
        if (edit := pending.pop()) not in reached:
            reached.add(edit)
            pending += revokes.get(edit, [])
    return reached
