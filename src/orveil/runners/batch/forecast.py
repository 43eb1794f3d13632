"""Estimates a batch's hours and disk use for `--dry-run`. Loads no model, writes nothing."""

import logging
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from orveil.core.errors import OrveilError
from orveil.core.records import Camera
from orveil.io.formats import zone_file
from orveil.io.media import decoding
from orveil.io.media.footage import footage_length, open_footage
from orveil.io.media.frame_types import StreamInfo
from orveil.runners.batch import planning
from orveil.runners.batch.case import BatchListener, Case, CaseOutcome, CaseStatus, redirect_notices
from orveil.runners.batch.planning import BatchPlan, WorkTree
from orveil.runners.batch.request import BatchRequest

log = logging.getLogger("orveil")

# The least and the most that were measured: see docs/batch.md.
_VIDEO_BITS_PER_PIXEL = np.array([0.04, 0.18])  # at CRF 18; six steps more about halve it
_JPEG_BITS_PER_PIXEL = np.array([1.3, 3.4])
_LOSSLESS_BITS_PER_PIXEL = np.array([3.8, 9.2])
_WORK_BYTES_PER_SECOND = np.array([53e3, 54e3])
_KEYFRAMES_PER_SECOND = 5


@dataclass(frozen=True)
class CameraEstimate:
    """One camera's forecast. `output` and `work` are the least and most bytes it should take."""

    camera: Camera
    files: int
    seconds: float
    output: np.ndarray
    work: np.ndarray


@dataclass
class Forecast:
    """Estimates for each case to run. `free` is the free bytes for the output and for the work."""

    plan: BatchPlan
    free: tuple[int, int]
    cameras: dict[str, list[CameraEstimate]] = field(default_factory=dict)

    @property
    def all_cameras(self) -> list[CameraEstimate]:
        return [camera for cameras in self.cameras.values() for camera in cameras]


def estimate_batch(request: BatchRequest, events: BatchListener) -> Forecast:
    found, notices = planning.find_cases(request), list[str]()
    with events.progress() as progress:
        plan = planning.plan_batch(request, found, WorkTree(request), progress)
        result = Forecast(plan, (_free_bytes(request.output), _free_bytes(request.work)))
        with redirect_notices(notices.append):
            for case in (task.case for task in progress.through("Opening the files", plan.tasks)):
                try:
                    result.cameras[case.name] = _estimate_case(request, case)
                except (OrveilError, OSError) as error:
                    reasons = dict.fromkeys([str(error), *_source_errors(request, case)])
                    plan.outcomes[case.name] = CaseOutcome(CaseStatus.FAILED, "\n".join(reasons))
    for notice in notices:
        log.warning("%s", notice)
    return result


def _free_bytes(path: Path) -> int:
    return shutil.disk_usage(next(up for up in (path, *path.parents) if up.exists())).free


def _estimate_case(request: BatchRequest, case: Case) -> list[CameraEstimate]:
    cameras = case.cameras(request.settings.timing, request.settings.layout)
    if path := request.settings.zones:
        zone_file.read(path, cameras)
    return [_estimate_camera(request, camera) for camera in cameras]


def _estimate_camera(request: BatchRequest, camera: Camera) -> CameraEstimate:
    footage, seconds = open_footage(camera), footage_length(camera)
    if camera.kind == "video":
        with decoding.open_video(camera.path) as container:
            stream = decoding.video_stream(container, camera.stream)
            frames = seconds * float(StreamInfo.from_stream(stream).rate)
        bits = _VIDEO_BITS_PER_PIXEL * 2 ** ((18 - request.settings.render.quality) / 6)
    else:
        names = footage.output_names()
        lossy = names[0].lower().endswith((".jpg", ".jpeg", ".webp"))
        frames, bits = len(names), _JPEG_BITS_PER_PIXEL if lossy else _LOSSLESS_BITS_PER_PIXEL
    analysed = frames / _KEYFRAMES_PER_SECOND if request.settings.analysis.every_frame else seconds
    output = bits / 8 * frames * camera.width * camera.height
    work = _WORK_BYTES_PER_SECOND * analysed
    return CameraEstimate(camera, len(footage.files()), seconds, output, work)


def _source_errors(request: BatchRequest, case: Case) -> Iterator[str]:
    """Yields the error of every bad source, whereas a run names only the first."""
    timing, layout = request.settings.timing, request.settings.layout
    for path in case.paths:
        try:
            replace(case, sources=(path,), start=0, end=None).cameras(timing, layout)
        except (OrveilError, OSError) as error:
            yield str(error)
