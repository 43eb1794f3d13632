"""Scores whole tracks and merges duplicates: plain tracking buys its recall with false boxes."""

from dataclasses import replace

import numpy as np

from orveil.core import boxes
from orveil.core.tables import HIGH_SCORE, Origin, Tracks

_EVIDENCE_SECONDS = 2.5  # each way
_LEAST_EVIDENCE = 0.3
_SAME_BODY = 0.55  # mean IoU of two tracks
_PART_OF_BODY = 0.85  # mean share of a weak track inside a strong one
_SAME_BOX = 0.75  # IoU at which two boxes are one in any case


def judged(tracks: Tracks) -> Tracks:
    """The same rows, scored by their track's evidence, with the false and the doubled rejected."""
    scored = replace(supported(tracks), score=evidence(tracks))
    return replace(scored, accepted=scored.accepted & ~_duplicates(scored))


def supported(tracks: Tracks, least: float = _LEAST_EVIDENCE) -> Tracks:
    """The same rows, but a weak or filled one is accepted only if its track is seen well enough."""
    vouched = tracks.accepted & (evidence(tracks) >= least)
    return replace(tracks, accepted=vouched | (tracks.origin == Origin.DETECTED))


def evidence(tracks: Tracks) -> np.ndarray:
    """The mean score of a track around each moment, where a gap counts as nothing."""
    seen = np.where(tracks.origin == Origin.FILLED, 0, tracks.score)
    means = seen.copy()
    for track in np.unique(tracks.track[tracks.track > 0]):
        rows = np.flatnonzero(tracks.track == track)
        apart = np.abs(tracks.time[rows, None] - tracks.time[rows])
        weights = (1 - apart / _EVIDENCE_SECONDS).clip(0)
        means[rows] = weights @ seen[rows] / weights.sum(axis=1)
    return means


def _duplicates(tracks: Tracks) -> np.ndarray:
    ids = np.unique(tracks.track[tracks.accepted])
    rows_of = [np.flatnonzero(tracks.accepted & (tracks.track == track)) for track in ids]
    rows_of.sort(key=lambda rows: -tracks.score[rows].sum())
    duplicate = np.zeros(len(tracks), bool)
    for place, weaker in enumerate(rows_of):
        for stronger in rows_of[:place]:
            stronger = stronger[~duplicate[stronger]]
            _, mine, theirs = np.intersect1d(
                tracks.frame[weaker], tracks.frame[stronger], return_indices=True
            )
            if len(mine):
                duplicate[weaker[mine]] |= _doubles(tracks[weaker[mine]], tracks[stronger[theirs]])
    return duplicate


def _doubles(weaker: Tracks, stronger: Tracks) -> np.ndarray:
    """Two people overlap while they pass; a duplicate overlaps all along."""
    overlap = boxes.iou(weaker.box, stronger.box).diagonal()
    inside = boxes.share_inside(weaker.box, stronger.box).diagonal()
    doubtful = (weaker.score < HIGH_SCORE) | (weaker.origin == Origin.FILLED)
    same = (overlap.mean() >= _SAME_BODY) & (overlap >= _SAME_BODY)
    part = (inside.mean() >= _PART_OF_BODY) & (inside >= _PART_OF_BODY)
    return (overlap >= _SAME_BOX) | (doubtful & (same | part))
