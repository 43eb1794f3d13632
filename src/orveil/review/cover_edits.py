"""Turns the page's requests to add, change or remove covers into corrections."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial, singledispatch
from itertools import pairwise
from typing import Any

import numpy as np

from orveil.core import boxes, corrections
from orveil.core.corrections import Correction, DrawnCover, TimedBoxes, simplify_path
from orveil.core.errors import InputError
from orveil.core.records import Role
from orveil.core.tables import Category
from orveil.core.timing import format_time
from orveil.redaction.apply_edits import time_span
from orveil.review import body_following, cover_following, leaving_clear, propagation, schemas
from orveil.review.cover_following import SAME_BOX_PX, CoverPath
from orveil.review.recording import Recording
from orveil.review.schemas import BlackoutOrCut, FrameRequest
from orveil.review.span_snapping import convert_span, snap_span
from orveil.store.camera_results import CameraResults
from orveil.store.frame_lookup import frame_at, frames_in_span

TRACKED_BOX_SCALE = 1.15
_BOX_SECONDS, _COVER_SECONDS = 10.0, 60.0  # each way, where no span is chosen
_MAX_SPAN_SECONDS = 300.0  # through which something is tracked
_SPAN_PAD_SECONDS = 1.1  # long enough to hold a keyframe
_SAME_TIME = 1e-3  # seconds
_OUTWARD = np.array([-1, -1, 1, 1])  # for each side of a box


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


def _resolve_span(
    request: FrameRequest, results: CameraResults, reach: float = _BOX_SECONDS
) -> tuple[float, float, float]:
    """Returns the frame's exact time, and the start and end of the span to track through."""
    time = float(frame_at(results, request.time).time[0])
    start = max(time - reach if request.start is None else request.start, 0)
    end = time + reach if request.end is None else request.end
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
    results, camera = recording.results(request.camera), request.camera
    box, (time, start, end) = _clip_to_frame(request.box, results), _resolve_span(request, results)
    steps = propagation.track_box(recording, camera, box, time, start, end)
    steps = [(at, boxes.scale(found, TRACKED_BOX_SCALE)) for at, found in steps]
    cover = DrawnCover(
        **_path_fields(results, steps), what=corrections.classify_drawn_box(boxes.sizes(box))
    )
    since, until = frames_in_span(results, start, end).time[[0, -1]].tolist()
    short = cover.start > since, cover.end < until
    in_span, held = request.start is not None or request.end is not None, []
    if in_span:
        lost, held = short, list(_held_covers(results, cover, since, until))
    else:
        first, last = (
            _is_in_frame(results, steps[n][1])
            and (short[n] or _ends_bare(recording, camera, *steps[n]))
            for n in (0, -1)
        )
        lost = first, last
    warning = ""
    if any(lost):
        stays = ", and stays where it was last seen for the rest of the span" * in_span
        warning = f"It could not be followed further{stays}. That moment is in the queue"
    summary = f"Covered a box {describe_span(results, cover.start, cover.end)}"
    return Draft(summary, [cover.model_copy(update={"lost": lost}), *held], warning)


def _held_covers(
    results: CameraResults, cover: DrawnCover, since: float, until: float
) -> Iterator[DrawnCover]:
    """Yields boxes that stay put from where `cover` was lost to the ends of a span."""
    times = frames_in_span(results, since, until).time
    for rest, row in ((times[times < cover.start], 0), (times[times > cover.end], -1)):
        if len(rest):
            span: dict[str, Any] = {"start": float(rest[0]), "end": float(rest[-1])}
            yield DrawnCover(camera=cover.camera, **span, path=[cover.path[row]], what="other")


def _is_in_frame(results: CameraResults, box: np.ndarray) -> bool:
    frame = np.array([0, 0, results.camera.width, results.camera.height])
    return bool(boxes.contains(frame, boxes.centres(box)))


def _ends_bare(recording: Recording, camera: int, time: float, box: np.ndarray) -> bool:
    """Returns whether a track stops mid-recording, where no other cover takes over."""
    results = recording.results(camera)
    covers = recording.covers(camera, int(results.chunk_at(time)))[1]
    covers = covers[~np.isin(covers.category, (Category.TEXT, Category.SCREEN))]
    taken_over = boxes.contains(covers.box[covers.time == time], boxes.centres(box)).any()
    return bool(0 < time < results.timeline.seconds and not taken_over)


def _runs(results: CameraResults, times: np.ndarray, box: np.ndarray) -> Iterator[list[TimedBoxes]]:
    """Splits a path where it skips frames."""
    if len(times):
        frames = frames_in_span(results, times[0], times[-1]).time
        breaks = np.flatnonzero(np.diff(np.searchsorted(frames, times)) > 1) + 1
        for rows in np.split(np.arange(len(times)), breaks):
            yield list(zip(times[rows].tolist(), box[rows], strict=True))


def _removals(
    recording: Recording, results: CameraResults, path: CoverPath, enlarged: bool = False
) -> list[Correction]:
    margin, drawn = recording.status.work.manifest.look.margin, path.drawn is not None
    return [
        corrections.CoverRemoval(
            **_path_fields(results, run), margin=margin, enlarged=enlarged, drawn=drawn
        )
        for run in _runs(results, path.times[path.alone], path.boxes[path.alone])
    ]


def _follow_cover(
    request: schemas.AdjustCover | schemas.DeleteCover, recording: Recording, uncovers: bool = True
) -> tuple[CoverPath, str, str]:
    """Returns the cover's path, a description of its span, and a warning if it may go on."""
    results, cover = recording.results(request.camera), np.array(request.cover)
    time, start, end = _resolve_span(request, results, _COVER_SECONDS)
    path = cover_following.follow_cover(
        recording, request.camera, cover, time, (start, end), uncovers
    )
    first, last = frames_in_span(results, start, end).time[[0, -1]]
    cut_short = (request.start is None and start > 0 and path.times[0] == first) or (
        request.end is None and end < results.timeline.seconds and path.times[-1] == last
    )
    limit = f"It is followed for {_COVER_SECONDS:g} s each way. Select a span for more"
    met = "It stops where it may pass to another head"
    warning = met if path.met else limit if cut_short else ""
    return path, describe_span(results, path.times[0], path.times[-1]), warning


@draft_edit.register
def _adjust_cover(request: schemas.AdjustCover, recording: Recording) -> Draft:
    results, cover = recording.results(request.camera), np.array(request.cover)
    _clip_to_frame(request.box, results)
    box = np.array(request.box)
    enlarged = bool(((box - cover) * _OUTWARD >= -SAME_BOX_PX).all())
    path, where, warning = _follow_cover(request, recording, uncovers=not enlarged)
    growth = (box - cover) / np.tile(boxes.sizes(cover), 2)
    moved = path.boxes + growth * np.tile(boxes.sizes(path.boxes), 2)
    what = corrections.classify_drawn_box(boxes.sizes(box))
    changes = _removals(recording, results, path, enlarged)
    for run in _runs(results, path.times, moved):
        drawn = DrawnCover(**_path_fields(results, run), what=what)
        changes.append(_widen_to_hold(drawn, path) if enlarged else drawn)
    amends = [path.drawn] if path.drawn else []
    return Draft(f"Moved or resized a cover {where}", changes, warning, amends=amends)


def _widen_to_hold(drawn: DrawnCover, old: CoverPath) -> DrawnCover:
    """Widens a cover by what simplifying its path has cut off the old one."""
    rows = drawn.contains(old.times)
    missing = ((old.boxes[rows] - drawn.at(old.times[rows])) * _OUTWARD).max(axis=0).clip(0)
    growth = np.ceil(missing * 10) / 10 * _OUTWARD
    path = [(time, *np.add(box, growth).round(1).tolist()) for time, *box in drawn.path]
    return drawn.model_copy(update={"path": path})


@draft_edit.register
def _delete_cover(request: schemas.DeleteCover, recording: Recording) -> Draft:
    path, where, warning = _follow_cover(request, recording)
    removals = _removals(recording, recording.results(request.camera), path)
    kept = ", except while another head may be under it" * (not path.alone.all())
    amends = [path.drawn] if path.drawn else []
    return Draft(f"Deleted a cover {where}{kept}", removals, warning, amends=amends)


def refuse_repeat(recording: Recording, camera: int, new: Correction, name: str) -> None:
    """Refuses what an active edit does already, as after a double click."""

    def numbers(correction: Any) -> list[float]:
        span = time_span(correction)
        return [
            span.start,
            span.end,
            getattr(correction, "everywhere", 0),
            *getattr(correction, "box", ()),
        ]

    for _, old in recording.status.plans[camera].corrections:
        if type(old) is type(new) and np.allclose(numbers(old), numbers(new), 0, _SAME_TIME):
            raise InputError(f"That {name} is there already.")


@draft_edit.register
def _add_zone(request: schemas.AddZone, recording: Recording) -> Draft:
    results = recording.results(request.camera)
    box = _clip_to_frame(request.box, results).tolist()
    start, end = snap_span(results, [results], *_open_span(request))
    keeps = request.do == "keep"
    if keeps and "text" not in results and "screens" not in results:
        raise InputError(f"Neither text nor screens are hidden in {results.camera.name}.")
    kind = partial(corrections.KeepZone, objects_only=True) if keeps else corrections.CoverZone
    zone = kind(
        camera=results.camera.name,
        box=box,
        start=None if request.start is None else start,
        end=None if request.end is None else end,
        label=request.label,
    )
    refuse_repeat(recording, request.camera, zone, "zone")
    label = f" over {request.label.strip()}" * bool(request.label.strip())
    always = request.start is None and request.end is None
    where = f"in {results.camera.name}" if always else describe_span(results, start, end)
    return Draft(f"{'Keep zone' if keeps else 'Zone'}{label} {where}", [zone])


def _open_span(request: schemas.CameraRequest) -> tuple[float, float]:
    return (
        -1e9 if request.start is None else request.start,
        1e9 if request.end is None else request.end,
    )


@draft_edit.register
def _blackout_or_cut(request: BlackoutOrCut, recording: Recording) -> Draft:
    results, everywhere = (
        recording.results(request.camera),
        request.do == "cut" or request.everywhere,
    )
    if results.camera.kind == "picture" and everywhere:
        raise InputError("Unrelated pictures share no time. Black out each by itself.")
    cameras = recording.status.cameras if everywhere else [results]
    start, end = snap_span(results, cameras, request.start, request.end)
    span: dict[str, Any] = {"camera": results.camera.name, "start": start, "end": end}
    during = f"{format_time(start)} to {format_time(end)} of {results.camera.name}"
    if request.do == "blackout":
        blackout = corrections.Blackout(**span, everywhere=everywhere)
        refuse_repeat(recording, request.camera, blackout, "blackout")
        return Draft(f"Blacked out {'all cameras, ' * everywhere}{during}", [blackout])
    refuse_repeat(recording, request.camera, corrections.Cut(**span), "cut")
    for plan in recording.status.plans:
        since, until = convert_span(results, plan.results, start, end)
        cut = corrections.Cut(camera="", start=since, end=until)
        replace(plan, corrections=[*plan.corrections, (0, cut)]).check_not_all_cut()
    return Draft(f"Cut all cameras, {during}", [corrections.Cut(**span)])


@draft_edit.register
def _cover_body(request: schemas.CoverBody, recording: Recording) -> Draft:
    results, cameras = recording.results(request.camera), recording.status.cameras
    if results.camera.kind == "picture":
        raise InputError("Unrelated pictures share no people. Draw a box over the body.")
    start, end = _open_span(request)
    if request.start is not None:
        start = snap_span(results, cameras, start, end)[0]
    spans = [convert_span(results, other, start, end) for other in cameras]
    point = np.array(request.point)
    found = body_following.track_body(cameras, request.camera, point, request.time, spans)
    changes: list[Correction] = []
    covered, missing, doubts = [], [], 0
    for other, body, span in zip(cameras, found, spans, strict=True):
        if covers := body_following.body_covers(other, body, *span):
            changes += covers
            covered.append(_describe_pieces(other, covers))
            doubts += sum(sum(cover.lost) for cover in covers)
        elif other.camera.role is Role.ROOM:
            missing.append(other.camera.name)
    if not changes:
        raise InputError("That person was not seen in the chosen span. Draw a box or a zone.")
    warnings = [
        f"Where the person was lost or may have been swapped is in the queue ({doubts})"
        * bool(doubts),
        f"Not found in {', '.join(missing)}: click the person there too" * bool(missing),
    ]
    summary = f"Covered a whole body {'; '.join(covered)}"
    return Draft(summary, changes, ". ".join(filter(None, warnings)))


def _describe_pieces(results: CameraResults, covers: list[DrawnCover]) -> str:
    gaps = sum(later.start > earlier.end + 2 * _SAME_TIME for earlier, later in pairwise(covers))
    where = describe_span(results, covers[0].start, covers[-1].end)
    return where + f", with {gaps} gap{'s' * (gaps > 1)}" * bool(gaps)


@draft_edit.register
def _leave_clear(request: schemas.LeaveClear, recording: Recording) -> Draft:
    results, camera = recording.results(request.camera), request.camera
    time, start, end = _resolve_span(request, results)
    if not recording.was_served(camera, start, end):
        raise InputError("Watch the whole span in this camera first: identities can swap.")
    padded = start - _SPAN_PAD_SECONDS, end + _SPAN_PAD_SECONDS
    point = leaving_clear.unmoved_point(recording, camera, time, np.array(request.point))
    fields = _path_fields(results, propagation.track_head(recording, camera, point, time, *padded))
    lost = fields["start"] > start or fields["end"] < end - 1e-3
    fields |= {"start": max(fields["start"], start), "end": min(fields["end"], end)}
    person = corrections.ClearHead(**fields)
    changes: list[Correction] = [person]
    for edit, cover in leaving_clear.own_drawn_covers(recording, camera, person):
        span = person.start, person.end
        path = cover_following.drawn_cover_at(recording, camera, edit, cover, span)
        changes += _removals(recording, results, path)
    warnings = [
        "The person was lost before the span's end" * bool(lost),
        "Another cover still lies on them: delete it, or remove its edit"
        * leaving_clear.stays_hidden(recording, camera, person, changes),
    ]
    summary = f"Left someone clear {describe_span(results, person.start, person.end)}"
    return Draft(summary, changes, ". ".join(filter(None, warnings)))
