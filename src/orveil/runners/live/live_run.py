"""`orveil live`: runs a worker for each camera, and writes a report that holds no address."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import count
from pathlib import Path
from threading import Event
from typing import Literal

import numpy as np
from pydantic import Field

from orveil.core.errors import InputError, OrveilError
from orveil.core.files import atomic_write
from orveil.core.protocols import ContentDetectors, Frame, Models, Site
from orveil.core.records import ModelRecord, Record, Role
from orveil.core.settings import (
    MIN_HEAD_SIZE,
    Hide,
    LiveSettings,
    Preset,
    RenderSettings,
    RunSettings,
)
from orveil.core.tables import Detections
from orveil.release.json_report import render_warnings
from orveil.runners.live import addresses, online_content
from orveil.runners.live.addresses import INSECURE_NOTICE, LiveSource, StreamAddress, StreamSecurity
from orveil.runners.live.camera_worker import CameraWorker
from orveil.runners.live.counters import FrameCounters, SegmentRecord
from orveil.runners.live.sinks import FrameSink, SegmentSink, StreamSink
from orveil.runners.loading import (
    ModelLoader,
    SiteLoader,
    content_models,
    model_loader,
    site_loader,
)
from orveil.tracking import tracker

log = logging.getLogger("orveil")

NO_CROSS_VIEW_NOTICE = "Cross-view recovery is off: live, each camera is on its own."
NO_SOUND_NOTICE = "All sound is dropped. Live output has none, with or without --hide speech."
SCANNING_LOOK_AHEAD = 3.0  # seconds: the default where more than heads is sought
_POLL_SECONDS, _REPORT_SECONDS = 0.1, 5.0
_SCAN_NAMES = {"text": "text", "screens": "screens", "scope": "views outside the body"}


class LiveCameraReport(Record):
    """One camera's `FrameCounters`. Delays are seconds from a frame's arrival to its writing.

    A count of frames with some content is None where that content was not sought.
    """

    name: str
    source: str
    role: Role = Role.ROOM
    frames_received: int
    frames_written: int
    frames_dropped: int
    frames_carried: int = 0
    frames_covered_more: int
    frames_blanked: int
    frames_unscanned: dict[str, int] = Field(default_factory=dict)
    frames_with_text: int | None = None
    frames_with_screens: int | None = None
    frames_outside_body: int | None = None
    keyframes: int
    keyframes_by_large_models: int
    connections_lost: int
    share_covered: float
    mean_delay: float
    worst_delay: float
    segments: list[SegmentRecord]


class LiveReport(Record):
    format: Literal["orveil-live-report"] = "orveil-live-report"
    version: int = 1
    orveil: str
    finished: bool
    look: RenderSettings
    streaming: LiveSettings
    models: dict[str, ModelRecord]
    notices: list[str]
    cameras: list[LiveCameraReport]


def build_report(
    workers: Sequence[CameraWorker], settings: RenderSettings, streaming: LiveSettings,
    models: dict[str, ModelRecord], notices: list[str], finished: bool,
) -> LiveReport:  # fmt: skip
    cameras = list(map(_report_camera, workers))
    return LiveReport(
        orveil=version("orveil"),
        finished=finished,
        look=settings,
        streaming=streaming,
        models=models,
        notices=[*notices, *_list_warnings(cameras, "site" in models), *render_warnings(settings)],
        cameras=cameras,
    )


def _report_camera(worker: CameraWorker) -> LiveCameraReport:
    counters = worker.counters
    written = max(counters.written, 1)
    with_content = {kind: counters.with_content[kind] for kind in worker.scans}
    return LiveCameraReport(
        name=worker.source.name,
        source=worker.source.kind,
        role=worker.source.role,
        frames_received=counters.received,
        frames_written=counters.written,
        frames_dropped=counters.skipped + counters.dropped,
        frames_carried=counters.carried,
        frames_covered_more=counters.covered_more,
        frames_blanked=counters.blanked,
        frames_unscanned={kind: counters.unscanned[kind] for kind in worker.scans},
        frames_with_text=with_content.get("text"),
        frames_with_screens=with_content.get("screens"),
        frames_outside_body=with_content.get("scope"),
        keyframes=counters.keyframes,
        keyframes_by_large_models=counters.teacher_keyframes,
        connections_lost=counters.connections_lost,
        share_covered=round(counters.summed_share / written, 4),
        mean_delay=round(counters.summed_delay / written, 3),
        worst_delay=round(counters.worst_delay, 3),
        segments=list(counters.segments),
    )


def _list_warnings(cameras: list[LiveCameraReport], has_site: bool) -> Iterator[str]:
    for camera in cameras:
        if camera.frames_covered_more:
            yield (
                f"{camera.name}: the models were too late for {camera.frames_covered_more} of "
                f"{camera.frames_written} frames. Whatever had changed was covered, and "
                f"{camera.frames_blanked} were covered whole."
            )
        for kind, late in camera.frames_unscanned.items():
            if late:
                yield (
                    f"{camera.name}: the search for {_SCAN_NAMES[kind]} was too late for {late} "
                    "frames, which were covered whole. A longer --look-ahead may help."
                )
        if camera.frames_carried:
            yield (
                f"{camera.name}: in {camera.frames_carried} of {camera.frames_written} frames the "
                "covers were carried over from nearby frames. A face that showed only for a "
                "moment may have been missed."
            )
        if camera.frames_dropped:
            yield f"{camera.name}: {camera.frames_dropped} frames were dropped."
        if has_site and camera.keyframes_by_large_models:
            yield (
                f"{camera.name}: the large models stood in for the site's student in "
                f"{camera.keyframes_by_large_models} of {camera.keyframes} keyframes."
            )


@dataclass(frozen=True)
class LiveJob:
    sources: list[LiveSource]
    outputs: Path | list[StreamAddress]
    report: Path | None
    render_settings: RenderSettings
    streaming: LiveSettings
    models: ModelLoader
    site: SiteLoader | None
    security: StreamSecurity
    detectors: ContentDetectors

    @staticmethod
    def create(
        sources: Sequence[str], outputs: Sequence[str], settings: RunSettings,
        streaming: LiveSettings, security: StreamSecurity, report: Path | None = None,
    ) -> "LiveJob":  # fmt: skip
        """Parses the addresses, and checks the places that will be written to."""
        cameras = addresses.parse_sources(sources, security, settings.timing.fps)
        cameras = addresses.with_roles(cameras, settings.layout.roles)
        targets, render = addresses.parse_outputs(outputs, cameras, security), settings.render
        if report and (report.exists() or not report.parent.is_dir()):
            raise InputError(f"{report}: the report needs a new file, in a folder that exists.")
        if isinstance(targets, Path):
            _check_output_folder(targets, cameras)
        if "preset" not in render.model_fields_set:
            render = render.model_copy(update={"preset": Preset.ULTRAFAST})
        scanning = any(_content_of(camera, render) for camera in cameras)
        if scanning and "look_ahead" not in streaming.model_fields_set:
            streaming = streaming.model_copy(update={"look_ahead": SCANNING_LOOK_AHEAD})
        detectors = content_models(settings.models.device, settings.analysis.full_precision)
        # Each camera has a thread that analyses and one that scans.
        models, site = model_loader(settings, 2 * len(cameras)), site_loader(settings)
        return LiveJob(
            cameras, targets, report, render, streaming, models, site, security, detectors
        )


def _content_of(source: LiveSource, render: RenderSettings) -> list[str]:
    return render.content_of(source.as_camera(), keep_audio=False)


def _check_output_folder(folder: Path, sources: list[LiveSource]) -> None:
    if not (nearest := next(p for p in (folder, *folder.parents) if p.exists())).is_dir():
        raise InputError(f"{nearest}: not a folder. Choose another -o.")
    for path in (source.address for source in sources):
        if isinstance(path, Path) and path.resolve().is_relative_to(folder.resolve()):
            raise InputError(
                f"{path}: this source is inside the output folder, which is for covered files "
                "only. Choose another -o."
            )


def run_live(
    job: LiveJob, stop: Event, show: Callable[[dict[str, FrameCounters]], None]
) -> LiveReport:
    """Runs until every source has ended, the duration is up, or `stop` is set."""
    general = job.models()
    site = job.site(general) if job.site else None
    notices = general.notices + [NO_CROSS_VIEW_NOTICE] * (len(job.sources) > 1)
    notices += [INSECURE_NOTICE] * job.security.insecure
    notices += [NO_SOUND_NOTICE] * (Hide.SPEECH in job.render_settings.hide)
    for notice in notices:
        log.warning(notice)
    kinds = sorted({k for source in job.sources for k in _content_of(source, job.render_settings)})
    _warm_up(general, site, job.detectors, kinds)
    if stop.is_set():
        raise OrveilError("Stopped while the models were loading. Nothing was written.")
    models = general.models | ({"site": site.record} if site else {})
    models |= {kind: job.detectors.record(kind) for kind in kinds}
    path = job.report
    if isinstance(job.outputs, Path):
        job.outputs.mkdir(parents=True, exist_ok=True)
        names = (job.outputs / ("report.json" if n == 1 else f"report-{n}.json") for n in count(1))
        path = path or next(name for name in names if not name.exists())
    workers = [_make_worker(job, index, general, site) for index in range(len(job.sources))]

    def write_report(final: bool = False) -> LiveReport:
        result = build_report(workers, job.render_settings, job.streaming, models, notices, final)
        if path:
            try:
                with atomic_write(path) as file:
                    file.write(result.model_dump_json(indent=1).encode())
            except PermissionError:  # on Windows, while someone has it open
                if final or not path.exists():
                    raise
        return result

    def update() -> None:
        write_report()
        show({worker.source.name: replace(worker.counters) for worker in workers})

    update()
    with job.security.use_proxy():
        _supervise(workers, job.streaming, stop, update)
    result = write_report(final=True)
    for notice in result.notices[len(notices) :]:
        log.warning("%s", notice)
    if error := next((error for worker in workers for error in worker.errors), None):
        raise error
    if silent := [camera.name for camera in result.cameras if not camera.frames_written]:
        raise OrveilError(f"{', '.join(silent)}: no frame was written. Check the addresses.")
    return result


def _warm_up(
    general: Models, site: Site | None, detectors: ContentDetectors, kinds: list[str]
) -> None:
    """Runs each network once. They load on first use, and a stream would not wait for that."""
    frame = Frame(0, 0, np.full((128, 128, 3), 128, np.uint8))
    body = tracker.threshold_only(Detections.at(0, 0, np.array([[40, 20, 80, 110]]), np.ones(1)))
    for models in dict.fromkeys([general, site.teacher if site else general]):
        models.detect([frame])
        models.detect_bodies(frame)
        models.search_heads(frame, MIN_HEAD_SIZE)
        models.estimate_poses(frame, body)
    if site and site.has_student:
        site.run_student(frame)
    for kind in kinds:
        online_content.warm_up(kind, detectors, frame.rgb)


def _make_worker(job: LiveJob, index: int, general: Models, site: Site | None) -> CameraWorker:
    source, counters = job.sources[index], FrameCounters()
    sink: FrameSink = (
        SegmentSink(job.outputs, source.name, job.streaming.segment, job.render_settings, counters)
        if isinstance(job.outputs, Path)
        else StreamSink(job.outputs[index], source.name, job.render_settings)
    )
    render = job.render_settings
    scans = {k: online_content.start_scan(k, job.detectors) for k in _content_of(source, render)}
    return CameraWorker(source, sink, counters, general, site, scans, render, job.streaming)


def _supervise(
    workers: list[CameraWorker], streaming: LiveSettings, stop: Event, show: Callable[[], None]
) -> None:
    for worker in workers:
        worker.start()
    began, healthy = time.monotonic(), list(workers)
    due = began + min(streaming.look_ahead + 1.5, _REPORT_SECONDS)
    try:
        while any(worker.running for worker in workers):
            time.sleep(_POLL_SECONDS)
            now = time.monotonic()
            if stop.is_set() or now >= began + (streaming.duration or np.inf):
                for worker in workers:
                    worker.stop()
            for worker in [worker for worker in healthy if worker.errors]:
                healthy.remove(worker)
                if healthy:
                    name, error = worker.source.name, worker.errors[0]
                    log.warning("%s has stopped, and the others go on: %s", name, error)
            if now >= due:
                due = now + _REPORT_SECONDS
                show()
    finally:
        for worker in workers:
            worker.stop()
        while any(worker.running for worker in workers):
            time.sleep(_POLL_SECONDS)
