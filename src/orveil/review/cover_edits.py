"""Turns the page's requests to add, change or remove covers into corrections."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import singledispatch
from typing import Any

import numpy as np

from orveil.core import boxes, corrections
from orveil.core.corrections import Correction, TimedBoxes, simplify_path
from orveil.core.errors import InputError
from orveil.core.timing import format_time
from orveil.release.review_status import ReviewStatus
from orveil.review import propagation, schemas
from orveil.review.recording import Recording
from orveil.review.schemas import BlackoutOrCut, FrameRequest
from orveil.store import edit_log
from orveil.store.camera_results import CameraResults
from orveil.store.frame_lookup import frame_at

TRACKED_BOX_SCALE = 1.15
_DEFAULT_SPAN_SECONDS = 10.0  # each way, where no span is chosen
_MAX_SPAN_SECONDS = 300.0  # through which something is tracked
_BODY_SCALE, _BODY_TOLERANCE = 1.35, 0.06
_MAX_BODY_GAP, _BODY_HOLD = 10.0, 0.5  # seconds
_SPAN_PAD_SECONDS = 1.1  # long enough to hold a keyframe


@dataclass(frozen=True)
class Draft:
    """An edit before it is stored. `amends`: earlier edits whose revocation takes this one too."""

    summary: str
    corrections: list[Correction] = field(default_factory=list)
    warning: str = ""
    revokes: list[int] = field(default_factory=list)
    amends: list[int] = field(default_factory=list)


@singledispatch
def draft_edit(request: object, recording: Recording) -> Draft:
    raise TypeError(request)


def describe_span(results: CameraResults, start: float, end: float) -> str:
    during = f", {format_time(start)} to {format_time(end)}" * (results.camera.kind != "picture")
    return f"in {results.camera.name}{during}"


def _resolve_span(request: FrameRequest, results: CameraResults) -> tuple[float, float, float]:
    """Returns the frame's exact time, and the start and end of the span to track through."""
    time = float(frame_at(results, request.time).time[0])
    start = max(time - _DEFAULT_SPAN_SECONDS if request.start is None else request.start, 0)
    end = time + _DEFAULT_SPAN_SECONDS if request.end is None else request.end
    end = min(end, results.timeline.seconds)
    start = float(frame_at(results, start).time[0]) if request.start is not None else start
    if not start - 1e-3 <= time <= end + 1e-3:
        raise InputError("This frame is outside the chosen span. Go into the span, or clear it.")
    if end - start > _MAX_SPAN_SECONDS:
        minutes = _MAX_SPAN_SECONDS / 60
        raise InputError(f"That span is over {minutes:g} minutes. Take less, or add a zone.")
    return time, min(start, time), max(end + 1e-6, time)


def _path_fields(results: CameraResults, steps: list[TimedBoxes]) -> dict[str, Any]:
    span = {"start": steps[0][0], "end": steps[-1][0]}
    return {"camera": results.camera.name, **span, "path": simplify_path(steps)}


def _clip_to_frame(box: tuple[float, ...], results: CameraResults) -> np.ndarray:
    inside = boxes.clip(np.array(box), results.camera.width, results.camera.height)
    if boxes.sizes(inside).min() < 1:
        raise InputError("That box lies outside the picture.")
    return inside


@draft_edit.register
def _draw_box(request: schemas.DrawBox, recording: Recording) -> Draft:
    results = recording.results(request.camera)
    box, (time, start, end) = _clip_to_frame(request.box, results), _resolve_span(request, results)
    steps = propagation.track_box(results, box, time, start, end)
    fields = _path_fields(results, [(t, boxes.scale(b, TRACKED_BOX_SCALE)) for t, b in steps])
    if request.start is None and request.end is None:
        first, last = (_ends_uncovered(recording, request.camera, *steps[n]) for n in (0, -1))
        fields["lost"] = first, last
        warning = "Where it stops nothing takes over, so that is in the queue" * (first or last)
    else:
        since, until = (frame_at(results, limit).time[0] for limit in (start, end))
        lost = fields["start"] > since + 0.1 or fields["end"] < until - 0.1
        warning = "It was lost on the way, and stays where it was last seen" * bool(lost)
        fields |= {"start": start, "end": end}
    summary = f"Covered a box {describe_span(results, fields['start'], fields['end'])}"
    what = corrections.classify_drawn_box(boxes.sizes(box))
    return Draft(summary, [corrections.DrawnCover(**fields, what=what)], warning)


def _ends_uncovered(recording: Recording, camera: int, time: float, box: np.ndarray) -> bool:
    """Returns whether a track stops mid-recording, inside the frame, where no other cover is."""
    results, centre = recording.results(camera), boxes.centres(box)
    covers = recording.covers(camera, int(results.chunk_at(time)))[1]
    return bool(
        0 < time < results.timeline.seconds
        and boxes.contains(np.array([0, 0, results.camera.width, results.camera.height]), centre)
        and not boxes.contains(covers.box[covers.time == time], centre).any()
    )


def _make_removal(
    recording: Recording, results: CameraResults, steps: list[TimedBoxes]
) -> corrections.CoverRemoval:
    margin = recording.status.work.manifest.look.margin
    return corrections.CoverRemoval(**_path_fields(results, steps), margin=margin)


@draft_edit.register
def _adjust_cover(request: schemas.AdjustCover, recording: Recording) -> Draft:
    results, cover = recording.results(request.camera), np.array(request.cover)
    _clip_to_frame(request.box, results)
    box, span = np.array(request.box), _resolve_span(request, results)
    steps = propagation.track_cover(recording, request.camera, cover, *span)
    shift, scale = boxes.centres(box) - boxes.centres(cover), boxes.sizes(box) / boxes.sizes(cover)
    moved = [
        (t, boxes.from_centres(boxes.centres(b) + shift, boxes.sizes(b) * scale)) for t, b in steps
    ]
    summary = f"Moved or resized a cover {describe_span(results, steps[0][0], steps[-1][0])}"
    removal = _make_removal(recording, results, steps)
    what = corrections.classify_drawn_box(boxes.sizes(box))
    drawn = corrections.DrawnCover(**_path_fields(results, moved), what=what)
    return Draft(summary, [removal, drawn])


@draft_edit.register
def _delete_cover(request: schemas.DeleteCover, recording: Recording) -> Draft:
    results = recording.results(request.camera)
    span = _resolve_span(request, results)
    steps = propagation.track_cover(recording, request.camera, np.array(request.cover), *span)
    summary = f"Deleted a cover {describe_span(results, steps[0][0], steps[-1][0])}"
    return Draft(summary, [_make_removal(recording, results, steps)])


@draft_edit.register
def _add_zone(request: schemas.AddZone, recording: Recording) -> Draft:
    results = recording.results(request.camera)
    box = _clip_to_frame(request.box, results).tolist()
    fields = request.model_dump(include={"start", "end", "label"})
    zone = corrections.CoverZone(camera=results.camera.name, box=box, **fields)
    label = f" over {request.label.strip()}" * bool(request.label.strip())
    return Draft(f"Zone{label} in {results.camera.name}", [zone])


@draft_edit.register
def _blackout_or_cut(request: BlackoutOrCut, recording: Recording) -> Draft:
    results, status = recording.results(request.camera), recording.status
    name, start, end = results.camera.name, request.start, request.end
    span: dict[str, Any] = {"camera": name, "start": start, "end": end}
    if results.camera.kind == "picture" and (request.do == "cut" or request.everywhere):
        raise InputError("Unrelated pictures share no time. Black out each by itself.")
    during = f"{format_time(start)} to {format_time(end)} of {name}"
    if request.do == "blackout":
        where = f"all cameras, {during}" if request.everywhere else during
        blackout = corrections.Blackout(**span, everywhere=request.everywhere)
        return Draft(f"Blacked out {where}", [blackout])
    _check_cut(status, results, request)
    return Draft(f"Cut all cameras, {during}", [corrections.Cut(**span)])


def _convert_span(
    results: CameraResults, other: CameraResults, start: float, end: float
) -> tuple[float, float]:
    """Converts a span to the `other` camera's clock."""
    source, target = edit_log.camera_clock(results), edit_log.camera_clock(other)
    return float(source.to_other(target, start)), float(source.to_other(target, end))


def _check_cut(status: ReviewStatus, results: CameraResults, request: BlackoutOrCut) -> None:
    for plan in status.plans:
        start, end = _convert_span(results, plan.results, request.start, request.end)
        cut = corrections.Cut(camera="", start=start, end=end)
        replace(plan, corrections=[*plan.corrections, (0, cut)]).check_not_all_cut()


@draft_edit.register
def _cover_body(request: schemas.CoverBody, recording: Recording) -> Draft:
    results, cameras = recording.results(request.camera), recording.status.cameras
    if results.camera.kind == "picture":
        raise InputError("Unrelated pictures share no people. Draw a box over the body.")
    start = -1e9 if request.start is None else request.start
    end = 1e9 if request.end is None else request.end
    spans = [_convert_span(results, other, start, end) for other in cameras]
    point = np.array(request.point)
    found = propagation.track_body(cameras, request.camera, point, request.time, spans)
    per_camera = [
        list(_body_corrections(other, steps, *span))
        for other, steps, span in zip(cameras, found, spans, strict=True)
    ]
    if not any(per_camera):
        raise InputError("That person was not seen in the chosen span. Draw a box or a zone.")
    covered = [c.camera.name for c, group in zip(cameras, per_camera, strict=True) if group]
    missing = [other.camera.name for other in cameras if other.camera.name not in covered]
    warning = f"Not found in {', '.join(missing)}: click the person there too" * bool(missing)
    summary = f"Covered a whole body in {', '.join(covered)}"
    return Draft(summary, [correction for group in per_camera for correction in group], warning)


def _body_corrections(
    results: CameraResults, steps: list[TimedBoxes], start: float, end: float
) -> Iterator[Correction]:
    """Yields covers along a body's track, bridging short gaps. An early end raises a doubt."""
    start, end = max(start, 0), min(end, results.timeline.seconds)
    breaks = np.flatnonzero(np.diff([time for time, _ in steps]) > _MAX_BODY_GAP) + 1
    for first, last in zip([0, *breaks], [*breaks, len(steps)], strict=True):
        run = [(time, boxes.scale(box, _BODY_SCALE)) for time, box in steps[first:last]]
        if run and run[0][0] - _BODY_HOLD <= end and run[-1][0] + _BODY_HOLD >= start:
            since, until = max(run[0][0] - _BODY_HOLD, start), min(run[-1][0] + _BODY_HOLD, end)
            yield corrections.DrawnCover(
                camera=results.camera.name,
                start=since,
                end=until,
                path=simplify_path(run, _BODY_TOLERANCE),
                what="other",  # the models' own boxes, from which they can learn nothing
                lost=(since > start, until < end),
            )


@draft_edit.register
def _leave_clear(request: schemas.LeaveClear, recording: Recording) -> Draft:
    results = recording.results(request.camera)
    time, start, end = _resolve_span(request, results)
    if not recording.served[results.camera.name].issuperset(range(math.ceil(start), int(end))):
        raise InputError("Watch the whole span in this camera first: identities can swap.")
    padded = start - _SPAN_PAD_SECONDS, end + _SPAN_PAD_SECONDS
    point = np.array(request.point)
    steps = propagation.track_head(recording, request.camera, point, time, *padded)
    fields = _path_fields(results, steps)
    lost = fields["start"] > start or fields["end"] < end - 1e-3
    warning = "The person was lost before the span's end" * bool(lost)
    fields |= {"start": max(fields["start"], start), "end": min(fields["end"], end)}
    summary = f"Left someone clear {describe_span(results, fields['start'], fields['end'])}"
    return Draft(summary, [corrections.ClearHead(**fields)], warning)
