"""Reads each camera to its end: every frame's time, the keyframes, motion and any damage."""

from collections import deque
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from orveil.core import limits
from orveil.core.errors import InputError
from orveil.core.progress import Progress
from orveil.core.records import Camera
from orveil.core.settings import Analysis
from orveil.core.tables import Detections, Frames
from orveil.media import keyframes
from orveil.media.footage import footage_of
from orveil.media.keyframes import Marked
from orveil.media.losses import Losses
from orveil.pipeline.pieces import Chunk, Key
from orveil.work.results import Results, Timeline


def all_keys(camera: Camera, analysis: Analysis) -> bool:
    return analysis.every_frame or (camera.kind != "video" and camera.fps is None)


def indexed(
    views: list[Results], stages: list[str], analysis: Analysis, progress: Progress
) -> Iterator[Chunk]:
    """On the way, gives the keyframes of each chunk that any of the stages lacks."""
    todo = [view for view in views if not view.complete("frames", *stages)]
    lengths = [footage_of(view.camera).stated_length() for view in todo]
    progress.begin("Finding bodies" if stages else "Reading", sum(n or 0 for n in lengths))
    for view in todo:
        for chunk, keys in _index(view, analysis, progress):
            if not all(view[stage].has(chunk) for stage in stages):
                yield view, chunk, keys
            deque(keys, 0)


def _marked(camera: Camera, analysis: Analysis, losses: Losses) -> Iterator[Marked]:
    frames = footage_of(camera).frames()
    last = 0.0
    for frame, key, changed in keyframes.mark(frames, camera.width, camera.height):
        if frame.time - last > limits.LONGEST_PAUSE:
            raise InputError(
                f"{camera.parts[frame.part].path}: its clock jumps by over "
                f"{limits.LONGEST_PAUSE // 3600} hours at {last:.1f} s. Split the file there."
            )
        losses.see(frame)
        last = frame.time
        yield Marked(frame, key or all_keys(camera, analysis), changed)


def _keys(
    view: Results, chunk: int, first: int, marked: Iterator[Marked], rows: list[Any]
) -> Iterator[Key]:
    """Fills `rows` with each frame's time, and whether it is a keyframe."""
    stored = view.keyframes(chunk).frame.tolist() if view["frames"].has(chunk) else None
    motion = []
    for number, now in enumerate(marked, first):
        key = now.key if stored is None else number in stored
        rows.append((now.frame.time, key))
        if key:
            motion.append(keyframes.moved_tiles(number, now, view.camera.width, view.camera.height))
            yield Key(number, now.frame)
    if stored is None:
        time, keys = np.reshape(rows, (-1, 2)).T
        frames = Frames(first + np.arange(len(time)), time, keys)
        view["frames"].write(chunk, frames=frames, motion=Detections.join(motion))


def _index(
    view: Results, analysis: Analysis, progress: Progress
) -> Iterator[tuple[int, Iterator[Key]]]:
    """Each chunk's keyframes must be read to their end before the next chunk is asked for."""
    chunks = frames = keys = 0
    end, losses = 0.0, Losses(view.camera)
    marked = _marked(view.camera, analysis, losses)
    for chunk, group in groupby(marked, lambda now: int(view.chunk_at(now.frame.time))):
        for skipped in range(chunks, chunk):
            yield skipped, _keys(view, skipped, frames, iter(()), [])
        rows: list[Any] = []
        yield chunk, _keys(view, chunk, frames, group, rows)
        time, key = np.array(rows).T
        progress.advance(time[-1] - end)
        chunks, frames, keys, end = chunk + 1, frames + len(time), keys + int(key.sum()), time[-1]

    notices = losses.notices()
    view.save_timeline(
        Timeline(chunks=chunks, frames=frames, keyframes=keys, seconds=end, notices=notices)
    )
