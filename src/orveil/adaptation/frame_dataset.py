"""Samples clips from each lighting state, and stores their frames and predictions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, islice, product, zip_longest
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from orveil.adaptation.schedules import TimeLimit
from orveil.core.errors import InputError
from orveil.core.progress import Progress
from orveil.core.protocols import Frame
from orveil.core.records import Camera, Record
from orveil.core.tables import HIGH_SCORE, Detections, Frames, Table
from orveil.io.media import pictures
from orveil.io.media.footage import footage_length, open_footage
from orveil.models.landmarks import measure_light
from orveil.store.camera_results import ChunkStore

CLIP_SECONDS = 10.0
MIN_FOOTAGE_SECONDS = 20.0
CLIP_FRAME_STRIDE = 1000  # a frame's number is its clip's times this, plus its index in the clip
CLIP_GAP_SECONDS = 3.0  # put between clips that are not consecutive, so that no track bridges them
_MAX_CONSECUTIVE_CLIPS = 12
_MIN_PROBES, _MAX_PROBES, _MAX_UNPROBED = 3, 5000, 500
_LIGHT_CHANGE = 0.4  # the change in a colour's log brightness that makes another lighting state
_MIN_MOTION = 0.1  # of the brightness
_VALIDATION_STRIDE = 8  # one clip in so many

_Rows = TypeVar("_Rows", bound=Table)


class Clip(Record):
    """The `number`th `CLIP_SECONDS` of the shared clock. `held_back` puts it in validation."""

    number: int
    start: float
    light: int
    held_back: bool = False


def count_clips(cameras: Sequence[Camera]) -> int:
    start = min(camera.offset for camera in cameras)
    seconds = max(camera.offset + footage_length(camera) for camera in cameras) - start
    if seconds < MIN_FOOTAGE_SECONDS - 0.5:
        raise InputError(
            f"{cameras[0].path}: only {seconds:.1f} s of footage. Adapting needs at least "
            f"{MIN_FOOTAGE_SECONDS:g} s with people in it, and gains from minutes."
        )
    return round(seconds / CLIP_SECONDS)


def select_clips(
    cameras: Sequence[Camera], count: int, limit: TimeLimit, progress: Progress
) -> list[Clip]:
    """Returns clips in the order of use. Unprobed ones get the nearest probed clip's lighting."""
    first = min(camera.offset for camera in cameras)
    lights: list[np.ndarray] = []
    by_light = defaultdict(list)
    light_at: dict[int, int] = {}
    pending = _golden_ratio_order(count)
    for number in progress.through("Sampling", pending):
        if len(light_at) >= _MIN_PROBES and limit.remaining <= 0:
            break
        pending = pending[1:]
        start = first + number * CLIP_SECONDS
        if probes := [probe for camera in cameras if (probe := _probe_clip(camera, start))]:
            colour = np.mean([colour for colour, _ in probes], axis=0)
            near = [np.abs(colour - light).max() < _LIGHT_CHANGE for light in lights]
            lights += [] if any(near) else [colour]
            clip = Clip(number=number, start=start, light=[*near, True].index(True))
            light_at[number] = clip.light
            by_light[clip.light].append((not any(moved for _, moved in probes), clip))
    queues = [[clip for _, clip in sorted(q, key=lambda c: c[0])] for q in by_light.values()]
    unprobed = []
    for number in pending[:_MAX_UNPROBED]:
        state = light_at[min(light_at, key=lambda probed: abs(probed - number))]
        unprobed.append(Clip(number=number, start=first + number * CLIP_SECONDS, light=state))
    return [clip for turn in zip_longest(*queues) for clip in turn if clip] + unprobed


def _golden_ratio_order(count: int) -> list[int]:
    """Orders the numbers below `count` so that any prefix is spread out, the middle one first."""
    places = (0.5 + np.arange(3 * count) * (5**0.5 - 1) / 2) % 1 * count
    return list(dict.fromkeys([*places.astype(int).tolist(), *range(count)]))[:_MAX_PROBES]


def _probe_clip(camera: Camera, start: float) -> tuple[np.ndarray, bool] | None:
    """Returns the clip's lighting and whether anything moves, or None if it has no frames."""
    middle = start + CLIP_SECONDS / 2 - camera.offset
    frames = islice(open_footage(camera).between(middle, middle + 3, gap=1.0), 2)
    small = [cv2.resize(f.rgb(), (96, 72), interpolation=cv2.INTER_AREA) for f in frames]
    if not small:
        return None
    moved = cv2.absdiff(small[0], small[-1]).max() > _MIN_MOTION * np.percentile(small[0], 95)
    return measure_light(small[0]), bool(moved)


def split_validation(people: dict[Clip, int]) -> list[Clip]:
    """Marks the validation clips, given the number of sure bodies in each clip.

    Each lighting state gives its median clip, and more at a stride, but never its only clip with
    people. One validation clip is put first, so that there is one however short the time.
    """
    occupied = sorted(filter(people.get, people), key=people.__getitem__)
    by_light = [[c for c in occupied if c.light == light] for light in {c.light for c in occupied}]
    groups = [group for group in by_light if len(group) > 1] or [occupied] * (len(occupied) > 1)
    step = _VALIDATION_STRIDE
    val_clips = [clip for group in groups for clip in group[(len(group) - 1) // 2 % step :: step]]
    order = sorted(people, key=lambda clip: clip not in val_clips[:1])
    return [clip.model_copy(update={"held_back": clip in val_clips}) for clip in order]


@dataclass(frozen=True)
class SampledFrame:
    camera: int
    frame: int
    time: float
    clip: Clip
    path: Path

    @property
    def setting(self) -> tuple[int, int]:
        """The camera and the lighting state, which frames with the same background share."""
        return self.camera, self.clip.light

    def read(self) -> Frame:
        return Frame(self.frame, self.time, pictures.read(self.path))

    def select_rows(self, rows: Sequence[_Rows]) -> _Rows:
        """Returns this frame's rows, given one table in frame order for each camera."""
        table = rows[self.camera]
        return table[slice(*np.searchsorted(table.frame, (self.frame, self.frame + 1)))]


class FrameDataset:
    """Stores each stage as one chunk per camera and clip. Its times skip the unused footage."""

    def __init__(self, folder: Path, cameras: Sequence[Camera], planned: list[Clip]) -> None:
        self.folder, self.cameras, self.planned = folder, cameras, planned

    def stage(self, name: str, camera: int) -> ChunkStore:
        return ChunkStore(self.folder / name / str(camera))

    def has(self, name: str, clip: Clip) -> bool:
        return self.stage(name, len(self.cameras) - 1).has(clip.number)

    def image_path(self, camera: int, frame: int) -> Path:
        return self.folder / "pictures" / f"{camera}-{frame}.jpg"

    @cached_property
    def clips(self) -> list[Clip]:
        """The planned clips that have been collected, with the validation clips marked."""
        people = {clip: 0 for clip in self.planned if self.has("bodies", clip)}
        for clip, camera in product(people, range(len(self.cameras))):
            found = self.stage("bodies", camera).read(clip.number, "bodies", Detections)
            people[clip] += int((found.score >= HIGH_SCORE).sum())
        return split_validation(people)

    @cached_property
    def _shifts(self) -> dict[int, float]:
        shifts: dict[int, float] = {}
        end = -CLIP_GAP_SECONDS
        for clip in sorted(self.clips, key=lambda clip: clip.number):
            follows = clip.number - 1 in shifts and clip.number % _MAX_CONSECUTIVE_CLIPS
            start = end if follows else end + CLIP_GAP_SECONDS
            shifts[clip.number], end = start - clip.start, start + CLIP_SECONDS
        return shifts

    def camera_time(self, sample: SampledFrame) -> float:
        """Returns the frame's time on its camera's own clock."""
        shift = self._shifts[sample.clip.number]
        return sample.time - shift - self.cameras[sample.camera].offset

    def read(self, name: str, table: str, kind: type[_Rows]) -> list[_Rows]:
        """Returns one table for each camera, joined from the clips that the stage has."""
        return [kind.join(self._read(name, table, kind, c)) for c in range(len(self.cameras))]

    def _read(self, name: str, table: str, kind: type[_Rows], camera: int) -> Iterator[_Rows]:
        stage = self.stage(name, camera)
        for number, shift in self._shifts.items():
            if stage.has(number):
                rows = stage.read(number, table, kind)
                # Only "bodies" is on the shared clock: it is written before the cuts are known.
                yield replace(rows, time=rows.time + shift * (name == "bodies"))

    def write(self, name: str, clip: Clip, **tables: Sequence[Table]) -> None:
        """Stores a clip's tables, each given as a list by camera."""
        for camera in range(len(self.cameras)):
            self.stage(name, camera).write(clip.number, **{k: v[camera] for k, v in tables.items()})

    @cached_property
    def keyframes(self) -> list[Frames]:
        return self.read("bodies", "frames", Frames)

    @cached_property
    def samples(self) -> list[SampledFrame]:
        """All sampled frames, in order of time."""
        clips = {clip.number: clip for clip in self.clips}
        found = [
            SampledFrame(camera, n, time, clips[n // CLIP_FRAME_STRIDE], self.image_path(camera, n))
            for camera, rows in enumerate(self.keyframes)
            for n, time in zip(rows.frame.tolist(), rows.time.tolist(), strict=True)
        ]
        return sorted(found, key=lambda sample: sample.time)

    @cached_property
    def by_clip(self) -> dict[int, list[SampledFrame]]:
        return {n: list(group) for n, group in groupby(self.samples, lambda p: p.clip.number)}

    def group_by_camera(
        self, found: Iterable[tuple[SampledFrame, _Rows]], kind: type[_Rows]
    ) -> list[_Rows]:
        parts: list[list[_Rows]] = [[] for _ in self.cameras]
        for sample, rows in found:
            parts[sample.camera].append(rows)
        return list(map(kind.join, parts))
