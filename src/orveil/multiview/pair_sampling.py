"""A camera's tracks on the shared clock, and samples of bounded size from two cameras."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from orveil.core.interpolation import KeyframeTracks
from orveil.core.tables import Detections
from orveil.core.timing import OffsetKnots, SharedClock
from orveil.multiview.candidates import CandidatePairs

STEP_SECONDS = 0.2  # instants closer than this add little information
MARGIN_SECONDS = 1.1  # within which the next keyframe comes
_RUN_INSTANTS = 16
_MAX_RUNS, _MAX_PROBES = 80, 240

Interval = tuple[float, float]


@dataclass(frozen=True)
class TrackedCamera:
    """A camera's tracks, read on demand, and its clock, given by `offset` and the knots `slips`.

    `seconds`: its last frame's time. `step`: the usual time between frames. `read(starts, ends)`
    returns at least the keyframes in and next to those spans. `file_starts`: where one file follows
    another. `unsure`: the spans in which its offset is unknown. All are in camera time.
    """

    name: str
    size: tuple[int, int]
    offset: float
    seconds: float
    step: float
    read: Callable[[np.ndarray, np.ndarray], KeyframeTracks]
    file_starts: tuple[float, ...] = ()
    slips: OffsetKnots = ()
    unsure: tuple[Interval, ...] = ()

    @staticmethod
    def in_memory(
        name: str, size: tuple[int, int], tracks: KeyframeTracks, step: float
    ) -> "TrackedCamera":
        def read(starts: np.ndarray, ends: np.ndarray) -> KeyframeTracks:
            spans = starts - MARGIN_SECONDS, ends + MARGIN_SECONDS
            return KeyframeTracks(tracks.rows.within(*spans), tracks.keyframes.within(*spans))

        seconds = float(tracks.keyframes.time.max(initial=0))
        return TrackedCamera(name, size, 0.0, seconds, step, read)

    @property
    def clock(self) -> SharedClock:
        return SharedClock(self.offset, self.slips)

    @property
    def end(self) -> float:
        """The time of its last frame, on the shared clock."""
        return float(self.clock.to_shared(self.seconds))

    def local_times(self, times: np.ndarray) -> np.ndarray:
        """Converts shared times to camera times, with infinity for any that the camera missed."""
        return np.where(self.clock.missed(times), np.inf, self.clock.to_camera(times))

    def is_synced(self, times: np.ndarray) -> np.ndarray:
        """Returns whether the camera's offset is known at each of these shared times."""
        local, spans = self.clock.to_camera(times)[:, None], np.reshape(self.unsure, (-1, 2))
        return np.asarray(~((spans[:, 0] <= local) & (local < spans[:, 1])).any(axis=1))

    def shift(self, seconds: float) -> "TrackedCamera":
        return replace(self, offset=self.offset + seconds)

    def during(self, starts: np.ndarray | float, ends: np.ndarray | float) -> KeyframeTracks:
        """Reads the tracks in these spans of the shared clock. The rows keep camera time."""
        return self.read(*(self.clock.to_camera(np.atleast_1d(times)) for times in (starts, ends)))


def shared_span(a: TrackedCamera, b: TrackedCamera) -> Interval:
    return max(a.offset, b.offset), min(a.end, b.end) + 1e-3


def sample_runs(
    cameras: list[TrackedCamera], start: float, end: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns starts and ends of short, evenly spread spans with people in two or more cameras."""
    length = _RUN_INSTANTS * max(STEP_SECONDS, *(camera.step for camera in cameras))
    count = int(np.clip(np.ceil((end - start) / length), 0, _MAX_PROBES))
    starts = start + np.arange(count) * max(length, (end - start) / max(count, 1))
    ends = np.minimum(starts + length, end)
    occupied = np.zeros(count, int)
    for camera in cameras:
        rows = camera.during(starts, ends).rows
        times = camera.clock.to_shared(rows.time[rows.accepted])
        occupied += np.searchsorted(times, starts) < np.searchsorted(times, ends)
    chosen = pick_evenly(np.flatnonzero(occupied >= 2), _MAX_RUNS)
    return starts[chosen], ends[chosen]


def sample_instants(camera: TrackedCamera, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Returns the shared times of a camera's keyframes in these spans, about a step apart."""
    times = camera.clock.to_shared(camera.during(starts, ends).keyframes.time)
    times = times[np.searchsorted(starts, times, "right") > np.searchsorted(ends, times, "right")]
    return times[np.unique(np.floor(times / STEP_SECONDS + 0.01), return_index=True)[1]]


def pick_evenly(items: np.ndarray, limit: int) -> np.ndarray:
    count = min(len(items), max(limit, 1))
    return items[np.linspace(0, len(items) - 1, count).round().astype(int)]


@dataclass(frozen=True)
class PairSample:
    """Two cameras' tracks at `times` of the shared clock. The second can be tried at any delay."""

    cameras: tuple[TrackedCamera, TrackedCamera]
    watched: tuple[KeyframeTracks, KeyframeTracks]
    times: np.ndarray

    @staticmethod
    def draw(a: TrackedCamera, b: TrackedCamera, span: Interval, pad: float = 0.0) -> "PairSample":
        """Samples a span of two cameras. `pad` is the greatest delay that will be tried."""
        starts, ends = sample_runs([a, b], *span)
        tracks = a.during(starts, ends), b.during(starts - pad, ends + pad)
        first, second = (replace(t, rows=t.rows[t.rows.accepted]) for t in tracks)
        times = sample_instants(a, starts, ends)
        return PairSample((a, b), (first, second), times[a.is_synced(times) & b.is_synced(times)])

    def shared_instants(self, delay: float = 0.0) -> np.ndarray:
        """Returns the instants for which the second camera has a keyframe nearby too."""
        times = self.cameras[1].local_times(self.times) - delay
        return np.flatnonzero(self.watched[1].spans(times))

    def candidates(self, delay: float = 0.0) -> CandidatePairs:
        """Returns the candidate matches at this delay, with `time` on the shared clock."""
        first = self._first[np.isin(self._first.frame, self.shared_instants(delay))]
        return CandidatePairs(first, self._detections(1, delay))

    @cached_property
    def _first(self) -> Detections:
        return self._detections(0, 0.0)

    def _detections(self, side: int, delay: float) -> Detections:
        rows = self.watched[side].at(self.cameras[side].local_times(self.times) - delay)
        return Detections(rows.frame, self.times[rows.frame], rows.box, rows.score)
