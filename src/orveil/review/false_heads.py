"""Turns "Not a head" into corrections, for one recording and for others of the same room."""

from collections.abc import Iterator

import numpy as np

from orveil.core import boxes
from orveil.core.corrections import Correction, NotAHead
from orveil.core.errors import InputError
from orveil.core.tables import COVER_SCORE, HIGH_SCORE, Tracks
from orveil.io.media.footage import FrameSeeker
from orveil.redaction import cover_tracks, regions, still_things, visits
from orveil.redaction.cover_rules import LENGTH_IN_HEADS, Scene
from orveil.redaction.head_tracking import claims
from orveil.redaction.still_things import covered_heads, is_at, keeps_place
from orveil.redaction.visits import Visit
from orveil.review import same_view
from orveil.review.recording import Recording
from orveil.store.camera_results import CameraResults
from orveil.store.frame_lookup import frame_at

_MOVES = "That moves, so it may be a head. If it is none, click its cover and use Delete."
_MIN_FIT = 0.2  # IoU of the given box with a head, or with one of the shapes that cover it
_COVER_SCALE = 1.5  # of a cover, roughly, against its head
_LINGER_SECONDS = 0.25  # a cover shows this long before and after its keyframes
_PART_IOA, _INSIDE_IOA = 0.5, 0.7  # of another track on the same thing: a weak one, a confident one
_DISTINCT_BODY_IOU = 0.7
_MIN_SHARE_AT_PLACE = 0.5  # of a track's rows: a passer-by may carry a lamp's track off
_FRAMES_COMPARED = 3  # of each other camera, since someone may stand in the way


def not_a_head(recording: Recording, camera: int, time: float, box: np.ndarray) -> list[Correction]:
    """Returns the corrections that clear the still thing at `box`, or [] if nothing covers it.

    `box` is a cover's, a track's or a doubt's. Raises `InputError` if the thing moves.
    """
    results = recording.results(camera)
    time = float(frame_at(results, time).time[0])
    scene = recording.scene(camera, int(results.chunk_at(time)))
    if (track := _find_track(recording, camera, scene, time, np.asarray(box, float))) is None:
        return []
    place = np.median(track.box, axis=0)
    if is_at(track.box, place).mean() < _MIN_SHARE_AT_PLACE:
        raise InputError(_MOVES)
    heads = visits.tracks_near(cover_tracks.read_heads(results), place)
    found = _other_visits(heads, place, time, results.timeline.seconds)
    thing = _describe(results, scene, track, found)
    corrections: list[Correction] = [*_between_visits(thing, found, results)]
    for part in _other_parts(scene, thing, results):
        own = visits.find_visits(heads, np.array(part.box), results.timeline.seconds)
        corrections += _between_visits(part, sorted(found + own, key=lambda v: v.start), results)
    return corrections


def _find_track(
    recording: Recording, camera: int, scene: Scene, time: float, box: np.ndarray
) -> Tracks | None:
    """Returns the track of heads whose cover best fits `box`, or a headless body's guesses."""
    heads, poses, keys = covered_heads(scene), scene.poses, scene.keyframes.time
    shapes = [heads.box, boxes.scale(heads.box, _COVER_SCALE)]
    body_shapes = [np.reshape(list(map(regions.upright_head, poses.box)), (-1, 4))]
    if length := LENGTH_IN_HEADS.get(recording.status.plans[camera].region):
        shapes.append(regions.body_below_head(heads.box, length))
        body_shapes.append(regions.body_cover(poses.box))
    elif not recording.results(camera).is_legacy:
        poses, body_shapes = poses[:0], [poses.box[:0]]
    first = min(keys[keys <= time].max(initial=keys[0]), time - _LINGER_SECONDS)
    last = max(keys[keys >= time].min(initial=keys[-1]), time + _LINGER_SECONDS)

    def fit(rows: Tracks, outlines: list[np.ndarray]) -> np.ndarray:
        overlap = np.max([boxes.iou(outline, box[None])[:, 0] for outline in outlines], axis=0)
        showing = (rows.time >= first) & (rows.time <= last) & (overlap >= _MIN_FIT)
        return np.asarray(showing * overlap / (1 + np.abs(rows.time - time)))

    head_fit, body_fit = fit(heads, shapes), fit(poses, body_shapes) * poses.accepted
    head_rows, pose_rows = claims(heads, poses)
    np.maximum.at(head_fit, head_rows, body_fit[pose_rows])
    if body_fit.max(initial=0) > head_fit.max(initial=0):
        row = body_fit.argmax()
        own = (poses.track == poses.track[row]) & (poses.track > 0)
        own[row] = True
        return Tracks.of(poses.columns() | {"box": poses.head, "score": poses.head_score})[own]
    return heads[heads.track == heads.track[head_fit.argmax()]] if head_fit.any() else None


def _other_visits(heads: Tracks, place: np.ndarray, time: float, seconds: float) -> list[Visit]:
    """Returns the visits to a place, at which the reviewer saw no head at `time`."""
    found = visits.find_visits(heads, place, seconds)
    current = [visit for visit in found if visit.start <= time <= visit.end]
    unvisited = _outside(heads.time[is_at(heads.box, place)], found)
    if current and not unvisited.any():
        raise InputError(_MOVES)
    if any(visit.complete for visit in current):
        raise InputError(
            "Something that moves is at that place just then. Choose another moment, or use Delete."
        )
    return [visit for visit in found if visit not in current]


def _outside(times: np.ndarray, found: list[Visit]) -> np.ndarray:
    outside = np.ones(len(times), bool)
    for visit in found:
        outside &= ~visit.contains(times)
    return outside


def _describe(results: CameraResults, scene: Scene, track: Tracks, found: list[Visit]) -> NotAHead:
    """Records what the models make of the thing while nothing else is there."""
    place, heads = np.median(track.box, axis=0), covered_heads(scene)
    rows = Tracks.join([track, heads])
    rows = rows[is_at(rows.box, place) & _outside(rows.time, found)]
    poses = scene.poses[~still_things.on_moving_track(scene.poses)]
    bodies = poses[np.unique(claims(rows, poses)[1])]
    distinct = bodies.box[boxes.nms(bodies.box, bodies.score, _DISTINCT_BODY_IOU)]
    return NotAHead(
        camera=results.camera.name,
        box=place.astype(float).round(1).tolist(),
        score=round(float(rows.score.max(initial=COVER_SCORE)), 2),
        bodies=distinct.astype(float).round(1).tolist(),
    )


def _other_parts(scene: Scene, thing: NotAHead, results: CameraResults) -> Iterator[NotAHead]:
    """Yields the other still tracks on the same thing, unless one may be a head beside it."""
    places = [np.array(thing.box)]
    for _, track in covered_heads(scene).groups("track"):
        place = np.median(track.box, axis=0)
        if not keeps_place(track.box) or is_at(np.array(places), place).any():
            continue
        inside = boxes.ioa(place[None], places[0][None]).item()
        around = boxes.ioa(places[0][None], place[None]).item()
        score = float(track.score.max())
        weak = score < HIGH_SCORE and max(inside, around) >= _PART_IOA
        if weak or (inside >= _INSIDE_IOA and score <= thing.score + still_things.SCORE_MARGIN):
            places.append(place)
            # With the thing's bodies, so that a part that has a body of its own keeps its cover.
            yield _describe(results, scene, track, []).model_copy(update={"bodies": thing.bodies})


def _between_visits(
    thing: NotAHead, found: list[Visit], results: CameraResults
) -> Iterator[NotAHead]:
    start = None
    for visit in found:
        if visit.start > (start or 0):
            yield thing.model_copy(update={"start": start, "end": visit.start})
        start = max(visit.end, start or 0)
    if start is None or start < results.timeline.seconds:
        yield thing.model_copy(update={"start": start})


def in_other_recording(
    recording: Recording, camera: int, time: float, box: np.ndarray, other: Recording
) -> tuple[int, list[Correction]] | None:
    """Looks for the same thing in `other`. Returns None unless a camera there has the same view.

    Otherwise it returns that camera's index and its corrections, which are [] if the models cover
    no still thing there.
    """
    results = recording.results(camera)
    time, box = float(frame_at(results, time).time[0]), np.asarray(box, float)
    scene = recording.scene(camera, int(results.chunk_at(time)))
    track = _find_track(recording, camera, scene, time, box)
    place = box if track is None else np.median(track.box, axis=0)
    [rgb] = _read_frames(results, [time])
    for index, candidate in enumerate(other.status.cameras):
        size = candidate.camera.height, candidate.camera.width
        if size != rgb.shape[:2] or candidate.camera.role is not results.camera.role:
            continue
        times, covered = _times_to_compare(candidate, place)
        for at, frame in zip(times, _read_frames(candidate, times), strict=True):
            if same_view.is_same_view(rgb, frame) and same_view.is_same_patch(rgb, frame, place):
                try:
                    return index, not_a_head(other, index, at, place) if covered else []
                except InputError:  # it moves there
                    return index, []
    return None


def _times_to_compare(results: CameraResults, place: np.ndarray) -> tuple[list[float], bool]:
    """Returns a few times at which a still thing is covered at `place`, or else any few."""
    seconds = results.timeline.seconds
    heads = visits.tracks_near(cover_tracks.read_heads(results), place)
    times = heads.time[is_at(heads.box, place)]
    times = times[_outside(times, visits.find_visits(heads, place, seconds))]
    shares = (np.arange(_FRAMES_COMPARED) + 0.5) / _FRAMES_COMPARED
    chosen = times[(shares * len(times)).astype(int)] if len(times) else shares * seconds
    return sorted({float(frame_at(results, time).time[0]) for time in chosen}), bool(len(times))


def _read_frames(results: CameraResults, times: list[float]) -> Iterator[np.ndarray]:
    return FrameSeeker(results.camera, results.timeline.seconds).pictures(times, 1)
