"""Prints the tables and status lines of `evaluate`, `models` and `live`."""

import json
import logging
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Event

from rich.console import Console
from rich.table import Column, Table

from orveil.cli import terminal
from orveil.core.errors import InputError
from orveil.evaluation.failures import FailureAnalysis
from orveil.evaluation.metrics import EvalPart, Measurement
from orveil.models import catalogue, hub
from orveil.models.runtime import engine
from orveil.runners.live.counters import FrameCounters
from orveil.runners.live.live_run import LiveReport

log = logging.getLogger("orveil")

_SCORE_HEADINGS = ("F3", "Precision", "Recall", "Hard", "Holistic", "Threshold", "Labelled")
_Measurements = dict[EvalPart, Measurement | None]


def print_scores_json(parts: _Measurements, failures: FailureAnalysis | None) -> None:
    content = {part: one.scores.model_dump() if one else None for part, one in parts.items()}
    print(json.dumps(content | (failures.model_dump() if failures else {}), indent=1))


def print_scores_table(parts: _Measurements, failures: FailureAnalysis | None) -> None:
    terminal.echo(" " * 4 + "".join(f"{heading:>11}" for heading in _SCORE_HEADINGS))
    for part, result in parts.items():
        values = result.scores.model_dump().values() if result else [None] * len(_SCORE_HEADINGS)
        terminal.echo(f"{part:4}" + "".join(f"{_format_cell(value):>11}" for value in values))
    if failures:
        terminal.echo("")
        for pattern, count in failures.patterns:
            terminal.echo(f"{pattern.replace('_', ' ').capitalize():22}{count:>6}")
        oracle = failures.oracle
        terminal.echo(
            f"Oracle: {oracle.recall:.1%} of faces have a body box. Missed by detection "
            f"{oracle.missed_by_detection:.1%}, by pose {oracle.missed_by_pose:.1%}."
        )


def _format_cell(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def print_models() -> None:
    headings = ("Name", "Finds", "Source", "Revision", "Licence", "Here")
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None)
    for model in (*catalogue.FROM_HUB, *catalogue.BUILT_IN, *catalogue.CONTENT.values()):
        here = "yes" if model.built_in or model.in_package or hub.find_local(model) else "no"
        finds = "heads, faces, bodies, pose" if model is catalogue.NETWORK else model.role
        table.add_row(model.name, finds, model.source, model.revision[:8], model.licence, here)
    Console(width=130).print(table)
    print(f"\nDevices, the default first: {', '.join(engine.list_devices())}")


def fetch_models(folder: Path, names: Sequence[str] = ()) -> None:
    """Downloads the default models, and those named, into `folder`."""
    for model in (*map(_find_model, names), *catalogue.DEFAULT_DOWNLOADS):
        hub.download(model, folder)
    # So that the folder serves `--detector` with these too.
    for model in (catalogue.DFINE, catalogue.DETR):
        try:
            hub.download(model, folder)
        except hub.ModelUnavailableError:
            log.warning("The detector %s is not available, and is left out.", model.name)
    variable = hub.FOLDER_VARIABLE
    terminal.echo(f"Copy {folder} to the other machine, and set {variable} to its path there.")


def _find_model(name: str) -> catalogue.ModelSpec:
    if model := catalogue.find_by_name(name) or catalogue.parse_hub_id(name, "any"):
        return model
    raise InputError(f"No model {name!r} to fetch. Give a name from `orveil models` or a hub id.")


@contextmanager
def stop_on_signal() -> Iterator[Event]:
    """Yields an event that Ctrl-C sets, so that files end cleanly. A second one exits at once."""
    stop, signals = Event(), (signal.SIGINT, signal.SIGTERM)

    def request_stop(*_: object) -> None:
        stop.set()
        for number in signals:
            signal.signal(number, signal.SIG_DFL)

    before = [signal.signal(number, request_stop) for number in signals]
    try:
        yield stop
    finally:
        for number, handler in zip(signals, before, strict=True):
            signal.signal(number, handler)


class LiveStatusPrinter:
    """Prints each camera's frame rates and delay since the previous call."""

    def __init__(self) -> None:
        self._before: dict[str, FrameCounters] = {}
        self._shown_at = 0.0

    def __call__(self, counters: dict[str, FrameCounters]) -> None:
        seconds, self._shown_at = time.monotonic() - self._shown_at, time.monotonic()
        for name, then in self._before.items():
            terminal.info(f"{name}: {_format_rates(then, counters[name], seconds)}")
        self._before = counters


def _format_rates(then: FrameCounters, now: FrameCounters, seconds: float) -> str:
    received, written = now.received - then.received, now.written - then.written
    rates = f"{received / seconds:.1f} frames/s in, {written / seconds:.1f} out"
    if not written:
        return rates
    delay = (now.summed_delay - then.summed_delay) / written
    more = (now.covered_more - then.covered_more) / written
    return f"{rates}, delay {delay:.2f} s, {more:.0%} of frames covered more"


def print_live_summary(report: LiveReport) -> None:
    for camera in report.cameras:
        terminal.echo(
            f"{camera.name}: wrote {camera.frames_written} of {camera.frames_received} frames, "
            f"with a delay of {camera.mean_delay:.2f} s, and {camera.worst_delay:.2f} s at worst."
        )
