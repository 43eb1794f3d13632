"""From a place in one frame to its way through time: of a drawn box, a cover, a head or a body."""

from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from orveil.core import boxes
from orveil.core.errors import InputError
from orveil.core.tables import People, Shape, Tracks
from orveil.corrections.trails import Step, chained
from orveil.media.seeking import Seeker
from orveil.review.recording import Recording, chunks_of, frame_at, frames_within
from orveil.tracking import by_looks
from orveil.work.results import Results

_IN_HAND = 150e6  # bytes of pictures, when going backward
_SAME_COVER = 0.5  # IoU from frame to frame
_HEAD_GROWTH, _SAME_HEAD = 2.0, 0.25  # from keyframe to keyframe


def _both_ways(follow: Callable[[bool], Iterator[Step]]) -> list[Step]:
    return sorted(dict(chain(follow(True), follow(False))).items(), key=lambda step: step[0])


def drawn_box(view: Results, box: np.ndarray, time: float, start: float, end: float) -> list[Step]:
    camera, scale = view.camera, by_looks.scale_for(box)
    seeker = Seeker(camera, view.timeline.seconds)

    def read(times: list[float]) -> Iterator[Step]:
        return zip(times, seeker.pictures(times, scale), strict=True)

    def backward(times: list[float]) -> Iterator[Step]:
        block = max(1, int(_IN_HAND / (3 * camera.width * camera.height * scale**2)))
        for last in range(len(times), 0, -block):
            yield from reversed(list(read(times[max(last - block, 0) : last])))

    def follow(back: bool) -> Iterator[Step]:
        times = frames_within(view, *((start, time) if back else (time, end))).time.tolist()
        steps = by_looks.followed(box * scale, backward(times) if back else read(times))
        return ((at, found / scale) for at, found in steps)

    return _both_ways(follow)


def _walk(
    view: Results, of_chunk: Callable[[int], list[Step]], span: tuple[float, float], back: bool
) -> Iterator[Step]:
    way = -1 if back else 1
    for chunk in chunks_of(view, *span)[::way]:
        yield from (step for step in of_chunk(chunk)[::way] if span[0] <= step[0] <= span[1])


def cover(
    recording: Recording, camera: int, box: np.ndarray, time: float, start: float, end: float
) -> list[Step]:
    def of_chunk(chunk: int) -> list[Step]:
        frames, covers = recording.covers(camera, chunk)
        covers = covers[covers.shape != Shape.BLOCK]
        pairs = zip(frames.frame.tolist(), frames.time.tolist(), strict=True)
        return [(at, covers.box[covers.frame == number]) for number, at in pairs]

    def follow(back: bool) -> Iterator[Step]:
        span = (start, time) if back else (time, end)
        return chained(_walk(recording.view(camera), of_chunk, span, back), box, 1, _SAME_COVER)

    if not (steps := _both_ways(follow)):
        raise InputError("There is no such cover. A zone or a blackout goes by removing its edit.")
    return steps


def _nearest_keyframe(view: Results, time: float) -> tuple[int, float]:
    time = float(frame_at(view, time).time[0])
    keys = view.keyframes(view.around(int(view.chunk_at(time))))
    row = np.abs(keys.time - time).argmin()
    return int(keys.frame[row]), float(keys.time[row])


def _smallest_at(box: np.ndarray, point: np.ndarray) -> int | None:
    rows = np.flatnonzero(boxes.holds(box, point))
    return int(rows[boxes.areas(box[rows]).argmin()]) if len(rows) else None


def head(
    recording: Recording, camera: int, point: np.ndarray, time: float, start: float, end: float
) -> list[Step]:
    """At the keyframes. `point` is on the head, or on its body."""
    view = recording.view(camera)
    number, time = _nearest_keyframe(view, time)
    scene = recording.scene(camera, int(view.chunk_at(time)))
    heads, poses = scene.heads.of_frames([number]), scene.poses.of_frames([number])
    poses = poses[poses.accepted]
    if (row := _smallest_at(boxes.grown(heads.box, 1.5), point)) is not None:
        box = heads.box[row]
    elif (row := _smallest_at(poses.box, point)) is not None:
        box = poses.head[row]
    else:
        raise InputError("Nobody is known to be there. Click on the person's head.")

    def of_chunk(chunk: int) -> list[Step]:
        own, keys = recording.scene(camera, chunk).heads, view.keyframes(chunk)
        pairs = zip(keys.frame.tolist(), keys.time.tolist(), strict=True)
        return [(at, own.box[own.frame == frame]) for frame, at in pairs]

    def follow(back: bool) -> Iterator[Step]:
        span = (min(start, time), time) if back else (time, max(end, time))
        return chained(_walk(view, of_chunk, span, back), box, _HEAD_GROWTH, _SAME_HEAD)

    if not (steps := _both_ways(follow)):
        raise InputError("That person's head is not known here. Try another frame.")
    return steps


def _people(view: Results, chunk: int) -> People:
    if "people" in view:
        return view["people"].read(chunk, "people", People)
    rows = view["tracks"].read(chunk, "tracks", Tracks)
    return People(**rows.columns(), person=np.zeros(len(rows)))


def body(
    views: list[Results],
    camera: int,
    point: np.ndarray,
    time: float,
    spans: list[tuple[float, float]],
) -> list[list[Step]]:
    """In every camera, at its keyframes within its own span."""
    number, time = _nearest_keyframe(views[camera], time)
    here = _people(views[camera], int(views[camera].chunk_at(time))).of_frames([number])
    here = here[here.accepted]
    if (row := _smallest_at(here.box, point)) is None:
        raise InputError("No body is known to be there. Draw a box or a zone over it.")
    found: list[list[Step]] = [[] for _ in views]
    for place, (view, span) in enumerate(zip(views, spans, strict=True)):
        for chunk in chunks_of(view, *span) if here.person[row] or place == camera else ():
            rows = _people(view, chunk)
            same = (rows.person == here.person[row]) & (rows.person > 0)
            same |= (rows.track == here.track[row]) & (rows.track > 0) & (place == camera)
            found[place] += [
                (float(own.time[0]), boxes.bounds(own.box.reshape(-1, 2)))
                for _, own in rows[same].groups("frame")
            ]
    return found
