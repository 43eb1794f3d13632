"""A work folder opened for review. It takes no lock, so commands can run beside the page."""

import threading
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

from orveil.core.errors import InputError
from orveil.core.progress import Progress
from orveil.core.records import Doubt
from orveil.core.tables import Covers, Frames
from orveil.redaction import camera_doubts
from orveil.redaction.cover_plan import load_scene
from orveil.redaction.cover_rules import Scene
from orveil.release import history
from orveil.release.review_status import DoubtStatus, ReviewStatus
from orveil.store import edit_log, work_folder
from orveil.store.camera_results import CameraResults

_DOUBTS_LOCK = threading.Lock()
_cached_scene = lru_cache(32)(load_scene)


@lru_cache(32)
def _cached_covers(status: ReviewStatus, camera: int, chunk: int) -> tuple[Frames, Covers]:
    return status.plans[camera].chunk(chunk, _cached_scene(status.cameras[camera], chunk))


class Recording:
    """A recording under review. `served` has each camera's seconds that the page was sent."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        self.served: dict[str, set[int]] = defaultdict(set)
        self._lock = threading.RLock()
        self._stamps: list[object] = [None]
        self._working_on: list[CameraResults] | None = None
        self._refresh()

    def _refresh(self) -> None:
        names = work_folder.MANIFEST_FILE, edit_log.EDITS_FILE, history.HISTORY_FILE
        files = (self.path / name for name in names)
        stats = (file.stat() if file.exists() else None for file in files)
        stamps: list[object] = [s and (s.st_ino, s.st_mtime_ns, s.st_size) for s in stats]
        if stamps[0] != self._stamps[0] or not stamps[0]:
            self._work = work_folder.WorkFolder(self.path)
            self._cameras = self._work.finished_cameras()
            self._model_doubts = list(map(camera_doubts.read_cached, self._cameras))
            self._fault: str | None = None
        if stamps != self._stamps:
            self._status, self._stamps = ReviewStatus(self._work, self._cameras), stamps
            self._doubts: dict[str, DoubtStatus] | None = None

    @property
    def status(self) -> ReviewStatus:
        """The review status, reloaded if its files have changed."""
        with self._lock:
            self._refresh()
            return self._status

    @property
    def pending(self) -> bool:
        return None in self._model_doubts

    def _start_computing_doubts(self) -> None:
        """Computes missing doubts in the background. A folder has none until it is rendered."""
        if self.pending and self._working_on is not self._cameras:
            self._working_on = self._cameras
            arguments = self._cameras, self._model_doubts
            threading.Thread(target=self._compute_doubts, args=arguments, daemon=True).start()

    def _compute_doubts(self, cameras: list[CameraResults], out: list[list[Doubt] | None]) -> None:
        for index, results in enumerate(cameras):
            try:
                with _DOUBTS_LOCK:
                    doubts = camera_doubts.find_doubts(results, Progress())
            except (InputError, OSError) as error:
                self._fault = str(error) if cameras is self._cameras else self._fault
                return
            with self._lock:
                out[index], self._doubts = doubts, None

    @property
    def doubts(self) -> dict[str, DoubtStatus]:
        """The doubts by id, the heaviest first."""
        with self._lock:
            status = self.status
            if self._fault:
                raise InputError(self._fault)
            self._start_computing_doubts()
            if self._doubts is None:
                doubts = status.doubts(self._model_doubts)
                self._doubts = {_doubt_id(one.camera, one.doubt): one for one in doubts}
            return self._doubts

    def results(self, camera: int) -> CameraResults:
        if not 0 <= camera < len(cameras := self.status.cameras):
            raise InputError("There is no such camera. Load the page again.")
        return cameras[camera]

    def scene(self, camera: int, chunk: int) -> Scene:
        return _cached_scene(self.results(camera), chunk)

    def covers(self, camera: int, chunk: int) -> tuple[Frames, Covers]:
        return _cached_covers(self.status, camera, chunk)


def _doubt_id(camera: int, doubt: Doubt) -> str:
    place = "/".join(f"{number:.1f}" for number in doubt.box) if doubt.box else doubt.detail
    return f"{camera}/{doubt.kind}/{doubt.start:.3f}/{doubt.end:.3f}/{place}"
