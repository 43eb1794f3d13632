"""Runs the cases on this machine, in a second process, so that a crash costs only one of them."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Generator, Iterator
from multiprocessing.connection import Connection
from typing import Any

from orveil.batch.case import Outcome, Status, Task
from orveil.batch.request import Request
from orveil.batch.watching import Watcher, notices_to
from orveil.batch.worker import Worker
from orveil.core.progress import Progress

log = logging.getLogger("orveil")

_SECONDS_TO_TIDY_UP = 3


def outcomes(
    request: Request, tasks: Iterator[Task], watcher: Watcher
) -> Generator[tuple[Task, Outcome]]:
    child = None
    try:
        for task in tasks:
            child = child or _Child(request)
            try:
                with watcher.progress() as progress:
                    outcome = child.do(task, progress)
            except (EOFError, ConnectionError):
                outcome, child = _crashed(child.end()), None
            yield task, outcome
    finally:
        if child:
            child.end()


def _crashed(code: int | None) -> Outcome:
    return Outcome(
        Status.FAILED,
        f"The process died on it (exit code {code}). Check its files, and the free memory.",
    )


class _Child:
    def __init__(self, request: Request) -> None:
        context = multiprocessing.get_context("spawn")  # the same everywhere, and safe with CUDA
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(request, theirs), daemon=True)
        self._process.start()
        theirs.close()

    def do(self, task: Task, progress: Progress) -> Outcome:
        calls: dict[str, Any] = {
            "begin": progress.begin,
            "advance": progress.advance,
            "notice": lambda notice: log.warning("%s", notice),
        }
        self._pipe.send(task)
        while not isinstance(message := self._pipe.recv(), Outcome):
            calls[message[0]](*message[1:])
        return message

    def end(self) -> int | None:
        """Closing the pipe stops a case at its next step."""
        self._pipe.close()
        try:
            self._process.join(_SECONDS_TO_TIDY_UP)
        finally:
            self._process.kill()
            self._process.join()
        return self._process.exitcode


class _Piped(Progress):
    def __init__(self, pipe: Connection) -> None:
        self._pipe, self._sending = pipe, threading.Lock()

    def send(self, message: object) -> None:
        with self._sending:
            self._pipe.send(message)

    def begin(self, task: str, total: float) -> None:
        self.send(("begin", task, total))

    def advance(self, units: float = 1) -> None:
        self.send(("advance", units))


def _serve(request: Request, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C too, and decides
    threading.Thread(target=_die_with_the_parent, daemon=True).start()
    worker, parent = Worker(request), _Piped(pipe)
    try:
        while True:
            task = pipe.recv()
            with notices_to(lambda notice: parent.send(("notice", notice))):
                parent.send(worker.do(task, parent))
    except (EOFError, OSError):
        return


def _die_with_the_parent() -> None:
    """Or it would keep a work folder from the next batch."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
