"""Long work that the page starts, one job at a time."""

import threading
from collections.abc import Callable
from typing import Any

from orveil.core.errors import InputError, OrveilError
from orveil.core.progress import Progress
from orveil.media.pictures import as_text


class Jobs(Progress):
    def __init__(self) -> None:
        self._busy = threading.Lock()
        self._about: dict[str, Any] = {"name": None, "recording": None, "error": None}
        self.begin("", 0)

    def begin(self, task: str, total: float) -> None:
        self._task, self._total, self._done = task, total, 0.0

    def advance(self, units: float = 1) -> None:
        self._done += units

    @property
    def status(self) -> dict[str, Any]:
        running, total = self._busy.locked(), self._total
        share = min(self._done / total, 1) if total else None
        return {"running": running, "task": self._task, "share": share, **self._about}

    def start(self, name: str, recording: int, work: Callable[[Progress], object]) -> None:
        if not self._busy.acquire(blocking=False):
            raise InputError(f"Wait for the {self._about['name']} that is running.")
        self._about = {"name": name, "recording": recording, "error": None}
        self.begin("Starting", 0)
        # If the server is stopped, so is this, and like any killed run it leaves no partial file.
        threading.Thread(target=self._run, args=(work,), daemon=True).start()

    def _run(self, work: Callable[[Progress], object]) -> None:
        try:
            work(self)
        except (OrveilError, OSError) as error:
            self._about["error"] = as_text(str(error))
        except Exception as error:
            self._about["error"] = f"A fault in orveil: {error!r}"
            raise
        finally:
            self._busy.release()
