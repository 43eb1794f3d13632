"""Turns a reviewer's wish into an edit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import singledispatch
from typing import Any

import numpy as np

from orveil.core import boxes
from orveil.core.clock import clock
from orveil.core.doubts import WHY
from orveil.core.errors import InputError
from orveil.core.tables import Frames
from orveil.corrections import marks, store
from orveil.corrections.marks import Mark
from orveil.corrections.trails import Step, path_of
from orveil.pipeline.standing import Standing
from orveil.review import following, requests
from orveil.review.recording import Recording, frame_at, frame_numbered
from orveil.work.results import Results

_REACH = 10.0  # seconds each way, where no span is chosen
_LONGEST = 300.0  # seconds of a span through which something is followed
TRACKED_GROWTH = 1.15
_BODY_GROWTH, _BODY_TOLERANCE = 1.35, 0.06
_BODY_GAP, _BODY_LINGER = 10.0, 0.5  # seconds
_PAST_THE_SPAN = 1.1  # seconds, in which there is a keyframe


@dataclass(frozen=True)
class _Change:
    summary: str
    marks: list[Mark] = field(default_factory=list)
    caution: str = ""
    revokes: list[int] = field(default_factory=list)


def make(recording: Recording, wish: requests.Wish) -> tuple[store.Edit, bool]:
    """The edit, and whether it did less than was asked, as its summary then says."""
    change, views = _change(wish, recording), recording.standing.views
    summary = f"{change.summary}. {change.caution}" if change.caution else change.summary
    edit = store.add(recording.path, views, summary, change.marks, "page", change.revokes)
    return edit, bool(change.caution)


@singledispatch
def _change(wish: object, recording: Recording) -> _Change:
    raise TypeError(wish)


def _where(view: Results, start: float, end: float) -> str:
    during = f", {clock(start)} to {clock(end)}" * (view.camera.kind != "picture")
    return f"in {view.camera.name}{during}"


def _moment(wish: requests.AtTime, view: Results) -> tuple[float, float, float]:
    """The frame's exact time, and the span to follow through, which holds it."""
    time = float(frame_at(view, wish.time).time[0])
    start = max(time - _REACH if wish.start is None else wish.start, 0)
    end = min(time + _REACH if wish.end is None else wish.end, view.timeline.seconds)
    start = float(frame_at(view, start).time[0]) if wish.start is not None else start
    if not start - 1e-3 <= time <= end + 1e-3:
        raise InputError("This frame is outside the chosen span. Go into the span, or clear it.")
    if end - start > _LONGEST:
        raise InputError(f"That span is over {_LONGEST / 60:g} minutes. Take less, or add a zone.")
    return time, min(start, time), max(end + 1e-6, time)


def _trail(view: Results, steps: list[Step]) -> dict[str, Any]:
    span = {"start": steps[0][0], "end": steps[-1][0]}
    return {"camera": view.camera.name, **span, "path": path_of(steps)}


def _in_frame(box: tuple[float, ...], view: Results) -> np.ndarray:
    inside = boxes.clipped(np.array(box), view.camera.width, view.camera.height)
    if boxes.sizes(inside).min() < 1:
        raise InputError("That box lies outside the picture.")
    return inside


@_change.register
def _draw(wish: requests.Draw, recording: Recording) -> _Change:
    view = recording.view(wish.camera)
    box, (time, start, end) = _in_frame(wish.box, view), _moment(wish, view)
    steps = following.drawn_box(view, box, time, start, end)
    trail = _trail(view, [(at, boxes.grown(found, TRACKED_GROWTH)) for at, found in steps])
    if wish.start is None and wish.end is None:
        first, last = (_stops_in_the_open(recording, wish.camera, *steps[n]) for n in (0, -1))
        trail["lost"] = first, last
        caution = "Where it stops nothing takes over, so that is in the queue" * (first or last)
    else:
        since, until = (frame_at(view, limit).time[0] for limit in (start, end))
        lost = trail["start"] > since + 0.1 or trail["end"] < until - 0.1
        caution = "It was lost on the way, and stays where it was last seen" * bool(lost)
        trail |= {"start": start, "end": end}
    summary = f"Covered a box {_where(view, trail['start'], trail['end'])}"
    return _Change(summary, [marks.Drawn(**trail, what=marks.what_fits(boxes.sizes(box)))], caution)


def _stops_in_the_open(recording: Recording, camera: int, time: float, box: np.ndarray) -> bool:
    """In mid-recording and within the picture, with no other cover at its place."""
    view, middle = recording.view(camera), boxes.centres(box)
    covers = recording.covers(camera, int(view.chunk_at(time)))[1]
    return bool(
        0 < time < view.timeline.seconds
        and boxes.holds(np.array([0, 0, view.camera.width, view.camera.height]), middle)
        and not boxes.holds(covers.box[covers.time == time], middle).any()
    )


def _removal(recording: Recording, view: Results, steps: list[Step]) -> marks.Removal:
    return marks.Removal(**_trail(view, steps), margin=recording.standing.work.manifest.look.margin)


@_change.register
def _adjust(wish: requests.Adjust, recording: Recording) -> _Change:
    view, cover = recording.view(wish.camera), np.array(wish.cover)
    _in_frame(wish.box, view)
    steps = following.cover(recording, wish.camera, cover, *_moment(wish, view))
    shift = boxes.centres(np.array(wish.box)) - boxes.centres(cover)
    scale = boxes.sizes(np.array(wish.box)) / boxes.sizes(cover)
    moved = [(t, boxes.around(boxes.centres(b) + shift, boxes.sizes(b) * scale)) for t, b in steps]
    return _Change(
        f"Moved or resized a cover {_where(view, steps[0][0], steps[-1][0])}",
        [
            _removal(recording, view, steps),
            marks.Drawn(
                **_trail(view, moved), what=marks.what_fits(boxes.sizes(np.array(wish.box)))
            ),
        ],
    )


@_change.register
def _delete(wish: requests.Delete, recording: Recording) -> _Change:
    view = recording.view(wish.camera)
    steps = following.cover(recording, wish.camera, np.array(wish.cover), *_moment(wish, view))
    summary = f"Deleted a cover {_where(view, steps[0][0], steps[-1][0])}"
    return _Change(summary, [_removal(recording, view, steps)])


@_change.register
def _zone(wish: requests.AddZone, recording: Recording) -> _Change:
    view = recording.view(wish.camera)
    zone = marks.Zone(
        camera=view.camera.name,
        box=_in_frame(wish.box, view).tolist(),
        **wish.model_dump(include={"start", "end", "label"}),
    )
    label = f" over {wish.label.strip()}" * bool(wish.label.strip())
    return _Change(f"Zone{label} in {view.camera.name}", [zone])


@_change.register
def _leave_out(wish: requests.LeaveOut, recording: Recording) -> _Change:
    view, standing = recording.view(wish.camera), recording.standing
    span: dict[str, Any] = {"camera": view.camera.name, "start": wish.start, "end": wish.end}
    if view.camera.kind == "picture" and (wish.do == "cut" or wish.everywhere):
        raise InputError("Unrelated pictures share no time. Black out each by itself.")
    during = f"{clock(wish.start)} to {clock(wish.end)} of {view.camera.name}"
    if wish.do == "blackout":
        where = f"all cameras, {during}" if wish.everywhere else during
        return _Change(f"Blacked out {where}", [marks.Blackout(**span, everywhere=wish.everywhere)])
    _check_cut(standing, view, wish)
    return _Change(f"Cut all cameras, {during}", [marks.Cut(**span)])


def _same_span(view: Results, other: Results, start: float, end: float) -> tuple[float, float]:
    """In the other camera's own seconds."""
    own, theirs = store.clock_of(view), store.clock_of(other)
    return float(own.on(theirs, start)), float(own.on(theirs, end))


def _check_cut(standing: Standing, view: Results, wish: requests.LeaveOut) -> None:
    for plan in standing.plans:
        start, end = _same_span(view, plan.view, wish.start, wish.end)
        cut = marks.Cut(camera="", start=start, end=end)
        replace(plan, marks=[*plan.marks, (0, cut)]).check_something_is_left()


@_change.register
def _body(wish: requests.CoverBody, recording: Recording) -> _Change:
    view, views = recording.view(wish.camera), recording.standing.views
    if view.camera.kind == "picture":
        raise InputError("Unrelated pictures share no people. Draw a box over the body.")
    start, end = (-1e9 if wish.start is None else wish.start), wish.end
    spans = [_same_span(view, other, start, 1e9 if end is None else end) for other in views]
    found = following.body(views, wish.camera, np.array(wish.point), wish.time, spans)
    made = [
        list(_body_marks(other, steps, *span))
        for other, steps, span in zip(views, found, spans, strict=True)
    ]
    if not any(made):
        raise InputError("That person was not seen in the chosen span. Draw a box or a zone.")
    seen = [other.camera.name for other, own in zip(views, made, strict=True) if own]
    unseen = [other.camera.name for other in views if other.camera.name not in seen]
    caution = f"Not found in {', '.join(unseen)}: click the person there too" * bool(unseen)
    summary = f"Covered a whole body in {', '.join(seen)}"
    return _Change(summary, [mark for own in made for mark in own], caution)


def _body_marks(view: Results, steps: list[Step], start: float, end: float) -> Iterator[Mark]:
    """Short gaps are bridged. Where it ends before the span does, a doubt is raised."""
    start, end = max(start, 0), min(end, view.timeline.seconds)
    breaks = np.flatnonzero(np.diff([time for time, _ in steps]) > _BODY_GAP) + 1
    for first, last in zip([0, *breaks], [*breaks, len(steps)], strict=True):
        run = [(time, boxes.grown(box, _BODY_GROWTH)) for time, box in steps[first:last]]
        if run and run[0][0] - _BODY_LINGER <= end and run[-1][0] + _BODY_LINGER >= start:
            since, until = max(run[0][0] - _BODY_LINGER, start), min(run[-1][0] + _BODY_LINGER, end)
            yield marks.Drawn(
                camera=view.camera.name,
                start=since,
                end=until,
                path=path_of(run, _BODY_TOLERANCE),
                what="other",  # the models' own boxes, from which they can learn nothing
                lost=(since > start, until < end),
            )


@_change.register
def _clear(wish: requests.LeaveClear, recording: Recording) -> _Change:
    view = recording.view(wish.camera)
    time, start, end = _moment(wish, view)
    if not recording.served[view.camera.name].issuperset(range(math.ceil(start), int(end))):
        raise InputError("Watch the whole span in this camera first: identities can swap.")
    reach = start - _PAST_THE_SPAN, end + _PAST_THE_SPAN
    trail = _trail(view, following.head(recording, wish.camera, np.array(wish.point), time, *reach))
    caution = "The person was lost before the span's end" * bool(
        trail["start"] > start or trail["end"] < end - 1e-3
    )
    trail |= {"start": max(trail["start"], start), "end": min(trail["end"], end)}
    summary = f"Left someone clear {_where(view, trail['start'], trail['end'])}"
    return _Change(summary, [marks.Clear(**trail)], caution)


@_change.register
def _close(wish: requests.Close, recording: Recording) -> _Change:
    if not (raised := recording.doubts.get(wish.doubt)):
        raise InputError("That doubt is no longer in the queue. Load the page again.")
    view, doubt = recording.view(raised.camera), raised.doubt
    about = {"camera": view.camera.name, **doubt.model_dump(exclude={"time", "weight"})}
    why = f"\u201c{WHY[doubt.kind]}\u201d"
    if wish.do == "accept":
        summary = f"Accepted {why} {_where(view, doubt.start, doubt.end)}"
        return _Change(summary, [marks.Accepted(**about)])
    return _Change(
        f"Dismissed every {why} at one place in {view.camera.name}", [marks.Dismissed(**about)]
    )


@_change.register
def _zones_checked(_: requests.CheckZones, recording: Recording) -> _Change:
    checked: list[Mark] = [
        marks.ZonesChecked(camera=v.camera.name) for v in recording.standing.views
    ]
    return _Change("Checked for screens and burned-in text", checked)


@_change.register
def _revoke(wish: requests.Revoke, recording: Recording) -> _Change:
    for edit in recording.standing.corrections.standing:
        if edit.id == wish.edit:
            return _Change(f"Took back: {edit.summary}", revokes=[edit.id])
    raise InputError("That edit is gone already. Load the page again.")


@_change.register
def _answer(wish: requests.Answer, recording: Recording) -> _Change:
    view, (camera, row) = recording.view(wish.camera), next_sample(recording)
    if (wish.camera, wish.frame) != (camera, row.frame[0]):
        raise InputError("That is not the frame that was drawn. Load the page again.")
    basis = recording.standing.sample_basis
    mark = marks.Sampled(camera=view.camera.name, frame=wish.frame, missed=wish.missed, basis=basis)
    verdict = "a face shows" if wish.missed else "no face shows"
    return _Change(f"Sample: {verdict} in frame {wish.frame + 1} of {view.camera.name}", [mark])


def next_sample(recording: Recording) -> tuple[int, Frames]:
    """The camera, and the frame's row."""
    if not recording.standing.corrections.seed:
        store.begin(recording.path)
    standing = recording.standing
    for camera, number in standing.sample.to_check():
        row = frame_numbered(standing.views[camera], number)
        if not standing.plans[camera].cuts.holds(row.time[0]):
            return camera, row
    raise InputError("Every frame has been checked.")
