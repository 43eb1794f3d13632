"""Covers for the frames that are due, from whatever has been analysed by then.

A frame between two analysed keyframes is covered as in a recording. Any other shows only what is
the same as in an analysed keyframe, and is not covered there.
"""

from dataclasses import dataclass
from enum import Enum, auto

import cv2
import numpy as np

from orveil.core import boxes
from orveil.core.settings import Look
from orveil.core.tables import Covers, Frames, Shape
from orveil.cover.scene import Scene
from orveil.live.buffer import Shot
from orveil.search import changes

_STALE = 10.0  # seconds from the nearest analysed keyframe


class Basis(Enum):
    ANALYSED = auto()
    COMPARED = auto()
    NONE = auto()


@dataclass(frozen=True)
class Landmark:
    """An analysed keyframe, with a small copy of its picture."""

    number: int
    time: float
    stretch: int
    small: np.ndarray

    @staticmethod
    def of(shot: Shot) -> "Landmark":
        size = changes.small_size(*shot.decoded.upright_size)
        small = cv2.blur(shot.decoded.small_yuv(*size), (3, 3))
        return Landmark(shot.number, shot.decoded.time, shot.stretch, small)


class Outlook:
    def __init__(self, scene: Scene, landmarks: list[Landmark]) -> None:
        self._scene, self._landmarks = scene, landmarks
        self._stretches = {landmark.stretch for landmark in landmarks}
        self._planned, self._last_planned = Covers.empty(), -1

    def covers(self, waiting: list[Shot], look: Look) -> tuple[Covers, Basis]:
        """For the first of those that wait."""
        shot = waiting[0]
        nearest = min(self._landmarks, key=lambda landmark: abs(landmark.time - shot.decoded.time))
        if abs(nearest.time - shot.decoded.time) > _STALE:
            return whole(shot), Basis.NONE
        if shot.number > self._last_planned:
            times = {one.number: one.decoded.time for one in waiting}
            times |= {landmark.number: landmark.time for landmark in self._landmarks}
            frames = Frames(np.array([*times]), np.array([*times.values()]), np.zeros(len(times)))
            self._planned, self._last_planned = (
                self._scene.covers(look.region, frames, look.margin),
                waiting[-1].number,
            )
        own = self._planned.of_frames([shot.number])
        if {shot.stretch, shot.stretch + (not shot.is_key)} <= self._stretches:
            return own, Basis.ANALYSED
        changed = changes.differing(Landmark.of(shot).small, nearest.small, self._scene.width)
        covers = [own, self._planned.of_frames([nearest.number]), _rectangles(shot, changed)]
        return Covers.join(covers), Basis.COMPARED if len(changed) else Basis.ANALYSED


def whole(shot: Shot) -> Covers:
    size = np.array([shot.decoded.upright_size])
    return _rectangles(shot, boxes.around(size / 2, size))


def _rectangles(shot: Shot, box: np.ndarray) -> Covers:
    frame, time, shape, doubtful = np.tile(
        [[shot.number], [shot.decoded.time], [Shape.RECTANGLE], [True]], len(box)
    )
    return Covers(frame, time, box, shape, doubtful)
