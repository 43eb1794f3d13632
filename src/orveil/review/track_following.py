"""Follows one of the models' tracks by keyframe, for as long as it surely holds the same thing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from orveil.core import boxes
from orveil.core.tables import HIGH_SCORE, Origin, Poses, Tracks
from orveil.redaction.cover_rules import Scene
from orveil.redaction.head_tracking import claims
from orveil.redaction.still_things import AWAY, SCORE_MARGIN, distances, keeps_place
from orveil.review.recording import Recording
from orveil.store.frame_lookup import chunks_in_span

_SAME_ROW_IOU = 0.7  # of one row in two chunks' scenes
_RESUME_IOU, RESUME_SECONDS = 0.5, 1.1  # for a new track to count as the one that broke off
_CONTACT_IOU = 0.1  # with another track, whose head this one may then hold
_SAME_PLACE_IOU = 0.4
_CONTACT_MEMORY = 1.1  # seconds for which a track that vanished may still be there
_MAX_SHIFT = 0.5  # in sizes: this near to where it should be, a track has not swapped
_STANDING_SECONDS, _COURSE_SECONDS = 2.0, 0.8  # before a contact: to tell that, or how, it moved
_MAX_SWAY, _MAX_PASS_SECONDS = 0.15, 3.0  # in sizes, for one who stands; for one who passes
_SEEN_SECONDS = 1.0  # each way: what a reviewer's frame, or a sign of a head, speaks for


@dataclass(frozen=True)
class Owner:
    """The track that a cover belongs to, by its id in one chunk's scene."""

    is_body: bool
    track: int

    def rows(self, scene: Scene) -> Tracks:
        return scene.poses[scene.poses.accepted] if self.is_body else scene.heads


@dataclass(frozen=True)
class Sighting:
    """A track at one keyframe. `body`: the id of the body that has this head, or 0."""

    chunk: int
    time: float
    track: int
    box: np.ndarray
    score: float
    alone: bool
    body: int


def sightings_of(
    recording: Recording, camera: int, owner: Owner, span: tuple[float, float], back: bool
) -> Iterator[Sighting]:
    """Yields a track at each keyframe, through changes of its id between chunks and at breaks."""
    results, direction = recording.results(camera), -1 if back else 1
    origin, track, last, known_body = span[back], owner.track, None, 0
    calm: list[Sighting] = []  # those that were alone
    for chunk in chunks_in_span(results, *span)[::direction]:
        scene = recording.scene(camera, chunk)
        rows = owner.rows(scene)
        if last:
            then = rows[rows.time == last.time]
            overlap = boxes.iou(then.box, last.box[None])[:, 0]
            if overlap.max(initial=0) < _SAME_ROW_IOU:
                return
            track = int(then.track[overlap.argmax()])
            yield replace(last, chunk=chunk, track=track)
        times = results.keyframes(chunk).time
        if not last:  # from the keyframe before the reviewer's frame, whose cover this may be
            times = np.union1d(times, rows.time[rows.track == track])
            times = times[direction * (results.chunk_at(times) - chunk) <= 0]
            passed = times[(direction * (times - origin) <= 0)]
            first = passed[::direction][-1] if len(passed) else origin
            times = times[direction * (times - first) >= 0]
        for time in times[::direction].tolist():
            here = rows[rows.time == time]
            if last and track not in here.track:
                new = here[~np.isin(here.track, rows.track[rows.time == last.time])]
                track = _track_at(new, last.box) or track
            # Where someone passes a thing that stands still, the two tracks may swap.
            if last and not last.alone and (home := _standing_place(calm, time)) is not None:
                track, known_body = _track_at(here, home) or track, 0
            if len(own := here[here.track == track]):
                poses = scene.poses[scene.poses.accepted & (scene.poses.time == time)]
                body = track if owner.is_body else _body_of(own, poses)
                left_body = (
                    body not in (0, known_body) and known_body in poses.track[poses.track > 0]
                )
                known_body = known_body if left_body else body or known_body
                alone = not left_body and _is_alone(own, rows)
                last = Sighting(chunk, time, track, own.box[0], own.score[0], alone, body)
                calm += [last] * alone
                yield last
            elif abs(time - (last.time if last else origin)) > RESUME_SECONDS:
                return
            if direction * (time - span[not back]) > 0:
                return


def _track_at(rows: Tracks, box: np.ndarray) -> int:
    """Returns the track that best has this box, or 0."""
    overlap = boxes.iou(rows.box, box[None])[:, 0] * (rows.track > 0)
    return int(rows.track[overlap.argmax()]) if (overlap >= _RESUME_IOU).any() else 0


def _latest(sightings: list[Sighting], seconds: float) -> list[Sighting]:
    """Returns the fewest last sightings that span `seconds`, or else all."""
    first = len(sightings) - 1
    while first and abs(sightings[-1].time - sightings[first].time) < seconds:
        first -= 1
    return sightings[first:]


def _standing_place(before: list[Sighting], time: float) -> np.ndarray | None:
    """Returns where a track stood still, if that was no longer ago than someone takes to pass."""
    if not before or abs(time - before[-1].time) > _MAX_PASS_SECONDS:
        return None
    before = _latest(before, _STANDING_SECONDS)
    if abs(before[-1].time - before[0].time) < _STANDING_SECONDS:
        return None
    box = np.array([sighting.box for sighting in before])
    place = np.median(box, axis=0)
    return place if np.percentile(distances(box, place), 90) <= _MAX_SWAY else None


def _is_alone(own: Tracks, rows: Tracks) -> bool:
    """Returns whether this row can be told from every other track.

    It cannot where one of two that touch is not detected, or where it is in another's place of a
    moment ago. A track that lies on this one all the time is the same thing, and does not count.
    """
    time, mine = own.time[0], rows[rows.track == own.track[0]]
    near = rows[(np.abs(rows.time - time) <= _CONTACT_MEMORY) & (rows.track != own.track[0])]
    near = near[near.origin != Origin.GUESSED]
    overlap, now = boxes.iou(near.box, own.box)[:, 0], near.time == time
    unseen = (near.origin == Origin.FILLED) | (own.origin[0] == Origin.FILLED)
    touching = (overlap >= _CONTACT_IOU) & (now & unseen | ~np.isin(near.track, near.track[now]))
    step = np.abs(mine.time[mine.time != time] - time).min(initial=_CONTACT_MEMORY)
    touching |= (overlap >= _SAME_PLACE_IOU) & (np.abs(near.time - time) <= 1.5 * step)
    for track in np.unique(near.track[touching]):
        other = rows[rows.track == track]
        if boxes.paired_iou(other.box, mine.interpolate(mine.box, other.time)).min() == 0:
            return False
    return True


def _body_of(own: Tracks, poses: Poses) -> int:
    bodies = poses.track[claims(own, poses)[1]]
    return int(bodies[0]) if len(bodies) == 1 else 0


def mark_real_heads(
    sightings: list[Sighting], scene: Scene, owner: Owner, time: float
) -> list[Sighting]:
    """Marks where the track of a thing with no body is not `alone`, since a head has taken it over.

    That needs no second track: a head that is first found in front of a chair gets the chair's.
    """
    seen = scene.heads[scene.heads.track == owner.track]
    seen = seen[np.abs(seen.time - time) <= _SEEN_SECONDS]
    if not sightings or not len(seen) or len(claims(seen, scene.poses[scene.poses.accepted])[0]):
        return sightings
    times, score, body = np.array([(s.time, s.score, s.body) for s in sightings]).T
    real = (body > 0) | (score > max(seen.score.max() + SCORE_MARGIN, HIGH_SCORE))
    if keeps_place(seen.box):
        real |= distances(np.array([s.box for s in sightings]), np.median(seen.box, axis=0)) > AWAY
    near = (np.abs(times[:, None] - times[real]) <= _SEEN_SECONDS).any(axis=1)
    return [replace(s, alone=s.alone and not n) for s, n in zip(sightings, near, strict=True)]


def until_swapped(sightings: list[Sighting]) -> Iterator[Sighting]:
    """Goes on after a contact only if the track is then where it should be, since two may swap."""
    before, pending = sightings[:1], list[Sighting]()
    yield from before
    for sighting in sightings[1:]:
        if not sighting.alone:
            pending.append(sighting)
            continue
        if pending and not _is_continued(before, sighting):
            return
        yield from (*pending, sighting)
        before.append(sighting)
        pending = []


def _is_continued(before: list[Sighting], after: Sighting) -> bool:
    """A still thing must have kept its place, and a moving one its course and its body."""
    first, last = _latest(before, _COURSE_SECONDS)[0], before[-1]
    if (home := _standing_place(before, after.time)) is not None:
        return bool(distances(after.box, home) <= _MAX_SHIFT)
    if last.body and after.body not in (0, last.body):
        return False
    if distances(first.box, last.box) <= _MAX_SHIFT:
        return bool(distances(after.box, last.box) <= _MAX_SHIFT)
    expected = last.box + (last.box - first.box) * (after.time - last.time) / (
        last.time - first.time
    )
    shifted = boxes.from_centres(boxes.centres(expected), boxes.sizes(last.box))
    return bool(last.body == after.body != 0 and distances(after.box, shifted) <= _MAX_SHIFT)
