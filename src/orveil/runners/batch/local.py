"""Runs the cases on this machine, in child processes so that a crash costs one case."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from orveil.core.progress import Progress
from orveil.runners.batch import notices
from orveil.runners.batch.case import BatchListener, CaseOutcome, CaseStatus, CaseTask
from orveil.runners.batch.case_queue import CaseQueue
from orveil.runners.batch.request import BatchRequest
from orveil.runners.batch.slots import WorkerSlot
from orveil.runners.batch.workers import BatchWorker

_SHUTDOWN_SECONDS = 3
_Ended = tuple[CaseTask, CaseOutcome]


def run_locally(
    request: BatchRequest,
    tasks: Iterator[CaseTask],
    slots: Sequence[WorkerSlot],
    events: BatchListener,
) -> Generator[_Ended]:
    queue = CaseQueue(tasks, max_deaths=1)
    children = [_WorkerProcess(request, slot, events) for slot in slots]
    try:
        while busy := _fill(children, queue):
            ready = wait([child.pipe for child in busy])
            for child in (child for child in busy if child.pipe in ready):
                try:
                    message = child.pipe.recv()
                except (EOFError, OSError):
                    culprit, code = queue.on_death(child.tasks), child.end()
                    ended = (culprit, _crash_outcome(code)) if culprit else None
                else:
                    ended = child.on_message(*message)
                if ended:
                    yield ended
    finally:
        for child in children:
            child.hang_up()
        deadline = time.monotonic() + _SHUTDOWN_SECONDS
        for child in children:
            child.end(deadline - time.monotonic())


def _fill(children: list["_WorkerProcess"], queue: CaseQueue) -> list["_WorkerProcess"]:
    """Deals out tasks in turn, so that no GPU idles beside a full one. Returns the busy workers."""
    for level in range(1, max(child.slot.cases for child in children) + 1):
        for child in children:
            if len(child.tasks) < min(level, child.slot.cases):
                child.give(queue.take(child.tasks))
    return [child for child in children if child.tasks]


def _crash_outcome(code: int | None) -> CaseOutcome:
    reason = f"The process died on it (exit code {code}). Check its files, and the free memory."
    return CaseOutcome(CaseStatus.FAILED, reason)


class _WorkerProcess:
    """A slot's process, which starts with its first task, and again after it has died."""

    def __init__(self, request: BatchRequest, slot: WorkerSlot, events: BatchListener) -> None:
        self._request, self.slot, self._events = request, slot, events
        self._running: dict[str, tuple[CaseTask, Progress]] = {}
        self._process: multiprocessing.process.BaseProcess | None = None

    @property
    def tasks(self) -> list[CaseTask]:
        return [task for task, _ in self._running.values()]

    def give(self, task: CaseTask | None) -> None:
        if not task:
            return
        if not self._process:
            self._start()
        self._running[task.case.name] = task, self._events.case_progress(task.case)
        with suppress(ConnectionError):  # its death shows when its pipe is read
            self.pipe.send(task)

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")  # the same everywhere, and safe with CUDA
        self.pipe, child_end = context.Pipe()
        process = context.Process(target=_serve, args=(self._request, child_end), daemon=True)
        with child_end, _inherited(self.slot.environment()):
            process.start()
            self._process = process

    def on_message(self, name: str | None, kind: str, *values: Any) -> _Ended | None:
        if name is None or kind == "notice":
            notices.log_for(name, *values)
        elif kind == "outcome":
            return self._running.pop(name)[0], values[0]
        elif name in self._running:
            getattr(self._running[name][1], kind)(*values)
        return None

    def hang_up(self) -> None:
        """Makes each running case stop at its next step."""
        if self._process:
            self.pipe.close()

    def end(self, patience: float = _SHUTDOWN_SECONDS) -> int | None:
        """Ends the process and returns its exit code."""
        self.hang_up()
        process, self._process, self._running = self._process, None, {}
        if not process:
            return None
        try:
            process.join(max(patience, 0))
        finally:
            process.kill()
            process.join()
        return process.exitcode


@contextmanager
def _inherited(variables: Mapping[str, str]) -> Iterator[None]:
    """Sets what a child needs before its first import: these variables, and to ignore Ctrl-C."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)
        signal.signal(signal.SIGINT, handler)


class _PipeProgress(Progress):
    """Sends the parent the messages of one case, or with no `name`, of the whole process."""

    _sending = threading.Lock()

    def __init__(self, pipe: Connection, name: str | None) -> None:
        self._pipe, self._name = pipe, name

    def send(self, kind: str, *values: object) -> None:
        with self._sending:
            self._pipe.send((self._name, kind, *values))

    def notice(self, text: str) -> None:
        self.send("notice", text)

    def begin(self, task: str, total: float) -> None:
        self.send("begin", task, total)

    def advance(self, units: float = 1) -> None:
        self.send("advance", units)


def _serve(request: BatchRequest, pipe: Connection) -> None:
    """Runs each task that arrives in a thread of its own, until the parent hangs up."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets Ctrl-C too, and decides
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    notices.catch_the_rest(_PipeProgress(pipe, None).notice)
    worker, threads = BatchWorker(request), list[threading.Thread]()
    with suppress(EOFError, OSError):
        while True:
            thread = threading.Thread(target=_run_case, args=(worker, pipe.recv(), pipe))
            threads = [*filter(threading.Thread.is_alive, threads), thread]
            thread.start()
    for thread in threads:
        thread.join()


def _run_case(worker: BatchWorker, task: CaseTask, pipe: Connection) -> None:
    parent = _PipeProgress(pipe, task.case.name)
    try:
        with suppress(ConnectionError), notices.redirect(parent.notice):
            parent.send("outcome", worker.do(task, parent))
    except BaseException:  # or the parent would wait for this outcome for ever
        os._exit(1)


def _exit_with_parent() -> None:
    """Exits when the parent dies, so that no work folder stays locked against the next batch."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
