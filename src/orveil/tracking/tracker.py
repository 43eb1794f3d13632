"""Builds tracks from both ByteTrack passes: merging, interpolation, scoring and stable ids."""

from dataclasses import replace

import numpy as np

from orveil.core import boxes
from orveil.core.tables import HIGH_SCORE, Detections, Frames, Links, Origin, Tracklets, Tracks
from orveil.tracking import bytetrack
from orveil.tracking.bytetrack import TrackerConfig

_SMOOTHING_SECONDS = 2.5  # each way
_MIN_TRACK_SCORE = 0.3
_DUPLICATE_TRACK_IOU = 0.55  # mean IoU of two tracks
_DUPLICATE_TRACK_IOA = 0.85  # mean share of a weak track inside a strong one
_DUPLICATE_BOX_IOU = 0.75  # two boxes that overlap this much are always duplicates


def track_both_ways(found: Detections, cfg: TrackerConfig) -> Tracks:
    """Runs ByteTrack forward and backward, and merges the passes, all in memory."""
    forward, _ = bytetrack.run_pass(found, Tracklets.empty(), cfg)
    backward, _ = bytetrack.run_pass(found, Tracklets.empty(), cfg, backward=True)
    return merge_passes(found, forward, backward, cfg)


def threshold_only(found: Detections) -> Tracks:
    """Accepts detections by their score alone, without tracking."""
    high = found.score >= HIGH_SCORE
    origin = np.where(high, Origin.DETECTED, Origin.WEAK)
    return Tracks(**found.columns(), track=np.zeros(len(found)), origin=origin, accepted=high)


def merge_passes(found: Detections, forward: Links, backward: Links, cfg: TrackerConfig) -> Tracks:
    """Gives track ids to `found`, sorted by frame. Where passes differ, the shorter link wins."""
    steps = [(int(to), row) for row, to in enumerate(_linked_rows(found, forward)) if to >= 0]
    steps += [(row, int(to)) for row, to in enumerate(_linked_rows(found, backward)) if to >= 0]
    before, has_after = np.full(len(found), -1), np.zeros(len(found), bool)
    frames = found.frame.tolist()
    for earlier, later in sorted(steps, key=lambda step: abs(frames[step[1]] - frames[step[0]])):
        if before[later] < 0 and not has_after[earlier]:
            before[later], has_after[earlier] = earlier, True

    high = found.score >= cfg.high_score
    supported = high | (forward.to_frame != Links.NONE) | (backward.to_frame != Links.NONE)
    track = np.zeros(len(found), np.int64)
    for row in np.flatnonzero(supported):
        track[row] = track[before[row]] if before[row] >= 0 else row + 1
    origin = np.where(high, Origin.DETECTED, Origin.WEAK)
    return Tracks(**found.columns(), track=track, origin=origin, accepted=supported)


def _linked_rows(found: Detections, links: Links) -> np.ndarray:
    """Returns the row that each link points to, or -1 if there is none within `found`."""
    rows = np.searchsorted(found.frame, links.to_frame) + links.to_rank
    return np.where(np.isin(links.to_frame, found.frame), rows, -1)


def interpolate_gaps(tracks: Tracks, frames: Frames) -> Tracks:
    """Adds an interpolated box at each of `frames` where a track has a gap."""
    parts = [tracks]
    for track, rows in tracks[tracks.track > 0].groups("track"):
        within = (frames.frame > rows.frame[0]) & (frames.frame < rows.frame[-1])
        gaps = frames[within & ~np.isin(frames.frame, rows.frame)]
        before = np.searchsorted(rows.frame, gaps.frame) - 1
        box, score = rows.interpolate(rows.box, gaps.time), rows.interpolate(rows.score, gaps.time)
        ids, origin = np.full(len(gaps), track), np.full(len(gaps), Origin.FILLED)
        accepted = rows.accepted[before] & rows.accepted[before + 1]
        parts.append(Tracks(gaps.frame, gaps.time, box, score, ids, origin, accepted))
    whole = Tracks.join(parts)
    return whole[np.argsort(whole.frame, kind="stable")]


def track_bodies(found: Detections, keyframes: Frames) -> Tracks:
    """Runs all of body tracking on a stretch that fits in memory."""
    return finish_tracks(track_both_ways(found, bytetrack.BODIES), keyframes)


def finish_tracks(tracks: Tracks, keyframes: Frames) -> Tracks:
    """Fills the gaps of merged tracks, scores them, and rejects false ones and duplicates."""
    return score_tracks(interpolate_gaps(tracks, keyframes))


def score_tracks(tracks: Tracks) -> Tracks:
    """Smooths scores along tracks, and rejects weak and duplicate boxes."""
    scored = replace(reject_weak(tracks), score=smooth_scores(tracks))
    return replace(scored, accepted=scored.accepted & ~_find_duplicates(scored))


def reject_weak(tracks: Tracks, min_score: float = _MIN_TRACK_SCORE) -> Tracks:
    """Rejects weak and interpolated boxes whose smoothed track score is under `min_score`."""
    supported = tracks.accepted & (smooth_scores(tracks) >= min_score)
    return replace(tracks, accepted=supported | (tracks.origin == Origin.DETECTED))


def smooth_scores(tracks: Tracks) -> np.ndarray:
    """Returns a moving average of each track's scores, in which gaps count as 0."""
    scores = np.where(tracks.origin == Origin.FILLED, 0, tracks.score)
    means = scores.copy()
    for track in np.unique(tracks.track[tracks.track > 0]):
        rows = np.flatnonzero(tracks.track == track)
        apart = np.abs(tracks.time[rows, None] - tracks.time[rows])
        weights = (1 - apart / _SMOOTHING_SECONDS).clip(0)
        means[rows] = weights @ scores[rows] / weights.sum(axis=1)
    return means


def _find_duplicates(tracks: Tracks) -> np.ndarray:
    ids = np.unique(tracks.track[tracks.accepted])
    rows_of = [np.flatnonzero(tracks.accepted & (tracks.track == track)) for track in ids]
    rows_of.sort(key=lambda rows: -tracks.score[rows].sum())
    duplicate = np.zeros(len(tracks), bool)
    for rank, weaker in enumerate(rows_of):
        for stronger in rows_of[:rank]:
            stronger = stronger[~duplicate[stronger]]
            frames = tracks.frame[weaker], tracks.frame[stronger]
            _, i, j = np.intersect1d(*frames, return_indices=True)
            if len(i):
                duplicate[weaker[i]] |= _is_duplicate(tracks[weaker[i]], tracks[stronger[j]])
    return duplicate


def _is_duplicate(weaker: Tracks, stronger: Tracks) -> np.ndarray:
    """Tells duplicates, which overlap all along, from two people who overlap as they pass."""
    overlap = boxes.iou(weaker.box, stronger.box).diagonal()
    inside = boxes.ioa(weaker.box, stronger.box).diagonal()
    doubtful = (weaker.score < HIGH_SCORE) | (weaker.origin == Origin.FILLED)
    same = (overlap.mean() >= _DUPLICATE_TRACK_IOU) & (overlap >= _DUPLICATE_TRACK_IOU)
    part = (inside.mean() >= _DUPLICATE_TRACK_IOA) & (inside >= _DUPLICATE_TRACK_IOA)
    return (overlap >= _DUPLICATE_BOX_IOU) | (doubtful & (same | part))


def continue_ids(window: Tracks, previous: Tracks, max_id: int) -> Tracks:
    """Renumbers `window` with its tracks' ids in `previous`, and with new ones above `max_id`.

    `previous` is the result of the last chunk, whose detections the window holds too.
    """
    known = {_row_key(previous, row): int(previous.track[row]) for row in _detected_rows(previous)}
    ids: dict[int, int] = {0: 0}
    for row in _detected_rows(window)[::-1]:
        inherited = known.get(_row_key(window, row))
        if inherited and inherited not in ids.values():
            ids.setdefault(int(window.track[row]), inherited)
    is_new = window.frame > previous.frame.max(initial=-1)
    for track in window.track[is_new].tolist():
        if track not in ids:
            max_id = ids[track] = max_id + 1
    return replace(window, track=np.array([ids.get(track, 0) for track in window.track.tolist()]))


def _detected_rows(tracks: Tracks) -> np.ndarray:
    return np.flatnonzero((tracks.origin != Origin.FILLED) & (tracks.track > 0))


def _row_key(tracks: Tracks, row: int) -> tuple[int, bytes]:
    return int(tracks.frame[row]), tracks.box[row].tobytes()
