"""Gives lasting ids to tracks that were numbered anew in each overlapping window of time."""

import numpy as np

from orveil.core import boxes
from orveil.core.interpolation import equal_pairs
from orveil.core.tables import Tracks

_SAME_ROW_IOU = 0.8  # two windows smooth one detection almost alike


class TrackLinker:
    """Takes the windows of consecutive chunks, forward or backward in time."""

    def __init__(self) -> None:
        self._previous, self._last_id = Tracks.empty(), 0

    def link(self, window: Tracks, in_chunk: np.ndarray) -> np.ndarray:
        """Returns the lasting id of each row `in_chunk`. `window` is in order of frame."""
        previous, rows = self._previous, window[in_chunk]
        old, new = equal_pairs(previous.frame, window.frame)
        same = boxes.paired_iou(previous.box[old], window.box[new]) >= _SAME_ROW_IOU
        old, new = old[same], new[same]
        nearest_first = np.argsort(np.abs(previous.time[old] - rows.time[:1].sum()), kind="stable")
        ids: dict[int, int] = {}
        for row in nearest_first:
            if (lasting := int(previous.track[old[row]])) not in ids.values():
                ids.setdefault(int(window.track[new[row]]), lasting)
        for track in np.unique(rows.track).tolist():
            if track not in ids:
                self._last_id = ids[track] = self._last_id + 1
        linked = np.array([ids[track] for track in rows.track.tolist()], int)
        self._previous = Tracks.of(rows.columns() | {"track": linked})
        return linked
