"""Chooses the frames that the networks look at, from how the picture changes."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from orveil.core.tables import Detections
from orveil.media.protocols import Decoded

_Decoded = TypeVar("_Decoded", bound=Decoded)

USUAL_GAP = 0.2  # seconds between keyframes while anything moves
FAST_GAP = 0.1
LONGEST_GAP = 1.0  # however still the picture is

_CELLS = 20_000  # the picture is judged at about this many cells
_FAINT_CHANGE = 0.05  # of the picture's brightness: less than this is noise
_CLEAR_CHANGE = 0.16
_FAST_SHARE = 0.08  # of the cells, changed from one frame to the next
_CUT_SHARE = 0.4
_SURPRISE_CELLS = 12
_REACH = np.ones((15, 15), np.uint8)  # how far known motion may spread before it is a surprise
# A square of so many cells is a surprise if this share of it was nowhere near in the frame before.
_NOVEL_SIDE, _NOVEL_SHARE = 7, 0.42
_NEAR, _NEAR_AT_A_LOW_RATE = np.ones((5, 5), np.uint8), np.ones((7, 7), np.uint8)
_LOW_RATE = 0.05  # seconds between frames
_SLACK = 0.004  # seconds: timestamps are rounded
_STALLED, _STALLED_FRAME_TIME = 0.002, 0.04  # after a stall, a recorder stamps frames all at once
_TILES = 1000  # motion is recorded in about this many
_MOVED_TILE = 0.25  # of its cells; an edge that shimmers has fewer


class Marked(NamedTuple):
    """`changed`: the cells that differ clearly from the keyframe before."""

    frame: Decoded
    key: bool
    changed: np.ndarray


def mark(frames: Iterable[Decoded], width: int, height: int) -> Iterator[Marked]:
    """Each frame, and whether it is a keyframe. The first and the last always are."""
    held: Marked | None = None
    for frame, key, jump, changed in _watched(frames, width, height):
        if held:
            yield held._replace(key=held.key or jump)
        held = Marked(frame, key, changed)
    if held:
        yield held._replace(key=True)


def moved_tiles(number: int, marked: Marked, width: int, height: int) -> Detections:
    """The tiles of the picture that changed. `score`: the share of each that did."""
    grid = _shrunk(marked.changed.shape[1], marked.changed.shape[0], _TILES)
    shares = cv2.resize(marked.changed.astype(np.float32), grid, interpolation=cv2.INTER_AREA)
    rows, columns = np.nonzero(shares >= _MOVED_TILE)
    box = np.column_stack([columns, rows, columns + 1, rows + 1]) * np.tile(
        np.divide((width, height), grid), 2
    )
    return Detections.at(number, marked.frame.time, box, shares[rows, columns].round(1))


def judged(
    frames: Iterable[_Decoded], width: int, height: int
) -> Iterator[tuple[_Decoded, bool, bool]]:
    """Without waiting for the next: whether each is a keyframe, and comes after a jump."""
    return ((frame, key, jump) for frame, key, jump, _ in _watched(frames, width, height))


def _shrunk(width: int, height: int, area: int) -> tuple[int, int]:
    scale = min(1.0, (area / (width * height)) ** 0.5)
    return max(1, round(width * scale)), max(1, round(height * scale))


def _watched(
    frames: Iterable[_Decoded], width: int, height: int
) -> Iterator[tuple[_Decoded, bool, bool, np.ndarray]]:
    size = _shrunk(width, height, _CELLS)
    watcher: _Watcher | None = None
    for frame in frames:
        grey = frame.grey(*size).astype(np.float32)
        key, jump = watcher.judge(grey, frame.time, frame.seam) if watcher else (True, True)
        watcher = watcher or _Watcher(grey)
        yield frame, key, jump, watcher.changed


def _is_novel(grey: np.ndarray, previous: np.ndarray, brightness: float, elapsed: float) -> bool:
    """Whether some patch cannot have come from nearby. People who walk seldom make one."""
    near = _NEAR if elapsed < _LOW_RATE else _NEAR_AT_A_LOW_RATE
    beyond = np.maximum(grey - cv2.dilate(previous, near), cv2.erode(previous, near) - grey)
    novel = (beyond > _FAINT_CHANGE * brightness).astype(np.float32)
    return bool(cv2.blur(novel, (_NOVEL_SIDE, _NOVEL_SIDE)).max() >= _NOVEL_SHARE)


class _Watcher:
    def __init__(self, first: np.ndarray) -> None:
        self._previous = self._key = first
        self._time = self._waited = 0.0
        self._moved_at = np.full(first.shape, -np.inf)
        self._key_was_novel = False
        self.changed = np.zeros(first.shape, bool)

    def judge(self, grey: np.ndarray, time: float, seam: bool) -> tuple[bool, bool]:
        brightness = max(float(np.percentile(grey[::4, ::4], 95)), 48)
        step = (cv2.absdiff(grey, self._previous) > _CLEAR_CHANGE * brightness).mean()
        change = cv2.absdiff(grey, self._key) / brightness
        moved = change > _CLEAR_CHANGE
        elapsed = time - self._time if time - self._time > _STALLED else _STALLED_FRAME_TIME
        self._waited += elapsed
        # Change far from all recent motion: something has appeared, or moves very fast.
        expected = cv2.dilate((self._moved_at > time - LONGEST_GAP).astype(np.uint8), _REACH)
        surprise = (moved & (expected == 0)).sum() >= _SURPRISE_CELLS
        novel = _is_novel(grey, self._previous, brightness, elapsed)

        jump = seam or step > _CUT_SHARE or elapsed > USUAL_GAP + _SLACK
        # Something leaps about, so no straight line between keyframes can be trusted to hold it.
        jump |= novel and self._key_was_novel
        surprise |= novel
        gap = USUAL_GAP if (change > _FAINT_CHANGE).any() else LONGEST_GAP - elapsed
        key = jump or surprise or self._waited + _SLACK >= (FAST_GAP if step > _FAST_SHARE else gap)
        self._previous, self._time, self.changed = grey, time, moved
        if key:
            self._key, self._waited, self._key_was_novel = grey, 0.0, novel
            self._moved_at[moved] = time
        return bool(key), bool(jump)
