"""A whole live run: checks, models, a channel for each camera, and the report."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np

from orveil.core.errors import InputError, OrveilError
from orveil.core.files import written_whole
from orveil.core.frame import Frame, Perception, Site
from orveil.core.settings import FINEST_HEAD, Look, Preset, Streaming, Timing, chosen
from orveil.core.tables import Detections
from orveil.live import addresses, report
from orveil.live.addresses import Address, Source
from orveil.live.channel import Channel
from orveil.live.outlets import Outlet, Segments, Stream
from orveil.live.report import LiveReport
from orveil.live.security import UNCHECKED, Security
from orveil.live.tally import Tally
from orveil.pipeline import runs
from orveil.tracking import merging

log = logging.getLogger("orveil")

_GLANCE_GAP, _REPORT_GAP = 0.1, 5.0  # seconds


@dataclass(frozen=True)
class Job:
    sources: list[Source]
    outlets: Path | list[Address]
    report: Path | None
    look: Look
    streaming: Streaming
    models: Callable[[], Perception]
    site: Callable[[Any], Site] | None
    security: Security

    @staticmethod
    def of(given: Mapping[str, Any]) -> "Job":
        """From the parameters of the command."""
        security = Security(given.get("trust"), bool(given.get("insecure")), given.get("proxy"))
        sources = addresses.sources(given["sources"], security, chosen(Timing, given).fps)
        outlets, named = addresses.outlets(given["output"], sources, security), given.get("report")
        if named and (named.exists() or not named.parent.is_dir()):
            raise InputError(f"{named}: the report needs a new file, in a folder that exists.")
        if isinstance(outlets, Path):
            _check(outlets, sources)
        # Each camera has a thread that analyses and one that scans.
        models, site = runs.models_of(given, callers=2 * len(sources))
        look = chosen(Look, {**given, "preset": given.get("preset") or Preset.ULTRAFAST})
        return Job(sources, outlets, named, look, chosen(Streaming, given), models, site, security)


def _check(folder: Path, sources: list[Source]) -> None:
    if not (nearest := next(p for p in (folder, *folder.parents) if p.exists())).is_dir():
        raise InputError(f"{nearest}: not a folder. Choose another -o.")
    for path in (source.address for source in sources):
        if isinstance(path, Path) and path.resolve().is_relative_to(folder.resolve()):
            raise InputError(
                f"{path}: this source is inside the output folder, which is for covered files "
                "only. Choose another -o."
            )


def run(job: Job, stop: Event, show: Callable[[dict[str, Tally]], None]) -> LiveReport:
    """Until every source has ended, the time is up, or `stop` is set."""
    general = job.models()
    site = job.site(general) if job.site else None
    notices = general.notices + [report.NO_CROSS_VIEW] * (len(job.sources) > 1)
    notices += [UNCHECKED] * job.security.insecure
    for notice in notices:
        log.warning(notice)
    _warm_up(general, site)
    if stop.is_set():
        raise OrveilError("Stopped while the models were loading. Nothing was written.")
    models = general.models | ({"site": site.record} if site else {})
    path = job.report
    if isinstance(job.outlets, Path):
        job.outlets.mkdir(parents=True, exist_ok=True)
        names = (job.outlets / ("report.json" if n == 1 else f"report-{n}.json") for n in count(1))
        path = path or next(name for name in names if not name.exists())
    channels = [_channel(job, place, general, site) for place in range(len(job.sources))]

    def reported(finished: bool = False) -> LiveReport:
        result = report.describe(channels, job.look, job.streaming, models, notices, finished)
        if path:
            try:
                with written_whole(path) as file:
                    file.write(result.model_dump_json(indent=1).encode())
            except PermissionError:  # on Windows, while someone has it open
                if finished or not path.exists():
                    raise
        return result

    def update() -> None:
        reported()
        show({channel.source.name: replace(channel.tally) for channel in channels})

    update()
    with job.security.proxy_set():
        _attend(channels, job.streaming, stop, update)
    result = reported(finished=True)
    for notice in result.notices[len(notices) :]:
        log.warning("%s", notice)
    if fault := next((fault for channel in channels for fault in channel.faults), None):
        raise fault
    if silent := [camera.name for camera in result.cameras if not camera.frames_written]:
        raise OrveilError(f"{', '.join(silent)}: no frame was written. Check the addresses.")
    return result


def _warm_up(general: Perception, site: Site | None) -> None:
    """Networks load on first use, for which no stream would wait."""
    frame = Frame(0, 0, np.full((128, 128, 3), 128, np.uint8))
    body = merging.untracked(Detections.at(0, 0, np.array([[40, 20, 80, 110]]), np.ones(1)))
    for models in dict.fromkeys([general, site.large if site else general]):
        models.detect([frame])
        models.bodies(frame)
        models.heads(frame, FINEST_HEAD)
        models.look(frame, body)
    if site and site.has_student:
        site.glance(frame)


def _channel(job: Job, place: int, general: Perception, site: Site | None) -> Channel:
    source, tally = job.sources[place], Tally()
    outlet: Outlet = (
        Segments(job.outlets, source.name, job.streaming.segment, job.look, tally)
        if isinstance(job.outlets, Path)
        else Stream(job.outlets[place], source.name, job.look)
    )
    return Channel(source, outlet, tally, general, site, job.look, job.streaming)


def _attend(
    channels: list[Channel], streaming: Streaming, stop: Event, show: Callable[[], None]
) -> None:
    for channel in channels:
        channel.start()
    began, healthy = time.monotonic(), list(channels)
    due = began + min(streaming.look_ahead + 1.5, _REPORT_GAP)
    try:
        while any(channel.running for channel in channels):
            time.sleep(_GLANCE_GAP)
            now = time.monotonic()
            if stop.is_set() or now >= began + (streaming.duration or np.inf):
                for channel in channels:
                    channel.stop()
            for channel in [channel for channel in healthy if channel.faults]:
                healthy.remove(channel)
                if healthy:
                    fault = channel.faults[0]
                    log.warning(
                        "%s has stopped, and the others go on: %s", channel.source.name, fault
                    )
            if now >= due:
                due = now + _REPORT_GAP
                show()
    finally:
        for channel in channels:
            channel.stop()
        while any(channel.running for channel in channels):
            time.sleep(_GLANCE_GAP)
