"""Estimates a constant clock offset and the relations for every pair of cameras."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from orveil.core.progress import Progress
from orveil.multiview import relation_fit
from orveil.multiview.camera_moves import PairSegment, split_at_moves
from orveil.multiview.pair_sampling import STEP_SECONDS, PairSample, TrackedCamera, shared_span
from orveil.multiview.relation import Relation, RelationFit
from orveil.multiview.relation_fit import MIN_INSTANTS, correlate_cells, fit_coarse, refit

# The gain a delay needs, as a multiple of that with none. One under a step is mostly noise.
_MIN_GAIN_RATIO, _MIN_SUBSTEP_GAIN_RATIO = 1.04, 1.25
_MAX_PEAKS = 2
_UNSTABLE_SEGMENTS, _UNSTABLE_SECONDS = 4, 60.0  # this many segments, this short on average
_MIN_RELATED_SHARE, _MIN_RELATED_SECONDS = 0.4, 60.0  # a brief agreement in a long video is chance

CameraPair = tuple[int, int]


@dataclass(frozen=True)
class OffsetScan:
    """How well two cameras' cell counts correlate, for each delay of the second camera."""

    delays: np.ndarray
    agreement: np.ndarray

    @staticmethod
    def compute(sample: PairSample, max_offset: float) -> "OffsetScan":
        step = max(STEP_SECONDS, *(camera.step for camera in sample.cameras))
        delays = np.arange(-(steps := round(max_offset / step)), steps + 1) * step
        cells = relation_fit.fit_cells(sample.candidates())
        agreement = [
            correlate_cells(sample.candidates(delay), cells, sample.shared_instants(delay)).sum()
            for delay in delays
        ]
        return OffsetScan(delays, np.array(agreement))

    @property
    def peak_ratio(self) -> float:
        return float(self.agreement.max() / (np.median(self.agreement) + 1e-9))

    def peaks(self) -> np.ndarray:
        padded = np.pad(self.agreement, 1)
        tops = np.flatnonzero((self.agreement >= padded[:-2]) & (self.agreement > padded[2:]))
        return self.delays[tops[np.argsort(-self.agreement[tops])][:_MAX_PEAKS]]


def estimate_offset(sample: PairSample, scan: OffsetScan) -> float:
    """Returns the delay to add to the second camera's offset, or 0 unless it is clearly better."""
    fits = {
        guess: fit_coarse(pair, sample.shared_instants(guess))
        for guess in {0.0, *scan.peaks().tolist()}
        if len((pair := sample.candidates(guess)).instants) >= MIN_INSTANTS
    }
    start = max(fits, key=lambda guess: fits[guess].gain)
    best, fit = _hill_climb(sample, start, fits[start])
    if not best:
        return 0.0
    baseline = max(fits[0.0].gain, refit(fit.relation, sample.candidates()).gain)
    needed = _MIN_GAIN_RATIO if abs(best) > 0.9 * STEP_SECONDS else _MIN_SUBSTEP_GAIN_RATIO
    return best if fit.gain > needed * baseline else 0.0


def _hill_climb(sample: PairSample, best: float, fit: RelationFit) -> tuple[float, RelationFit]:
    """Refines a delay in whole frames. Each is refitted, since a fit favours its own delay."""
    frame = sample.cameras[1].step
    fit = refit(fit.relation, sample.candidates(best))
    tried = {at := round(best / frame)}
    strides = [max(1, round(STEP_SECONDS * factor / frame)) for factor in (2, 1, 1, 1, 0.4, 0.2)]
    for stride in strides:
        for near in sorted({at - stride, at + stride} - tried):
            tried.add(near)
            if len((pair := sample.candidates(near * frame)).instants) >= MIN_INSTANTS:
                other = refit(fit.relation, pair)
                at, fit = (near, other) if other.gain > fit.gain else (at, fit)
    return at * frame, fit


@dataclass(frozen=True)
class Calibration:
    """The `cameras` with their offsets corrected by `delays` of up to `max_offset` seconds.

    `related`: the segments of each usable pair. `tried`: the pairs with enough footage, clearest
    first, each with the relations that held at any time. `leaders`: for each camera, the first
    camera that it is in sync with.
    """

    cameras: list[TrackedCamera]
    delays: list[float]
    related: dict[CameraPair, list[PairSegment]]
    tried: dict[CameraPair, list[Relation]]
    max_offset: float
    leaders: list[int]


@dataclass(frozen=True)
class SyncGroups:
    """Cameras with the same leader are in sync with each other, once `delays` are added."""

    leaders: list[int]
    delays: list[float]


def calibrate(
    cameras: list[TrackedCamera],
    max_offset: float,
    progress: Progress,
    known: SyncGroups | None = None,
) -> Calibration:
    """Estimates constant delays of up to `max_offset` seconds, and each pair's relations."""
    pairs = list(combinations(range(len(cameras)), 2))
    progress.begin("Relating the cameras", 2 * len(pairs))
    scans = {}
    for p, q in pairs:
        sample = _sample_pair(cameras[p], cameras[q], max_offset)
        if len(sample.candidates().instants) >= MIN_INSTANTS:
            scans[p, q] = OffsetScan.compute(sample, max_offset)
        progress.advance(1 if (p, q) in scans else 2)

    # The clearest pairs set the clocks. Cameras with the same `leader` are in sync.
    known = known or SyncGroups(list(range(len(cameras))), [0.0] * len(cameras))
    leader, delays = np.array(known.leaders), np.array(known.delays)
    tried: dict[CameraPair, list[Relation]] = {}
    stable: dict[CameraPair, list[PairSegment]] = {}
    for p, q in sorted(scans, key=lambda pair: -scans[pair].peak_ratio):
        delay = delays[q] - delays[p]
        if leader[p] != leader[q]:
            delay = estimate_offset(_sample_pair(cameras[p], cameras[q], max_offset), scans[p, q])
        a, b = cameras[p], cameras[q].shift(delay)
        segments = split_at_moves(a, b, shared_span(a, b))
        tried[p, q] = [segment.relation for segment in segments if segment.relation]
        if _is_stable(segments):
            stable[p, q] = segments
            delays[leader == leader[q]] += delays[p] + delay - delays[q]
            leader[np.isin(leader, leader[[p, q]])] = leader[[p, q]].min()
        progress.advance()

    for first in np.unique(leader):  # the majority is taken to be right; of two, the first
        group = delays[leader == first]
        median = group[np.abs(group[:, None] - group).sum(axis=1).round(6).argmin()]
        delays[leader == first] -= median
    delays = delays.round(6)
    related = {
        (p, q): [PairSegment(s.start + delays[p], s.end + delays[p], s.relation) for s in segments]
        for (p, q), segments in sorted(stable.items())
    }
    corrected = [c.shift(delay) for c, delay in zip(cameras, delays.tolist(), strict=True)]
    return Calibration(corrected, delays.tolist(), related, tried, max_offset, leader.tolist())


def _sample_pair(a: TrackedCamera, b: TrackedCamera, max_offset: float) -> PairSample:
    return PairSample.draw(a, b, shared_span(a, b), max_offset + 1)


def related_seconds(segments: list[PairSegment]) -> float:
    return sum(segment.end - segment.start for segment in segments if segment.relation)


def _is_stable(segments: list[PairSegment]) -> bool:
    seconds = segments[-1].end - segments[0].start
    unstable = len(segments) >= _UNSTABLE_SEGMENTS and seconds / len(segments) < _UNSTABLE_SECONDS
    needed = min(_MIN_RELATED_SHARE * seconds, _MIN_RELATED_SECONDS)
    return related_seconds(segments) >= needed and not unstable
