"""The report of a live run. It holds no address, path, picture or time of day."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import Literal

from orveil.core.records import ModelRecord, Record
from orveil.core.settings import Look, Streaming
from orveil.live.channel import Channel
from orveil.live.tally import Segment
from orveil.release.report import cautions_on

NO_CROSS_VIEW = "Cross-view recovery is off: live, each camera is on its own."


class LiveCamera(Record):
    """See `Tally`. Delays are in seconds, from a frame's arrival until it is written."""

    name: str
    source: str
    frames_received: int
    frames_written: int
    frames_dropped: int
    frames_covered_more: int
    frames_blanked: int
    keyframes: int
    keyframes_by_large_models: int
    connections_lost: int
    share_covered: float
    mean_delay: float
    worst_delay: float
    segments: list[Segment]


class LiveReport(Record):
    format: Literal["orveil-live-report"] = "orveil-live-report"
    version: int = 1
    orveil: str
    finished: bool
    look: Look
    streaming: Streaming
    models: dict[str, ModelRecord]
    notices: list[str]
    cameras: list[LiveCamera]


def describe(
    channels: Sequence[Channel], look: Look, streaming: Streaming, models: dict[str, ModelRecord],
    notices: list[str], finished: bool,
) -> LiveReport:  # fmt: skip
    cameras = list(map(_camera, channels))
    return LiveReport(
        orveil=version("orveil"),
        finished=finished,
        look=look,
        streaming=streaming,
        models=models,
        notices=[*notices, *_cautions(cameras, "site" in models), *cautions_on(look)],
        cameras=cameras,
    )


def _camera(channel: Channel) -> LiveCamera:
    tally = channel.tally
    written = max(tally.written, 1)
    return LiveCamera(
        name=channel.source.name,
        source=channel.source.kind,
        frames_received=tally.received,
        frames_written=tally.written,
        frames_dropped=tally.skipped + tally.dropped,
        frames_covered_more=tally.covered_more,
        frames_blanked=tally.blanked,
        keyframes=tally.keyframes_seen,
        keyframes_by_large_models=tally.keyframes_by_large_models,
        connections_lost=tally.connections_lost,
        share_covered=round(tally.summed_share / written, 4),
        mean_delay=round(tally.summed_delay / written, 3),
        worst_delay=round(tally.worst_delay, 3),
        segments=list(tally.segments),
    )


def _cautions(cameras: list[LiveCamera], has_site: bool) -> Iterator[str]:
    for camera in cameras:
        if camera.frames_covered_more:
            yield (
                f"{camera.name}: the models were too late for {camera.frames_covered_more} of "
                f"{camera.frames_written} frames. Whatever had changed was covered, and "
                f"{camera.frames_blanked} were covered whole."
            )
        if camera.frames_dropped:
            yield f"{camera.name}: {camera.frames_dropped} frames were dropped."
        if has_site and camera.keyframes_by_large_models:
            yield (
                f"{camera.name}: the large models stood in for the site's student in "
                f"{camera.keyframes_by_large_models} of {camera.keyframes} keyframes."
            )
