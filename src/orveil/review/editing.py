"""Turns an edit request from the review page into stored corrections."""

from orveil.core import corrections
from orveil.core.corrections import Correction
from orveil.core.errors import InputError
from orveil.core.records import DOUBT_REASONS
from orveil.core.tables import Frames
from orveil.review import schemas
from orveil.review.cover_edits import Draft, describe_span, draft_edit
from orveil.review.recording import Recording
from orveil.store import edit_log
from orveil.store.frame_lookup import frame_by_number


def apply_edit(recording: Recording, request: schemas.EditRequest) -> tuple[edit_log.Edit, bool]:
    """Stores the edit. Returns it, and whether it fell short, which its summary then explains."""
    draft, cameras = draft_edit(request, recording), recording.status.cameras
    summary = f"{draft.summary}. {draft.warning}" if draft.warning else draft.summary
    edit = edit_log.add(recording.path, cameras, summary, draft.corrections, "page", draft.revokes)
    return edit, bool(draft.warning)


@draft_edit.register
def _close_doubt(request: schemas.CloseDoubt, recording: Recording) -> Draft:
    if not (queued := recording.doubts.get(request.doubt)):
        raise InputError("That doubt is no longer in the queue. Load the page again.")
    results, doubt = recording.results(queued.camera), queued.doubt
    fields = {"camera": results.camera.name, **doubt.model_dump(exclude={"time", "weight"})}
    reason = f"\u201c{DOUBT_REASONS[doubt.kind]}\u201d"
    if request.do == "accept":
        summary = f"Accepted {reason} {describe_span(results, doubt.start, doubt.end)}"
        return Draft(summary, [corrections.AcceptedDoubt(**fields)])
    summary = f"Dismissed every {reason} at one place in {results.camera.name}"
    return Draft(summary, [corrections.DismissedDoubt(**fields)])


@draft_edit.register
def _confirm_zones(_: schemas.CheckZones, recording: Recording) -> Draft:
    names = [results.camera.name for results in recording.status.cameras]
    checked: list[Correction] = [corrections.ZonesChecked(camera=name) for name in names]
    return Draft("Checked for screens and burned-in text", checked)


@draft_edit.register
def _revoke_edit(request: schemas.RevokeEdit, recording: Recording) -> Draft:
    for edit in recording.status.corrections.active:
        if edit.id == request.edit:
            return Draft(f"Took back: {edit.summary}", revokes=[edit.id])
    raise InputError("That edit is gone already. Load the page again.")


@draft_edit.register
def _answer_sample(request: schemas.SampleAnswer, recording: Recording) -> Draft:
    results, (camera, row) = recording.results(request.camera), next_sample(recording)
    if (request.camera, request.frame) != (camera, row.frame[0]):
        raise InputError("That is not the frame that was drawn. Load the page again.")
    name, frame, basis = results.camera.name, request.frame, recording.status.sample_basis
    answer = corrections.SampledFrame(camera=name, frame=frame, missed=request.missed, basis=basis)
    verdict = "a face shows" if request.missed else "no face shows"
    return Draft(f"Sample: {verdict} in frame {frame + 1} of {name}", [answer])


def next_sample(recording: Recording) -> tuple[int, Frames]:
    """Returns the camera index and the row of the next sampled frame to check."""
    if not recording.status.corrections.seed:
        edit_log.create(recording.path)
    status = recording.status
    for camera, number in status.sample.to_check():
        row = frame_by_number(status.cameras[camera], number)
        if not status.plans[camera].cuts.contains(row.time[0]):
            return camera, row
    raise InputError("Every frame has been checked.")
