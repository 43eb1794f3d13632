"""Stores the review page's edits, and drafts those that close doubts or answer the sample."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from orveil.core import boxes, corrections
from orveil.core.corrections import AcceptedDoubt, Correction, DismissedDoubt
from orveil.core.errors import InputError, OrveilError
from orveil.core.records import DOUBT_REASONS, Box, Doubt, DoubtKind
from orveil.core.tables import Frames, Shape
from orveil.release.doubt_queue import DoubtGroup
from orveil.review import false_heads, pictures, schemas
from orveil.review.content_edits import TOPICS
from orveil.review.cover_edits import Draft, describe_span, draft_edit
from orveil.review.cover_following import SAME_BOX_PX
from orveil.review.open_study import DoubtKey
from orveil.review.recording import Recording
from orveil.store import edit_log
from orveil.store.frame_lookup import frame_at, frame_by_number

_MAX_CAMERAS_AT_ONCE = 9  # on the page's first screen
_OF_THINGS = {DoubtKind.FAINT_HEAD, DoubtKind.HEAD_ALONE, DoubtKind.BODY_ALONE}
_MIN_THING_SECONDS, _THING_IOU = 10.0, 0.5


@dataclass(frozen=True)
class Stored:
    """The edits of one action, by recording, and whether it fell short, as its summary explains."""

    edits: dict[int, edit_log.Edit]
    summary: str
    partly: bool = False


def apply_edit(
    recordings: Sequence[Recording], index: int, request: schemas.EditRequest, by: str
) -> Stored:
    if isinstance(request, schemas.NotAHead):
        return _not_a_head(recordings, index, request, by)
    draft = draft_edit(request, recordings[index])
    edit = _store(recordings[index], draft, by)
    return Stored({index: edit}, edit.summary, bool(draft.warning))


def _store(recording: Recording, draft: Draft, by: str) -> edit_log.Edit:
    summary = f"{draft.summary}. {draft.warning}" if draft.warning else draft.summary
    edit = edit_log.add(
        recording.path, recording.status.cameras, summary, draft.corrections, "page",
        draft.revokes, draft.amends, by,
    )  # fmt: skip
    recording.sync()
    return edit


def undo(recording: Recording, by: str, expected: int | None) -> edit_log.Edit:
    undone = edit_log.undo(recording.status.work.path, by, expected)
    recording.sync()
    return undone


def accept_many(recordings: Sequence[Recording], doubts: Sequence[DoubtKey], by: str) -> Stored:
    """Accepts those of a sheet's doubts or tracks that are still open, in one edit a recording."""
    groups = defaultdict[int, list[DoubtGroup]](list)
    for index, name in dict.fromkeys(doubts):
        with suppress(InputError):  # it went with its cause, or its recording is analysed again
            group, is_open = recordings[index].find(name)
            if is_open and group.lead.kind != DoubtKind.FACE_SEEN:
                groups[index].append(group)
    edits = {}
    for index, own in groups.items():
        marks = [mark for group in own for mark in _closings(recordings[index], group)]
        draft = Draft(f"Accepted {len(own)} on a contact sheet", marks)
        edits[index] = _store(recordings[index], draft, by)
    return Stored(edits, f"Accepted {sum(map(len, groups.values()))} on a contact sheet")


def _closings(recording: Recording, group: DoubtGroup) -> Iterator[Correction]:
    for camera, span in group.parts:
        yield AcceptedDoubt(camera=recording.results(camera).camera.name, **vars(span))


@draft_edit.register
def _close_doubt(request: schemas.CloseDoubt, recording: Recording) -> Draft:
    group, is_open = recording.find(request.doubt)
    (camera, lead), reason = group.parts[0], f"\u201c{DOUBT_REASONS[group.lead.kind]}\u201d"
    results = recording.results(camera)
    if (camera, lead) in recording.status.answers.unmended:
        raise InputError("A reviewer saw a face in this frame. Cover it first, then accept.")
    # Or a later face there would go unseen, or every faint voice unheard.
    is_one_of_a_kind = group.is_blocking or (lead.kind in TOPICS and not lead.box)
    if request.do == "dismiss" and not is_one_of_a_kind:
        summary = f"Dismissed every {reason} at one place in {results.camera.name}"
        dismissed = DismissedDoubt(camera=results.camera.name, **vars(lead))
        return Draft(summary, [dismissed, *list(_closings(recording, group))[1:]])
    summary = f"Accepted {reason} {describe_span(results, lead.start, lead.end)}"
    return Draft(
        summary + ", which was closed already" * (not is_open), [*_closings(recording, group)]
    )


def _not_a_head(
    recordings: Sequence[Recording], index: int, request: schemas.NotAHead, by: str
) -> Stored:
    recording, closings = recordings[index], list[Correction]()
    camera, time, box, lead = request.camera, request.time, request.box, None
    if request.doubt is not None:
        group = recording.find(request.doubt)[0]
        (camera, lead), closings = group.parts[0], list(_closings(recording, group))
        time, box = lead.time, lead.box
        if lead.kind in TOPICS:
            raise InputError("That doubt is not about a head. Accept it, or hide what it shows.")
    if camera is None or time is None or box is None:
        raise InputError("That has no place in the picture. Choose a cover, or a doubt with a box.")
    name, place = recording.results(camera).camera.name, np.array(box)
    if not lead and _is_block(recording, camera, time, place):  # or a head beside it would go
        raise InputError("That is not the cover of a head. Choose a head's own cover.")
    removals = false_heads.not_a_head(recording, camera, time, place)
    if not removals and not lead:
        raise InputError("The models cover nothing there. An added cover goes with Delete.")
    # Before the edit, which takes away the cover that they are compared with.
    others = _in_same_room(recordings, index, camera, time, place) if request.room else {}
    summary = f"Marked a thing in {name} as not a head, for the whole recording"
    if any(isinstance(c, corrections.NotAHead) and (c.start or c.end) for c in removals):
        summary += " except while someone is there"
    draft = Draft(summary, [*removals, *closings, *_closings_of_thing(recording, camera, box)])
    edits, signed = {index: _store(recording, draft, by)}, []
    for number, (there, marks) in others.items():
        other = recordings[number]
        if not marks and not any(_spans_of_thing(other, there, box)):
            continue
        if other.status.sign_off:
            signed.append(number)
            continue
        name = other.results(there).camera.name
        summary = f"Marked a thing in {name} as not a head, as in {recording.name}"
        draft = Draft(summary, [*marks, *_closings_of_thing(other, there, box)])
        edits[number] = _store(other, draft, by)
    summary = edits[index].summary
    summary += f". Other recordings of this view: {len(edits) - 1}" * request.room
    summary += f". Left alone, as they are signed off: {len(signed)}" * bool(signed)
    return Stored(edits, summary, bool(signed))


def _is_block(recording: Recording, camera: int, time: float, box: np.ndarray) -> bool:
    """Returns whether `box` is that of a zone, a blackout, or the cover of text or a screen."""
    covers = pictures.covers_of(recording, camera, frame_at(recording.results(camera), time))
    same = covers.shape[np.abs(covers.box - box).max(axis=1) <= SAME_BOX_PX]
    return bool(len(same) and (same == Shape.BLOCK).all())


def _spans_of_thing(recording: Recording, camera: int, box: Box) -> Iterator[Doubt]:
    """Yields the open spans that a still thing raises. A person who passes there raises others."""
    least = min(_MIN_THING_SECONDS, recording.results(camera).timeline.seconds / 2)
    for own, span in (part for g in recording.status.doubts.open_groups() for part in g.parts):
        lasts = own == camera and span.kind in _OF_THINGS and span.end - span.start >= least
        if lasts and span.box and boxes.iou(np.array([span.box]), np.array([box])) >= _THING_IOU:
            yield span


def _closings_of_thing(recording: Recording, camera: int, box: Box) -> Iterator[Correction]:
    name = recording.results(camera).camera.name
    yield DismissedDoubt(camera=name, kind=DoubtKind.COVER, box=box)
    for span in _spans_of_thing(recording, camera, box):
        yield AcceptedDoubt(camera=name, **vars(span))


def _in_same_room(
    recordings: Sequence[Recording], index: int, camera: int, time: float, box: np.ndarray
) -> dict[int, tuple[int, list[Correction]]]:
    found = {}
    for number, other in enumerate(recordings):
        with suppress(OrveilError, OSError):  # it failed, or its source is gone
            arguments = recordings[index], camera, time, box, other
            if number != index and (same := false_heads.in_other_recording(*arguments)):
                found[number] = same
    return found


@draft_edit.register
def _confirm_zones(request: schemas.CheckZones, recording: Recording) -> Draft:
    status, shown = recording.status, request.cameras
    if shown is None:
        one_at_a_time = status.stills or len(status.cameras) > _MAX_CAMERAS_AT_ONCE
        served = [bool(recording.served.get(results.camera.name)) for results in status.cameras]
        shown = [n for n, sent in enumerate(served) if sent or not one_at_a_time] or [0]
    names = [recording.results(camera).camera.name for camera in dict.fromkeys(shown)]
    checked: list[Correction] = [corrections.ZonesChecked(camera=name) for name in names]
    some = f" in {len(names)} of {len(status.cameras)}" * (len(names) < len(status.cameras))
    return Draft(f"Checked for screens and burned-in text{some}", checked)


@draft_edit.register
def _revoke_edit(request: schemas.RevokeEdit, recording: Recording) -> Draft:
    log = recording.status.corrections
    for edit in log.active:
        if edit.id == request.edit:
            edit_log.check_revocable(edit)
            return Draft(f"Took back: {edit.summary}", revokes=log.with_amendments(edit.id))
    raise InputError("That edit is gone already. Load the page again.")


@draft_edit.register
def _answer_sample(request: schemas.SampleAnswer, recording: Recording) -> Draft:
    results, drawn = recording.results(request.camera), next_sample(recording)
    status, pair = recording.status, (request.camera, request.frame)
    # A face counts even if another reviewer has meanwhile answered, or changed the draw.
    is_seen = request.missed and 0 <= request.frame < results.timeline.frames
    if not is_seen and pair != (drawn and (drawn[0], drawn[1].frame[0])):
        raise InputError("That is not the frame that was drawn. Load the page again.")
    answer = corrections.SampledFrame(
        camera=results.camera.name,
        frame=request.frame,
        missed=request.missed,
        basis=status.answers.basis,
        analysis=status.answers.analysis_key,
        time=frame_by_number(results, request.frame).time[0],
    )
    verdict = "a face shows" if request.missed else "no face shows"
    where = "" if status.stills else f"frame {request.frame + 1} of "
    return Draft(f"Sample: {verdict} in {where}{results.camera.name}", [answer])


def next_sample(recording: Recording) -> tuple[int, Frames] | None:
    """Returns the camera index and the row of the next sampled frame, unless all are checked."""
    if not recording.status.corrections.seed:
        edit_log.create(recording.path)
    status = recording.status
    for camera, number in status.answers.sample.to_check():
        return camera, frame_by_number(status.cameras[camera], number)
    return None
