"""Propagates a box, cover, head or body from one frame through a span of time."""

from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from orveil.core import boxes
from orveil.core.corrections import TimedBoxes, follow_by_iou
from orveil.core.errors import InputError
from orveil.core.tables import People, Shape, Tracks
from orveil.io.media.footage import FrameSeeker
from orveil.review.recording import Recording
from orveil.store.camera_results import CameraResults
from orveil.store.frame_lookup import chunks_in_span, frame_at, frames_in_span
from orveil.tracking import template_tracker

_MAX_BUFFER_BYTES = 150e6  # of decoded frames, when tracking backward
_MIN_COVER_IOU = 0.5  # from frame to frame
_HEAD_SCALE, _MIN_HEAD_IOU = 2.0, 0.25  # from keyframe to keyframe


def _track_both_ways(follow: Callable[[bool], Iterator[TimedBoxes]]) -> list[TimedBoxes]:
    return sorted(dict(chain(follow(True), follow(False))).items(), key=lambda step: step[0])


def track_box(
    results: CameraResults, box: np.ndarray, time: float, start: float, end: float
) -> list[TimedBoxes]:
    """Tracks a drawn box both ways from `time` with the template tracker."""
    camera, scale = results.camera, template_tracker.working_scale(box)
    seeker = FrameSeeker(camera, results.timeline.seconds)

    def read(times: list[float]) -> Iterator[TimedBoxes]:
        return zip(times, seeker.pictures(times, scale), strict=True)

    def backward(times: list[float]) -> Iterator[TimedBoxes]:
        block = max(1, int(_MAX_BUFFER_BYTES / (3 * camera.width * camera.height * scale**2)))
        for last in range(len(times), 0, -block):
            yield from reversed(list(read(times[max(last - block, 0) : last])))

    def follow(back: bool) -> Iterator[TimedBoxes]:
        times = frames_in_span(results, *((start, time) if back else (time, end))).time.tolist()
        steps = template_tracker.track_box(box * scale, backward(times) if back else read(times))
        return ((at, found / scale) for at, found in steps)

    return _track_both_ways(follow)


def _iter_steps(
    results: CameraResults,
    read_chunk: Callable[[int], list[TimedBoxes]],
    span: tuple[float, float],
    back: bool,
) -> Iterator[TimedBoxes]:
    direction = -1 if back else 1
    for chunk in chunks_in_span(results, *span)[::direction]:
        steps = read_chunk(chunk)[::direction]
        yield from (step for step in steps if span[0] <= step[0] <= span[1])


def track_cover(
    recording: Recording, camera: int, box: np.ndarray, time: float, start: float, end: float
) -> list[TimedBoxes]:
    """Follows an existing cover both ways from `time`, by IoU."""

    def read_chunk(chunk: int) -> list[TimedBoxes]:
        frames, covers = recording.covers(camera, chunk)
        covers = covers[covers.shape != Shape.BLOCK]
        pairs = zip(frames.frame.tolist(), frames.time.tolist(), strict=True)
        return [(at, covers.box[covers.frame == number]) for number, at in pairs]

    def follow(back: bool) -> Iterator[TimedBoxes]:
        span = (start, time) if back else (time, end)
        frames = _iter_steps(recording.results(camera), read_chunk, span, back)
        return follow_by_iou(frames, box, 1, _MIN_COVER_IOU)

    if not (steps := _track_both_ways(follow)):
        raise InputError("There is no such cover. A zone or a blackout goes by removing its edit.")
    return steps


def _nearest_keyframe(results: CameraResults, time: float) -> tuple[int, float]:
    time = float(frame_at(results, time).time[0])
    keys = results.keyframes(results.window(int(results.chunk_at(time))))
    row = np.abs(keys.time - time).argmin()
    return int(keys.frame[row]), float(keys.time[row])


def _smallest_box_at(box: np.ndarray, point: np.ndarray) -> int | None:
    rows = np.flatnonzero(boxes.contains(box, point))
    return int(rows[boxes.areas(box[rows]).argmin()]) if len(rows) else None


def track_head(
    recording: Recording, camera: int, point: np.ndarray, time: float, start: float, end: float
) -> list[TimedBoxes]:
    """Follows a head through the keyframes. `point` is on the head or on its body."""
    results = recording.results(camera)
    number, time = _nearest_keyframe(results, time)
    scene = recording.scene(camera, int(results.chunk_at(time)))
    heads, poses = scene.heads.of_frames([number]), scene.poses.of_frames([number])
    poses = poses[poses.accepted]
    if (row := _smallest_box_at(boxes.scale(heads.box, 1.5), point)) is not None:
        box = heads.box[row]
    elif (row := _smallest_box_at(poses.box, point)) is not None:
        box = poses.head[row]
    else:
        raise InputError("Nobody is known to be there. Click on the person's head.")

    def read_chunk(chunk: int) -> list[TimedBoxes]:
        tracks, keys = recording.scene(camera, chunk).heads, results.keyframes(chunk)
        pairs = zip(keys.frame.tolist(), keys.time.tolist(), strict=True)
        return [(at, tracks.box[tracks.frame == frame]) for frame, at in pairs]

    def follow(back: bool) -> Iterator[TimedBoxes]:
        span = (min(start, time), time) if back else (time, max(end, time))
        keyframes = _iter_steps(results, read_chunk, span, back)
        return follow_by_iou(keyframes, box, _HEAD_SCALE, _MIN_HEAD_IOU)

    if not (steps := _track_both_ways(follow)):
        raise InputError("That person's head is not known here. Try another frame.")
    return steps


def _read_people(results: CameraResults, chunk: int) -> People:
    if "people" in results:
        return results["people"].read(chunk, "people", People)
    rows = results["tracks"].read(chunk, "tracks", Tracks)
    return People(**rows.columns(), person=np.zeros(len(rows)))


def track_body(
    cameras: list[CameraResults],
    camera: int,
    point: np.ndarray,
    time: float,
    spans: list[tuple[float, float]],
) -> list[list[TimedBoxes]]:
    """Returns a person's boxes at the keyframes of every camera, within that camera's span."""
    number, time = _nearest_keyframe(cameras[camera], time)
    people = _read_people(cameras[camera], int(cameras[camera].chunk_at(time))).of_frames([number])
    people = people[people.accepted]
    if (row := _smallest_box_at(people.box, point)) is None:
        raise InputError("No body is known to be there. Draw a box or a zone over it.")
    found: list[list[TimedBoxes]] = [[] for _ in cameras]
    for index, (results, span) in enumerate(zip(cameras, spans, strict=True)):
        if not people.person[row] and index != camera:
            continue
        for chunk in chunks_in_span(results, *span):
            rows = _read_people(results, chunk)
            same = (rows.person == people.person[row]) & (rows.person > 0)
            same |= (rows.track == people.track[row]) & (rows.track > 0) & (index == camera)
            found[index] += [
                (float(group.time[0]), boxes.bounds(group.box.reshape(-1, 2)))
                for _, group in rows[same].groups("frame")
            ]
    return found
