"""Finds the spans in which something that moves stays at one place.

Covers are planned a few seconds at a time, and over those a person who stands in front of a lamp
looks like the lamp. Only their coming and going tells them apart.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from orveil.core.tables import Tracks
from orveil.redaction.still_things import AWAY, distances, is_at

_NEAR = 1.5  # in sizes: a track that ends this near may have handed its head to the place's track
_SWAP_SECONDS = 2.0  # where two tracks swap, one may leave this long before the other comes
_VACANT_SECONDS = 10.0  # with no head at the place for this long, a visitor has gone
_PAD_SECONDS = 1.0


@dataclass(frozen=True)
class Visit:
    """`complete`: both the coming and the going were seen."""

    start: float
    end: float
    complete: bool

    def contains(self, times: np.ndarray) -> np.ndarray:
        return (times >= self.start) & (times <= self.end)


def tracks_near(parts: Iterable[Tracks], place: np.ndarray) -> Tracks:
    """Joins the rows of the tracks that come near enough to matter to `find_visits`."""
    return Tracks.join(
        part[np.isin(part.track, part.track[distances(part.box, place) <= 2 * _NEAR])]
        for part in parts
    )


def find_visits(heads: Tracks, place: np.ndarray, seconds: float) -> list[Visit]:
    """Returns the visits in order of their start. `heads` have ids that last the recording."""
    spans: list[tuple[float, float, bool]] = []
    arrivals, departures = [], []
    for _, track in heads.groups("track"):
        for came, left in _stays(track, place, seconds):
            if came is not None and left is not None:
                spans.append((came, left, True))
            elif came is not None:
                arrivals.append(came)
            elif left is not None:
                departures.append(left)
    # Tracks swap and break at the place, so one's arrival is paired with another's departure.
    occupied = heads.time[is_at(heads.box, place)]
    for sign, events, others in ((1, arrivals, departures), (-1, departures, arrivals)):
        ends, seen = sign * np.array(others), np.sort(sign * occupied)
        for time in sign * np.array(events):
            end, complete = _end_of_stay(time, ends, seen)
            spans.append((min(sign * time, sign * end), max(sign * time, sign * end), complete))
    return [
        Visit(float(start - _PAD_SECONDS), float(end + _PAD_SECONDS), complete)
        for start, end, complete in sorted(spans)
    ]


def _stays(
    track: Tracks, place: np.ndarray, seconds: float
) -> Iterable[tuple[float | None, float | None]]:
    """Yields when a track came to the place and when it left, or None where that was not seen."""
    distance, at = distances(track.box, place), is_at(track.box, place)
    for inward, limit in ((np.arange(len(track)), 0.0), (np.arange(len(track))[::-1], seconds)):
        end, near = inward[0], distance[inward] <= _NEAR
        moved = distances(track.box, track.box[end]).max() > AWAY
        if moved and near[0] and not at[end] and track.time[end] != limit:
            at[inward[: max(int(near.argmin()), 1)]] = True
    known = np.flatnonzero(at | (distance > AWAY))
    runs = np.split(known, np.flatnonzero(np.diff(at[known])) + 1)
    for number, run in enumerate(runs):
        if at[run].any():
            came, left = track.time[run[[0, -1]]].tolist()
            yield came if number > 0 else None, left if number < len(runs) - 1 else None


def _end_of_stay(time: float, ends: np.ndarray, occupied: np.ndarray) -> tuple[float, bool]:
    """Returns the first of `ends` after `time`, unless the place falls vacant before that."""
    end = ends[ends >= time - _SWAP_SECONDS].min(initial=np.inf)
    since = np.append(time, occupied[occupied > time])
    vacant = since[np.argmax(np.diff(since, append=np.inf) > _VACANT_SECONDS)]
    return (float(end), True) if end <= vacant + _VACANT_SECONDS else (float(vacant), False)
