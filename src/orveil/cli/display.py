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
from orveil.evaluation.covers import CoverCounts, CoverScores, RecordingScores
from orveil.evaluation.failures import FailureAnalysis
from orveil.evaluation.metrics import EvalPart, Measurement
from orveil.models import catalogue, hub
from orveil.models.runtime import engine
from orveil.runners.live.counters import FrameCounters
from orveil.runners.live.live_run import LiveReport

log = logging.getLogger("orveil")

_SCORE_HEADINGS = ("F3", "Precision", "Recall", "Hard", "Holistic", "Threshold", "Labelled")
_COVER_HEADINGS = ("Hidden", "Faces", "Exposed", "Masked", "Frames")
_MAX_EXPOSED_SHOWN = 20
_Measurements = dict[EvalPart, Measurement | None]


def print_scores_json(
    parts: _Measurements, failures: FailureAnalysis | None, covers: CoverScores | None
) -> None:
    content = {part: one.scores.model_dump() if one else None for part, one in parts.items()}
    more = failures.model_dump() if failures else {}
    if covers:
        more["covers"] = covers.model_dump(exclude={"cases": {"__all__": {"exposed"}}})
    print(json.dumps(content | more, indent=1))


def print_scores_table(
    parts: _Measurements, failures: FailureAnalysis | None, covers: CoverScores | None
) -> None:
    if has_parts := any(parts.values()):
        _print_parts(parts, failures)
    if has_parts and covers:
        terminal.echo("")
    if covers:
        _print_covers(covers)
        _print_exposed(covers)


def _print_parts(parts: _Measurements, failures: FailureAnalysis | None) -> None:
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


def _print_covers(covers: CoverScores) -> None:
    rows = [*_cover_rows(covers), ("All", _cover_cells(covers))]
    width = max(len("Covers"), *(len(name) for name, _ in rows))
    for name, cells in (("Covers", _COVER_HEADINGS), *rows):
        terminal.echo(f"{name:{width}}" + "".join(f"  {cell:>8}" for cell in cells))
    if covers.by_points:
        terminal.echo(
            f"Faces that have no box, and are judged by their points: {covers.by_points}."
        )
    if covers.cut:
        terminal.echo(f"Faces in frames that are cut, which do not count: {covers.cut}.")


def _cover_rows(covers: CoverScores, indent: str = "") -> Iterator[tuple[str, Sequence[str]]]:
    if isinstance(covers, RecordingScores):
        for name, camera in () if covers.stills else covers.cameras.items():
            yield indent + name, _cover_cells(camera)
    else:
        for name, case in covers.cases.items():
            yield name, _cover_cells(case)
            yield from _cover_rows(case, "  ") if len(case.cameras) > 1 else ()
        yield from ((name, [reason]) for name, reason in covers.left_out.items())


def _cover_cells(counts: CoverCounts) -> Sequence[str]:
    faces, exposed = counts.faces, counts.faces - counts.hidden
    # Rounded down, so that 100.0% means every face.
    hidden = f"{1000 * counts.hidden // faces / 10:.1f}%" if faces else "-"
    masked = "-" if counts.masked_share is None else f"{counts.masked_share:.1%}"
    return hidden, str(faces), str(exposed), masked, str(counts.frames)


def _print_exposed(covers: CoverScores) -> None:
    if covers.exposed:
        terminal.echo("")
        terminal.echo("Exposed, the least covered first. Frames count from 0:")
    for face in sorted(covers.exposed, key=lambda face: face.covered)[:_MAX_EXPOSED_SHOWN]:
        camera = "/".join(filter(None, (face.case, face.camera)))
        named = f" ({face.picture})" if face.picture else ""
        terminal.echo(
            f"{camera}, frame {face.frame} at {face.time:.2f} s{named}: "
            f"{[round(side) for side in face.box]}, {int(100 * face.covered)}% covered"
        )
    if (more := len(covers.exposed) - _MAX_EXPOSED_SHOWN) > 0:
        terminal.echo(f"And {more} more. --covers --json lists them all.")


def _format_cell(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def print_models() -> None:
    headings = ("Name", "Finds", "Source", "Revision", "Licence", "Here")
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None)
    content = *catalogue.CONTENT.values(), catalogue.TEXT_LINES
    for model in (*catalogue.FROM_HUB, *catalogue.BUILT_IN, *content):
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
