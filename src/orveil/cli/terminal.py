"""Prints results to standard output, and progress, notices and errors to standard error."""

import logging
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import timedelta

from rich import markup
from rich import progress as bars
from rich.console import Console

from orveil.core.progress import Progress

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_LOG_INTERVAL_SECONDS = 30


def error(message: str) -> None:
    _console.print(f"Error: {_escape(message)}", style="red")


def warn(message: str) -> None:
    _console.print(f"Notice: {_escape(message)}", style="yellow")


def info(message: str) -> None:
    _console.print(_escape(message))


def echo(message: str) -> None:
    """Prints a result to standard output, escaping what that cannot encode."""
    encoding = sys.stdout.encoding
    print(_escape(message).encode(encoding, "backslashreplace").decode(encoding))


def _escape(text: str) -> str:
    """Escapes line breaks and terminal control codes, which a file name may hold."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class _NoticeHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


def show_notices() -> None:
    logging.getLogger("orveil").handlers = [_NoticeHandler()]


@contextmanager
def announce_interrupts() -> Iterator[None]:
    """Acknowledges Ctrl-C from a thread, as Python's handler waits for a model call to return."""
    reader, writer = socket.socketpair()

    def listen() -> None:
        with reader:
            while numbers := reader.recv(16):
                if signal.SIGINT in numbers:
                    info("Stopping. The work in hand may take some seconds to end.")

    writer.setblocking(False)
    before = signal.set_wakeup_fd(writer.fileno())
    (listener := threading.Thread(target=listen, daemon=True)).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        writer.shutdown(socket.SHUT_WR)  # closing alone waits for each forked process's copy
        listener.join()
        writer.close()


class _BarProgress(Progress):
    def __init__(self, display: bars.Progress) -> None:
        self._display = display

    def begin(self, task: str, total: float) -> None:
        for earlier in self._display.tasks:
            if earlier.total and earlier.total - earlier.completed:
                self._display.update(earlier.id, completed=earlier.total)
        self._task = self._display.add_task(task, total=total or None, visible=bool(total))

    def advance(self, units: float = 1) -> None:
        self._display.update(self._task, advance=units, visible=True)


class _LineProgress(Progress):
    """Prints progress as plain lines, for a log file, where nothing can be redrawn."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix

    def begin(self, task: str, total: float) -> None:
        self._task, self._total, self._done = self._prefix + task, total, 0.0
        self._start = self._last_line = time.monotonic()
        if total:
            _console.print(f"{self._task}...")

    def advance(self, units: float = 1) -> None:
        self._done, now = self._done + units, time.monotonic()
        if now - self._last_line >= _LOG_INTERVAL_SECONDS and 0 < self._done < self._total:
            share, self._last_line = self._done / self._total, now
            left = timedelta(seconds=round((now - self._start) * (1 / share - 1)))
            _console.print(f"{self._task}: {share:.0%}, {left} left")


@contextmanager
def progress() -> Iterator[Progress]:
    if not _console.is_terminal:
        yield _LineProgress()
        return
    with bars.Progress(console=_console, speed_estimate_period=300) as display:
        yield _BarProgress(display)


class _RowProgress(Progress):
    """Shows only the present task, in one bar."""

    def __init__(self, display: bars.Progress, prefix: str) -> None:
        self._display, self._prefix = display, markup.escape(prefix)
        self.row = display.add_task(f"{self._prefix}Starting", total=None)

    def begin(self, task: str, total: float) -> None:
        if total:
            self._display.reset(self.row, total=total, description=self._prefix + task)

    def advance(self, units: float = 1) -> None:
        self._display.advance(self.row, units)


class NamedProgress:
    """Shows several pieces of work at once, each under its name."""

    def __init__(self) -> None:
        self._display = bars.Progress(console=_console, speed_estimate_period=300, transient=True)
        self._rows: dict[str, _RowProgress] = {}

    def shown(self) -> AbstractContextManager[object]:
        return self._display if _console.is_terminal else nullcontext()

    def add(self, name: str) -> Progress:
        if not _console.is_terminal:
            return _LineProgress(f"{_escape(name)}: ")
        self.remove(name)
        self._rows[name] = _RowProgress(self._display, f"{_escape(name)}: ")
        return self._rows[name]

    def remove(self, name: str) -> None:
        if shown := self._rows.pop(name, None):
            self._display.remove_task(shown.row)
