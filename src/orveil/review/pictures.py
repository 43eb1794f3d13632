"""The frames that the review page shows, and their covers."""

import base64
import threading
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from orveil.core.corrections import KeepZone
from orveil.core.images import resize
from orveil.core.records import Camera
from orveil.core.tables import Category, Covers, Frames, Shape
from orveil.io.media.footage import FrameSeeker
from orveil.redaction.apply_edits import time_span
from orveil.redaction.painting import coarsest_step, painted_rgb
from orveil.review.recording import Recording
from orveil.store.camera_results import CameraResults
from orveil.store.frame_lookup import frame_at, frames_in_span

_JPEG_PARAMS = [cv2.IMWRITE_JPEG_QUALITY, 88]
_MAX_OPEN_SOURCES = 16
_CONTENT = {Category.TEXT: "text", Category.SCREEN: "screen", Category.OUTSIDE_BODY: "outside"}

Json = dict[str, Any]


@lru_cache(_MAX_OPEN_SOURCES)
def _cached_seeker(
    camera: Camera, seconds: float, sha256: str
) -> tuple[FrameSeeker, threading.Lock]:
    return FrameSeeker(camera, seconds), threading.Lock()


def _frames_in_second(results: CameraResults, second: int) -> Frames:
    """Returns a second's frames, including the one that is still showing when it begins."""
    frames = frames_in_span(results, second, np.nextafter(second + 1.0, -np.inf))
    if second < 0 or second > results.timeline.seconds + 1:
        return frames
    showing = frame_at(results, second)
    return frames if showing.frame[0] in frames.frame else Frames.join([showing, frames])


def encode_second(recording: Recording, camera: int, second: int, width: int) -> list[Json]:
    results = recording.results(camera)
    payload = _encode_jpegs(results, _frames_in_second(results, second), width)
    recording.served[results.camera.name].add(second)
    return payload


def encode_frame(recording: Recording, camera: int, time: float, width: int) -> list[Json]:
    """Encodes only the frame showing at `time`, which is much quicker than its whole second."""
    results = recording.results(camera)
    if results.camera.kind == "picture":
        recording.served[results.camera.name].add(0)
    return _encode_jpegs(results, frame_at(results, time), width)


def encode_released(recording: Recording, camera: int, time: float, width: int) -> list[Json]:
    results = recording.results(camera)
    rgb = read_released(recording, camera, frame := frame_at(results, time))
    if (scale := width / results.camera.width) < 1:
        rgb = resize(rgb, width, max(1, round(results.camera.height * scale)))
    return _describe_frames(frame, [rgb])


def covers_of(recording: Recording, camera: int, frame: Frames) -> Covers:
    chunk = int(recording.results(camera).chunk_at(frame.time[0]))
    return recording.covers(camera, chunk)[1].of_frames(frame.frame.tolist())


def read(results: CameraResults, frame: Frames) -> np.ndarray:
    seeker, lock = _cached_seeker(results.camera, results.timeline.seconds, results.sha256)
    with lock:
        return next(seeker.pictures(frame.time.tolist(), 1))


def read_released(recording: Recording, camera: int, frame: Frames) -> np.ndarray:
    """Returns a frame as a render paints it."""
    results, look = recording.results(camera), recording.status.work.manifest.look
    covers = covers_of(recording, camera, frame)
    return painted_rgb(read(results, frame), covers, look, coarsest_step(results.camera))


def _encode_jpegs(results: CameraResults, frames: Frames, width: int) -> list[Json]:
    seeker, lock = _cached_seeker(results.camera, results.timeline.seconds, results.sha256)
    with lock:
        found = seeker.pictures(frames.time.tolist(), width / results.camera.width)
        return _describe_frames(frames, found)


def _describe_frames(frames: Frames, found: Iterable[np.ndarray]) -> list[Json]:
    return [
        {"frame": number, "time": time, "jpeg": base64.b64encode(to_jpeg(rgb)).decode()}
        for number, time, rgb in zip(
            frames.frame.tolist(), frames.time.tolist(), found, strict=True
        )
    ]


def to_jpeg(rgb: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), _JPEG_PARAMS)[1].tobytes()


def describe_covers(recording: Recording, camera: int, second: int) -> list[Json]:
    results, plan = recording.results(camera), recording.status.plans[camera]
    full_frame = {edit for edit, c in plan.corrections if c.mark in ("blackout", "cut")}
    cuts = {edit for edit, c in plan.corrections if c.mark == "cut"}
    keep = [(edit, c, time_span(c)) for edit, c in plan.corrections if isinstance(c, KeepZone)]

    def source(shape: int, doubtful: bool, edit: int, category: int) -> str:
        if shape == Shape.BLOCK:
            return _CONTENT.get(category, "blackout" if edit in full_frame else "zone")
        return "drawn" if edit else "doubtful" if doubtful else "model"

    frames, payload = _frames_in_second(results, second), []
    for number, time in zip(frames.frame.tolist(), frames.time.tolist(), strict=True):
        covers = recording.covers(camera, int(results.chunk_at(time)))[1].of_frames([number])
        columns = covers.box, covers.shape, covers.doubtful, covers.edit, covers.category
        listed = [
            {
                "box": [round(side, 2) for side in box],
                "shape": "oval" if shape == Shape.OVAL else "rectangle",
                "source": source(shape, doubtful, edit, kind),
                "edit": edit or None,
            }
            for box, shape, doubtful, edit, kind in zip(*(c.tolist() for c in columns), strict=True)
            if edit not in cuts
        ]
        kept = [
            {"box": zone.box, "shape": "rectangle", "source": "keep", "edit": edit}
            for edit, zone, span in keep
            if span.overlaps(time, time)
        ]
        cut = plan.cuts.contains(time)
        payload.append({"frame": number, "time": time, "cut": cut, "covers": listed, "kept": kept})
    return payload
