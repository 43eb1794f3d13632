"""The sampled pictures, and what the models saw in them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, product
from pathlib import Path
from typing import TypeVar

import numpy as np

from orveil.adaptation import clips
from orveil.adaptation.clips import Clip
from orveil.core.frame import Frame
from orveil.core.records import Camera
from orveil.core.tables import HIGH_SCORE, Detections, Frames, Table
from orveil.media import pictures
from orveil.work.chunks import Chunks

IN_A_CLIP = 1000  # a picture's frame number is its clip's times this, plus its place there
BREAK = 3.0  # seconds put between clips that do not follow each other: no track bridges them

_LONGEST_RUN = 12  # clips

_Rows = TypeVar("_Rows", bound=Table)


@dataclass(frozen=True)
class Picture:
    camera: int
    frame: int
    time: float
    clip: Clip
    path: Path

    @property
    def setting(self) -> tuple[int, int]:
        """The same for pictures with one background."""
        return self.camera, self.clip.light

    def read(self) -> Frame:
        return Frame(self.frame, self.time, pictures.read(self.path))

    def among(self, rows: Sequence[_Rows]) -> _Rows:
        """Its own rows, from a table in frame order for each camera."""
        own = rows[self.camera]
        return own[slice(*np.searchsorted(own.frame, (self.frame, self.frame + 1)))]


class Album:
    """A stage has a chunk for each camera and clip. Times have the unused footage cut out."""

    def __init__(self, folder: Path, cameras: Sequence[Camera], planned: list[Clip]) -> None:
        self.folder, self.cameras, self.planned = folder, cameras, planned

    def stage(self, name: str, camera: int) -> Chunks:
        return Chunks(self.folder / name / str(camera))

    def has(self, name: str, clip: Clip) -> bool:
        return self.stage(name, len(self.cameras) - 1).has(clip.number)

    def path_of(self, camera: int, frame: int) -> Path:
        return self.folder / "pictures" / f"{camera}-{frame}.jpg"

    @cached_property
    def clips(self) -> list[Clip]:
        """Those that were gathered."""
        people = {clip: 0 for clip in self.planned if self.has("bodies", clip)}
        for clip, camera in product(people, range(len(self.cameras))):
            found = self.stage("bodies", camera).read(clip.number, "bodies", Detections)
            people[clip] += int((found.score >= HIGH_SCORE).sum())
        return clips.with_held_back(people)

    @cached_property
    def _shifts(self) -> dict[int, float]:
        shifts: dict[int, float] = {}
        end = -BREAK
        for clip in sorted(self.clips, key=lambda clip: clip.number):
            follows = clip.number - 1 in shifts and clip.number % _LONGEST_RUN
            start = end if follows else end + BREAK
            shifts[clip.number], end = start - clip.start, start + clips.SECONDS
        return shifts

    def own_time(self, picture: Picture) -> float:
        """In its camera's seconds."""
        shift = self._shifts[picture.clip.number]
        return picture.time - shift - self.cameras[picture.camera].offset

    def read(self, name: str, table: str, kind: type[_Rows]) -> list[_Rows]:
        """For each camera, from the clips that the stage has."""
        return [kind.join(self._read(name, table, kind, c)) for c in range(len(self.cameras))]

    def _read(self, name: str, table: str, kind: type[_Rows], camera: int) -> Iterator[_Rows]:
        stage = self.stage(name, camera)
        for number, shift in self._shifts.items():
            if stage.has(number):
                rows = stage.read(number, table, kind)
                # Only gathering, which cannot know what will be cut out, writes the shared clock.
                yield replace(rows, time=rows.time + shift * (name == "bodies"))

    def write(self, name: str, clip: Clip, **tables: Sequence[Table]) -> None:
        """Each table is given for each camera."""
        for camera in range(len(self.cameras)):
            self.stage(name, camera).write(clip.number, **{k: v[camera] for k, v in tables.items()})

    @cached_property
    def keyframes(self) -> list[Frames]:
        return self.read("bodies", "frames", Frames)

    @cached_property
    def pictures(self) -> list[Picture]:
        """In order of time."""
        by_number = {clip.number: clip for clip in self.clips}
        found = [
            Picture(camera, frame, time, by_number[frame // IN_A_CLIP], self.path_of(camera, frame))
            for camera, rows in enumerate(self.keyframes)
            for frame, time in zip(rows.frame.tolist(), rows.time.tolist(), strict=True)
        ]
        return sorted(found, key=lambda picture: picture.time)

    @cached_property
    def by_clip(self) -> dict[int, list[Picture]]:
        return {n: list(own) for n, own in groupby(self.pictures, lambda p: p.clip.number)}

    def by_camera(self, found: Iterable[tuple[Picture, _Rows]], kind: type[_Rows]) -> list[_Rows]:
        parts: list[list[_Rows]] = [[] for _ in self.cameras]
        for picture, rows in found:
            parts[picture.camera].append(rows)
        return list(map(kind.join, parts))
