"""Bodies from the user's box files, in place of a detector."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from orveil.core import boxes
from orveil.core.errors import InputError
from orveil.core.files import sha256, sha256_of_all
from orveil.core.instants import equal_pairs
from orveil.core.records import Camera, ModelRecord, by_any_name
from orveil.core.tables import HIGH_SCORE, LOW_SCORE, Detections, Frames
from orveil.formats import mot
from orveil.tracking import pace
from orveil.work.results import Results

log = logging.getLogger("orveil")


@dataclass(frozen=True)
class GivenBodies:
    """By the camera's name."""

    paths: dict[str, Path]
    rows: dict[str, mot.Rows]

    @staticmethod
    def read(folder: Path, cameras: Sequence[Camera]) -> "GivenBodies":
        there, rows = mot.files_in(folder, by_any_name(cameras)), {}
        files: dict[str, Path] = {}
        for name, camera in by_any_name(cameras).items():
            if name in there:
                files.setdefault(camera.name, there[name])
        for camera in cameras:
            if camera.name not in files:
                name = camera.source_name or camera.name
                raise InputError(f"{folder}: no {name}.txt. Each camera needs a box file.")
            rows[camera.name] = mot.read(files[camera.name])
            mot.check_within(files[camera.name], rows[camera.name], (camera.width, camera.height))
        return GivenBodies({name: files[name] for name in rows}, rows)

    def fingerprint(self, camera: Camera) -> str:
        return sha256(self.paths[camera.name])

    def record(self) -> ModelRecord:
        return ModelRecord(
            name="detections", source="box files", revision="", licence="the user's",
            sha256=sha256_of_all(self.paths.values()), low=LOW_SCORE, high=HIGH_SCORE,
        )  # fmt: skip

    def store(self, view: Results) -> None:
        camera, frames = view.camera, view.timeline.frames
        rows = self.rows[camera.name]
        if len(rows.frame) and rows.frame[-1] >= frames and camera.end is None:
            log.warning(
                "%s: has boxes up to frame %d, but the camera has %d frames. Is it for this video?",
                self.paths[camera.name], rows.frame[-1] + 1, frames,
            )  # fmt: skip
        looked_at = pace.looked_at(rows.frame, 0, frames - 1)
        for chunk in view["bodies"].missing(view.timeline.chunks):
            found = _at(view.keyframes(chunk), rows, looked_at, camera)
            view["bodies"].write(chunk, bodies=found)


def _at(keyframes: Frames, rows: mot.Rows, looked_at: np.ndarray, camera: Camera) -> Detections:
    """The detector may have skipped frames, so each keyframe gets the nearest that it saw."""
    nearest = looked_at[np.searchsorted((looked_at[1:] + looked_at[:-1]) / 2, keyframes.frame)]
    key, row = equal_pairs(nearest, rows.frame)
    box = boxes.clipped(rows.box[row], camera.width, camera.height)
    found = Detections(keyframes.frame[key], keyframes.time[key], box, rows.score[row])
    return found[(found.score >= LOW_SCORE) & (boxes.sizes(box).min(axis=1) >= 1)]
