"""Fits drift and jumps to offset estimates, and puts all cameras on the first one's clock.

The shared clock is the first camera's, with any time that it lost put back. So no camera ever runs
backward: if one seems to jump ahead, the others lost time.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np
from scipy.ndimage import median_filter
from scipy.special import stdtrit

from orveil.core.progress import Progress
from orveil.core.timing import SharedClock
from orveil.multiview import offset_tracking, pair_calibration
from orveil.multiview.offset_tracking import MIN_MOTION, OffsetEstimate, OffsetEstimator
from orveil.multiview.pair_calibration import Calibration, CameraPair, SyncGroups, calibrate
from orveil.multiview.pair_sampling import STEP_SECONDS, Interval, TrackedCamera

_OLD_OFFSET_BIAS = 1e-4  # IoU per instant: where nobody moves, the old delay holds
_FILE_START_BONUS = 3.0  # summed IoU by which another moment must beat the start of a file
_MIN_AGREEMENT_SHARE = 0.6  # of the agreement on either side of a jump
_MIN_DRIFT_STEPS = 1.5  # less is within the error of a relation, and does no harm
_DRIFT_CONFIDENCE = 0.999  # that a drift is not chance
_MEDIAN_WINDOW = 9  # estimates, most of which must be off the line for a knot to be added
_MIN_KNOT_GAP_SECONDS = 60.0
_MAX_KNOTS = 60
_SEARCH_FACTOR = 1.5  # times the calibration's `max_offset`, as drift adds to a jump
_MIN_RELATED_RATIO = 0.9  # of the seconds for which cameras were related before drift correction
_FILE_SNAP_SECONDS = 1.0
_FILE_LEAD_SECONDS = 0.002  # before a file's first frame


@dataclass(frozen=True)
class ClockJump:
    """A jump in the delay, on the first camera's clock. `change` > 0 if the second lost time.

    `unsure`: a span around it in which neither the old delay nor the new one holds.
    """

    time: float
    change: float
    unsure: Interval | None


def _locate_jump(
    estimator: OffsetEstimator, early: list[OffsetEstimate], late: list[OffsetEstimate], size: float
) -> ClockJump:
    """Places a jump at the last moment at which the earlier delay holds."""
    span, delays = (early[-1].start, late[0].end), offset_tracking.offsets_around_jump(early, late)
    times, old, old_motion = _agreement(estimator, early[-1], span, delays[0])
    _, new, new_motion = _agreement(estimator, late[0], span, delays[1])
    # While the second camera records nothing, neither delay holds.
    missed = int(np.clip(round(size / estimator.step), 0, len(old) - 1))
    score = np.cumsum(old + _OLD_OFFSET_BIAS)[: len(old) - missed] - np.cumsum(new)[missed:]
    lagging = estimator.b.shift(delays[0]) if size > 0 else estimator.a
    starts = np.searchsorted(times, lagging.clock.to_shared(np.array(lagging.file_starts))) - 1
    score[starts[(starts >= 0) & (starts < len(score) - 1)]] += _FILE_START_BONUS
    last = int(score.argmax())

    before, after = np.arange(len(times)) <= last, np.arange(len(times)) > last + missed
    agreement, motion = old * before + new * after, old_motion * before + new_motion * after
    gap = early[-1].end, late[0].start
    within = (times >= gap[0]) & (times < gap[1])
    usual = agreement[~within].sum() / max(motion[~within].sum(), 1)
    moved = motion[within].sum()
    disagrees = agreement[within].sum() < _MIN_AGREEMENT_SHARE * usual * moved
    unsure = moved >= MIN_MOTION / 2 and disagrees
    return ClockJump(float(times[last]) + estimator.step / 2, size, gap if unsure else None)


def _agreement(
    estimator: OffsetEstimator, estimate: OffsetEstimate, span: Interval, delay: float
) -> np.ndarray:
    """Returns three rows: the times, and the agreement and the motion at each."""
    batches = estimator.score_offsets(estimate.relation, *span, delay, 0)
    return np.hstack([(batch.times, batch.agreement[:, 0], batch.motion) for batch in batches])


@dataclass(frozen=True)
class DriftModel:
    """A delay that is linear between `delays` at `times` (first camera's clock), plus `jumps`."""

    times: np.ndarray
    delays: np.ndarray
    jumps: list[ClockJump]

    @property
    def is_constant(self) -> bool:
        return len(self.times) == 1 and not self.jumps

    def offset_before(self, time: float) -> float:
        jumped = sum(jump.change for jump in self.jumps if jump.time < time)
        return float(np.interp(time, self.times, self.delays)) + jumped


def fit_drift(estimator: OffsetEstimator, runs: list[list[OffsetEstimate]]) -> DriftModel:
    """Fits a drift model to runs of offset estimates, with a jump between consecutive runs."""
    times, delays = np.array([(e.time, e.delay) for run in runs for e in run]).T
    after = np.repeat(np.tri(len(runs), len(runs) - 1, -1), list(map(len, runs)), axis=0)
    min_drift = _MIN_DRIFT_STEPS * estimator.step

    knots = ends = np.array([runs[0][0].start, runs[-1][-1].end])
    values, errors, chance = _fit_piecewise(knots, times, delays, after)
    short = np.ptp(knots) < _MIN_KNOT_GAP_SECONDS
    if short or abs(values[1] - values[0]) < max(min_drift, chance):
        knots = knots[:1]
        values, errors, _ = _fit_piecewise(knots, times, delays, after)
    for _ in range(_MAX_KNOTS if len(times) > _MEDIAN_WINDOW else 0):
        off = np.abs(median_filter(errors, _MEDIAN_WINDOW, mode="mirror"))
        if not (added := _next_knot(np.union1d(knots, ends), times, off * (off > min_drift))):
            break
        knots = np.union1d(np.union1d(knots, ends), added)
        values, errors, _ = _fit_piecewise(knots, times, delays, after)

    changes = values[len(knots) :].tolist()
    if small := [n for n, size in enumerate(changes) if abs(size) < min_drift]:  # fast drift
        return fit_drift(estimator, _merge_runs(runs, small))
    jumps = [_locate_jump(estimator, runs[n], runs[n + 1], size) for n, size in enumerate(changes)]
    return DriftModel(knots, values[: len(knots)], jumps)


def _merge_runs(runs: list[list[OffsetEstimate]], after: list[int]) -> list[list[OffsetEstimate]]:
    edges = [0, *(n + 1 for n in range(len(runs)) if n not in after)]
    return [list(chain.from_iterable(runs[start:end])) for start, end in pairwise(edges)]


def _fit_piecewise(
    knots: np.ndarray, times: np.ndarray, delays: np.ndarray, after: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Returns the knots' delays then the jumps' sizes, the residuals, and a chance-level drift."""
    legs = [np.interp(times, knots, one) for one in np.eye(len(knots))]
    design = np.column_stack([*legs, after])
    inverse = np.linalg.pinv(design)
    errors = delays - design @ (values := inverse @ delays)
    if (freedom := len(times) - len(values)) < 1:
        return values, errors, np.inf
    spread = np.linalg.norm(errors) * np.linalg.norm(inverse[len(legs) - 1] - inverse[0])
    return values, errors, float(stdtrit(freedom, _DRIFT_CONFIDENCE) * spread / freedom**0.5)


def _next_knot(knots: np.ndarray, times: np.ndarray, off: np.ndarray) -> list[float]:
    """Returns the time nearest to the worst residual, of those far enough from every knot."""
    clear = times[np.abs(times[:, None] - knots).min(axis=1) >= _MIN_KNOT_GAP_SECONDS]
    if not off.any() or not len(clear):
        return []
    return [clear[np.abs(clear - times[off.argmax()]).argmin()]]


def synchronize(cameras: list[TrackedCamera], max_offset: float, progress: Progress) -> Calibration:
    """Calibrates the cameras, and does so again on corrected clocks if any drifts or jumps."""
    first = calibrate(cameras, max_offset, progress)
    timed, leaders = _track_clocks(cameras, first, progress)
    if not any(camera.slips for camera in timed):
        return first
    delays = [new.offset - old.offset for new, old in zip(timed, cameras, strict=True)]
    drifting = [replace(new, offset=old.offset) for new, old in zip(timed, cameras, strict=True)]
    second = calibrate(drifting, max_offset, progress, SyncGroups(leaders, delays))
    return second if _total_related(second) > _MIN_RELATED_RATIO * _total_related(first) else first


def _total_related(calibration: Calibration) -> float:
    return sum(pair_calibration.related_seconds(s) for s in calibration.related.values())


def _track_clocks(
    cameras: list[TrackedCamera], first: Calibration, progress: Progress
) -> tuple[list[TrackedCamera], list[int]]:
    """Tracks each camera's offset against its best partner that is already in sync."""
    timed = list(cameras)
    leaders: dict[int, int] = {}
    untried = sorted(first.tried, key=lambda pair: -_related_share(first, pair))
    for _ in progress.through("Following the clocks", cameras):
        while pair := next((p for p in untried if (p[0] in leaders) != (p[1] in leaders)), None):
            untried.remove(pair)
            synced, new = pair if pair[0] in leaders else pair[::-1]
            if model := _fit_pair_drift(timed, first, synced, new):
                group = [c for c, leader in leaders.items() if leader == leaders[synced]]
                _apply_drift(model, timed, group, new)
                leaders[new] = leaders[synced]
                break
        else:
            camera = min(set(range(len(cameras))) - leaders.keys())
            leaders[camera] = camera
    return timed, [leaders[camera] for camera in range(len(cameras))]


def _related_share(first: Calibration, pair: CameraPair) -> float:
    if not (parts := first.related.get(pair)):
        return 0.0
    return round(pair_calibration.related_seconds(parts) / (parts[-1].end - parts[0].start), 1)


def _fit_pair_drift(
    timed: list[TrackedCamera], first: Calibration, synced: int, new: int
) -> DriftModel | None:
    pair = min(synced, new), max(synced, new)
    known = [one if synced < new else one.swap_sides() for one in first.tried[pair]]
    guess = first.delays[new] + timed[synced].offset - first.cameras[synced].offset
    estimator = OffsetEstimator(timed[synced], timed[new], _SEARCH_FACTOR * first.max_offset)
    runs = offset_tracking.track_offset(estimator, known, guess)
    model = fit_drift(estimator, runs) if runs else None
    # Calibration gives a constant delay more precisely, but assumes the partner's clock is steady.
    if pair in first.related and (not model or (model.is_constant and not timed[synced].slips)):
        return DriftModel(np.zeros(1), np.array([guess]), [])
    return model


def _apply_drift(model: DriftModel, timed: list[TrackedCamera], group: list[int], new: int) -> None:
    start, offset = float(model.delays[0]), timed[new].offset

    def to_local(time: float) -> float:
        return time - model.offset_before(time) - offset

    if len(model.times) > 1:
        points = zip(model.times, model.delays, strict=True)
        knots = tuple((to_local(t), d - start) for t, d in points)
        timed[new] = _with_clock(timed[new], SharedClock(offset, knots))
    for jump in reversed(model.jumps):  # a jump shifts all that comes after it
        if jump.change > 0:
            timed[new] = _apply_jump(timed[new], jump, to_local)
        else:
            for camera in group:
                timed[camera] = _apply_jump(timed[camera], jump, timed[camera].clock.to_camera)
    timed[new] = timed[new].shift(round(start, 2) if abs(start) > STEP_SECONDS / 2 else 0.0)


def _apply_jump(
    camera: TrackedCamera, jump: ClockJump, to_local: Callable[[float], float]
) -> TrackedCamera:
    at = to_local(jump.time)
    nearby = (t for t in camera.file_starts if abs(t - at) <= _FILE_SNAP_SECONDS)
    at = next((t - _FILE_LEAD_SECONDS for t in nearby), at)
    if jump.unsure:
        start, end = map(to_local, jump.unsure)
        span = min(start, at), max(end, at)
        camera = replace(camera, unsure=tuple(sorted([*camera.unsure, span])))
    return _with_clock(camera, camera.clock.with_jump(at, abs(jump.change)))


def _with_clock(camera: TrackedCamera, clock: SharedClock) -> TrackedCamera:
    slips = np.round(clock.slips, 3).tolist()
    return replace(camera, slips=tuple((time, slip) for time, slip in slips))
