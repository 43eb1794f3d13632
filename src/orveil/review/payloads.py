"""Builds the JSON that the review page gets: recordings, doubts, edits, frames and covers."""

import base64
import hashlib
import threading
from collections.abc import Sequence
from functools import lru_cache
from heapq import merge
from itertools import islice
from typing import Any

import cv2
import numpy as np

from orveil.core.corrections import PixelCorrection
from orveil.core.errors import InputError
from orveil.core.records import DOUBT_REASONS, Camera
from orveil.core.tables import Frames, Shape
from orveil.io.media.footage import FrameSeeker
from orveil.io.media.pictures import escape_surrogates
from orveil.redaction.apply_edits import time_span
from orveil.release.review_status import DoubtStatus, ReviewStatus
from orveil.review.recording import Recording
from orveil.store import edit_log
from orveil.store.camera_results import CameraResults
from orveil.store.frame_lookup import frame_at, frames_in_span

_MAX_QUEUE_LENGTH = 200
_JPEG_PARAMS = [cv2.IMWRITE_JPEG_QUALITY, 88]
_MAX_OPEN_SOURCES = 16

Json = dict[str, Any]


def describe_queue(recordings: Sequence[Recording]) -> Json:
    """Describes each recording's counts, and the heaviest open doubts across all of them."""
    listed: list[Json] = []
    queues = []
    for index, recording in enumerate(recordings):
        fields = {"id": index, "name": recording.name, "open": 0, "total": 0, "pending": False}
        try:
            # `pending` is read first, so that it is never false while doubts are still missing.
            status, pending, doubts = recording.status, recording.pending, recording.doubts
        except (InputError, OSError) as error:  # such as one that is being analysed again
            listed.append(fields | {"fault": escape_surrogates(str(error))})
            continue
        open_doubts = [(name, one) for name, one in doubts.items() if one.open]
        queues.append([_describe_doubt(index, *pair) for pair in open_doubts[:_MAX_QUEUE_LENGTH]])
        counts = {"open": len(open_doubts), "total": len(doubts), "pending": pending}
        listed.append(fields | counts | {"signed": bool(_signer(status))})
    doubts_by_weight = merge(*queues, key=lambda doubt: -doubt["weight"])
    return {
        **{count: sum(one[count] for one in listed) for count in ("open", "total")},
        "pending": any(one["pending"] for one in listed),
        "recordings": listed,
        "doubts": list(islice(doubts_by_weight, _MAX_QUEUE_LENGTH)),
    }


def describe_recording(index: int, recording: Recording, known: str = "") -> Json:
    """Describes a recording. Doubts can be megabytes, so `known` may leave them out.

    `known` is the `doubts_key` of the doubts that the page already has, or "later".
    """
    status, doubts = recording.status, recording.doubts
    key = hashlib.sha256("\n".join(doubts).encode()).hexdigest()
    wanted = known not in (key, "later")
    manifest, cameras, edits = status.work.manifest, status.cameras, status.corrections.edits
    verdict, sample = status.history.verdict, status.sample
    checked = "none" if not verdict else "failed" if verdict.faults else "passed"
    return {
        "id": index,
        "name": recording.name,
        "stills": cameras[0].camera.kind == "picture",
        "region": manifest.look.region,
        "color": manifest.look.color,
        "zones_checked": status.zones_checked,
        "notices": [*manifest.notices, *status.notices],
        "cameras": [
            {
                **results.camera.model_dump(include={"name", "width", "height"}),
                **results.timeline.model_dump(include={"seconds", "frames"}),
                **vars(edit_log.camera_clock(results)),
            }
            for results in cameras
        ],
        "doubts": [_describe_doubt(index, *pair) for pair in doubts.items()] if wanted else None,
        "doubts_key": key,
        "closed": [number for number, one in enumerate(doubts.values()) if not one.open],
        "edits": describe_edits(status, status.edits),
        "undo": edits[-1].summary if edits and edits[-1].origin != "zones file" else None,
        "status": {
            "render": status.render,
            "output": status.output and escape_surrogates(str(status.output)),
            "verify": checked if status.render == "current" else "none",
            "faults": list(map(escape_surrogates, verdict.faults)) if verdict else [],
            "signed_by": _signer(status),
        },
        "sample": {
            "checked": len(sample.checked),
            "missed": sample.missed,
            "bound": sample.upper_bound,
        },
    }


def describe_edits(status: ReviewStatus, wanted: Sequence[edit_log.Edit]) -> list[Json]:
    spans: dict[int, list[Json]] = {edit.id: [] for edit in wanted}
    for camera, plan in enumerate(status.plans):
        for edit, correction in plan.corrections:
            if edit in spans and isinstance(correction, PixelCorrection):
                span, last = time_span(correction), plan.results.timeline.seconds
                ends = {"start": max(span.start, 0), "end": min(span.end, last)}
                spans[edit].append({"camera": camera, "mark": correction.mark, **ends})
    return [{"id": edit.id, "summary": edit.summary, "spans": spans[edit.id]} for edit in wanted]


def _describe_doubt(recording: int, name: str, queued: DoubtStatus) -> Json:
    fields = {"id": name, "recording": recording, "camera": queued.camera, "open": queued.open}
    return {**vars(queued.doubt), **fields, "why": DOUBT_REASONS[queued.doubt.kind]}


def _signer(status: ReviewStatus) -> str | None:
    sign_off = status.history.sign_off
    return sign_off.by if sign_off and status.render == "current" else None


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
    return _encode_jpegs(results, frame_at(results, time), width)


def _encode_jpegs(results: CameraResults, frames: Frames, width: int) -> list[Json]:
    seeker, lock = _cached_seeker(results.camera, results.timeline.seconds, results.sha256)
    times, payload = frames.time.tolist(), []
    with lock:
        found = seeker.pictures(times, width / results.camera.width)
        for number, time, rgb in zip(frames.frame.tolist(), times, found, strict=True):
            jpeg = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), _JPEG_PARAMS)[1]
            text = base64.b64encode(jpeg.data).decode()
            payload.append({"frame": number, "time": time, "jpeg": text})
    return payload


def describe_covers(recording: Recording, camera: int, second: int) -> list[Json]:
    results, plan = recording.results(camera), recording.status.plans[camera]
    full_frame = {edit for edit, c in plan.corrections if c.mark in ("blackout", "cut")}
    cuts = {edit for edit, c in plan.corrections if c.mark == "cut"}

    def source(shape: int, doubtful: bool, edit: int) -> str:
        if shape == Shape.BLOCK:
            return "blackout" if edit in full_frame else "zone"
        return "drawn" if edit else "doubtful" if doubtful else "model"

    frames, payload = _frames_in_second(results, second), []
    for number, time in zip(frames.frame.tolist(), frames.time.tolist(), strict=True):
        covers = recording.covers(camera, int(results.chunk_at(time)))[1].of_frames([number])
        columns = covers.box, covers.shape, covers.doubtful, covers.edit
        listed = [
            {
                "box": [round(side, 2) for side in box],
                "shape": "oval" if shape == Shape.OVAL else "rectangle",
                "source": source(shape, doubtful, edit),
                "edit": edit or None,
            }
            for box, shape, doubtful, edit in zip(*(c.tolist() for c in columns), strict=True)
            if edit not in cuts
        ]
        cut = plan.cuts.contains(time)
        payload.append({"frame": number, "time": time, "cut": cut, "covers": listed})
    return payload
