"""Snaps a span that was dragged on the timeline to the frames that show during it."""

from collections.abc import Sequence

from orveil.core.errors import InputError
from orveil.store import edit_log
from orveil.store.camera_results import CameraResults
from orveil.store.frame_lookup import frame_at

_MAX_FRAME_SECONDS = 2.0  # a frame that shows for longer stands in for footage that was lost


def convert_span(
    results: CameraResults, other: CameraResults, start: float, end: float
) -> tuple[float, float]:
    """Converts a span to the `other` camera's clock."""
    source, target = edit_log.camera_clock(results), edit_log.camera_clock(other)
    return float(source.to_other(target, start)), float(source.to_other(target, end))


def snap_span(
    results: CameraResults, cameras: Sequence[CameraResults], start: float, end: float
) -> tuple[float, float]:
    """Returns the span from the first to the last frame that any of `cameras` shows during it.

    Both spans are on the clock of `results`.
    """
    spans = []
    for other in cameras:
        first, last = convert_span(results, other, start, end)
        seconds = other.timeline.seconds
        if last >= -1e-3 and first <= seconds + other.timeline.frame_seconds + 1e-3:
            since, until = (float(frame_at(other, time).time[0]) for time in (first, last))
            if other is not results and first - since > _MAX_FRAME_SECONDS:
                since, until = first, max(until, first)  # or all that time would go from the others
            spans.append(convert_span(other, results, since, until))
    if not spans:
        raise InputError("That span holds no frame. Choose one within the recording.")
    return min(since for since, _ in spans), max(until for _, until in spans)
