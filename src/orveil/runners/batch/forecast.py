"""Estimates a batch's time and disk use for `--dry-run`. Loads no model, writes nothing."""

import heapq
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from orveil.core import machine
from orveil.core.errors import OrveilError
from orveil.core.parallel import workers_for
from orveil.core.records import Camera, Role
from orveil.core.settings import Association, RenderSettings, RunSettings, TimingSettings
from orveil.io.formats import zone_file
from orveil.io.media import decoding, inputs
from orveil.io.media.footage import footage_length, open_footage
from orveil.io.media.frame_types import StreamInfo
from orveil.models.runtime import engine
from orveil.runners.batch import notices, planning, slots
from orveil.runners.batch.case import BatchListener, Case, CaseOutcome, CaseStatus
from orveil.runners.batch.planning import BatchPlan, WorkTree
from orveil.runners.batch.request import BatchRequest
from orveil.runners.batch.slots import WorkerSlot

# The least and the most that were measured: see docs/batch.md.
_VIDEO_BITS_PER_PIXEL = np.array([0.04, 0.18])  # at CRF 18; six steps more about halve it
_JPEG_BITS_PER_PIXEL = np.array([1.3, 3.4])
_LOSSLESS_BITS_PER_PIXEL = np.array([3.8, 9.2])
_WORK_BYTES_PER_SECOND = np.array([53e3, 54e3])
_KEYFRAMES_PER_SECOND = 5

# Core-seconds for a second of busy 1080p footage at 15 frames a second: see docs/figures.md.
CORE_SECONDS = 2.45
CORE_SECONDS_WITH_SITE = 1.4
CODING_CORE_SECONDS = 0.6  # the part of either that decodes and encodes, and so follows the pixels
_MEASURED_PIXELS_PER_SECOND = 1920 * 1080 * 15
TIME_ALLOWANCE = np.array([0.5, 2.0])  # for other CPUs and scenes. It is chosen, and not measured


@dataclass(frozen=True)
class CameraEstimate:
    """One camera's forecast. `output` and `work` are the least and most bytes it should take."""

    camera: Camera
    files: int
    seconds: float
    output: np.ndarray
    work: np.ndarray
    core_seconds: float


@dataclass
class Forecast:
    """Estimates for each case to run. `free` is the free bytes for the output and for the work."""

    plan: BatchPlan
    free: tuple[int, int]
    cameras: dict[str, list[CameraEstimate]] = field(default_factory=dict)

    @property
    def all_cameras(self) -> list[CameraEstimate]:
        return [camera for cameras in self.cameras.values() for camera in cameras]

    @property
    def core_seconds(self) -> np.ndarray:
        """The least and the most CPU time."""
        return TIME_ALLOWANCE * sum(camera.core_seconds for camera in self.all_cameras)

    def wall_seconds(self, workers: Sequence[WorkerSlot]) -> np.ndarray:
        """The least and the most time, as each case in turn goes to the first worker to be free."""
        crowding = max(1, sum(slot.cores for slot in workers) / machine.usable_cores())
        free = [(0.0, n, min(s.cores, workers_for(s.cores))) for n, s in enumerate(workers)]
        for cameras in self.cameras.values():
            at, number, cores = free[0]
            seconds = sum(camera.core_seconds for camera in cameras) / cores
            heapq.heapreplace(free, (at + seconds, number, cores))
        return TIME_ALLOWANCE * crowding * max(free)[0]


def may_use_gpu(device: str | None, on_ray: bool) -> bool:
    """A GPU that is named need not be here, since a dry run is often made on another machine."""
    return device.lower() != "cpu" if device else on_ray or engine.list_devices()[0] != "cpu"


def cpu_workers(request: BatchRequest, expected: Forecast) -> list[WorkerSlot]:
    return slots.plan_local("cpu", request.jobs, len(expected.cameras))


def uncounted(settings: RunSettings, cameras: Sequence[CameraEstimate]) -> list[str]:
    """Names the choices that take time and are not in the rates."""
    models, analysis, render = settings.models, settings.analysis, settings.render
    usual = RenderSettings()
    costly = {
        "--hide": render.hide,
        "screen and endoscope streams": any(one.camera.role is not Role.ROOM for one in cameras),
        "other models": models.detector or models.pose or models.appearance,
        "--association": analysis.association is not Association.MIXTURE,
        "--smallest-head": analysis.smallest_head,
        "--full-precision": analysis.full_precision,
        "another encoding": (render.codec, render.preset) != (usual.codec, usual.preset),
        "reading and writing pictures": any(one.camera.kind != "video" for one in cameras),
    }
    return [name for name, is_chosen in costly.items() if is_chosen]


def estimate_batch(request: BatchRequest, events: BatchListener) -> Forecast:
    found, noted = planning.find_cases(request), list[tuple[str, str]]()
    with events.progress() as progress:
        plan = planning.plan_batch(request, found, WorkTree(request), progress)
        result = Forecast(plan, (_free_bytes(request.output), _free_bytes(request.work)))
        for case in (task.case for task in progress.through("Opening the files", plan.tasks)):
            with notices.redirect((own := list[str]()).append):
                try:
                    result.cameras[case.name] = _estimate_case(request, case)
                except (OrveilError, OSError) as error:
                    reasons = dict.fromkeys([str(error), *_source_errors(request, case)])
                    plan.outcomes[case.name] = CaseOutcome(CaseStatus.FAILED, "\n".join(reasons))
            noted += [(case.name, notice) for notice in own]
    for name, notice in noted:
        notices.log_for(name, notice)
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
    rate = CORE_SECONDS_WITH_SITE if request.settings.site else CORE_SECONDS
    coded = frames * camera.width * camera.height / _MEASURED_PIXELS_PER_SECOND
    searched = min(analysed, frames / _KEYFRAMES_PER_SECOND)
    time = CODING_CORE_SECONDS * coded + (rate - CODING_CORE_SECONDS) * searched
    return CameraEstimate(camera, len(footage.files()), seconds, output, work, time)


def _source_errors(request: BatchRequest, case: Case) -> Iterator[str]:
    """Yields the error of every bad source, whereas a run names only the first."""
    timing = TimingSettings(fps=request.settings.timing.fps)
    layout = request.settings.layout.model_copy(update={"roles": {}})
    for path in case.paths:
        try:
            inputs.load_cameras([path], timing, layout)
        except (OrveilError, OSError) as error:
            yield str(error)
