"""Searches keyframes for heads that the first pass missed, offline and in a stream.

The middle keyframe is scanned whole, and the others only where there is motion away from known
people. A new head is held for as long as its box looks the same, and otherwise searched for nearby.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace

import numpy as np

from orveil.core import boxes
from orveil.core.tables import COVER_SCORE, HIGH_SCORE, Detections, Poses
from orveil.inference.motion import Thumbnail

CONFIDENT_HEAD = 0.8  # a head with this score is sought even past a keyframe that does not show it
_KNOWN_BOX_SCALE = 1.3  # known boxes are grown by this before they explain motion or a head
_KNOWN_HEAD_IOA = 0.5  # of a head, inside one that is known
_SEARCHED_IOA = 0.95  # of a window, inside an earlier one
_WINDOW_SCALE = 3.5  # the search window for a head in the next keyframe, in head sizes
_WINDOW_GROWTH = 5.0  # in head sizes, for each second beyond the usual gap
_USUAL_GAP = 0.2  # seconds between keyframes
_MAX_HOLD_SECONDS = 15.0  # after this, a head must be found again even if nothing has changed

FindHeads = Callable[[np.ndarray | None], Detections]  # in these boxes, or anywhere


@dataclass(frozen=True)
class KnownBoxes:
    """The boxes already known in a keyframe, without detections too weak to get a cover."""

    heads: np.ndarray
    people: np.ndarray
    unsure: np.ndarray  # bodies whose head is not known

    @staticmethod
    def from_student(bodies: Poses, heads: Detections) -> "KnownBoxes":
        sure = bodies[bodies.head_score >= HIGH_SCORE]  # perhaps from the crop pass
        return KnownBoxes(
            np.unique(np.vstack([heads.box[heads.score >= COVER_SCORE], sure.head]), axis=0),
            bodies.box[np.maximum(bodies.score, bodies.head_score) >= HIGH_SCORE],
            bodies.box[(bodies.score >= HIGH_SCORE) & (bodies.head_score < COVER_SCORE)],
        )

    @staticmethod
    def from_poses(poses: Poses, heads: Detections) -> "KnownBoxes":
        people = poses.box[poses.accepted | (poses.head_score >= HIGH_SCORE)]
        return KnownBoxes(heads.box[heads.score >= COVER_SCORE], people, np.empty((0, 4)))

    def has_heads(self, heads: np.ndarray) -> np.ndarray:
        inside = boxes.ioa(heads, boxes.scale(self.heads, _KNOWN_BOX_SCALE)) >= _KNOWN_HEAD_IOA
        return np.asarray(inside.any(axis=1))

    def accounted_for(self, heads: np.ndarray) -> np.ndarray:
        on_unsure = boxes.contains(self.unsure, boxes.centres(heads)[:, None]).any(axis=1)
        return self.has_heads(heads) | on_unsure

    def on_someone(self, heads: np.ndarray) -> np.ndarray:
        return np.asarray(boxes.contains(self.people, boxes.centres(heads)[:, None]).any(axis=1))

    def worth_following(self, heads: Detections) -> np.ndarray:
        """Returns a mask of the heads to follow. A weak one on a known body is mostly an elbow."""
        return heads.score >= np.where(self.on_someone(heads.box), HIGH_SCORE, COVER_SCORE)

    def is_refuted_by(self, found: Detections) -> bool:
        """Returns whether the student missed at least as many confident heads as it found."""
        # One miss among many heads is only followed up, and is no reason to distrust it.
        missed = ~self.accounted_for(found.box[found.score >= CONFIDENT_HEAD])
        return bool(missed.sum() >= max(len(self.heads), 1))


@dataclass(frozen=True)
class SearchFrame:
    """A keyframe to search, with the function that detects heads in it."""

    number: int
    time: float
    thumbnail: Thumbnail
    known: KnownBoxes
    find: FindHeads


def search_heads(
    frames: Sequence[SearchFrame], sparingly: bool = False, whole: Container[int] = ()
) -> list[Detections]:
    """Returns the heads found in each keyframe. Those numbered in `whole` are also scanned whole.

    With `sparingly`, only the largest unexplained motion of each second is searched.
    """
    if not frames:
        return []
    search = _Search(frames)
    inner = [frame.number for frame in frames if frame.number not in whole]
    for index, frame in enumerate(frames):
        if frame.number in whole or frame.number == inner[len(inner) // 2]:
            search.scan(index)
    motion = [np.empty((0, 4)), *map(_unexplained_motion, frames[1:], frames)]
    order = sorted(range(1, len(frames)), key=lambda index: boxes.areas(motion[index]).sum())
    for index in {int(frames[i].time): i for i in order}.values() if sparingly else order:
        search.ask(index, list(motion[index]))
        # Where motion has just begun, a head may have been still in the keyframe before.
        was_still = ~boxes.iou(motion[index], motion[index - 1]).any(axis=1)
        search.ask(index - 1, list(motion[index][was_still]))
    return search.finish()


def _unexplained_motion(now: SearchFrame, before: SearchFrame) -> np.ndarray:
    """Returns the boxes of what moved between two keyframes, where nobody is known to be."""
    explained = np.vstack([box for f in (now, before) for box in (f.known.heads, f.known.people)])
    return now.thumbnail.motion_boxes(before.thumbnail, boxes.scale(explained, _KNOWN_BOX_SCALE))


class _Search:
    def __init__(self, frames: Sequence[SearchFrame]) -> None:
        self._frames = frames
        self._found = [Detections.empty() for _ in frames]
        self._held = [Detections.empty() for _ in frames]
        self._searched = [np.empty((0, 4)) for _ in frames]
        self._queued: defaultdict[int, list[np.ndarray]] = defaultdict(list)

    def scan(self, index: int) -> None:
        self._searched[index] = np.array([[-1e9, -1e9, 1e9, 1e9]])
        self._take(index, self._frames[index].find(None))

    def ask(self, index: int, windows: list[np.ndarray]) -> None:
        if windows and 0 <= index < len(self._frames):
            self._queued[index] += windows

    def finish(self) -> list[Detections]:
        while self._queued:
            # Outward from the scan, so that followed heads join the windows still queued.
            index = min(self._queued, key=lambda index: abs(index - len(self._frames) // 2))
            windows = np.array(self._queued.pop(index))
            windows = windows[(boxes.ioa(windows, self._searched[index]) < _SEARCHED_IOA).all(1)]
            if len(windows):
                self._searched[index] = np.vstack([self._searched[index], windows])
                self._take(index, self._frames[index].find(windows))
        return [
            Detections.join([found, _drop_repeats(_deduplicate(held), found)])
            for found, held in zip(self._found, self._held, strict=True)
        ]

    def _take(self, index: int, heads: Detections) -> None:
        known, heads = self._frames[index].known, _drop_repeats(heads, self._found[index])
        self._found[index] = Detections.join([self._found[index], heads])
        on_someone, follow = known.on_someone(heads.box), known.worth_following(heads)
        for row in np.flatnonzero(~known.has_heads(heads.box) & (follow | ~on_someone)):
            for step in (-1, 1):
                changed = self._hold(index, step, heads[[row]])
                if follow[row]:
                    self._follow(changed, step, heads.box[row], heads.score[row] >= CONFIDENT_HEAD)

    def _hold(self, index: int, step: int, head: Detections) -> int:
        """Copies a head along the keyframes while it looks the same. Returns where that ends."""
        thumbnail = self._frames[index].thumbnail
        while 0 <= (index := index + step) < len(self._frames):
            frame = self._frames[index]
            if not thumbnail.looks_like(frame.thumbnail, head.box[0]):
                break
            copy = Detections.at(frame.number, frame.time, head.box, head.score)
            self._held[index] = Detections.join([self._held[index], copy])
        return index

    def _follow(self, index: int, step: int, box: np.ndarray, sure: bool) -> None:
        for further in (index, index + step)[: 1 + sure]:
            self.ask(further, [boxes.scale(box, _WINDOW_SCALE)])


def _deduplicate(heads: Detections) -> Detections:
    return heads[boxes.nms(heads.box, heads.score, 0.5)]


def _drop_repeats(heads: Detections, earlier: Detections) -> Detections:
    """Drops repeats of earlier heads, which must not count twice, unless they score better."""
    no_better = heads.score[:, None] <= earlier.score + 0.15
    repeats = (boxes.iou(heads.box, earlier.box) >= 0.5) & no_better
    return heads[~repeats.any(axis=1)]


@dataclass(frozen=True)
class _SearchTrack:
    """A head that only the search has found. `retries` more searches may miss it."""

    box: np.ndarray
    score: float
    time: float
    thumbnail: Thumbnail
    retries: int


class StreamSearch:
    """Searches a live stream, one keyframe at a time, and tracks the heads that it finds."""

    def __init__(self) -> None:
        self._tracks: list[_SearchTrack] = []
        self._previous: SearchFrame | None = None
        self._searched_at = -np.inf

    def add_found(self, frame: SearchFrame, found: Detections) -> None:
        """Starts tracks for the new heads `found` in a keyframe, which may be an earlier one."""
        new = found[~frame.known.has_heads(found.box) & frame.known.worth_following(found)]
        self._tracks = [t for t in self._tracks if (boxes.iou(t.box[None], new.box) < 0.5).all()]
        self._tracks += [
            _SearchTrack(box, score, frame.time, frame.thumbnail, int(score >= CONFIDENT_HEAD))
            for box, score in zip(new.box, new.score.tolist(), strict=True)
        ]

    def search(self, now: SearchFrame, sparingly: bool) -> Detections:
        """Returns found and held heads. With `sparingly`, motion is searched once a second."""
        held: list[_SearchTrack] = []
        lost: list[_SearchTrack] = []
        for track in self._tracks:
            recent = now.time - track.time < _MAX_HOLD_SECONDS
            same = recent and now.thumbnail.looks_like(track.thumbnail, track.box)
            (held if same else lost).append(track)
        windows = [_search_window(track, now.time) for track in lost]
        if self._previous and not (sparingly and now.time < self._searched_at + 1):
            motion = _unexplained_motion(now, self._previous)
            windows += list(motion)
            self._searched_at = now.time if len(motion) else self._searched_at
        found = now.find(np.array(windows)) if windows else Detections.empty()

        self._previous = now
        self._tracks = held + [
            replace(track, retries=track.retries - 1)
            for track in lost
            if track.retries
            and not boxes.contains(_search_window(track, now.time), boxes.centres(found.box)).any()
        ]
        self.add_found(now, found)
        held = [track for track in held if any(track is kept for kept in self._tracks)]
        box, score = np.array([t.box for t in held]), np.array([t.score for t in held])
        return Detections.join([found, Detections.at(now.number, now.time, box, score)])


def _search_window(track: _SearchTrack, time: float) -> np.ndarray:
    extra_seconds = np.clip(time - track.time - _USUAL_GAP, 0, 3)
    return boxes.scale(track.box, _WINDOW_SCALE + _WINDOW_GROWTH * extra_seconds)
