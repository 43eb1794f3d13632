"""Selects the keyframes that the models run on, from how much the picture changes."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from orveil.core.tables import Detections
from orveil.io.media.frame_types import DecodedFrame

DEFAULT_GAP = 0.2  # seconds between keyframes while anything moves
FAST_GAP = 0.1
MAX_GAP = 1.0  # however still the picture is
_CELLS = 20_000  # frames are compared at about this many pixels, called cells
_FAINT_CHANGE, _CLEAR_CHANGE = 0.05, 0.16  # of the brightness; less than faint is noise
_FAST_FRACTION, _CUT_FRACTION = 0.08, 0.4  # of the cells, changed from one frame to the next
_MIN_NEW_MOTION_CELLS = 12
_MOTION_KERNEL = np.ones((15, 15), np.uint8)  # motion that spreads further counts as new
# A square of cells is novel if this fraction of it matches nothing nearby in the previous frame.
_NOVEL_SIDE, _NOVEL_FRACTION = 7, 0.42
_NEAR_KERNEL, _LOW_RATE_KERNEL = np.ones((5, 5), np.uint8), np.ones((7, 7), np.uint8)
_LOW_RATE_SECONDS = 0.05  # between frames
_TIME_TOLERANCE = 0.004  # seconds, because timestamps are rounded
# After a stall, a recorder stamps many frames at once. Each then counts as a usual frame time.
_STALL_SECONDS, _STALLED_FRAME_TIME = 0.002, 0.04
_TILES = 1000  # motion is stored on a grid of about this many tiles
_MIN_TILE_MOTION = 0.25  # of a tile's cells; an edge that shimmers changes fewer

_FrameT = TypeVar("_FrameT", bound=DecodedFrame)


class FlaggedFrame(NamedTuple):
    """A frame and its keyframe flag. `changed` masks clear changes since the last keyframe."""

    frame: DecodedFrame
    key: bool
    changed: np.ndarray


def flag_keyframes(
    frames: Iterable[DecodedFrame], width: int, height: int
) -> Iterator[FlaggedFrame]:
    """Flags the keyframes. The first and last frames, and both sides of a jump, always are."""
    previous: FlaggedFrame | None = None
    for frame, key, jump, changed in _scan_frames(frames, width, height):
        if previous:
            yield previous._replace(key=previous.key or jump)
        previous = FlaggedFrame(frame, key, changed)
    if previous:
        yield previous._replace(key=True)


def motion_tiles(number: int, flagged: FlaggedFrame, width: int, height: int) -> Detections:
    """Returns the tiles that changed, each scored by the fraction of it that did."""
    grid = _fit_to_area(flagged.changed.shape[1], flagged.changed.shape[0], _TILES)
    fractions = cv2.resize(flagged.changed.astype(np.float32), grid, interpolation=cv2.INTER_AREA)
    rows, columns = np.nonzero(fractions >= _MIN_TILE_MOTION)
    scale = np.tile(np.divide((width, height), grid), 2)
    box = np.column_stack([columns, rows, columns + 1, rows + 1]) * scale
    return Detections.at(number, flagged.frame.time, box, fractions[rows, columns].round(1))


def flag_keyframes_online(
    frames: Iterable[_FrameT], width: int, height: int
) -> Iterator[tuple[_FrameT, bool, bool]]:
    """Yields (frame, is a keyframe, follows a jump) without waiting for the next frame."""
    return ((frame, key, jump) for frame, key, jump, _ in _scan_frames(frames, width, height))


def _fit_to_area(width: int, height: int, area: int) -> tuple[int, int]:
    scale = min(1.0, (area / (width * height)) ** 0.5)
    return max(1, round(width * scale)), max(1, round(height * scale))


def _scan_frames(
    frames: Iterable[_FrameT], width: int, height: int
) -> Iterator[tuple[_FrameT, bool, bool, np.ndarray]]:
    size = _fit_to_area(width, height, _CELLS)
    selector: _KeyframeSelector | None = None
    for frame in frames:
        grey = frame.grey(*size).astype(np.float32)
        key, jump = selector.update(grey, frame.time, frame.seam) if selector else (True, True)
        selector = selector or _KeyframeSelector(grey)
        yield frame, key, jump, selector.changed


def _is_novel(grey: np.ndarray, previous: np.ndarray, brightness: float, elapsed: float) -> bool:
    """Returns whether some patch cannot have moved there from nearby. Walking seldom causes one."""
    near = _NEAR_KERNEL if elapsed < _LOW_RATE_SECONDS else _LOW_RATE_KERNEL
    beyond = np.maximum(grey - cv2.dilate(previous, near), cv2.erode(previous, near) - grey)
    novel = (beyond > _FAINT_CHANGE * brightness).astype(np.float32)
    return bool(cv2.blur(novel, (_NOVEL_SIDE, _NOVEL_SIDE)).max() >= _NOVEL_FRACTION)


class _KeyframeSelector:
    def __init__(self, first: np.ndarray) -> None:
        self._previous = self._key = first
        self._time = self._waited = 0.0
        self._moved_at = np.full(first.shape, -np.inf)
        self._key_was_novel = False
        self.changed = np.zeros(first.shape, bool)

    def update(self, grey: np.ndarray, time: float, seam: bool) -> tuple[bool, bool]:
        brightness = max(float(np.percentile(grey[::4, ::4], 95)), 48)
        step = (cv2.absdiff(grey, self._previous) > _CLEAR_CHANGE * brightness).mean()
        change = cv2.absdiff(grey, self._key) / brightness
        moved = change > _CLEAR_CHANGE
        elapsed = time - self._time if time - self._time > _STALL_SECONDS else _STALLED_FRAME_TIME
        self._waited += elapsed
        # Change far from all recent motion: something has appeared, or moves very fast.
        expected = cv2.dilate((self._moved_at > time - MAX_GAP).astype(np.uint8), _MOTION_KERNEL)
        new_motion = (moved & (expected == 0)).sum() >= _MIN_NEW_MOTION_CELLS
        novel = _is_novel(grey, self._previous, brightness, elapsed)

        jump = seam or step > _CUT_FRACTION or elapsed > DEFAULT_GAP + _TIME_TOLERANCE
        # Erratic motion: linear interpolation between keyframes cannot be trusted to follow it.
        jump |= novel and self._key_was_novel
        new_motion |= novel
        gap = DEFAULT_GAP if (change > _FAINT_CHANGE).any() else MAX_GAP - elapsed
        is_due = self._waited + _TIME_TOLERANCE >= (FAST_GAP if step > _FAST_FRACTION else gap)
        key = jump or new_motion or is_due
        self._previous, self._time, self.changed = grey, time, moved
        if key:
            self._key, self._waited, self._key_was_novel = grey, 0.0, novel
            self._moved_at[moved] = time
        return bool(key), bool(jump)
