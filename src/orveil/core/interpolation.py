"""Interpolates a camera's tracked boxes from its keyframes to any time."""

from dataclasses import dataclass

import numpy as np

from orveil.core.tables import Frames, Tracks

_MAX_KEYFRAME_DISTANCE = 0.55  # seconds: even a still picture has a keyframe each second
_END_TOLERANCE = 0.09  # seconds before the first keyframe or after the last


@dataclass(frozen=True)
class InterpolatedTracks(Tracks):
    """Boxes at requested times. `frame` indexes those times, and `row` the source rows."""

    row: np.ndarray


@dataclass(frozen=True)
class KeyframeTracks:
    """A camera's tracks at some of its keyframes. Both tables are in time order."""

    rows: Tracks
    keyframes: Frames

    def spans(self, times: np.ndarray) -> np.ndarray:
        """Returns whether a keyframe is close enough to each of these times."""
        known = self.keyframes.time
        if not len(known):
            return np.zeros(len(times), bool)
        within = np.abs(times - times.clip(known[0], known[-1])) <= _END_TOLERANCE
        nearest = known[self._neighbours(times)[0]]
        return within & (np.abs(nearest - times) <= _MAX_KEYFRAME_DISTANCE)

    def at(self, times: np.ndarray) -> InterpolatedTracks:
        """Returns the nearest keyframe's boxes for each time, interpolated along their tracks."""
        wanted = np.flatnonzero(self.spans(times))
        if not len(wanted) or not len(self.rows):
            return InterpolatedTracks.empty()
        nearest, other = self._neighbours(times[wanted])
        keyframe = np.searchsorted(self.keyframes.frame, self.rows.frame)
        instant, row = equal_pairs(nearest, keyframe)
        rows, time = self.rows[row], times[wanted[instant]]

        key = self.rows.track * len(self.keyframes) + keyframe
        order, sought = np.argsort(key), rows.track * len(self.keyframes) + other[instant]
        neighbour = order[np.searchsorted(key[order], sought).clip(max=len(order) - 1)]
        moves = (key[neighbour] == sought) & (rows.track > 0) & (neighbour != row)
        share = (time - rows.time) / np.where(moves, self.rows.time[neighbour] - rows.time, np.inf)
        box = rows.box + share[:, None] * (self.rows.box[neighbour] - rows.box)
        changes = {"frame": wanted[instant], "time": time, "box": box, "row": row}
        return InterpolatedTracks.of(rows.columns() | changes)

    def _neighbours(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the nearest keyframe to each time, and the one on its other side."""
        known = self.keyframes.time
        after = np.searchsorted(known, times)
        before, after = (after - 1).clip(0), after.clip(max=len(known) - 1)
        earlier = times - known[before] < known[after] - times
        return np.where(earlier, before, after), np.where(earlier, after, before)


def equal_pairs(keys: np.ndarray, ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns every (i, j) with `keys[i] == ordered[j]`, by i and then j. `ordered` is sorted."""
    first = np.searchsorted(ordered, keys)
    count = np.searchsorted(ordered, keys, side="right") - first
    within = np.arange(count.sum()) - np.repeat(np.cumsum(count) - count, count)
    return np.repeat(np.arange(len(keys)), count), np.repeat(first, count) + within
