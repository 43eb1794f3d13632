"""`orveil associate`: runs tracking and cross-view association on box files, in memory."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from orveil.core.errors import InputError
from orveil.core.files import atomic_write, check_outside_output
from orveil.core.interpolation import KeyframeTracks
from orveil.core.progress import Progress
from orveil.core.settings import Association
from orveil.core.tables import LOW_SCORE, Detections, Frames, Origin, People, Tracks
from orveil.io.formats import mot
from orveil.multiview import association
from orveil.multiview.pair_sampling import STEP_SECONDS, TrackedCamera
from orveil.tracking import bytetrack, subsampling, tracker

log = logging.getLogger("orveil")

_MAX_OFFSET_FRAMES, _MAX_OFFSET_KEYFRAMES = 150, 30  # 5 s of video at any usual rate
_CHUNK_SECONDS, _CONTEXT_SECONDS = 10.0, 3.0


@dataclass(frozen=True)
class _FrameClock:
    """Gives times to box files' frames, with keyframes `STEP_SECONDS` apart, as in video."""

    first: int
    step: int
    stride: int | None

    @property
    def between_keyframes(self) -> int:
        return self.step * (self.stride or 1)

    def time(self, frame: np.ndarray) -> np.ndarray:
        return (frame - self.first) * STEP_SECONDS / self.between_keyframes

    def moment(self, seconds: float) -> str:
        return f"frame {self.first + 1 + round(seconds / STEP_SECONDS * self.between_keyframes)}"

    def length(self, seconds: float) -> str:
        frames = round(seconds / STEP_SECONDS * self.between_keyframes)
        return f"{frames} frame{'s' * (frames != 1)}"

    @property
    def max_offset(self) -> float:
        frames = _MAX_OFFSET_FRAMES if self.between_keyframes > 1 else 0
        return STEP_SECONDS * max(_MAX_OFFSET_KEYFRAMES, frames / self.between_keyframes)


@dataclass(frozen=True)
class AssociationSummary:
    kept: int
    recovered_by_tracking: int
    recovered_across_views: int


def associate_files(
    paths: Sequence[Path], size: tuple[int, int], out: Path, mode: Association, progress: Progress
) -> AssociationSummary:
    """Reads a MOT file per camera, and writes each to `out` with ids shared by all cameras."""
    found = [_read_detections(path, size) for path in progress.through("Reading", paths)]
    _check_targets(paths, out)
    frames = np.concatenate([rows.frame for rows in found])
    first, last = (int(frames.min()), int(frames.max())) if len(frames) else (0, 0)
    step = min((subsampling.frame_step(rows.frame) for rows in found if len(rows)), default=1)
    clock = _FrameClock(first, step, subsampling.choose_stride(found, step))
    if not clock.stride:
        log.warning("The frames do not seem continuous, so an id holds within one frame only.")
    found = [replace(rows, time=clock.time(rows.frame)) for rows in found]
    tracked = [_track_camera(rows, clock, last) for rows in progress.through("Tracking", found)]
    interval = STEP_SECONDS / clock.between_keyframes if clock.stride else STEP_SECONDS
    cameras = [
        TrackedCamera.in_memory(path.stem, size, tracks, interval)
        for path, tracks in zip(paths, tracked, strict=True)
    ]

    model = association.fit_associator(cameras, mode, clock.max_offset, clock, progress)
    for notice in model.sync[0].notices if len(cameras) > 1 else [association.ONE_CAMERA_NOTICE]:
        log.warning("%s", notice)
    pairs = zip(tracked, model.cameras, strict=True)
    busy = np.concatenate([camera.clock.to_shared(tracks.rows.time) for tracks, camera in pairs])
    chunks = association.associate_cameras(model.cameras, model.associator, progress, False, busy)
    parts = [part for _, part in chunks]
    people = [People.join(camera) for camera in zip(*parts, strict=True)]

    kept, highest = [], max(int(rows.person.max(initial=0)) for rows in people)
    for rows, associated, tracks in zip(found, people, tracked, strict=True):
        kept.append(subsampling.propagate_ids(rows, associated, tracks.keyframes, highest))
        highest = int(kept[-1].track.max(initial=highest))
    out.mkdir(parents=True, exist_ok=True)
    for path, bodies in zip(paths, kept, strict=True):
        with atomic_write(out / path.name) as file:
            file.write(mot.format_tracks(bodies).encode())
    origin = np.concatenate([bodies.origin for bodies in kept])
    recovered = (int((origin == kind).sum()) for kind in (Origin.WEAK, Origin.VOUCHED))
    return AssociationSummary(len(origin), *recovered)


def _read_detections(path: Path, size: tuple[int, int]) -> Detections:
    if path.is_dir():
        raise InputError(f"{path}: a folder. Name each camera's file, as in {path / '*.txt'}.")
    rows = mot.read(path)
    mot.check_in_picture(path, rows, size)
    return Detections(rows.frame, rows.frame, rows.box, rows.score)[rows.score >= LOW_SCORE]


def _check_targets(paths: Sequence[Path], folder: Path) -> None:
    check_outside_output(folder)
    names = [path.name.casefold() for path in paths]
    for path in paths:
        if names.count(path.name.casefold()) > 1:
            raise InputError(f"{path}: two files have this name. Give each camera its own.")
        if (folder / path.name).resolve() in [source.resolve() for source in paths]:
            raise InputError(f"{path}: the result would replace it. Change -o.")
        mot.check_replaceable(folder / path.name)


def _track_camera(detections: Detections, clock: _FrameClock, last: int) -> KeyframeTracks:
    processed = subsampling.processed_frames(detections.frame, clock.first, last)
    slots = (processed - clock.first) // clock.between_keyframes
    keys = processed[np.append(np.diff(slots[:-1], prepend=-1) > 0, True)]
    keyframes = Frames(keys, clock.time(keys), np.ones(len(keys)))
    detections = detections[np.isin(detections.frame, keys)]
    if not clock.stride:
        return KeyframeTracks(tracker.threshold_only(detections), keyframes)
    tracks, parts = tracker.track_both_ways(detections, bytetrack.BODIES), []
    for start in np.unique(tracks.time // _CHUNK_SECONDS) * _CHUNK_SECONDS:
        around = start - _CONTEXT_SECONDS, start + _CHUNK_SECONDS + _CONTEXT_SECONDS
        part = tracks.between(*around)
        if not (part.origin == Origin.DETECTED).all():
            part = tracker.finish_tracks(part, keyframes.between(*around))
        parts.append(part.between(start, start + _CHUNK_SECONDS))
    tracks = Tracks.join(parts)
    # No box is made up, and none that the detector was sure of is dropped.
    tracks = replace(tracks, accepted=tracks.accepted | (tracks.origin == Origin.DETECTED))
    return KeyframeTracks(tracks[tracks.origin != Origin.FILLED], keyframes)
