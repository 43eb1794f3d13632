"""Follows one cover through time, in order to delete, move or resize it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from orveil.core import boxes
from orveil.core.corrections import DrawnCover, follow_by_iou
from orveil.core.errors import InputError
from orveil.core.settings import Region
from orveil.core.tables import HIGH_SCORE, Covers, Frames, Origin, Poses, Shape, Tracks
from orveil.redaction.cover_rules import LENGTH_IN_HEADS, Scene
from orveil.redaction.still_things import AWAY, SCORE_MARGIN, claims, distances, keeps_place
from orveil.review import propagation
from orveil.review.recording import Recording
from orveil.store.frame_lookup import chunks_in_span, frames_in_span

SAME_BOX_PX = 0.1  # the page gets boxes rounded to hundredths
_MIN_COVER_IOU = 0.5  # from frame to frame, for a cover that belongs to no track
_SAME_COVER_IOU = 0.9  # of a cover, with the one that its track would get if it were alone
_SAME_ROW_IOU = 0.7  # of one row in two chunks' scenes
_RESUME_IOU, _RESUME_SECONDS = 0.5, 1.1  # for a new track to count as the one that broke off
_CONTACT_IOU = 0.1  # with another track, whose head this one may then hold
_SAME_PLACE_IOU = 0.4
_CONTACT_MEMORY = 1.1  # seconds for which a track that vanished may still be there
_MAX_SHIFT = 0.5  # in sizes: this near to where it should be, a track has not swapped
_CALM_SIGHTINGS = 5  # before a contact, which tell whether a track stood or which way it went
_MAX_SWAY, _MAX_PASS_SECONDS = 0.15, 3.0  # in sizes, for one who stands; for one who passes
_SEEN_SECONDS = 1.0  # each way: what a reviewer's frame, or a sign of a head, speaks for


@dataclass(frozen=True)
class CoverPath:
    """A cover's `boxes` at consecutive `times`. Only where it is `alone` may it be taken away.

    `drawn`: the id of its edit, unless it is the models'. `met`: whether it was given
    up where it met another track.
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
            "That cover is not there any more. A zone or a blackout goes by removing its edit."
        )
    if edit := int(covers.edit[-1]):
        return _follow_drawn(recording, camera, edit, box, time, span)
    owner = _find_owner(recording, camera, chunk, frames[frames.time == time], box)
    steps, met = {time: (covers.box[-1], True)}, False
    for half, back in (((span[0], time), True), ((time, span[1]), False)):
        if owner:
            sightings = list(_sightings(recording, camera, owner, half, back))
            if uncovers and not owner.is_body:
                sightings = _mark_real_heads(sightings, recording.scene(camera, chunk), owner, time)
            sure = list(_until_swapped(sightings))
            met |= (cut := len(sure) < len(sightings))
            # A cover outlasts its track a little, which is followed only if it met nobody.
            reach = _limit(half, sure, 0 if cut else _RESUME_SECONDS, back)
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
        covers = covers[covers.edit == 0]
        return [(at, covers.box[covers.time == at]) for at in frames.time.tolist()]

    frames = propagation.iter_steps(recording.results(camera), read_chunk, span, back)
    return ((at, place, True) for at, place in follow_by_iou(frames, box, 1, _MIN_COVER_IOU))


@dataclass(frozen=True)
class _Owner:
    """The track that a cover belongs to, by its id in one chunk's scene."""

    is_body: bool
    track: int

    def rows(self, scene: Scene) -> Tracks:
        return scene.poses[scene.poses.accepted] if self.is_body else scene.heads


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
) -> _Owner | None:
    scene, found = recording.scene(camera, chunk), []
    for is_body, rows in ((False, scene.heads), (True, scene.poses[scene.poses.accepted])):
        near = np.abs(rows.time - frame.time[0]) <= _RESUME_SECONDS
        near &= (boxes.iou(rows.box, box[None])[:, 0] > 0) & (rows.track > 0)
        for track in np.unique(rows.track[near]).tolist():
            own = _own_covers(recording, camera, scene, is_body, track, frame)
            found.append((boxes.iou(own.box, box[None]).max(initial=0), _Owner(is_body, track)))
    overlap, owner = max(found, key=lambda pair: pair[0], default=(0, None))
    return owner if overlap >= _SAME_COVER_IOU else None


@dataclass(frozen=True)
class _Sighting:
    """A track at one keyframe. `body`: the id of the body that has this head, or 0."""

    chunk: int
    time: float
    track: int
    box: np.ndarray
    score: float
    alone: bool
    body: int


def _sightings(
    recording: Recording, camera: int, owner: _Owner, span: tuple[float, float], back: bool
) -> Iterator[_Sighting]:
    """Yields a track at each keyframe, through changes of its id between chunks and at breaks."""
    results, direction = recording.results(camera), -1 if back else 1
    origin, track, last, known_body = span[back], owner.track, None, 0
    calm: list[_Sighting] = []  # the last ones that were alone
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
                last = _Sighting(chunk, time, track, own.box[0], own.score[0], alone, body)
                calm = [*calm[-_CALM_SIGHTINGS + 1 :], last] if alone else calm
                yield last
            elif abs(time - (last.time if last else origin)) > _RESUME_SECONDS:
                return
            if direction * (time - span[not back]) > 0:
                return


def _track_at(rows: Tracks, box: np.ndarray) -> int:
    """Returns the track that best has this box, or 0."""
    overlap = boxes.iou(rows.box, box[None])[:, 0] * (rows.track > 0)
    return int(rows.track[overlap.argmax()]) if (overlap >= _RESUME_IOU).any() else 0


def _standing_place(before: list[_Sighting], time: float) -> np.ndarray | None:
    """Returns where a track stood still, if that was no longer ago than someone takes to pass."""
    if len(before) < _CALM_SIGHTINGS or abs(time - before[-1].time) > _MAX_PASS_SECONDS:
        return None
    box = np.array([sighting.box for sighting in before])
    place = np.median(box, axis=0)
    return place if np.percentile(distances(box, place), 75) <= _MAX_SWAY else None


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


def _mark_real_heads(
    sightings: list[_Sighting], scene: Scene, owner: _Owner, time: float
) -> list[_Sighting]:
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


def _until_swapped(sightings: list[_Sighting]) -> Iterator[_Sighting]:
    """Goes on after a contact only if the track is then where it should be, since two may swap."""
    before, pending = sightings[:1], list[_Sighting]()
    yield from before
    for sighting in sightings[1:]:
        if not sighting.alone:
            pending.append(sighting)
            continue
        if pending and not _is_continued(before[-_CALM_SIGHTINGS:], sighting):
            return
        yield from (*pending, sighting)
        before.append(sighting)
        pending = []


def _is_continued(before: list[_Sighting], after: _Sighting) -> bool:
    """A still thing must have kept its place, and a moving one its course and its body."""
    first, last = before[0], before[-1]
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


def _limit(
    span: tuple[float, float], sightings: list[_Sighting], beyond: float, back: bool
) -> tuple[float, float]:
    last = sightings[-1].time if sightings else span[back]
    return (
        (max(span[0], last - beyond), span[1]) if back else (span[0], min(span[1], last + beyond))
    )


def _track_covers(
    recording: Recording, camera: int, owner: _Owner, sightings: list[_Sighting], box: np.ndarray,
    span: tuple[float, float], back: bool,
) -> Iterator[_Step]:  # fmt: skip
    """Yields, frame by frame, the cover of the sighted track that goes on from `box`."""
    direction = -1 if back else 1
    times, alone = np.reshape([(s.time, s.alone) for s in sightings[::direction]], (-1, 2)).T
    for chunk, group in groupby(sightings, lambda sighting: sighting.chunk):
        frames, covers = recording.covers(camera, chunk)
        frames = frames[(frames.time >= span[0]) & (frames.time <= span[1])]
        scene, seen = recording.scene(camera, chunk), list(group)
        tracks, seen_at = [sighting.track for sighting in seen], np.array([s.time for s in seen])
        by_track = {
            n: _own_covers(recording, camera, scene, owner.is_body, n, frames) for n in set(tracks)
        }
        for time in frames.time[::direction].tolist():
            own = by_track[tracks[np.abs(seen_at - time).argmin()]]
            found = covers.box[(covers.time == time) & (covers.edit == 0)]
            found = found[(boxes.iou(found, own.box[own.time == time]) >= _SAME_COVER_IOU).any(1)]
            if len(found):
                box = found[boxes.iou(found, box[None]).argmax()]
                yield time, box, bool(np.interp(time, times, alone) == 1)
