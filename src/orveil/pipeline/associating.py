"""Cross-view association on box files alone. They are held in memory."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from orveil.core.errors import InputError
from orveil.core.files import written_whole
from orveil.core.instants import Watched
from orveil.core.progress import Progress
from orveil.core.settings import Association
from orveil.core.tables import LOW_SCORE, Detections, Frames, Origin, People, Tracks
from orveil.formats import mot
from orveil.release.output import refuse_if_released
from orveil.tracking import bytetrack, inheriting, judging, merging, pace
from orveil.views import association
from orveil.views.linking import linked
from orveil.views.sampling import STEP, View

log = logging.getLogger("orveil")

_REACH_FRAMES, _REACH_KEYFRAMES = 150, 30  # 5 s of video at any usual rate
_JUDGED_SECONDS, _CONTEXT = 10.0, 3.0


@dataclass(frozen=True)
class _Clock:
    """Box files have no times. Keyframes are taken to be a `STEP` apart, as in video."""

    first: int
    step: int
    stride: int | None

    @property
    def between_keyframes(self) -> int:
        return self.step * (self.stride or 1)

    def time(self, frame: np.ndarray) -> np.ndarray:
        return (frame - self.first) * STEP / self.between_keyframes

    def moment(self, seconds: float) -> str:
        return f"frame {self.first + 1 + round(seconds / STEP * self.between_keyframes)}"

    def length(self, seconds: float) -> str:
        frames = round(seconds / STEP * self.between_keyframes)
        return f"{frames} frame{'s' * (frames != 1)}"

    @property
    def reach(self) -> float:
        frames = _REACH_FRAMES if self.between_keyframes > 1 else 0
        return STEP * max(_REACH_KEYFRAMES, frames / self.between_keyframes)


@dataclass(frozen=True)
class Summary:
    kept: int
    recovered_by_tracking: int
    recovered_across_views: int


def associate(
    paths: Sequence[Path], size: tuple[int, int], folder: Path, way: Association, progress: Progress
) -> Summary:
    found = [_read(path, size) for path in progress.through("Reading", paths)]
    _check_targets(paths, folder)
    frames = np.concatenate([rows.frame for rows in found])
    first, last = (int(frames.min()), int(frames.max())) if len(frames) else (0, 0)
    step = min((pace.spacing(rows.frame) for rows in found if len(rows)), default=1)
    clock = _Clock(first, step, pace.stride(found, step))
    if not clock.stride:
        log.warning("The frames do not seem continuous, so an id holds within one frame only.")
    found = [replace(rows, time=clock.time(rows.frame)) for rows in found]
    watched = [_tracked(rows, clock, last) for rows in progress.through("Tracking", found)]
    between = STEP / clock.between_keyframes if clock.stride else STEP
    views = [View.of(path.stem, size, w, between) for path, w in zip(paths, watched, strict=True)]

    learned = association.learn(views, way, clock.reach, clock, progress)
    for notice in learned.ties[0].notices if len(views) > 1 else [association.ONE_CAMERA]:
        log.warning("%s", notice)
    busy = np.concatenate(
        [v.clock.shared(w.rows.time) for w, v in zip(watched, learned.views, strict=True)]
    )
    parts = [part for _, part in linked(learned.views, learned.associator, progress, False, busy)]
    people = [People.join(camera) for camera in zip(*parts, strict=True)]

    kept, highest = [], max(int(rows.person.max(initial=0)) for rows in people)
    for rows, known, seen in zip(found, people, watched, strict=True):
        kept.append(inheriting.inherited(rows, known, seen.keyframes, highest))
        highest = int(kept[-1].track.max(initial=highest))
    folder.mkdir(parents=True, exist_ok=True)
    for path, bodies in zip(paths, kept, strict=True):
        with written_whole(folder / path.name) as file:
            file.write(mot.text(bodies).encode())
    origin = np.concatenate([bodies.origin for bodies in kept])
    return Summary(len(origin), *(int((origin == o).sum()) for o in (Origin.WEAK, Origin.VOUCHED)))


def _read(path: Path, size: tuple[int, int]) -> Detections:
    if path.is_dir():
        raise InputError(f"{path}: a folder. Name each camera's file, as in {path / '*.txt'}.")
    rows = mot.read(path)
    mot.check_within(path, rows, size)
    return Detections(rows.frame, rows.frame, rows.box, rows.score)[rows.score >= LOW_SCORE]


def _check_targets(paths: Sequence[Path], folder: Path) -> None:
    refuse_if_released(folder)
    names = [path.name.casefold() for path in paths]
    for path in paths:
        if names.count(path.name.casefold()) > 1:
            raise InputError(f"{path}: two files have this name. Give each camera its own.")
        if (folder / path.name).resolve() in [source.resolve() for source in paths]:
            raise InputError(f"{path}: the result would replace it. Change -o.")
        mot.check_free(folder / path.name)


def _tracked(found: Detections, clock: _Clock, last: int) -> Watched:
    seen = pace.looked_at(found.frame, clock.first, last)
    slots = (seen - clock.first) // clock.between_keyframes
    keys = seen[np.append(np.diff(slots[:-1], prepend=-1) > 0, True)]
    keyframes = Frames(keys, clock.time(keys), np.ones(len(keys)))
    found = found[np.isin(found.frame, keys)]
    if not clock.stride:
        return Watched(merging.untracked(found), keyframes)
    tracks, parts = merging.two_way(found, bytetrack.BODIES), []
    for start in np.unique(tracks.time // _JUDGED_SECONDS) * _JUDGED_SECONDS:
        around = start - _CONTEXT, start + _JUDGED_SECONDS + _CONTEXT
        part = tracks.between(*around)
        if not (part.origin == Origin.DETECTED).all():
            part = judging.judged(merging.filled(part, keyframes.between(*around)))
        parts.append(part.between(start, start + _JUDGED_SECONDS))
    tracks = Tracks.join(parts)
    # No box is made up, and none that the detector was sure of is dropped.
    tracks = replace(tracks, accepted=tracks.accepted | (tracks.origin == Origin.DETECTED))
    return Watched(tracks[tracks.origin != Origin.FILLED], keyframes)
