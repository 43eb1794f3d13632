"""Drafts silences, the lifting of an endoscope's blackout, and the answers to doubts of content."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from orveil.core import boxes
from orveil.core.corrections import (
    AcceptedDoubt,
    Blackout,
    Correction,
    CoverZone,
    InsideBody,
    Silence,
)
from orveil.core.errors import InputError
from orveil.core.records import SOUND_KINDS, Box, Doubt, DoubtKind
from orveil.core.timing import TIME_TOLERANCE, format_time
from orveil.redaction.cover_plan import CoverPlan
from orveil.review import schemas, sound
from orveil.review.cover_edits import Draft, describe_span, draft_edit, refuse_repeat
from orveil.review.recording import Recording
from orveil.review.span_snapping import convert_span, snap_span
from orveil.store.camera_results import CameraResults
from orveil.store.frame_lookup import frames_in_span

# What the doubts that are not about heads are about.
TOPICS = {
    DoubtKind.FAINT_TEXT: "text",
    DoubtKind.TEXT_IN_OUTPUT: "text",
    DoubtKind.FAINT_SCREEN: "screen",
    DoubtKind.SCREEN_IN_OUTPUT: "screen",
    DoubtKind.SCOPE_UNSURE: "scope",
    DoubtKind.OUTSIDE_IN_OUTPUT: "scope",
} | dict.fromkeys(SOUND_KINDS, "sound")
_VOICE_MARGIN = 0.35  # seconds; a word starts and ends more softly than the detector hears
_ZONE_MARGIN, _MIN_ZONE_MARGIN = 0.15, 2.0  # of a box's shorter side; pixels


@draft_edit.register
def _add_silence(request: schemas.AddSilence, recording: Recording) -> Draft:
    results = recording.results(request.camera)
    start, _ = snap_span(results, recording.status.cameras, request.start, request.end)
    last_frame = results.timeline.frame_seconds  # it counts whole
    return _silence(recording, request.camera, min(start, request.start), request.end + last_frame)


def _silence(recording: Recording, camera: int, start: float, end: float) -> Draft:
    """Silences every camera that has sound then, since a voice reaches all the microphones."""
    results, status, silences = recording.results(camera), recording.status, {}
    audible = [n for n in range(len(status.cameras)) if sound.is_audible(status, n)]
    if not audible:
        raise InputError(sound.NO_SOUND)
    for index in audible:
        other = status.cameras[index]
        since, until = convert_span(results, other, start, end)
        if index == camera or (until >= 0 and since <= other.timeline.seconds):
            silences[index] = Silence(camera=other.camera.name, start=since, end=until)
    if not silences:
        raise InputError("No camera has sound in that span.")
    refuse_repeat(recording, *next(iter(silences.items())), "silence")
    who = "all cameras" if len(silences) > 1 else next(iter(silences.values())).camera
    during = f"{format_time(start)} to {format_time(end)} of {results.camera.name}"
    return Draft(f"Silenced {who}, {during}", list(silences.values()))


@draft_edit.register
def _lift_blackout(request: schemas.LiftBlackout, recording: Recording) -> Draft:
    results = recording.results(request.camera)
    start, end = snap_span(results, [results], request.start, request.end)
    lifted = list(_lifted_pieces(recording.status.plans[request.camera], start, end))
    if not lifted:
        raise InputError(
            "The endoscope's model blacks out nothing there. An added blackout goes with Delete."
        )
    if not all(recording.was_every_frame_served(request.camera, c.start, c.end) for c in lifted):
        raise InputError("Watch the whole span first: one frame can show a face.")
    closings: list[Correction] = []
    if request.doubt is not None:
        camera, doubt = recording.find(request.doubt)[0].parts[0]
        within = start - TIME_TOLERANCE <= doubt.start and doubt.end <= end + TIME_TOLERANCE
        if (camera, doubt.kind) != (request.camera, DoubtKind.SCOPE_UNSURE) or not within:
            raise InputError("That doubt is not about this blackout. Load the page again.")
        closings.append(AcceptedDoubt(camera=results.camera.name, **vars(doubt)))
    where = describe_span(results, lifted[0].start, lifted[-1].end)
    return Draft(f"Lifted the endoscope's blackout {where}", [*lifted, *closings])


def _lifted_pieces(plan: CoverPlan, start: float, end: float) -> Iterator[InsideBody]:
    """Yields only what is blacked out, so that `verify` still tests the frames between."""
    for since, until in plan.outside_body.overlapping(start, end):
        times = frames_in_span(plan.results, since - TIME_TOLERANCE, until + TIME_TOLERANCE).time
        if len(times) and times[0] <= end and start <= times[-1]:
            # A margin that holds no frame goes too, or it would stay silent.
            yield InsideBody(
                camera=plan.results.camera.name,
                start=since if start <= times[0] else start,
                end=until if times[-1] <= end else end,
            )


@draft_edit.register
def _hide_doubt(request: schemas.HideDoubt, recording: Recording) -> Draft:
    """Hides what a doubt is about. That closes it, for as long as the edit stands."""
    camera, doubt = recording.find(request.doubt)[0].parts[0]
    results, topic = recording.results(camera), TOPICS.get(doubt.kind)
    if topic == "sound":
        return _silence(recording, camera, doubt.start - _VOICE_MARGIN, doubt.end + _VOICE_MARGIN)
    if topic == "scope":
        return _black_out(recording, camera, doubt)
    if not topic or not doubt.box:
        raise InputError("That doubt is about a person. Drag a box over the head.")
    zone, where = zone_around(results, doubt.box, topic), f"in {results.camera.name}"
    if request.start is not None and request.end is not None:
        start, end = snap_span(results, [results], request.start, request.end)
        zone = zone.model_copy(update={"start": start, "end": max(end, request.end)})
        where = describe_span(results, start, end)
    refuse_repeat(recording, camera, zone, "zone")
    draft = Draft(f"Zone over {'a screen' if topic == 'screen' else topic} {where}", [zone])
    if zone.start is None or zone.end is None:
        return draft
    if zone.start - TIME_TOLERANCE <= doubt.start and doubt.end <= zone.end + TIME_TOLERANCE:
        return draft
    return replace(draft, warning="The doubt lasts longer than that span, and stays open")


def _black_out(recording: Recording, camera: int, doubt: Doubt) -> Draft:
    results, verified = recording.results(camera), recording.status.history.verified
    # `verify` does not test the frames between its searches, and they may be outside too.
    reach = verified.search_gap if verified and doubt.kind == DoubtKind.OUTSIDE_IN_OUTPUT else 0
    start, end = max(doubt.start - reach, 0), min(doubt.end + reach, results.timeline.seconds)
    blackout = Blackout(camera=results.camera.name, start=start, end=end)
    refuse_repeat(recording, camera, blackout, "blackout")
    during = f"{format_time(start)} to {format_time(end)} of {results.camera.name}"
    return Draft(f"Blacked out {during}", [blackout])


def zone_around(results: CameraResults, box: Box, label: str) -> CoverZone:
    """Returns a zone for the whole recording. A detector's box is tight, so it has a margin."""
    margin = np.ceil(max(_ZONE_MARGIN * boxes.sizes(np.array(box)).min(), _MIN_ZONE_MARGIN))
    grown = np.add(box, margin * np.array([-1, -1, 1, 1])).round(1)
    return CoverZone(camera=results.camera.name, box=grown.tolist(), label=label)
