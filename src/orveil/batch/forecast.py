"""`--dry-run`: what a batch would do and need. It loads no model and writes nothing."""

import logging
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from orveil.batch import planning
from orveil.batch.case import Case, Outcome, Status, Task
from orveil.batch.planning import Plan
from orveil.batch.request import Request
from orveil.batch.tree import Tree
from orveil.batch.watching import Watcher, notices_to
from orveil.core.errors import OrveilError
from orveil.core.records import Camera
from orveil.core.settings import Look, chosen
from orveil.formats import zones
from orveil.media import decoding
from orveil.media.footage import footage_of, length_of
from orveil.media.video_frames import Track

log = logging.getLogger("orveil")

# The least and the most that were measured: see docs/batch.md.
_VIDEO_BITS_A_PIXEL = np.array([0.04, 0.18])  # at CRF 18; six steps more about halve it
_JPEG_BITS_A_PIXEL = np.array([1.3, 3.4])
_LOSSLESS_BITS_A_PIXEL = np.array([3.8, 9.2])
_WORK_BYTES_A_SECOND = np.array([33e3, 41e3])
_KEYFRAMES_A_SECOND = 5


@dataclass(frozen=True)
class Filmed:
    """`output`, `work`: the least and the most bytes that it is likely to take."""

    camera: Camera
    files: int
    seconds: float
    output: np.ndarray
    work: np.ndarray


@dataclass
class Forecast:
    """`cameras`: of each case that is to be run. `free`: bytes, for the output and for the work."""

    plan: Plan
    free: tuple[int, int]
    cameras: dict[str, list[Filmed]] = field(default_factory=dict)

    @property
    def filmed(self) -> list[Filmed]:
        return [one for own in self.cameras.values() for one in own]


def forecast(request: Request, watcher: Watcher) -> Forecast:
    found, notices = planning.grouped(request), list[str]()
    with watcher.progress() as progress:
        plan = planning.plan(request, found, Tree(request), progress)
        result = Forecast(plan, (_free(request.output), _free(request.work)))
        with notices_to(notices.append):
            for task in progress.through("Opening the files", plan.tasks):
                try:
                    result.cameras[task.case.name] = _filmed(request, task)
                except (OrveilError, OSError) as error:
                    faults = dict.fromkeys([str(error), *_unreadable(request, task.case)])
                    plan.outcomes[task.case.name] = Outcome(Status.FAILED, "\n".join(faults))
    for notice in notices:
        log.warning("%s", notice)
    return result


def _free(path: Path) -> int:
    return shutil.disk_usage(next(up for up in (path, *path.parents) if up.exists())).free


def _filmed(request: Request, task: Task) -> list[Filmed]:
    cameras = task.case.cameras(request.timing, request.layout)
    if path := request.given.get("zones"):
        zones.read(path, cameras)
    return [_measured(request, camera) for camera in cameras]


def _measured(request: Request, camera: Camera) -> Filmed:
    footage, seconds = footage_of(camera), length_of(camera)
    if camera.kind == "video":
        with decoding.opened(camera.path) as container:
            frames = seconds * float(Track.of(decoding.video_stream(container, camera.stream)).rate)
        bits = _VIDEO_BITS_A_PIXEL * 2 ** ((18 - chosen(Look, request.given).quality) / 6)
    else:
        names = footage.output_names()
        lossy = names[0].lower().endswith((".jpg", ".jpeg", ".webp"))
        frames, bits = len(names), _JPEG_BITS_A_PIXEL if lossy else _LOSSLESS_BITS_A_PIXEL
    analysed = frames / _KEYFRAMES_A_SECOND if request.given.get("every_frame") else seconds
    output = bits / 8 * frames * camera.width * camera.height
    return Filmed(camera, len(footage.files()), seconds, output, _WORK_BYTES_A_SECOND * analysed)


def _unreadable(request: Request, case: Case) -> Iterator[str]:
    """A run names only the first."""
    for path in case.paths:
        try:
            replace(case, sources=(path,), start=0, end=None).cameras(
                request.timing, request.layout
            )
        except (OrveilError, OSError) as error:
            yield str(error)
