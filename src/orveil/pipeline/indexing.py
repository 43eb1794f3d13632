"""Computes the stage `frames`: every frame's time, the keyframes, motion and any damage."""

from collections import deque
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from orveil.core import limits
from orveil.core.errors import InputError
from orveil.core.progress import Progress
from orveil.core.records import Camera
from orveil.core.tables import Detections, Frames
from orveil.inference.first_pass import Keyframe
from orveil.io.media import keyframes
from orveil.io.media.footage import open_footage
from orveil.io.media.inspection import DroppedFrameMonitor
from orveil.io.media.keyframes import FlaggedFrame
from orveil.pipeline.scheduler import Analysis, ChunkSource, ChunkTask, by_footage
from orveil.store.camera_results import CameraResults, Timeline


def index_cameras(
    cameras: list[CameraResults], analysis: Analysis, progress: Progress
) -> list[ChunkSource]:
    """Returns sources that index each camera, yielding each chunk that lacks its first pass."""

    def stages(results: CameraResults) -> list[str]:
        return ["detections"] + ["bodies"] * (not analysis.imports_bodies(results.camera))

    todo = [results for results in cameras if not results.is_complete("frames", *stages(results))]
    lengths = [open_footage(results.camera).stated_length() for results in todo]
    progress.begin("Finding bodies", sum(n or 0 for n in lengths))

    def read(results: CameraResults, progress: Progress) -> Iterator[ChunkTask]:
        for chunk, keys in _index_camera(results, analysis, progress):
            if not all(results[stage].has(chunk) for stage in stages(results)):
                yield results, chunk, keys
            deque(keys, 0)  # read what is left, so that the chunk is indexed

    return by_footage(todo, read)


def _mark_keyframes(
    camera: Camera, analysis: Analysis, monitor: DroppedFrameMonitor, progress: Progress
) -> Iterator[FlaggedFrame]:
    frames = open_footage(camera).frames()
    last = 0.0
    for frame, key, changed in keyframes.flag_keyframes(frames, camera.width, camera.height):
        if frame.time - last > limits.MAX_PAUSE:
            raise InputError(
                f"{camera.parts[frame.part].path}: its clock jumps by over "
                f"{limits.MAX_PAUSE // 3600} hours at {last:.1f} s. Split the file there."
            )
        progress.check()
        monitor.update(frame)
        last = frame.time
        yield FlaggedFrame(frame, key or analysis.uses_every_frame(camera), changed)


def _chunk_keyframes(
    results: CameraResults, chunk: int, first: int, flagged: Iterator[FlaggedFrame], rows: list[Any]
) -> Iterator[Keyframe]:
    """Yields a chunk's keyframes, and appends each frame's time and keyframe flag to `rows`."""
    stored = results.keyframes(chunk).frame.tolist() if results["frames"].has(chunk) else None
    camera, motion = results.camera, []
    for number, item in enumerate(flagged, first):
        key = item.key if stored is None else number in stored
        rows.append((item.frame.time, key))
        if key:
            motion.append(keyframes.motion_tiles(number, item, camera.width, camera.height))
            yield Keyframe(number, item.frame)
    if stored is None:
        time, keys = np.reshape(rows, (-1, 2)).T
        frames = Frames(first + np.arange(len(time)), time, keys)
        results["frames"].write(chunk, frames=frames, motion=Detections.join(motion))


def _index_camera(
    results: CameraResults, analysis: Analysis, progress: Progress
) -> Iterator[tuple[int, Iterator[Keyframe]]]:
    """Yields each chunk's keyframes, which must be exhausted before the next chunk is taken."""
    chunks = frames = keys = 0
    end, monitor = 0.0, DroppedFrameMonitor(results.camera)
    flagged = _mark_keyframes(results.camera, analysis, monitor, progress)
    for chunk, group in groupby(flagged, lambda item: int(results.chunk_at(item.frame.time))):
        for skipped in range(chunks, chunk):
            yield skipped, _chunk_keyframes(results, skipped, frames, iter(()), [])
        rows: list[Any] = []
        yield chunk, _chunk_keyframes(results, chunk, frames, group, rows)
        time, key = np.array(rows).T
        progress.advance(time[-1] - end)
        chunks, frames, keys, end = chunk + 1, frames + len(time), keys + int(key.sum()), time[-1]

    notices = monitor.notices()
    timeline = Timeline(chunks=chunks, frames=frames, keyframes=keys, seconds=end, notices=notices)
    results.save_timeline(timeline)
