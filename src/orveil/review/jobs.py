"""The review page's background jobs: rendering and verifying."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from orveil.core.errors import InputError, OrveilError
from orveil.core.progress import Progress
from orveil.core.protocols import ContentDetectors, Models
from orveil.io.media.pictures import escape_surrogates
from orveil.release import html_report, status_sync, verification
from orveil.release.rendering import render_again
from orveil.review.recording import Recording
from orveil.review.sound import keeps_sound

_MAX_FAULTS_LISTED = 3

Step = Callable[[Recording, Progress], None]


class JobRunner(Progress):
    """Runs one background job at a time, and keeps its progress for the page to poll."""

    def __init__(self) -> None:
        self._busy = threading.Lock()
        self._job: dict[str, Any] = {"name": None, "recording": None, "error": None}
        self._prefix = ""
        self.begin("", 0)

    def begin(self, task: str, total: float) -> None:
        self._task, self._total, self._done = self._prefix + task, total, 0.0

    def advance(self, units: float = 1) -> None:
        self._done += units

    @property
    def status(self) -> dict[str, Any]:
        running, total = self._busy.locked(), self._total
        share = min(self._done / total, 1) if total else None
        return {"running": running, "task": self._task, "share": share, **self._job}

    def start(
        self, name: str, step: Step, recordings: Sequence[Recording], index: int | None
    ) -> None:
        """Runs `step` on each recording. `index` is that of the one, unless it is for a study."""
        if not self._busy.acquire(blocking=False):
            raise InputError(f"Wait for the {self._job['name']} that is running.")
        self._job, self._prefix = {"name": name, "recording": index, "error": None}, ""
        self.begin("Starting", 0)
        # A daemon thread dies with the server. Like any killed run, it leaves no partial file.
        threading.Thread(target=self._run, args=(step, recordings), daemon=True).start()

    def _run(self, step: Step, recordings: Sequence[Recording]) -> None:
        faults = []
        try:
            for number, recording in enumerate(recordings, 1):
                if self._job["recording"] is None:
                    self._prefix = f"{recording.name}, {number} of {len(recordings)}: "
                try:
                    step(recording, self)
                except (OrveilError, OSError) as error:
                    faults.append(escape_surrogates(str(error)))
        except Exception as error:
            faults.insert(0, f"A fault in orveil: {error!r}")
            raise
        finally:
            more = faults[_MAX_FAULTS_LISTED:] and [f"And {len(faults) - _MAX_FAULTS_LISTED} more."]
            self._job["error"] = " ".join(faults[:_MAX_FAULTS_LISTED] + more) or None
            self._busy.release()


def render(detectors: ContentDetectors, recording: Recording, progress: Progress) -> None:
    status = recording.status
    output = status.output or _default_output(recording.path)
    render_again(recording.path, output, {}, keeps_sound(status), progress, detectors=detectors)


def _default_output(work: Path) -> Path:
    if work.resolve().suffix != ".work":
        raise InputError(f"No output is on record. Run `orveil render {work} -o OUT` once.")
    return work.resolve().with_suffix("")


def verify(
    models: Callable[[], Models],
    detectors: ContentDetectors,
    recording: Recording,
    progress: Progress,
) -> None:
    with status_sync.open_work(recording.path) as work:
        verification.verify(work, models, detectors, verification.SEARCH_GAP, progress)
    if (state := recording.status.render) != "current":
        raise InputError(f"{recording.name}: {html_report.RENDER_FAULTS[state]} Render again.")
