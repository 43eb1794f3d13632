"""One work folder, open for review. It takes no lock, so commands can run beside the page."""

import threading
from bisect import bisect_left
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

from orveil.core.doubts import Doubt
from orveil.core.errors import InputError
from orveil.core.progress import Progress
from orveil.core.tables import Covers, Frames
from orveil.corrections import store
from orveil.cover.scene import Scene
from orveil.pipeline import doubting
from orveil.pipeline.covering import scene_around
from orveil.pipeline.standing import Raised, Standing
from orveil.release import history
from orveil.work import folder
from orveil.work.results import Results

_ONE_AT_A_TIME = threading.Lock()
_scene = lru_cache(32)(scene_around)


@lru_cache(32)
def _covers(standing: Standing, camera: int, chunk: int) -> tuple[Frames, Covers]:
    return standing.plans[camera].chunk(chunk, _scene(standing.views[camera], chunk))


class Recording:
    """`served`: for each camera, the seconds whose pictures have been sent to the page."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        self.served: dict[str, set[int]] = defaultdict(set)
        self._lock = threading.RLock()
        self._stamps: list[object] = [None]
        self._working_on: list[Results] | None = None
        self._refresh()

    def _refresh(self) -> None:
        files = (self.path / name for name in (folder.MANIFEST, store.NAME, history.NAME))
        stats = (file.stat() if file.exists() else None for file in files)
        stamps: list[object] = [s and (s.st_ino, s.st_mtime_ns, s.st_size) for s in stats]
        if stamps[0] != self._stamps[0] or not stamps[0]:
            self._work = folder.WorkFolder(self.path)
            self._views = self._work.finished_cameras()
            self._of_the_models = list(map(doubting.stored, self._views))
            self._fault: str | None = None
        if stamps != self._stamps:
            self._standing, self._stamps = Standing(self._work, self._views), stamps
            self._doubts: dict[str, Raised] | None = None

    @property
    def standing(self) -> Standing:
        """As it is on the disk now."""
        with self._lock:
            self._refresh()
            return self._standing

    @property
    def pending(self) -> bool:
        return None in self._of_the_models

    def _work_out_soon(self) -> None:
        """A render stores the doubts, so this is for a folder with none since its analysis."""
        if self.pending and self._working_on is not self._views:
            self._working_on = self._views
            arguments = self._views, self._of_the_models
            threading.Thread(target=self._work_out, args=arguments, daemon=True).start()

    def _work_out(self, views: list[Results], found: list[list[Doubt] | None]) -> None:
        for place, view in enumerate(views):
            try:
                with _ONE_AT_A_TIME:
                    doubts = doubting.doubts_of(view, Progress())
            except (InputError, OSError) as error:
                self._fault = str(error) if views is self._views else self._fault
                return
            with self._lock:
                found[place], self._doubts = doubts, None

    @property
    def doubts(self) -> dict[str, Raised]:
        """By id, the weightiest first."""
        with self._lock:
            standing = self.standing
            if self._fault:
                raise InputError(self._fault)
            self._work_out_soon()
            if self._doubts is None:
                every = standing.doubts(self._of_the_models)
                self._doubts = {_id(one.camera, one.doubt): one for one in every}
            return self._doubts

    def view(self, camera: int) -> Results:
        if not 0 <= camera < len(views := self.standing.views):
            raise InputError("There is no such camera. Load the page again.")
        return views[camera]

    def scene(self, camera: int, chunk: int) -> Scene:
        return _scene(self.view(camera), chunk)

    def covers(self, camera: int, chunk: int) -> tuple[Frames, Covers]:
        return _covers(self.standing, camera, chunk)


def _id(camera: int, doubt: Doubt) -> str:
    place = "/".join(f"{number:.1f}" for number in doubt.box) if doubt.box else doubt.detail
    return f"{camera}/{doubt.kind}/{doubt.start:.3f}/{doubt.end:.3f}/{place}"


def chunks_of(view: Results, start: float, end: float) -> range:
    first, last = (int(view.chunk_at(time)) for time in (start, end))
    return range(max(first, 0), min(last + 1, view.timeline.chunks))


def frames_within(view: Results, start: float, end: float) -> Frames:
    """Both ends included."""
    frames = view["frames"].read(chunks_of(view, start, end), "frames", Frames)
    return frames[(frames.time >= start) & (frames.time <= end)]


def frame_at(view: Results, time: float) -> Frames:
    """The one that is showing then."""
    for chunk in reversed(chunks_of(view, 0, max(time, 0) + 1e-3)):
        frames = view["frames"].read(chunk, "frames", Frames)
        if len(frames := frames[frames.time <= max(time, 0) + 1e-3]):
            return frames[-1:]
    raise InputError(f"{view.camera.name} has no frame at {time:.2f} s.")


def frame_numbered(view: Results, number: int) -> Frames:
    def last_by(time: float) -> int:
        return int(frame_at(view, time).frame[0])

    chunk = bisect_left(range(view.timeline.chunks), number, key=lambda n: last_by(view.span(n)[1]))
    return view["frames"].read(view.around(chunk), "frames", Frames).of_frames([number])
