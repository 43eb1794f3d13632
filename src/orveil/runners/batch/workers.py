"""Runs cases on models loaded once, in a child process so that a crash costs one case."""

import errno
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from orveil.core.errors import InputError, OrveilError
from orveil.core.progress import Progress
from orveil.core.protocols import Frame, Models, Site
from orveil.release import history
from orveil.release.rendering import render_again
from orveil.runners import offline
from orveil.runners.batch import case, completion
from orveil.runners.batch.case import BatchListener, CaseOutcome, CaseStatus, CaseTask
from orveil.runners.batch.request import BatchRequest
from orveil.store.work_folder import WorkFolder

log = logging.getLogger("orveil")

_DISK_ERRNOS = {errno.ENOSPC, errno.EDQUOT, errno.EROFS}
_SHUTDOWN_SECONDS = 3


class _ModelLoadError(Exception):
    pass


class BatchWorker:
    def __init__(self, request: BatchRequest) -> None:
        self._request = request
        self._job = offline.OfflineJob.create(request.output, request.settings)

    def do(self, task: CaseTask, progress: Progress) -> CaseOutcome:
        try:
            return self._run(task, progress)
        except _ModelLoadError as error:
            cause = error.__cause__
            stop = cause if isinstance(cause, InputError) else OrveilError(str(error))
            return CaseOutcome(CaseStatus.NOT_RUN, fatal_error=stop)
        except Exception as error:
            reason, fatal = _describe_error(error), _disk_error(error, task.output)
            return CaseOutcome(CaseStatus.FAILED, reason, fatal_error=fatal)

    def _run(self, task: CaseTask, progress: Progress) -> CaseOutcome:
        cameras = task.case.cameras(self._request.settings.timing, self._request.settings.layout)
        unchanged = completion.inputs_match(task, cameras)
        if unchanged and (report := completion.verified_report(task)):
            completion.record_done(task, report)
            return CaseOutcome(CaseStatus.SKIPPED, report=report)
        if outcome := completion.check_sign_off(task, unchanged):
            return outcome
        completion.withdraw_unrecorded_sign_off(task)
        work, rendered = WorkFolder(task.work), history.read(task.work).rendered
        settings = replace(self._job.settings, work=task.work)
        names = self._request.case_names(task.case)
        if unchanged and rendered:  # a reviewer may have chosen to cover more in this one
            settings = replace(settings, render=work.manifest.look, keep_audio=rendered.keep_audio)
        job = replace(self._job, output=task.output, settings=settings, case=names)
        if unchanged and _is_analysed(work):
            report = render_again(
                job.work, job.output, {}, settings.keep_audio, progress, detectors=job.detectors
            )
        else:
            job = self._with_models(job, None if unchanged else task)
            report = offline.run_recording(cameras, job, progress)
        completion.record_done(task, report)
        return CaseOutcome(CaseStatus.DONE, report=report)

    def _with_models(self, job: offline.OfflineJob, changed: CaseTask | None) -> offline.OfflineJob:
        def models() -> Models:
            """Runs once the inputs are known to be good, with the work folder locked."""
            loaded = self._base_models
            if changed:
                completion.record_start(changed)
            return loaded

        return replace(job, models=models, site=(lambda _: self._site) if job.site else None)

    @cached_property
    def _base_models(self) -> Models:
        with _trial_frame() as blank:
            models = self._request.models()
            models.detect([blank])
            if not self._job.site:
                models.detect_bodies(blank)
        return models

    @cached_property
    def _site(self) -> Site:
        assert self._job.site
        with _trial_frame() as blank:
            site = self._job.site(self._base_models)
            if site.has_student:
                site.run_student(blank)
        return site


def _is_analysed(work: WorkFolder) -> bool:
    return not work.manifest.cleared and all(camera.is_complete() for camera in work.cameras())


@contextmanager
def _trial_frame() -> Iterator[Frame]:
    """Yields a blank frame to load networks on, so that their errors are not blamed on a case."""
    try:
        yield Frame(0, 0.0, np.full((180, 320, 3), 128, np.uint8))
    except Exception as error:
        raise _ModelLoadError(f"The models cannot be loaded. {_describe_error(error)}") from error


def _describe_error(error: Exception) -> str:
    if isinstance(error, OrveilError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return f"{type(error).__name__}: {error}"


def _disk_error(error: BaseException | None, output: Path) -> OrveilError | None:
    while error and getattr(error, "errno", None) not in _DISK_ERRNOS:
        error = error.__cause__
    if not error:
        return None
    return OrveilError(
        f"{getattr(error, 'filename', None) or output}: the disk is full or read-only. "
        "Mend that and run the command again; it goes on where it stopped."
    )


def run_locally(
    request: BatchRequest, tasks: Iterator[CaseTask], events: BatchListener
) -> Generator[tuple[CaseTask, CaseOutcome]]:
    child = None
    try:
        for task in tasks:
            child = child or _WorkerProcess(request)
            try:
                with events.progress() as progress:
                    outcome = child.do(task, progress)
            except (EOFError, ConnectionError):
                outcome, child = _crash_outcome(child.end()), None
            yield task, outcome
    finally:
        if child:
            child.end()


def _crash_outcome(code: int | None) -> CaseOutcome:
    reason = f"The process died on it (exit code {code}). Check its files, and the free memory."
    return CaseOutcome(CaseStatus.FAILED, reason)


class _WorkerProcess:
    def __init__(self, request: BatchRequest) -> None:
        context = multiprocessing.get_context("spawn")  # the same everywhere, and safe with CUDA
        self._pipe, child_end = context.Pipe()
        self._process = context.Process(target=_worker_main, args=(request, child_end), daemon=True)
        self._process.start()
        child_end.close()

    def do(self, task: CaseTask, progress: Progress) -> CaseOutcome:
        calls: dict[str, Any] = {
            "begin": progress.begin,
            "advance": progress.advance,
            "notice": lambda notice: log.warning("%s", notice),
        }
        self._pipe.send(task)
        while not isinstance(message := self._pipe.recv(), CaseOutcome):
            calls[message[0]](*message[1:])
        return message

    def end(self) -> int | None:
        """Ends the process and returns its exit code. A running case stops at its next step."""
        self._pipe.close()
        try:
            self._process.join(_SHUTDOWN_SECONDS)
        finally:
            self._process.kill()
            self._process.join()
        return self._process.exitcode


class _PipeProgress(Progress):
    def __init__(self, pipe: Connection) -> None:
        self._pipe, self._sending = pipe, threading.Lock()

    def send(self, message: object) -> None:
        with self._sending:
            self._pipe.send(message)

    def begin(self, task: str, total: float) -> None:
        self.send(("begin", task, total))

    def advance(self, units: float = 1) -> None:
        self.send(("advance", units))


def _worker_main(request: BatchRequest, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets Ctrl-C too, and decides
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    worker, parent = BatchWorker(request), _PipeProgress(pipe)
    try:
        while True:
            task = pipe.recv()
            with case.redirect_notices(lambda notice: parent.send(("notice", notice))):
                parent.send(worker.do(task, parent))
    except (EOFError, OSError):
        return


def _exit_with_parent() -> None:
    """Exits when the parent dies, so that no work folder stays locked against the next batch."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
