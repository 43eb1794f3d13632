"""Takes the bodies from the user's box files, in place of a detector."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from orveil.core import boxes
from orveil.core.errors import InputError
from orveil.core.files import sha256, sha256_of_all
from orveil.core.interpolation import equal_pairs
from orveil.core.records import Camera, ModelRecord, by_any_name
from orveil.core.tables import HIGH_SCORE, LOW_SCORE, Detections, Frames
from orveil.io.formats import mot
from orveil.store.camera_results import CameraResults
from orveil.tracking import subsampling

log = logging.getLogger("orveil")


@dataclass(frozen=True)
class BoxFiles:
    """The user's MOT box files and their rows, by camera name."""

    paths: dict[str, Path]
    rows: dict[str, mot.MotRows]

    @staticmethod
    def read(folder: Path, cameras: Sequence[Camera]) -> "BoxFiles":
        available, rows = mot.files_by_camera(folder, by_any_name(cameras)), {}
        files: dict[str, Path] = {}
        for name, camera in by_any_name(cameras).items():
            if name in available:
                files.setdefault(camera.name, available[name])
        for camera in cameras:
            if camera.name not in files:
                name = camera.source_name or camera.name
                raise InputError(f"{folder}: no {name}.txt. Each camera needs a box file.")
            path = files[camera.name]
            rows[camera.name] = mot.read(path)
            mot.check_in_picture(path, rows[camera.name], (camera.width, camera.height))
        return BoxFiles({name: files[name] for name in rows}, rows)

    def fingerprint(self, camera: Camera) -> str:
        return sha256(self.paths[camera.name])

    def record(self) -> ModelRecord:
        return ModelRecord(
            name="detections", source="box files", revision="", licence="the user's",
            sha256=sha256_of_all(self.paths.values()), low=LOW_SCORE, high=HIGH_SCORE,
        )  # fmt: skip

    def store(self, results: CameraResults) -> None:
        camera, frames = results.camera, results.timeline.frames
        rows = self.rows[camera.name]
        if len(rows.frame) and rows.frame[-1] >= frames and camera.end is None:
            log.warning(
                "%s: has boxes up to frame %d, but the camera has %d frames. Is it for this video?",
                self.paths[camera.name], rows.frame[-1] + 1, frames,
            )  # fmt: skip
        processed = subsampling.processed_frames(rows.frame, 0, frames - 1)
        for chunk in results["bodies"].missing(results.timeline.chunks):
            bodies = _at_keyframes(results.keyframes(chunk), rows, processed, camera)
            results["bodies"].write(chunk, bodies=bodies)


def _at_keyframes(
    keyframes: Frames, rows: mot.MotRows, processed: np.ndarray, camera: Camera
) -> Detections:
    """Gives each keyframe the boxes of the nearest processed frame: a detector may skip some."""
    nearest = processed[np.searchsorted((processed[1:] + processed[:-1]) / 2, keyframes.frame)]
    key, row = equal_pairs(nearest, rows.frame)
    box = boxes.clip(rows.box[row], camera.width, camera.height)
    bodies = Detections(keyframes.frame[key], keyframes.time[key], box, rows.score[row])
    return bodies[(bodies.score >= LOW_SCORE) & (boxes.sizes(box).min(axis=1) >= 1)]
