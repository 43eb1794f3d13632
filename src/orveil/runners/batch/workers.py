"""Runs cases on models that are loaded once, and tells a case's fault from the whole batch's."""

import errno
import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from orveil.core.errors import InputError, OrveilError
from orveil.core.progress import Progress
from orveil.core.protocols import ContentDetectors, Frame, Models, Site
from orveil.core.records import ModelRecord
from orveil.core.settings import Hide
from orveil.release import history
from orveil.release.rendering import render_again
from orveil.runners import offline
from orveil.runners.batch import completion
from orveil.runners.batch.case import CaseOutcome, CaseStatus, CaseTask
from orveil.runners.batch.request import BatchRequest
from orveil.store.work_folder import WorkFolder

log = logging.getLogger("orveil")

_GPU_FAULT = re.compile("(CUDA|cuDNN|HIP) error")  # as PyTorch words it
_DISK_ERRNOS = {errno.ENOSPC, errno.EDQUOT, errno.EROFS}
_TRIAL_FRAME = Frame(0, 0.0, np.full((180, 320, 3), 128, np.uint8))  # networks load on first use


class _ModelLoadError(Exception):
    pass


class _GuardedContent:
    """Implements `ContentDetectors`, and marks the errors of loading as such."""

    def __init__(self, inner: ContentDetectors) -> None:
        self._inner = inner

    def record(self, role: str) -> ModelRecord:
        with _loading():
            return self._inner.record(role)

    def __getitem__(self, role: str) -> Any:
        with _loading():
            return self._inner[role]


class BatchWorker:
    """Several threads may each `do` a case at once."""

    def __init__(self, request: BatchRequest) -> None:
        self._request, self._lock = request, threading.Lock()
        job = offline.OfflineJob.create(request.output, request.settings)
        self._job = replace(job, detectors=_GuardedContent(request.detectors()))

    def do(self, task: CaseTask, progress: Progress) -> CaseOutcome:
        try:
            return self._run(task, progress)
        except _ModelLoadError as error:
            cause = error.__cause__
            stop = cause if isinstance(cause, InputError) else OrveilError(str(error))
            return CaseOutcome(CaseStatus.NOT_RUN, fatal_error=stop)
        except Exception as error:
            if isinstance(error, RuntimeError) and _GPU_FAULT.match(str(error)):
                log.warning("The GPU failed: %s", str(error).splitlines()[0])
                raise  # it would fail every later case of this process, which so must end
            reason, fatal = _describe_error(error), _disk_error(error, task.output)
            return CaseOutcome(CaseStatus.FAILED, reason, fatal_error=fatal)

    def _run(self, task: CaseTask, progress: Progress) -> CaseOutcome:
        cameras = task.cameras()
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
            last = work.manifest.look
            hide = tuple(kind for kind in Hide if kind in (*last.hide, *settings.render.hide))
            look = last.model_copy(update={"hide": hide})
            settings = replace(settings, render=look, keep_audio=rendered.keep_audio)
        job = replace(self._job, output=task.output, settings=settings, case=names)
        if unchanged and _is_analysed(work):
            hide, sound = settings.render.hide, settings.keep_audio
            report = render_again(
                job.work, job.output, {"hide": hide}, sound, progress, detectors=job.detectors
            )
        else:
            job = self._with_models(job, None if unchanged else task)
            report = offline.run_recording(cameras, job, progress)
        completion.record_done(task, report)
        return CaseOutcome(CaseStatus.DONE, report=report)

    def _with_models(self, job: offline.OfflineJob, changed: CaseTask | None) -> offline.OfflineJob:
        def models() -> Models:
            """Runs once the inputs are known to be good, with the work folder locked."""
            with self._lock:
                loaded = self._base_models
            if changed:
                completion.record_start(changed)
            return loaded

        def site(_: Models) -> Site:
            with self._lock:
                return self._site

        return replace(job, models=models, site=site if job.site else None)

    @cached_property
    def _base_models(self) -> Models:
        with _loading():
            models = self._request.models()
            models.detect([_TRIAL_FRAME])
            if not self._job.site:
                models.detect_bodies(_TRIAL_FRAME)
        return models

    @cached_property
    def _site(self) -> Site:
        assert self._job.site
        with _loading():
            site = self._job.site(self._base_models)
            if site.has_student:
                site.run_student(_TRIAL_FRAME)
        return site


def _is_analysed(work: WorkFolder) -> bool:
    return not work.manifest.cleared and all(camera.is_complete() for camera in work.cameras())


@contextmanager
def _loading() -> Iterator[None]:
    """Surrounds the loading of a model, so that its errors are not blamed on a case."""
    try:
        yield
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
