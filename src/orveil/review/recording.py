"""A work folder opened for review. It takes no lock, so commands can run beside the page."""

import math
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from functools import lru_cache

from orveil.core.errors import InputError, OrveilError
from orveil.core.records import Doubt
from orveil.core.tables import Covers, Frames
from orveil.core.timing import TIME_TOLERANCE
from orveil.redaction import cover_tracks
from orveil.redaction.cover_plan import load_scene
from orveil.redaction.cover_rules import Scene
from orveil.release import overview, status_sync
from orveil.release.doubt_queue import DoubtGroup, DoubtQueue, is_track
from orveil.release.overview import Overview
from orveil.release.review_status import ReviewStatus
from orveil.release.study import Member
from orveil.store import work_folder
from orveil.store.camera_results import CameraResults
from orveil.store.edit_log import MAX_CACHED_LOGS
from orveil.store.frame_lookup import frame_at, frames_in_span

_BACKGROUND_LOCK = threading.Lock()  # one computation at a time leaves the page a core
_cached_scene = lru_cache(32)(load_scene)
_statuses: OrderedDict["Recording", ReviewStatus] = OrderedDict()  # of the ones used last
_STATUSES_LOCK = threading.Lock()


@lru_cache(32)
def _cached_covers(status: ReviewStatus, camera: int, chunk: int) -> tuple[Frames, Covers]:
    return status.plans[camera].chunk(chunk, _cached_scene(status.cameras[camera], chunk))


def _same_analysis(a: ReviewStatus, b: ReviewStatus) -> bool:
    return a.stamps[1] == b.stamps[1]  # of the manifest


class Recording:
    """A recording under review. `served` has each camera's seconds that the page was sent."""

    def __init__(self, member: Member, name: str) -> None:
        self.member, self.path, self.name = member, member.path, name
        self.served: dict[str, set[int]] = defaultdict(set)
        self._lock = threading.RLock()
        self._tracks: tuple[list[CameraResults], list[list[Doubt]]] | None = None
        self._started: set[str] = set()
        self._pending: Overview | None = None  # it stands until its doubts have been computed
        self._has_failed = False
        self._fault: tuple[ReviewStatus, str] | None = None

    @property
    def status(self) -> ReviewStatus:
        """The review status, reloaded if its files have changed."""
        with self._lock:
            self._check_exists()
            status = self._keep(ReviewStatus.load(self.path, _statuses.get(self)))
            if self._fault and _same_analysis(self._fault[0], status):
                raise InputError(self._fault[1])
            if status.is_pending:  # a folder has no doubts until it is rendered
                self._start("doubts", status, self._compute_doubts)
            return status

    def _check_exists(self) -> None:
        if not work_folder.is_work_folder(self.path):
            raise InputError(f"{self.name}: it has not been analysed.")

    def _keep(self, status: ReviewStatus) -> ReviewStatus:
        with _STATUSES_LOCK:
            _statuses[self] = status
            _statuses.move_to_end(self)
            if len(_statuses) > MAX_CACHED_LOGS:
                _statuses.popitem(last=False)
        return status

    @property
    def is_loaded(self) -> bool:
        """Whether it has been read before, so that its overview can be brought up to date soon."""
        return self in _statuses or self._has_failed

    @property
    def cached_overview(self) -> Overview | None:
        """The overview, if it can be had without loading the status."""
        pending = self._pending
        is_current = pending and pending.is_current(self.path)
        return pending if is_current else overview.read_current(self.path)

    @property
    def overview(self) -> Overview:
        return self.cached_overview or self.sync()

    def sync(self) -> Overview:
        """Makes the reports follow an edit, and returns the new overview."""
        with self._lock:
            self._check_exists()
            self._has_failed = True
            known, status = status_sync.sync(self.path, _statuses.get(self))
            self._has_failed = False
            self._pending = None
            if status and self._keep(status).is_pending:
                _ = self.status  # starts on its doubts, or raises why they cannot be had
                self._pending = known
            return known

    def _start(self, task: str, status: ReviewStatus, work: Callable[[ReviewStatus], None]) -> None:
        def run() -> None:
            try:
                with _BACKGROUND_LOCK:
                    work(status)
            except (OrveilError, OSError) as error:
                self._fault = status, str(error)
            finally:
                with self._lock:
                    self._started.discard(task)
                    self._pending = None

        if task not in self._started:
            self._started.add(task)
            threading.Thread(target=run, daemon=True).start()

    def _compute_doubts(self, status: ReviewStatus) -> None:
        doubts = status.with_all_doubts().model_doubts
        with self._lock:  # they are kept in memory too, in case they could not be stored
            if (now := _statuses.get(self)) and _same_analysis(now, status):
                self._keep(now.with_doubts(doubts))

    @property
    def tracks(self) -> DoubtQueue | None:
        """The tracks of covers, of which the unchecked are open, or None until they are found."""
        with self._lock:
            status = self.status
            if not self._tracks or self._tracks[0] is not status.cameras:
                stored = list(map(cover_tracks.read_cached, status.cameras))
                if None in stored:
                    self._start("tracks", status, self._compute_tracks)
                    return None
                self._tracks = status.cameras, [tracks or [] for tracks in stored]
            return DoubtQueue(self._tracks[1], list(map(status.applied.for_camera, status.cameras)))

    def _compute_tracks(self, status: ReviewStatus) -> None:
        self._tracks = status.cameras, list(map(cover_tracks.find_tracks, status.cameras))

    def find(self, name: str) -> tuple[DoubtGroup, bool]:
        """Returns the doubt or the track with this id, and whether it is open."""
        queue = self.tracks if is_track(name) else self.status.doubts
        if not queue or (number := queue.index.get(name)) is None:
            raise InputError("That doubt is no longer in the queue. Load the page again.")
        return queue.groups[number], bool(queue.open[number])

    def results(self, camera: int) -> CameraResults:
        if not 0 <= camera < len(cameras := self.status.cameras):
            raise InputError("There is no such camera. Load the page again.")
        return cameras[camera]

    def was_served(self, camera: int, start: float, end: float) -> bool:
        """Returns whether a page was sent the pictures of each whole second of a span."""
        served = self.served[self.results(camera).camera.name]
        return served.issuperset(range(math.ceil(start), int(end)))

    def was_every_frame_served(self, camera: int, start: float, end: float) -> bool:
        results = self.results(camera)
        served = self.served[results.camera.name]
        frames = frames_in_span(results, start - TIME_TOLERANCE, end + TIME_TOLERANCE)
        # A second's pictures begin with the frame that is still showing from the second before.
        if len(frames) and (following := int(frames.time[0]) + 1) in served:
            frames = frames[frames.frame != frame_at(results, following).frame[0]]
        return served.issuperset(frames.time.astype(int).tolist())

    def scene(self, camera: int, chunk: int) -> Scene:
        return _cached_scene(self.results(camera), chunk)

    def covers(self, camera: int, chunk: int) -> tuple[Frames, Covers]:
        return _cached_covers(self.status, camera, chunk)
