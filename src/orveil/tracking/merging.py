"""Merges the forward and the backward pass into one set of tracks, and fills their gaps."""

import numpy as np

from orveil.core.tables import HIGH_SCORE, Detections, Frames, Links, Origin, Tracklets, Tracks
from orveil.tracking import bytetrack
from orveil.tracking.bytetrack import Rules


def two_way(found: Detections, rules: Rules) -> Tracks:
    """Both passes and their merge, for a stretch that fits in memory."""
    forward, _ = bytetrack.follow(found, Tracklets.empty(), rules)
    backward, _ = bytetrack.follow(found, Tracklets.empty(), rules, backward=True)
    return merged(found, forward, backward, rules)


def untracked(found: Detections) -> Tracks:
    """By a threshold alone."""
    high = found.score >= HIGH_SCORE
    origin = np.where(high, Origin.DETECTED, Origin.WEAK)
    return Tracks(**found.columns(), track=np.zeros(len(found)), origin=origin, accepted=high)


def merged(found: Detections, forward: Links, backward: Links, rules: Rules) -> Tracks:
    """`found`, which is in frame order, with ids. Where passes differ, the shorter step wins."""
    steps = [(int(to), row) for row, to in enumerate(_rows_linked(found, forward)) if to >= 0]
    steps += [(row, int(to)) for row, to in enumerate(_rows_linked(found, backward)) if to >= 0]
    before, has_after = np.full(len(found), -1), np.zeros(len(found), bool)
    frames = found.frame.tolist()
    for earlier, later in sorted(steps, key=lambda step: abs(frames[step[1]] - frames[step[0]])):
        if before[later] < 0 and not has_after[earlier]:
            before[later], has_after[earlier] = earlier, True

    high = found.score >= rules.high_score
    vouched = high | (forward.to_frame != Links.NONE) | (backward.to_frame != Links.NONE)
    track = np.zeros(len(found), np.int64)
    for row in np.flatnonzero(vouched):
        track[row] = track[before[row]] if before[row] >= 0 else row + 1
    origin = np.where(high, Origin.DETECTED, Origin.WEAK)
    return Tracks(**found.columns(), track=track, origin=origin, accepted=vouched)


def _rows_linked(found: Detections, links: Links) -> np.ndarray:
    """-1 where there is no link, or it leads out of this stretch."""
    rows = np.searchsorted(found.frame, links.to_frame) + links.to_rank
    return np.where(np.isin(links.to_frame, found.frame), rows, -1)


def filled(tracks: Tracks, frames: Frames) -> Tracks:
    """With a box, placed by time, at each of `frames` that a track passes without one."""
    parts = [tracks]
    for track, rows in tracks[tracks.track > 0].groups("track"):
        within = (frames.frame > rows.frame[0]) & (frames.frame < rows.frame[-1])
        gaps = frames[within & ~np.isin(frames.frame, rows.frame)]
        before = np.searchsorted(rows.frame, gaps.frame) - 1
        parts.append(
            Tracks(
                gaps.frame,
                gaps.time,
                rows.interpolated(rows.box, gaps.time),
                score=rows.interpolated(rows.score, gaps.time),
                track=np.full(len(gaps), track),
                origin=np.full(len(gaps), Origin.FILLED),
                accepted=rows.accepted[before] & rows.accepted[before + 1],
            )
        )
    whole = Tracks.join(parts)
    return whole[np.argsort(whole.frame, kind="stable")]
