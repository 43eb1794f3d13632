"""What `orveil live` shows while it runs, and how it is stopped."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event

from orveil.cli import terminal
from orveil.live.report import LiveReport
from orveil.live.tally import Tally


@contextmanager
def stop_on_signal() -> Iterator[Event]:
    """The first Ctrl-C ends the files well. A second ends the program at once."""
    stop, signals = Event(), (signal.SIGINT, signal.SIGTERM)

    def asked(*_: object) -> None:
        stop.set()
        for number in signals:
            signal.signal(number, signal.SIG_DFL)

    before = [signal.signal(number, asked) for number in signals]
    try:
        yield stop
    finally:
        for number, handler in zip(signals, before, strict=True):
            signal.signal(number, handler)


class Status:
    """A line for each camera, about the time since the last one."""

    def __init__(self) -> None:
        self._before: dict[str, Tally] = {}
        self._shown_at = 0.0

    def __call__(self, tallies: dict[str, Tally]) -> None:
        seconds, self._shown_at = time.monotonic() - self._shown_at, time.monotonic()
        for name, then in self._before.items():
            terminal.tell(f"{name}: {_since(then, tallies[name], seconds)}")
        self._before = tallies


def _since(then: Tally, now: Tally, seconds: float) -> str:
    received, written = now.received - then.received, now.written - then.written
    rates = f"{received / seconds:.1f} frames/s in, {written / seconds:.1f} out"
    if not written:
        return rates
    delay = (now.summed_delay - then.summed_delay) / written
    more = (now.covered_more - then.covered_more) / written
    return f"{rates}, delay {delay:.2f} s, {more:.0%} of frames covered more"


def summarize(report: LiveReport) -> None:
    for camera in report.cameras:
        terminal.say(
            f"{camera.name}: wrote {camera.frames_written} of {camera.frames_received} frames, "
            f"with a delay of {camera.mean_delay:.2f} s, and {camera.worst_delay:.2f} s at worst."
        )
