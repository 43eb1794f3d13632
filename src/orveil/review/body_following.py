"""Follows one person's body through all cameras, and covers it only where it was followed."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from orveil.core import boxes
from orveil.core.corrections import DrawnCover, simplify_path
from orveil.core.errors import InputError
from orveil.core.interpolation import equal_pairs
from orveil.core.tables import Origin, People, Tracks
from orveil.review.propagation import nearest_keyframe, smallest_box_at
from orveil.store.camera_results import CameraResults
from orveil.store.frame_lookup import chunks_in_span

_BODY_SCALE, _BODY_TOLERANCE = 1.35, 0.06
_HOLD_SECONDS = 0.5  # a cover stays this long beyond the last sighting
_MAX_STEP_SECONDS = 1.1  # between sightings; even a still picture has a keyframe each second
_MAX_GAP_SECONDS, _SAME_PLACE_IOU = 10.0, 0.6  # a longer gap is bridged for someone standing
_NEXT_TRACK_IOU = 0.4  # for another track to take over from one keyframe to the next
_MAX_SPEED, _MAX_JITTER = 2.0, 0.25  # body heights a second; body heights
_CROSSING_IOU = 0.5  # two bodies that overlap this much may swap tracks
_MAX_UNSEEN_SECONDS = 0.5  # a track that is interpolated for longer may have changed person
_AFTER = 1e-3  # seconds: a piece starts after the one before, or one frame would get both
_DOUBT_SPACING = 1.0  # seconds, which a doubt shows each way


@dataclass(frozen=True)
class BodyTrack:
    """A person's rows in one camera. `crossed`: where another body was in the same place."""

    rows: People
    crossed: np.ndarray


def _read_people(results: CameraResults, chunk: int) -> People:
    if "people" in results:
        people = results["people"].read(chunk, "people", People)
    else:
        rows = results["tracks"].read(chunk, "tracks", Tracks)
        people = People(**rows.columns(), person=np.zeros(len(rows)))
    return people[people.accepted]


def track_body(
    cameras: list[CameraResults],
    camera: int,
    point: np.ndarray,
    time: float,
    spans: list[tuple[float, float]],
) -> list[BodyTrack]:
    """Returns the person at `point` at the keyframes of every camera, within that camera's span."""
    number, time = nearest_keyframe(cameras[camera], time)
    people = _read_people(cameras[camera], int(cameras[camera].chunk_at(time))).of_frames([number])
    if (row := smallest_box_at(people.box, point)) is None:
        raise InputError("No body is known to be there. Draw a box or a zone over it.")
    person, track = int(people.person[row]), int(people.track[row])
    return [
        _find_person(results, span, person, track if index == camera else 0)
        for index, (results, span) in enumerate(zip(cameras, spans, strict=True))
    ]


def _find_person(
    results: CameraResults, span: tuple[float, float], person: int, clicked: int
) -> BodyTrack:
    """Picks one row a keyframe: the clicked track's, the person's, or that of their last track."""
    parts, crossed, last = [], [], 0
    for chunk in chunks_in_span(results, *span):
        people = _read_people(results, chunk)
        people, chosen = people[np.argsort(people.frame, kind="stable")], []
        for frame in np.unique(people.frame):
            rows = np.flatnonzero(people.frame == frame)
            track, is_person = people.track[rows], (people.person[rows] == person) & (person > 0)
            rank = 4 * ((track == clicked) & (track > 0)) + 2 * is_person
            rank += (track == last) & (track > 0)
            if rank.any():
                chosen.append(rows[rank.argmax()])
                last = int(track[rank.argmax()])
        own = people[np.array(chosen, int)]
        mine, others = equal_pairs(own.frame, people.frame)
        overlapping = boxes.paired_iou(own.box[mine], people.box[others]) >= _CROSSING_IOU
        parts.append(own)
        crossed.append(np.bincount(mine[overlapping], minlength=len(own)) > 1)
    return BodyTrack(People.join(parts), np.concatenate([np.empty(0, bool), *crossed]))


def body_covers(
    results: CameraResults, body: BodyTrack, start: float, end: float
) -> list[DrawnCover]:
    """Returns covers along a body's track, with a doubt wherever the person may have been lost."""
    covers, doubts = [], list[float]()
    for cover in _pieces(results, body, start, end):
        flags = []
        for lost, time in zip(cover.lost, (cover.start, cover.end), strict=True):
            flags.append(lost and all(abs(time - other) > _DOUBT_SPACING for other in doubts))
            doubts += [time] * flags[-1]
        covers.append(cover.model_copy(update={"lost": tuple(flags)}))
    return covers


def _pieces(
    results: CameraResults, body: BodyTrack, start: float, end: float
) -> Iterator[DrawnCover]:
    start, end = max(start, 0), min(end, results.timeline.seconds)
    for rows in np.split(np.arange(len(body.rows)), _breaks(body.rows)):
        run = body.rows[rows]
        if (
            not len(run)
            or run.time[0] - _HOLD_SECONDS > end
            or run.time[-1] + _HOLD_SECONDS < start
        ):
            continue
        since = max(float(run.time[0]) - _HOLD_SECONDS, start)
        until = min(float(run.time[-1]) + _HOLD_SECONDS, end)
        unsure = [
            time for time in _unsure_times(run, body.crossed[rows]) if since < time < until - _AFTER
        ]
        for first, last in pairwise([since, *unsure, until]):
            near = np.searchsorted(run.time, (first, last))
            part = run[max(near[0] - 1, 0) : near[1] + 1]
            steps = zip(part.time.tolist(), boxes.scale(part.box, _BODY_SCALE), strict=True)
            yield DrawnCover(
                camera=results.camera.name,
                start=first if first == since else first + _AFTER,
                end=last,
                path=simplify_path(steps, _BODY_TOLERANCE),
                what="other",  # the models' own boxes, from which they can learn nothing
                lost=(first == since and since > start, last < end),
            )


def _breaks(rows: People) -> np.ndarray:
    """Returns the rows that cannot be reached from the one before: a cover must not glide there."""
    gap, overlap = np.diff(rows.time), boxes.paired_iou(rows.box[:-1], rows.box[1:])
    distance = np.linalg.norm(np.diff(boxes.centres(rows.box), axis=0), axis=1)
    plausible = distance <= boxes.sizes(rows.box[1:]).max(axis=1) * (_MAX_JITTER + _MAX_SPEED * gap)
    same_track = (np.diff(rows.track) == 0) & (rows.track[1:] > 0)
    steps = (gap <= _MAX_STEP_SECONDS) & np.where(same_track, plausible, overlap >= _NEXT_TRACK_IOU)
    return np.flatnonzero(~(steps | (gap <= _MAX_GAP_SECONDS) & (overlap >= _SAME_PLACE_IOU))) + 1


def _unsure_times(run: People, crossed: np.ndarray) -> list[float]:
    """Returns the moments from which the run may be another person's."""
    seen = run[run.origin != Origin.FILLED]
    unseen = np.diff(seen.time) > _MAX_UNSEEN_SECONDS
    unseen &= np.diff(np.flatnonzero(run.origin != Origin.FILLED)) > 1
    unseen &= boxes.paired_iou(seen.box[:-1], seen.box[1:]) < _SAME_PLACE_IOU
    changed = (np.diff(run.track) != 0) | (np.diff(run.person) != 0)
    parted = crossed[:-1] & ~crossed[1:]
    return list(map(float, np.union1d(run.time[1:][changed | parted], seen.time[1:][unseen])))
