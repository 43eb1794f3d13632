"""Reads each camera to its end: every frame's time, the keyframes, motion and any damage."""

from collections import deque
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from orveil.core.errors import InputError
from orveil.core.progress import Progress
from orveil.core.records import Camera
from orveil.core.settings import Analysis
from orveil.core.tables import Detections, Frames
from orveil.media import keyframes
from orveil.media.footage import footage_of
from orveil.media.keyframes import Marked
from orveil.pipeline.pieces import Chunk, Key
from orveil.work.results import Results, Timeline

_LONGEST_PAUSE = 6  # hours; beyond this a timestamp is wrong, and would make countless chunks
_LENGTH_SLACK = 0.5  # seconds that a whole file's stated length may be out


def all_keys(camera: Camera, analysis: Analysis) -> bool:
    return analysis.every_frame or (camera.kind != "video" and camera.fps is None)


def indexed(
    views: list[Results], stages: list[str], analysis: Analysis, progress: Progress
) -> Iterator[Chunk]:
    """On the way, gives the keyframes of each chunk that any of the stages lacks."""
    todo = [view for view in views if not view.complete("frames", *stages)]
    lengths = [footage_of(view.camera).stated_length() for view in todo]
    progress.begin("Finding bodies" if stages else "Reading", sum(n or 0 for n in lengths))
    for view, length in zip(todo, lengths, strict=True):
        for chunk, keys in _index(view, _marked(view.camera, analysis), length, progress):
            if not all(view[stage].has(chunk) for stage in stages):
                yield view, chunk, keys
            deque(keys, 0)


def _marked(camera: Camera, analysis: Analysis) -> Iterator[Marked]:
    frames = footage_of(camera).frames()
    last = 0.0
    for frame, key, changed in keyframes.mark(frames, camera.width, camera.height):
        if frame.time - last > _LONGEST_PAUSE * 3600:
            raise InputError(
                f"{camera.path}: its clock jumps by over {_LONGEST_PAUSE} hours at {last:.1f} s. "
                "Split the file there."
            )
        last = frame.time
        yield Marked(frame, key or all_keys(camera, analysis), changed)


def _keys(
    view: Results, chunk: int, first: int, marked: Iterator[Marked], rows: list[Any]
) -> Iterator[Key]:
    """Fills `rows` with each frame's time, and whether it is a keyframe and damaged."""
    stored = view.keyframes(chunk).frame.tolist() if view["frames"].has(chunk) else None
    motion = []
    for number, now in enumerate(marked, first):
        key = now.key if stored is None else number in stored
        rows.append((now.frame.time, key, now.frame.damaged))
        if key:
            motion.append(keyframes.moved_tiles(number, now, view.camera.width, view.camera.height))
            yield Key(number, now.frame)
    if stored is None:
        time, keys, _ = np.reshape(rows, (-1, 3)).T
        frames = Frames(first + np.arange(len(time)), time, keys)
        view["frames"].write(chunk, frames=frames, motion=Detections.join(motion))


def _index(
    view: Results, marked: Iterator[Marked], stated: float | None, progress: Progress
) -> Iterator[tuple[int, Iterator[Key]]]:
    """Each chunk's keyframes must be read to their end before the next chunk is asked for."""
    chunks = frames = keys = 0
    end, longest_step = 0.0, 0.0
    damaged_at: float | None = None
    for chunk, group in groupby(marked, lambda now: int(view.chunk_at(now.frame.time))):
        for skipped in range(chunks, chunk):
            yield skipped, _keys(view, skipped, frames, iter(()), [])
        rows: list[Any] = []
        yield chunk, _keys(view, chunk, frames, group, rows)
        time, key, damaged = np.array(rows).T
        if damaged.any() and damaged_at is None:
            damaged_at = time[damaged.argmax()]
        progress.advance(time[-1] - end)
        longest_step = max(longest_step, np.diff(time, prepend=end).max())
        chunks, frames, keys, end = chunk + 1, frames + len(time), keys + int(key.sum()), time[-1]

    notices = []
    if damaged_at is not None:
        notices.append(f"The picture is damaged, first at {damaged_at:.1f} s. Check the output.")
    if stated and view.camera.kind == "video" and stated > end + longest_step + _LENGTH_SLACK:
        notices.append(f"The file is cut short: it states {stated:.1f} s but ends at {end:.1f} s.")
    view.save_timeline(
        Timeline(chunks=chunks, frames=frames, keyframes=keys, seconds=end, notices=notices)
    )
