"""A second of one camera for the page: its pictures, and its covers."""

import base64
import threading
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from orveil.core.records import Camera
from orveil.core.tables import Frames, Shape
from orveil.media.seeking import Seeker
from orveil.review.recording import Recording, frame_at, frames_within
from orveil.work.results import Results

_QUALITY = [cv2.IMWRITE_JPEG_QUALITY, 88]
_OPEN_SOURCES = 16


@lru_cache(_OPEN_SOURCES)
def _seeker(camera: Camera, seconds: float, sha256: str) -> tuple[Seeker, threading.Lock]:
    return Seeker(camera, seconds), threading.Lock()


def _of_second(view: Results, second: int) -> Frames:
    """With the frame that is still showing when it begins."""
    frames = frames_within(view, second, np.nextafter(second + 1.0, -np.inf))
    if second < 0 or second > view.timeline.seconds + 1:
        return frames
    showing = frame_at(view, second)
    return frames if showing.frame[0] in frames.frame else Frames.join([showing, frames])


def pictures(recording: Recording, camera: int, second: int, width: int) -> list[dict[str, Any]]:
    view = recording.view(camera)
    shown = _encoded(view, _of_second(view, second), width)
    recording.served[view.camera.name].add(second)
    return shown


def glimpse(recording: Recording, camera: int, time: float, width: int) -> list[dict[str, Any]]:
    """The one frame that is showing then, which comes much sooner than its whole second."""
    view = recording.view(camera)
    return _encoded(view, frame_at(view, time), width)


def _encoded(view: Results, frames: Frames, width: int) -> list[dict[str, Any]]:
    seeker, lock = _seeker(view.camera, view.timeline.seconds, view.sha256)
    times, shown = frames.time.tolist(), []
    with lock:
        found = seeker.pictures(times, width / view.camera.width)
        for number, time, rgb in zip(frames.frame.tolist(), times, found, strict=True):
            jpeg = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), _QUALITY)[1]
            shown.append(
                {"frame": number, "time": time, "jpeg": base64.b64encode(jpeg.data).decode()}
            )
    return shown


def covers(recording: Recording, camera: int, second: int) -> list[dict[str, Any]]:
    view, plan = recording.view(camera), recording.standing.plans[camera]
    whole = {edit for edit, mark in plan.marks if mark.mark in ("blackout", "cut")}
    cuts = {edit for edit, mark in plan.marks if mark.mark == "cut"}

    def source(shape: int, doubtful: bool, edit: int) -> str:
        if shape == Shape.BLOCK:
            return "blackout" if edit in whole else "zone"
        return "drawn" if edit else "doubtful" if doubtful else "model"

    frames, shown = _of_second(view, second), []
    for number, time in zip(frames.frame.tolist(), frames.time.tolist(), strict=True):
        own = recording.covers(camera, int(view.chunk_at(time)))[1].of_frames([number])
        rows = zip(*(c.tolist() for c in (own.box, own.shape, own.doubtful, own.edit)), strict=True)
        listed = [
            {
                "box": [round(side, 2) for side in box],
                "shape": "oval" if shape == Shape.OVAL else "rectangle",
                "source": source(shape, doubtful, edit),
                "edit": edit or None,
            }
            for box, shape, doubtful, edit in rows
            if edit not in cuts
        ]
        shown.append(
            {"frame": number, "time": time, "cut": plan.cuts.holds(time), "covers": listed}
        )
    return shown
