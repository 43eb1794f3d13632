"""Chooses the frames that the networks look at, from how the picture changes."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import cv2
import numpy as np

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
_SLACK = 0.004  # seconds: timestamps are rounded
_STALLED, _STALLED_FRAME_TIME = 0.002, 0.04  # after a stall, a recorder stamps frames all at once


def mark(frames: Iterable[Decoded], width: int, height: int) -> Iterator[tuple[Decoded, bool]]:
    """Each frame, and whether it is a keyframe. The first and the last always are."""
    held: tuple[Decoded, bool] | None = None
    for frame, key, jump in judged(frames, width, height):
        if held:
            yield held[0], held[1] or jump
        held = frame, key
    if held:
        yield held[0], True


def judged(
    frames: Iterable[_Decoded], width: int, height: int
) -> Iterator[tuple[_Decoded, bool, bool]]:
    """Without waiting for the next: whether each is a keyframe, and comes after a cut or a gap."""
    scale = min(1.0, (_CELLS / (width * height)) ** 0.5)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    watcher: _Watcher | None = None
    for frame in frames:
        grey = frame.grey(*size).astype(np.float32)
        key, jump = watcher.judge(grey, frame.time) if watcher else (True, True)
        watcher = watcher or _Watcher(grey)
        yield frame, key, jump


class _Watcher:
    def __init__(self, first: np.ndarray) -> None:
        self._previous = self._key = first
        self._time = self._waited = 0.0
        self._moved_at = np.full(first.shape, -np.inf)

    def judge(self, grey: np.ndarray, time: float) -> tuple[bool, bool]:
        brightness = max(float(np.percentile(grey[::4, ::4], 95)), 48)
        step = (cv2.absdiff(grey, self._previous) > _CLEAR_CHANGE * brightness).mean()
        change = cv2.absdiff(grey, self._key) / brightness
        moved = change > _CLEAR_CHANGE
        elapsed = time - self._time if time - self._time > _STALLED else _STALLED_FRAME_TIME
        self._waited += elapsed
        # Change far from all recent motion: something has appeared, or moves very fast.
        expected = cv2.dilate((self._moved_at > time - LONGEST_GAP).astype(np.uint8), _REACH)
        surprise = (moved & (expected == 0)).sum() >= _SURPRISE_CELLS

        jump = step > _CUT_SHARE or elapsed > USUAL_GAP + _SLACK
        gap = USUAL_GAP if (change > _FAINT_CHANGE).any() else LONGEST_GAP - elapsed
        key = jump or surprise or self._waited + _SLACK >= (FAST_GAP if step > _FAST_SHARE else gap)
        self._previous, self._time = grey, time
        if key:
            self._key, self._waited = grey, 0.0
            self._moved_at[moved] = time
        return bool(key), bool(jump)
