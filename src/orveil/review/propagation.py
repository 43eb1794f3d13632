"""Propagates a box or a head from one frame through a span of time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from orveil.core import boxes
from orveil.core.corrections import TimedBoxes, follow_by_iou
from orveil.core.errors import InputError
from orveil.core.tables import Tracks
from orveil.io.media.footage import FrameSeeker
from orveil.review.recording import Recording
from orveil.store.camera_results import CameraResults
from orveil.store.frame_lookup import chunks_in_span, frame_at, frames_in_span
from orveil.tracking import head_check, template_tracker
from orveil.tracking.relinking import TrackLinker

_MAX_BUFFER_BYTES = 150e6  # of decoded frames, when tracking backward
_HEAD_SCALE, _MIN_HEAD_IOU = 2.0, 0.25  # from keyframe to keyframe


def track_both_ways(follow: Callable[[bool], Iterator[TimedBoxes]]) -> list[TimedBoxes]:
    return sorted(dict(chain(follow(True), follow(False))).items(), key=lambda step: step[0])


def track_box(
    recording: Recording, camera: int, box: np.ndarray, time: float, start: float, end: float
) -> list[TimedBoxes]:
    """Tracks a drawn box both ways from `time`, for as long as it is surely on the same thing."""
    results, scale = recording.results(camera), template_tracker.working_scale(box)
    seeker = FrameSeeker(results.camera, results.timeline.seconds)
    frame_bytes = 3 * results.camera.width * results.camera.height * scale**2

    def read(times: list[float]) -> Iterator[TimedBoxes]:
        return zip(times, seeker.pictures(times, scale), strict=True)

    def backward(times: list[float]) -> Iterator[TimedBoxes]:
        block = max(1, int(_MAX_BUFFER_BYTES / frame_bytes))
        for last in range(len(times), 0, -block):
            yield from reversed(list(read(times[max(last - block, 0) : last])))

    def follow(back: bool) -> Iterator[TimedBoxes]:
        span = (start, time) if back else (time, end)
        times = frames_in_span(results, *span).time.tolist()
        steps = template_tracker.track_box(box * scale, backward(times) if back else read(times))
        heads = _linked_heads(recording, camera, span, back)
        return head_check.until_it_slides(((at, found / scale) for at, found in steps), heads)

    return track_both_ways(follow)


def _linked_heads(
    recording: Recording, camera: int, span: tuple[float, float], back: bool
) -> Iterator[tuple[float, Tracks]]:
    """Yields each keyframe's time and heads, whose ids last from chunk to chunk."""
    results, linker, direction = recording.results(camera), TrackLinker(), -1 if back else 1
    for chunk in chunks_in_span(results, *span)[::direction]:
        window = recording.scene(camera, chunk).heads
        in_chunk = results.chunk_at(window.time) == chunk
        heads = replace(window[in_chunk], track=linker.link(window, in_chunk))
        for time in results.keyframes(chunk).time[::direction].tolist():
            if span[0] <= time <= span[1]:
                yield time, heads[heads.time == time]


def iter_steps(
    results: CameraResults,
    read_chunk: Callable[[int], list[TimedBoxes]],
    span: tuple[float, float],
    back: bool,
) -> Iterator[TimedBoxes]:
    direction = -1 if back else 1
    for chunk in chunks_in_span(results, *span)[::direction]:
        steps = read_chunk(chunk)[::direction]
        yield from (step for step in steps if span[0] <= step[0] <= span[1])


def nearest_keyframe(results: CameraResults, time: float) -> tuple[int, float]:
    time = float(frame_at(results, time).time[0])
    keys = results.keyframes(results.window(int(results.chunk_at(time))))
    row = np.abs(keys.time - time).argmin()
    return int(keys.frame[row]), float(keys.time[row])


def smallest_box_at(box: np.ndarray, point: np.ndarray) -> int | None:
    rows = np.flatnonzero(boxes.contains(box, point))
    return int(rows[boxes.areas(box[rows]).argmin()]) if len(rows) else None


def track_head(
    recording: Recording, camera: int, point: np.ndarray, time: float, start: float, end: float
) -> list[TimedBoxes]:
    """Follows a head through the keyframes. `point` is on the head or on its body."""
    results = recording.results(camera)
    number, time = nearest_keyframe(results, time)
    scene = recording.scene(camera, int(results.chunk_at(time)))
    heads, poses = scene.heads.of_frames([number]), scene.poses.of_frames([number])
    poses = poses[poses.accepted]
    if (row := smallest_box_at(boxes.scale(heads.box, 1.5), point)) is not None:
        box = heads.box[row]
    elif (row := smallest_box_at(poses.box, point)) is not None:
        box = poses.head[row]
    else:
        raise InputError("Nobody is known to be there. Click on the person's head.")

    def read_chunk(chunk: int) -> list[TimedBoxes]:
        tracks, keys = recording.scene(camera, chunk).heads, results.keyframes(chunk)
        pairs = zip(keys.frame.tolist(), keys.time.tolist(), strict=True)
        return [(at, tracks.box[tracks.frame == frame]) for frame, at in pairs]

    def follow(back: bool) -> Iterator[TimedBoxes]:
        span = (min(start, time), time) if back else (time, max(end, time))
        keyframes = iter_steps(results, read_chunk, span, back)
        return follow_by_iou(keyframes, box, _HEAD_SCALE, _MIN_HEAD_IOU)

    if not (steps := track_both_ways(follow)):
        raise InputError("That person's head is not known here. Try another frame.")
    return steps
