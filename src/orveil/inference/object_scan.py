"""Finds text or screens in every frame: detects now and then where the picture changed.

A scan is a frame in which the detector runs. Each thing is followed forward from one scan and
backward from the next, so it has a box wherever either of them leads.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import count

import cv2
import numpy as np

from orveil.core import boxes
from orveil.core.tables import COVER_SCORE, LOW_SCORE, Origin, Tracks
from orveil.inference.first_pass import Keyframe
from orveil.inference.object_following import Follower, Template

Detect = Callable[[np.ndarray, np.ndarray | None], tuple[np.ndarray, np.ndarray]]
"""Returns the boxes and scores in an RGB frame: all, or at least those in some boxes."""


@dataclass(frozen=True)
class ScanPolicy:
    """`gap`: the most seconds between scans.

    `memory`: for how many seconds a thing that the detector misses is kept, if it can be followed.
    """

    gap: float
    memory: float = 1.5


TEXT = ScanPolicy(gap=0.45)  # so that text shown for half a second meets a scan
SCREENS = ScanPolicy(gap=0.95)  # so that a phone shown for a second meets a scan
POLICIES = {"text": TEXT, "screens": SCREENS}  # by stage

_HALVE_FROM = 600  # frames with a shorter side of this many pixels are compared at half size
_CELL = 8  # pixels of the compared copy
_CHANGE_LEVELS, _NOISE_FACTOR = (12, 28), 5  # a change is this many median differences, in bounds
_MIN_CHANGED = 0.04  # of a cell's pixels
_SAME_IOA = 0.5  # of either box in the other
_HELD_TOLERANCE = 0.12  # of a box's shorter side: the detector's jitter
_KEEP_MATCH = 0.6
_MAX_JUMP, _MAX_RESIZE = 0.4, 2.0  # between scans: of the frame's longer side, and of a box's sides


@dataclass(frozen=True)
class _Thing:
    """Something in a scan. `seen`: when it was last detected. Only accepted things are followed."""

    track: int
    box: np.ndarray
    score: float
    seen: float
    template: Template | None
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))


class _ChangeDetector:
    """Compares each cell with how it looked when it last changed, so that slow fades add up."""

    def __init__(self, rgb: np.ndarray) -> None:
        self.shape, self._step = rgb.shape, 2 if min(rgb.shape[:2]) >= _HALVE_FROM else 1
        self._reference = self._shrink(rgb)

    def _shrink(self, rgb: np.ndarray) -> np.ndarray:
        below, right = (-side % (_CELL * self._step) for side in rgb.shape[:2])
        padded = cv2.copyMakeBorder(rgb, 0, below, 0, right, cv2.BORDER_REPLICATE)
        return cv2.resize(padded, None, None, 1 / self._step, 1 / self._step, cv2.INTER_AREA)

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        """Returns a box for each row's run of changed cells."""
        small = self._shrink(rgb)
        red, green, blue = cv2.split(cv2.absdiff(small, self._reference))
        difference = cv2.max(cv2.max(red, green), blue)
        level = np.clip(_NOISE_FACTOR * np.median(difference[::8, ::8]), *_CHANGE_LEVELS)
        over = (difference > level).astype(np.float32)
        cells = cv2.resize(over, None, None, 1 / _CELL, 1 / _CELL, cv2.INTER_AREA) >= _MIN_CHANGED
        mask = cells.repeat(_CELL, axis=0).repeat(_CELL, axis=1).view(np.uint8)
        self._reference = cv2.copyTo(small, mask, self._reference)
        rows, ends = np.nonzero(np.diff(cells, axis=1, prepend=False, append=False))
        runs = np.column_stack([ends[::2], rows[::2], ends[1::2], rows[::2] + 1])
        return runs * float(_CELL * self._step)


class ObjectScanner:
    """Scans one camera's consecutive frames, in one call or in many."""

    def __init__(self, detect: Detect, policy: ScanPolicy) -> None:
        self._detect, self._policy, self._ids = detect, policy, count(1)
        self._changes: _ChangeDetector | None = None
        self._things: list[_Thing] = []  # in the last scan
        self._time = -np.inf  # of the last scan
        self._rows: dict[tuple[int, int], tuple] = {}  # by frame and track

    def scan(self, frames: Iterable[Keyframe]) -> Tracks:
        """Returns a row for each thing in each frame in which it may show, sorted by frame.

        Faint things, which are not `accepted`, have rows only in the scans.
        """
        earlier: list[Keyframe] = []
        waiting: list[Keyframe] = []
        for frame in frames:
            due = frame.decoded.seam or frame.decoded.time - self._time > self._policy.gap
            if waiting and due:
                self._settle(earlier, waiting)
                earlier, waiting = waiting, []
            waiting.append(frame)
            if frame.decoded.seam or frame.decoded.time - self._time > self._policy.gap:
                self._settle([], waiting)
                earlier, waiting = waiting, []
        if waiting:
            self._settle(earlier, waiting)
        rows, self._rows = [self._rows[key] for key in sorted(self._rows)], {}
        return Tracks(*map(np.array, zip(*rows, strict=True))) if rows else Tracks.empty()

    def _settle(self, earlier: list[Keyframe], frames: list[Keyframe]) -> None:
        """Scans the last of `frames`, and fills in the others. The last scan ended `earlier`."""
        scan, rgb = frames[-1], frames[-1].decoded.rgb()
        time = scan.decoded.time
        still, changed, where = self._split_by_change(rgb)
        if scan.decoded.seam or time - self._time > self._policy.gap:
            changed = []  # there is no following across a break
        found, scores = np.empty((0, 4)), np.empty(0)
        if where is None or len(where):
            found, scores = self._detect(rgb, where)
        for thing in still:
            for frame in frames if thing.template else [scan]:
                self._add(frame, thing, thing.box)
        arrived = self._follow(changed, self._time, frames, rgb)
        lost = [old for old, new in zip(changed, arrived, strict=True) if new is None]
        known = still + [new for new in arrived if new]
        things, fresh = self._identify(found, scores, known, len(still), rgb, time)
        for thing in things + fresh:
            self._add(scan, thing, thing.box, detected=thing.seen == time)
        new = [thing for thing in fresh if thing.template]
        back = self._follow(new, time, (earlier[-1:] + frames)[-2::-1])
        tracks = {thing.track for thing in self._things}
        sudden = [t for t, was in zip(new, back, strict=True) if not (was or t.track in tracks)]
        self._bridge(lost, sudden, frames, max(rgb.shape))
        if earlier:  # what showed in the last scan, and was missed there, showed before it too
            missed = [t for t in back if t and t.track not in {old.track for old in changed}]
            self._follow(missed, self._time, earlier[-2::-1])
        self._things, self._time = things + fresh, time

    def _split_by_change(
        self, rgb: np.ndarray
    ) -> tuple[list[_Thing], list[_Thing], np.ndarray | None]:
        """Returns the unchanged things, the changed ones to follow, and where to detect."""
        if self._changes is None or self._changes.shape != rgb.shape:
            self._changes = _ChangeDetector(rgb)
            return [], [], None
        changes, places = self._changes(rgb), _boxes_of(self._things)
        touched = np.asarray(boxes.ioa(places, changes).any(axis=1))
        still = [thing for thing, moved in zip(self._things, touched, strict=True) if not moved]
        changed = [
            t for t, moved in zip(self._things, touched, strict=True) if moved and t.template
        ]
        return still, changed, np.vstack([changes, places[touched]])

    def _follow(
        self, things: list[_Thing], start: float, frames: list[Keyframe],
        last_rgb: np.ndarray | None = None,
    ) -> list[_Thing | None]:  # fmt: skip
        """Adds their rows in `frames`. Returns each as it is in the last, or None if lost."""
        followers = [Follower(t.template, t.box, start, t.velocity) for t in things if t.template]
        for frame in frames if things else []:
            rgb = last_rgb if last_rgb is not None and frame is frames[-1] else frame.decoded.rgb()
            for thing, follower in zip(things, followers, strict=True):
                box = follower.step(rgb, frame.decoded.time)
                self._add(frame, thing, _held_at_edges(box, thing.box, rgb.shape))
        return [
            replace(thing, box=one.box, velocity=one.velocity) if one.match >= _KEEP_MATCH else None
            for thing, one in zip(things, followers, strict=True)
        ]

    def _identify(
        self, found: np.ndarray, scores: np.ndarray, known: list[_Thing], still: int,
        rgb: np.ndarray, time: float,
    ) -> tuple[list[_Thing], list[_Thing]]:  # fmt: skip
        """Returns this scan's things: those with rows since the last scan, and the others.

        The first `still` of the `known` things have not changed.
        """
        places, settled, fresh = _boxes_of(known), dict(enumerate(known)), []
        same = np.maximum(boxes.ioa(found, places), boxes.ioa(places, found).T) >= _SAME_IOA
        overlap = boxes.iou(found, places)
        for row in np.argsort(-scores, kind="stable")[: np.sum(scores >= LOW_SCORE)]:
            box, score = found[row].round(), float(scores[row])
            sure = score >= COVER_SCORE
            near = [n for n in np.flatnonzero(same[row]).tolist() if known[n].template or not sure]
            best = max(near, key=overlap[row].__getitem__, default=None)
            if best is None:
                template = Template(rgb, box) if sure else None
                fresh.append(_Thing(next(self._ids), box, score, time, template))
                continue
            old = known[best]
            is_held, is_whole = holds(old.box, box), overlap[row, best] >= _SAME_IOA
            if is_held and is_whole:  # it keeps its box, so that the cover is steady
                if best in settled:
                    template = old.template and Template(rgb, old.box)
                    settled[best] = replace(old, seen=time, template=template)
            elif sure or not is_held:
                track = next(self._ids)
                if best in settled and boxes.ioa(places[[best]], box[None])[0, 0] >= _SAME_IOA:
                    track = settled.pop(best).track
                template = old.template and Template(rgb, box)
                fresh.append(
                    _Thing(track, box, max(score, old.score), time, template, old.velocity)
                )
        recent = time - self._policy.memory
        return [t for n, t in settled.items() if n < still or t.seen >= recent], fresh

    def _bridge(
        self, lost: list[_Thing], sudden: list[_Thing], frames: list[Keyframe], side: int
    ) -> None:
        """Takes each lost thing for the nearest new one of its size, and covers the way there."""
        free, seconds = dict(enumerate(sudden)), max(frames[-1].decoded.time - self._time, 1e-6)
        for old in lost:
            ways = {
                n: float(np.hypot(*boxes.centres(new.box - old.box)))
                for n, new in free.items()
                if _similar_size(old.box, new.box)
            }
            if ways and min(ways.values()) <= _MAX_JUMP * side:
                new = free.pop(min(ways, key=ways.__getitem__))
                for frame in frames[:-1]:
                    share = (frame.decoded.time - self._time) / seconds
                    self._add(frame, old, old.box + share * (new.box - old.box))

    def _add(self, frame: Keyframe, thing: _Thing, box: np.ndarray, detected: bool = False) -> None:
        """Adds a row, or widens the one that the thing has in this frame."""
        origin = Origin.DETECTED if detected else Origin.FILLED
        if old := self._rows.get(key := (frame.number, thing.track)):
            box, origin = boxes.union(box, old[2]), min(origin, old[5])
        time, accepted = frame.decoded.time, thing.template is not None
        self._rows[key] = frame.number, time, box, thing.score, thing.track, origin, accepted


def _boxes_of(things: list[_Thing]) -> np.ndarray:
    return np.reshape([thing.box for thing in things], (-1, 4))


def _held_at_edges(box: np.ndarray, before: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A thing that the frame's edge cut may go on beyond it, and come into view as it moves."""
    size = shape[1::-1]
    low = np.where(before[:2] <= 0, np.minimum(box[:2], 0), box[:2])
    return np.append(low, np.where(before[2:] >= size, np.maximum(box[2:], size), box[2:]))


def holds(outer: np.ndarray, inner: np.ndarray) -> bool:
    """Returns whether `inner` lies in `outer`, but for the detector's jitter."""
    excess = (inner - outer) * (-1, -1, 1, 1)
    return bool(excess.max() <= _HELD_TOLERANCE * boxes.sizes(outer).min())


def _similar_size(first: np.ndarray, second: np.ndarray) -> bool:
    ratios = np.maximum(boxes.sizes(first), 1) / np.maximum(boxes.sizes(second), 1)
    return bool(max(ratios.max(), 1 / ratios.min()) <= _MAX_RESIZE)
