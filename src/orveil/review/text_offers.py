"""Offers the text that `verify` found, in cameras where text is not hidden, as zones."""

from orveil.core.corrections import Correction, DismissedDoubt
from orveil.core.errors import InputError
from orveil.core.records import Doubt, DoubtKind
from orveil.redaction.doubt_closing import are_closed
from orveil.release.doubt_queue import DoubtQueue
from orveil.release.review_status import ReviewStatus
from orveil.review import schemas
from orveil.review.content_edits import zone_around
from orveil.review.cover_edits import Draft, draft_edit
from orveil.review.recording import Recording

# Not the findings' own kind: a dismissed offer must not close what `verify` finds in that place
# once text is to be hidden.
_KIND = DoubtKind.FAINT_TEXT


def open_offers(status: ReviewStatus) -> dict[str, tuple[int, Doubt]]:
    """Returns, by id, each text with its camera, unless it was hidden or dismissed since.

    They outlast a new render, which changes nothing about the text that it does not cover.
    """
    found = status.history.verified.text if status.history.verified else {}
    if not found:
        return {}
    spans = [
        [one.model_copy(update={"kind": _KIND}) for one in found.get(results.camera.name, [])]
        if "text" not in results
        else []
        for results in status.cameras
    ]
    queue = DoubtQueue(spans, list(map(status.applied.for_camera, status.cameras)))
    return {group.id: group.parts[0] for group in queue.open_groups()}


def _find(recording: Recording, name: str) -> tuple[int, Doubt]:
    if not (offer := open_offers(recording.status).get(name)):
        raise InputError("That text is no longer on offer. Load the page again.")
    return offer


@draft_edit.register
def _cover_text(request: schemas.CoverText, recording: Recording) -> Draft:
    if request.offer is not None:
        offers = [_find(recording, request.offer)]
    elif not (offers := list(open_offers(recording.status).values())):
        raise InputError("No text is on offer. Verify the files first.")
    zones: list[Correction] = []
    for camera in sorted({camera for camera, _ in offers}):
        left = [offer for own, offer in offers if own == camera]
        while left:  # text that comes and goes at one place needs one zone
            first, *rest = left
            assert first.box
            zones.append(zone_around(recording.results(camera), first.box, "text"))
            closed = are_closed(rest, zones[-1:])
            left = [offer for offer, done in zip(rest, closed, strict=True) if not done]
    names = ", ".join(dict.fromkeys(zone.camera for zone in zones))
    count = "Zone" if len(zones) == 1 else f"{len(zones)} zones"
    return Draft(f"{count} over text in {names}", zones)


@draft_edit.register
def _dismiss_text(request: schemas.DismissText, recording: Recording) -> Draft:
    camera, offer = _find(recording, request.offer)
    name = recording.results(camera).camera.name
    dismissed = DismissedDoubt(camera=name, kind=_KIND, box=offer.box)
    return Draft(f"Left the text at one place in {name} uncovered", [dismissed])
