"""Looks again, at other rotations, at heads that are faint or do not seem to be upright.

The network finds an upright head best. A patient who lies under a cap and a mask gives it only
faint fragments, but is one confident head once the crop is turned.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from orveil.core import boxes
from orveil.core.protocols import Frame, Models
from orveil.core.tables import HIGH_SCORE, Detections, Faces, Tracks
from orveil.inference.motion import Thumbnail
from orveil.tracking import bytetrack, tracker

_TURNS = 1, 2, 3  # quarter turns
_MIN_CANDIDATE_SCORE = 0.15
_MIN_UPRIGHTNESS = 0.5
_CLEAR_UPRIGHTNESS, _CLEAR_FACE_SCORE = 0.6, 0.8  # such a head is boxed best as it stands
_UPRIGHT_IOU = 0.3
_TILTED_WEIGHT = 0.25  # a confident head ranks as a faint one of this score: it has a cover already
_MIN_SIGHTINGS = 3  # keyframes; a head that is faint only in passing is left to its track
_MAX_FRUITLESS, _STREAM_MAX_FRUITLESS = 8, 4  # candidates that add nothing, before a search ends
_CANDIDATE_WINDOW, _HEAD_WINDOW = 5.0, 3.5  # in sizes of the box; a candidate may be half a head
_MIN_ROTATED_SCORE = 0.45  # to look again, or to go on following a head
_MIN_LONE_SCORE = 0.66  # higher than usual, since more looks give more false heads
_NMS_IOU, _MATCH = 0.4, 0.5
_SAME_HEAD_IOA = 0.3  # of either box in the other
_COVERED_SCALE, _COVERED_IOA = 1.1, 0.9  # a head this far inside a confident one adds nothing
_SPARE_SCALE = 1.2  # these are the hardest heads, and their boxes often leave out a mask or a chin
_SAME_PLACE_IOU = 0.6
_MAX_MISSES = 2  # keyframes in a row, after which a head is no longer followed
_STREAM_GAP, _STREAM_RETRY_GAP = 5.0, 0.5  # seconds between looks; the least, after a change
_STREAM_HOLD_SECONDS = 3 * _STREAM_GAP
_TRACKING = replace(bytetrack.HEADS, high_score=_MIN_CANDIDATE_SCORE)


@dataclass(frozen=True)
class RotatedFrame:
    """A keyframe. `find` detects heads in a square window, once for each number of turns."""

    number: int
    time: float
    thumbnail: Callable[[], Thumbnail]
    find: Callable[[np.ndarray, Sequence[int]], list[Detections]]

    @staticmethod
    def of(number: int, time: float, read: Callable[[], Frame], models: Models) -> "RotatedFrame":
        return RotatedFrame(
            number, time, cache(lambda: Thumbnail.from_rgb(read().rgb)),
            lambda window, turns: models.search_rotated(read(), window, turns),
        )  # fmt: skip


def search_rotated(
    frames: Sequence[RotatedFrame], heads: Detections, faces: Faces,
    max_fruitless: int = _MAX_FRUITLESS,
) -> Detections:  # fmt: skip
    """Returns the heads that rotation adds to the `heads` found in one camera's `frames`."""
    numbers = [frame.number for frame in frames]
    heads, found, fruitless = heads.of_frames(numbers), Detections.empty(), 0
    for candidate in _candidates(heads, faces, min(_MIN_SIGHTINGS, len(frames))):
        if fruitless == max_fruitless:
            break
        index, earlier = numbers.index(candidate.frame[0]), found[found.frame == candidate.frame]
        if _lies_in(candidate, earlier):
            continue
        head, turns = _confirm(frames[index], candidate.box[0], alone=len(frames) == 1)
        known = heads[(heads.frame == candidate.frame[0]) & (heads.score >= HIGH_SCORE)]
        head = head[~_is_upright(head, known, faces.of_frames([numbers[index]]))]
        if not len(head) or _lies_in(head, Detections.join([known, earlier])):
            fruitless += 1
            continue
        ways = frames[index::-1], frames[index:]
        track = Detections.join([head, *(one for way in ways for one in _follow(way, head, turns))])
        found = Detections.join([found, _steady(track)])
    found = replace(found, box=boxes.scale(found.box, _SPARE_SCALE))
    # Where boxes are merged the best one stays, and that must not be a part of this head.
    rivals = (found.frame[:, None] == heads.frame) & (boxes.iou(found.box, heads.box) >= _NMS_IOU)
    best = (rivals * heads.score).max(axis=1, initial=0)
    return replace(found, score=np.maximum(found.score, best + 0.01).clip(max=1))


def _candidates(heads: Detections, faces: Faces, sightings: int) -> list[Tracks]:
    """Returns one row of each track that is worth a look, those with most evidence first."""
    rows = Detections.join(_doubtful(one, faces.of_frames([n])) for n, one in heads.groups("frame"))
    tracks = tracker.track_both_ways(rows, _TRACKING)
    lasting = [track for _, track in tracks.groups("track") if len(track) >= sightings]
    lasting.sort(key=lambda track: -track.score.sum())
    return [track[[track.score.argmax()]] for track in lasting]


def _doubtful(heads: Detections, faces: Faces) -> Detections:
    """Returns one frame's faint and tilted heads, scored by how much they need another look."""
    heads = heads[heads.score >= _MIN_CANDIDATE_SCORE]
    heads = heads[boxes.nms(heads.box, heads.score, _NMS_IOU)]
    confident = heads.score >= HIGH_SCORE
    faint = ~confident & (boxes.ioa(heads.box, heads.box[confident]) < _MATCH).all(axis=1)
    leaning = faces.head[faces.uprightness < _MIN_UPRIGHTNESS]
    tilted = confident & (boxes.iou(heads.box, leaning) >= _MATCH).any(axis=1)
    return replace(heads, score=np.where(tilted, _TILTED_WEIGHT, heads.score))[faint | tilted]


def _lies_in(head: Detections, others: Detections) -> bool:
    return bool(
        (boxes.ioa(head.box, boxes.scale(others.box, _COVERED_SCALE)) >= _COVERED_IOA).any()
    )


def _is_upright(head: Detections, confident: Detections, faces: Faces) -> np.ndarray:
    """Returns whether a rotated head is one of the `confident`, with a clear and upright face."""
    clear = (faces.uprightness >= _CLEAR_UPRIGHTNESS) & (faces.score >= _CLEAR_FACE_SCORE)
    upright = (boxes.iou(confident.box, faces.head[clear]) >= _MATCH).any(axis=1)
    return np.asarray((boxes.iou(head.box, confident.box[upright]) >= _UPRIGHT_IOU).any(axis=1))


def _confirm(frame: RotatedFrame, candidate: np.ndarray, alone: bool) -> tuple[Detections, int]:
    """Returns the head that a candidate is part of, or no row, and the turns that show it.

    The first crop is placed and sized by a fragment, so a second one, around the head, decides.
    If the keyframe is `alone`, no track speaks for the candidate, so the two crops must agree.
    """
    first, turns = _best_rotation(frame, candidate, _CANDIDATE_WINDOW, _TURNS)
    if not len(first):
        return first, turns
    head, _ = _best_rotation(frame, first.box[0], _HEAD_WINDOW, [turns])
    agrees = (head.score >= _MIN_LONE_SCORE) & (boxes.iou(head.box, first.box)[:, 0] >= _MATCH)
    return head[agrees if alone else head.score >= HIGH_SCORE], turns


def _best_rotation(
    frame: RotatedFrame, box: np.ndarray, reach: float, turns: Sequence[int]
) -> tuple[Detections, int]:
    """Returns the surest head at `box`, or no row, and the number of turns that gave it."""
    window = boxes.from_centres(boxes.centres(box), reach * boxes.sizes(box).max())
    parts = frame.find(window, turns)
    heads, turned = Detections.join(parts), np.repeat(turns, list(map(len, parts)))
    overlap = np.maximum(boxes.ioa(box[None], heads.box)[0], boxes.ioa(heads.box, box[None])[:, 0])
    rows = np.flatnonzero((overlap >= _SAME_HEAD_IOA) & (heads.score >= _MIN_ROTATED_SCORE))
    best = rows[np.argsort(-heads.score[rows])[:1]]
    return heads[best], int(turned[best].sum())


def _follow(frames: Sequence[RotatedFrame], head: Detections, turns: int) -> Iterator[Detections]:
    """Yields the head of the first frame in the others: held if unchanged, or else found again."""
    seen, misses = frames[0], 0
    for frame in frames[1:]:
        if not seen.thumbnail().looks_like(frame.thumbnail(), head.box[0]):
            again, _ = _best_rotation(frame, head.box[0], _HEAD_WINDOW, [turns])
            if not len(again):
                if (misses := misses + 1) == _MAX_MISSES:
                    return
                continue
            seen, head = frame, again
        misses = 0
        yield Detections.at(frame.number, frame.time, head.box, head.score)


def _steady(track: Detections) -> Detections:
    """Makes each box hold all others at its place, as any one look may leave out a part."""
    same = boxes.iou(track.box, track.box) >= _SAME_PLACE_IOU
    hulls = [boxes.bounds(track.box[rows].reshape(-1, 2)) for rows in same]
    return replace(track, box=np.array(hulls))


@dataclass
class _HeldHead:
    """A head that a stream's search found, with the `thumbnail` in which it was last seen."""

    head: Detections
    thumbnail: Thumbnail
    turns: Sequence[int] = _TURNS
    misses: int = 0

    def shows_in(self, frame: RotatedFrame) -> bool:
        return self.thumbnail.looks_like(frame.thumbnail(), self.head.box[0])

    def follow(self, frame: RotatedFrame) -> None:
        """Finds the head again if its place has changed. Only a confident find is held anew."""
        if self.shows_in(frame):
            self.misses = 0
        elif self.misses < _MAX_MISSES:
            plain = boxes.scale(self.head.box[0], 1 / _SPARE_SCALE)
            again, turns = _best_rotation(frame, plain, _HEAD_WINDOW, self.turns)
            again = again[boxes.iou(again.box, plain[None])[:, 0] >= _NMS_IOU]  # not a neighbour
            self.misses = 0 if len(again) else self.misses + 1
            if len(again):
                time = again.time if again.score[0] >= HIGH_SCORE else self.head.time
                self.head = replace(self.head, time=time, box=boxes.scale(again.box, _SPARE_SCALE))
                self.thumbnail, self.turns = frame.thumbnail(), [turns]


class StreamRotatedSearch:
    """Searches a stream's keyframes now and then, on `executor`, and follows the heads it finds."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._held: list[_HeldHead] = []
        self._running: tuple[RotatedFrame, Future[Detections]] | None = None
        self._started_at, self._retries = -np.inf, 0

    def search(self, now: RotatedFrame, heads: Detections, faces: Faces) -> Detections:
        """Returns the held heads that show in this keyframe."""
        first = self._started_at == -np.inf
        self._held = [h for h in self._held if now.time < h.head.time[0] + _STREAM_HOLD_SECONDS]
        changed = not all(one.shows_in(now) for one in self._held if one.misses)
        self._retries *= changed
        # Retries slow down, since the search for small heads shares the executor.
        gap = min(_STREAM_RETRY_GAP * 2**self._retries, _STREAM_GAP) if changed else _STREAM_GAP
        if not self._running and now.time >= self._started_at + gap:
            self._started_at, self._retries = now.time, self._retries + (gap < _STREAM_GAP)
            look = self._executor.submit(search_rotated, [now], heads, faces, _STREAM_MAX_FRUITLESS)
            self._running = now, look
        if self._running and (first or self._running[1].done()):
            (then, look), self._running = self._running, None
            found = look.result()
            # A look can miss, or meet a passing hand, so it ends only the heads that it replaces.
            kept = [h for h in self._held if (boxes.iou(h.head.box, found.box) < _NMS_IOU).all()]
            self._held = kept + [_HeldHead(found[[n]], then.thumbnail()) for n in range(len(found))]
        for one in self._held:
            one.follow(now)
        held = Detections.join(one.head for one in self._held if one.shows_in(now))
        return Detections.at(now.number, now.time, held.box, held.score)
