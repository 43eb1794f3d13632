"""Runs one case after another on the same models, in this process."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from orveil.batch import finished
from orveil.batch.case import Outcome, Status, Task
from orveil.batch.request import Request
from orveil.core.errors import InputError, OrveilError
from orveil.core.frame import Frame, Perception, Site
from orveil.core.progress import Progress
from orveil.pipeline import runs
from orveil.release import history
from orveil.work.folder import WorkFolder

_OF_THE_DISK = {errno.ENOSPC, errno.EDQUOT, errno.EROFS}


class _NoModelsError(Exception):
    pass


class Worker:
    def __init__(self, request: Request) -> None:
        self._request, self._job = request, runs.Job.of(request.given)

    def do(self, task: Task, progress: Progress) -> Outcome:
        try:
            return self._done(task, progress)
        except _NoModelsError as error:
            cause = error.__cause__
            stop = cause if isinstance(cause, InputError) else OrveilError(str(error))
            return Outcome(Status.NOT_RUN, stop=stop)
        except Exception as error:
            return Outcome(Status.FAILED, _reason(error), stop=_of_the_disk(error, task.output))

    def _done(self, task: Task, progress: Progress) -> Outcome:
        cameras = task.case.cameras(self._request.timing, self._request.layout)
        alike = finished.made_alike(task, cameras)
        if alike and (result := finished.intact_report(task)):
            finished.note_done(task, result)
            return Outcome(Status.SKIPPED, report=result)
        if outcome := finished.left_signed(task, alike):
            return outcome
        work, rendered = WorkFolder(task.work), history.read(task.work).rendered
        names = self._request.names_of(task.case)
        job = replace(self._job, output=task.output, work=task.work, case=names)
        if alike and rendered:  # a reviewer may have chosen to cover more in this one
            job = replace(job, look=work.manifest.look, keep_audio=rendered.keep_audio)
        if alike and _is_analysed(work):
            result = runs.repaint(job.work, job.output, {}, job.keep_audio, progress)
        else:
            result = runs.run(cameras, self._with_models(job, None if alike else task), progress)
        finished.note_done(task, result)
        return Outcome(Status.DONE, report=result)

    def _with_models(self, job: runs.Job, changed: Task | None) -> runs.Job:
        def models() -> Perception:
            """Called once the inputs are known to be good, with the work folder held."""
            loaded = self._general
            if changed:
                finished.note_begun(changed)
            return loaded

        return replace(job, models=models, site=(lambda _: self._site) if job.site else None)

    @cached_property
    def _general(self) -> Perception:
        with _tried() as blank:
            models = self._request.models()
            models.detect([blank])
            if not self._job.site:
                models.bodies(blank)
        return models

    @cached_property
    def _site(self) -> Site:
        assert self._job.site
        with _tried() as blank:
            site = self._job.site(self._general)
            if site.has_student:
                site.glance(blank)
        return site


def _is_analysed(work: WorkFolder) -> bool:
    return not work.manifest.cleared and all(camera.complete() for camera in work.cameras())


@contextmanager
def _tried() -> Iterator[Frame]:
    """Networks load on first use. A trial tells their faults from those of a recording."""
    try:
        yield Frame(0, 0.0, np.full((180, 320, 3), 128, np.uint8))
    except Exception as error:
        raise _NoModelsError(f"The models cannot be loaded. {_reason(error)}") from error


def _reason(error: Exception) -> str:
    if isinstance(error, OrveilError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return f"{type(error).__name__}: {error}"


def _of_the_disk(error: BaseException | None, output: Path) -> OrveilError | None:
    while error and getattr(error, "errno", None) not in _OF_THE_DISK:
        error = error.__cause__
    if not error:
        return None
    return OrveilError(
        f"{getattr(error, 'filename', None) or output}: the disk is full or read-only. "
        "Mend that and run the command again; it goes on where it stopped."
    )
