"""A camera's boxes at any instant, from those at its keyframes."""

from dataclasses import dataclass

import numpy as np

from orveil.core.tables import Frames, Tracks

_REACH = 0.55  # seconds: however still a picture is, it has a keyframe each second
_PAST_THE_END = 0.09


@dataclass(frozen=True)
class Sightings(Tracks):
    """`frame` is the instant's place among those asked for. `row`: where the box came from."""

    row: np.ndarray


@dataclass(frozen=True)
class Watched:
    """What a camera found at some of its keyframes. Both tables are in order of time."""

    rows: Tracks
    keyframes: Frames

    def covers(self, times: np.ndarray) -> np.ndarray:
        """Whether the camera was looking at each of these times."""
        known = self.keyframes.time
        if not len(known):
            return np.zeros(len(times), bool)
        within = np.abs(times - times.clip(known[0], known[-1])) <= _PAST_THE_END
        return within & (np.abs(known[self._neighbours(times)[0]] - times) <= _REACH)

    def at(self, times: np.ndarray) -> Sightings:
        """The boxes of the nearest keyframe, each moved along its track."""
        wanted = np.flatnonzero(self.covers(times))
        if not len(wanted) or not len(self.rows):
            return Sightings.empty()
        nearest, other = self._neighbours(times[wanted])
        place = np.searchsorted(self.keyframes.frame, self.rows.frame)
        instant, row = equal_pairs(nearest, place)
        rows, time = self.rows[row], times[wanted[instant]]

        mark = self.rows.track * len(self.keyframes) + place
        order, sought = np.argsort(mark), rows.track * len(self.keyframes) + other[instant]
        onward = order[np.searchsorted(mark[order], sought).clip(max=len(order) - 1)]
        moves = (mark[onward] == sought) & (rows.track > 0) & (onward != row)
        share = (time - rows.time) / np.where(moves, self.rows.time[onward] - rows.time, np.inf)
        box = rows.box + share[:, None] * (self.rows.box[onward] - rows.box)
        changes = {"frame": wanted[instant], "time": time, "box": box, "row": row}
        return Sightings.of(rows.columns() | changes)

    def _neighbours(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest keyframe, and the one on the other side."""
        known = self.keyframes.time
        after = np.searchsorted(known, times)
        before, after = (after - 1).clip(0), after.clip(max=len(known) - 1)
        earlier = times - known[before] < known[after] - times
        return np.where(earlier, before, after), np.where(earlier, after, before)


def equal_pairs(keys: np.ndarray, rising: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every (i, j) with `keys[i] == rising[j]`, in order of i and then j."""
    first = np.searchsorted(rising, keys)
    count = np.searchsorted(rising, keys, side="right") - first
    within = np.arange(count.sum()) - np.repeat(np.cumsum(count) - count, count)
    return np.repeat(np.arange(len(keys)), count), np.repeat(first, count) + within
