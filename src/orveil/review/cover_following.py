"""Follows one cover through time, in order to delete, move or resize it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from orveil.core import boxes
from orveil.core.corrections import DrawnCover, follow_by_iou
from orveil.core.errors import InputError
from orveil.core.settings import Region
from orveil.core.tables import Covers, Frames, Shape
from orveil.redaction.cover_rules import LENGTH_IN_HEADS, Scene
from orveil.redaction.head_tracking import claims
from orveil.review import propagation
from orveil.review.recording import Recording
from orveil.review.track_following import (
    RESUME_SECONDS,
    Owner,
    Sighting,
    mark_real_heads,
    sightings_of,
    until_swapped,
)
from orveil.store.frame_lookup import chunks_in_span, frames_in_span

SAME_BOX_PX = 0.1  # the page gets boxes rounded to hundredths
_MIN_COVER_IOU = 0.5  # from frame to frame, for a cover that belongs to no track
_SAME_COVER_IOU = 0.9  # of a cover, with the one that its track would get if it were alone


@dataclass(frozen=True)
class CoverPath:
    """A cover's `boxes` at rising `times`. Only where it is `alone` may it be taken away.

    `drawn`: the id of its edit, unless it is the models'. `met`: whether it was given up where
    it may have passed to another head.
    """

    times: np.ndarray
    boxes: np.ndarray
    alone: np.ndarray
    drawn: int | None = None
    met: bool = False


_Step = tuple[float, np.ndarray, bool]  # a row of a `CoverPath`


def follow_cover(
    recording: Recording, camera: int, box: np.ndarray, time: float, span: tuple[float, float],
    uncovers: bool,
) -> CoverPath:  # fmt: skip
    """Follows the cover that has exactly `box` at `time`, both ways through `span`.

    If the edit `uncovers` something, the cover is also given up where it may have found a head.
    """
    chunk = int(recording.results(camera).chunk_at(time))
    frames, covers = recording.covers(camera, chunk)
    covers = covers[(covers.time == time) & (covers.shape != Shape.BLOCK)]
    if not len(covers := covers[_is_same_box(covers.box, box)]):
        raise InputError(
            "That cover is not there any more. A zone or a blackout goes by removing its edit, "
            "and the cover of text or a screen by a keep zone."
        )
    if edit := int(covers.edit[-1]):
        return _follow_drawn(recording, camera, edit, box, time, span)
    owner = _find_owner(recording, camera, chunk, frames[frames.time == time], box)
    steps, met = {time: (covers.box[-1], True)}, False
    for half, back in (((span[0], time), True), ((time, span[1]), False)):
        if owner:
            sightings = list(sightings_of(recording, camera, owner, half, back))
            if uncovers and not owner.is_body:
                sightings = mark_real_heads(sightings, recording.scene(camera, chunk), owner, time)
            sure = list(until_swapped(sightings))
            met |= (cut := len(sure) < len(sightings))
            # A cover outlasts its track a little, which is followed only if it met nobody.
            reach = _limit(half, sure, 0 if cut else RESUME_SECONDS, back)
            found = _track_covers(recording, camera, owner, sure, box, reach, back)
        else:
            found = _follow_untracked(recording, camera, box, half, back)
        steps = {at: (place, alone) for at, place, alone in found} | steps
    places, alone = zip(*(steps[at] for at in sorted(steps)), strict=True)
    return CoverPath(np.array(sorted(steps)), np.array(places), np.array(alone), met=met)


def _is_same_box(box: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.asarray(np.abs(box - other).max(axis=-1) <= SAME_BOX_PX)


def drawn_cover_at(
    recording: Recording, camera: int, edit: int, cover: DrawnCover, span: tuple[float, float]
) -> CoverPath:
    """Returns a drawn cover's frames within `span`. It is `alone` where no edit has removed it."""
    span = max(span[0], cover.start - 1e-3), min(span[1], cover.end + 1e-3)
    times, present = [np.empty(0)], [np.empty(0, bool)]
    for chunk in chunks_in_span(recording.results(camera), *span):
        frames, covers = recording.covers(camera, chunk)
        at = frames.time[cover.contains(frames.time) & (frames.time >= span[0])]
        covers = covers[covers.edit == edit]
        times.append(at := at[at <= span[1]])
        present.append(np.isin(at, covers.time[_is_same_box(covers.box, cover.at(covers.time))]))
    at = np.concatenate(times)
    return CoverPath(at, cover.at(at), np.concatenate(present), edit)


def _follow_drawn(
    recording: Recording, camera: int, edit: int, box: np.ndarray, time: float,
    span: tuple[float, float],
) -> CoverPath:  # fmt: skip
    """Follows a reviewer's cover, through all of its edit's pieces that join up."""
    corrections = recording.status.plans[camera].corrections
    pieces = [c for number, c in corrections if number == edit and isinstance(c, DrawnCover)]
    paths = [drawn_cover_at(recording, camera, edit, piece, span) for piece in pieces]
    clicked = next(p for p in paths if _is_same_box(p.boxes[p.times == time], box).any())
    candidates: dict[float, list[np.ndarray]] = {}
    for path in paths:
        for at, place in zip(path.times[path.alone].tolist(), path.boxes[path.alone], strict=True):
            candidates.setdefault(at, []).append(place)
    own = dict(zip(clicked.times[clicked.alone], clicked.boxes[clicked.alone], strict=True))
    frames = frames_in_span(recording.results(camera), *span).time
    steps = {}
    for times in (frames[frames <= time][::-1], frames[frames >= time]):
        last = box
        for at in times.tolist():
            found = np.reshape([own[at]] if at in own else candidates.get(at, []), (-1, 4))
            overlap = boxes.iou(found, last[None])[:, 0]
            if at not in own and overlap.max(initial=0) < _MIN_COVER_IOU:
                break
            steps[at] = last = found[overlap.argmax()]
    places = np.array([steps[at] for at in sorted(steps)])
    return CoverPath(np.array(sorted(steps)), places, np.ones(len(steps), bool), edit)


def _follow_untracked(
    recording: Recording, camera: int, box: np.ndarray, span: tuple[float, float], back: bool
) -> Iterator[_Step]:
    """Follows a cover that no one track explains, such as a bridge between two, by IoU."""

    def read_chunk(chunk: int) -> list[tuple[float, np.ndarray]]:
        frames, covers = recording.covers(camera, chunk)
        covers = covers[(covers.edit == 0) & (covers.shape != Shape.BLOCK)]
        return [(at, covers.box[covers.time == at]) for at in frames.time.tolist()]

    frames = propagation.iter_steps(recording.results(camera), read_chunk, span, back)
    return ((at, place, True) for at, place in follow_by_iou(frames, box, 1, _MIN_COVER_IOU))


def _own_covers(
    recording: Recording, camera: int, scene: Scene, is_body: bool, track: int,
    frames: Frames,
) -> Covers:  # fmt: skip
    """Returns the covers that a track would get with nobody else in the scene."""
    plan, heads, poses = recording.status.plans[camera], scene.heads, scene.poses
    if is_body:
        scene = replace(scene, heads=heads[:0], poses=poses[poses.track == track])
        return scene.covers(plan.region, frames, plan.margin)
    heads = heads[heads.track == track]
    scene = replace(scene, heads=heads, poses=poses[np.unique(claims(heads, poses)[1])])
    region = Region.HEAD if plan.region in LENGTH_IN_HEADS else plan.region
    return scene.covers(region, frames, plan.margin)


def _find_owner(
    recording: Recording, camera: int, chunk: int, frame: Frames, box: np.ndarray
) -> Owner | None:
    scene, found = recording.scene(camera, chunk), []
    for is_body, rows in ((False, scene.heads), (True, scene.poses[scene.poses.accepted])):
        near = np.abs(rows.time - frame.time[0]) <= RESUME_SECONDS
        near &= (boxes.iou(rows.box, box[None])[:, 0] > 0) & (rows.track > 0)
        for track in np.unique(rows.track[near]).tolist():
            own = _own_covers(recording, camera, scene, is_body, track, frame)
            found.append((boxes.iou(own.box, box[None]).max(initial=0), Owner(is_body, track)))
    overlap, owner = max(found, key=lambda pair: pair[0], default=(0, None))
    return owner if overlap >= _SAME_COVER_IOU else None


def _limit(
    span: tuple[float, float], sightings: list[Sighting], beyond: float, back: bool
) -> tuple[float, float]:
    last = sightings[-1].time if sightings else span[back]
    return (
        (max(span[0], last - beyond), span[1]) if back else (span[0], min(span[1], last + beyond))
    )


def _track_covers(
    recording: Recording, camera: int, owner: Owner, sightings: list[Sighting], box: np.ndarray,
    span: tuple[float, float], back: bool,
) -> Iterator[_Step]:  # fmt: skip
    """Yields, frame by frame, the cover of the sighted track that goes on from `box`."""
    direction = -1 if back else 1
    times, alone = np.reshape([(s.time, s.alone) for s in sightings[::direction]], (-1, 2)).T
    for chunk, group in groupby(sightings, lambda sighting: sighting.chunk):
        frames, covers = recording.covers(camera, chunk)
        frames = frames[(frames.time >= span[0]) & (frames.time <= span[1])]
        covers = covers[(covers.edit == 0) & (covers.shape != Shape.BLOCK)]
        scene, seen = recording.scene(camera, chunk), list(group)
        tracks, seen_at = [sighting.track for sighting in seen], np.array([s.time for s in seen])
        by_track = {
            n: _own_covers(recording, camera, scene, owner.is_body, n, frames) for n in set(tracks)
        }
        for time in frames.time[::direction].tolist():
            own = by_track[tracks[np.abs(seen_at - time).argmin()]]
            found = covers.box[covers.time == time]
            found = found[(boxes.iou(found, own.box[own.time == time]) >= _SAME_COVER_IOU).any(1)]
            if len(found):
                box = found[boxes.iou(found, box[None]).argmax()]
                yield time, box, bool(np.interp(time, times, alone) == 1)
