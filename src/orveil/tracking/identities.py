"""Keeps a track's id from one chunk of time to the next."""

from dataclasses import replace

import numpy as np

from orveil.core.tables import Origin, Tracks


def continued(window: Tracks, settled: Tracks, highest: int) -> Tracks:
    """`window` with the ids that its tracks have in `settled`, and new ones above `highest`.

    `settled` is the previous chunk's result, whose detections the window holds too.
    """
    known = {_mark(settled, row): int(settled.track[row]) for row in _detected(settled)}
    ids: dict[int, int] = {0: 0}
    for row in _detected(window)[::-1]:
        inherited = known.get(_mark(window, row))
        if inherited and inherited not in ids.values():
            ids.setdefault(int(window.track[row]), inherited)
    is_new = window.frame > settled.frame.max(initial=-1)
    for track in window.track[is_new].tolist():
        if track not in ids:
            highest = ids[track] = highest + 1
    return replace(window, track=np.array([ids.get(track, 0) for track in window.track.tolist()]))


def _detected(tracks: Tracks) -> np.ndarray:
    return np.flatnonzero((tracks.origin != Origin.FILLED) & (tracks.track > 0))


def _mark(tracks: Tracks, row: int) -> tuple[int, bytes]:
    return int(tracks.frame[row]), tracks.box[row].tobytes()
