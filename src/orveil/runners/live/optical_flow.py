"""Carries boxes from one of a stream's recent frames to another, by dense optical flow."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from orveil.core import boxes
from orveil.core.images import resize
from orveil.inference import motion
from orveil.runners.live.capture import BufferedFrame

_FLOW_SIZE = (416, 240)  # whatever the frame's shape, since DIS fails on a narrow picture
# Where the flow is read, in shares of a box. Its rim is mostly background.
_SAMPLES = np.stack(np.meshgrid(*[np.linspace(0.3, 0.7, 5)] * 2), axis=-1).reshape(-1, 2)


@dataclass(frozen=True)
class FrameThumbnail:
    """A frame's place in the stream, as in `BufferedFrame`, and a small YUV copy of its picture."""

    number: int
    time: float
    stretch: int
    small: np.ndarray

    @staticmethod
    def from_frame(buffered: BufferedFrame) -> "FrameThumbnail":
        frame, size = buffered.decoded, motion.thumbnail_size(*buffered.decoded.upright_size)
        small = cv2.blur(frame.small_yuv(*size), (3, 3))
        return FrameThumbnail(buffered.number, frame.time, buffered.stretch, small)


class FlowHistory:
    """Keeps thumbnails of recent frames, and computes the flow between them when it is needed."""

    def __init__(self) -> None:
        self.thumbnails: dict[int, FrameThumbnail] = {}  # by number, in order
        self._flows: dict[int, np.ndarray] = {}  # to each frame, from the one before it
        self._estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)

    def update(self, frames: list[BufferedFrame], since: float) -> None:
        """Adds those of `frames` that are new, and forgets the frames before time `since`."""
        self.thumbnails = {n: one for n, one in self.thumbnails.items() if one.time >= since}
        self._flows = {n: flow for n, flow in self._flows.items() if n in self.thumbnails}
        for frame in frames:
            if frame.number not in self.thumbnails:
                self.thumbnails[frame.number] = FrameThumbnail.from_frame(frame)

    def near(self, time: float, seconds: float) -> set[int]:
        return {n for n, one in self.thumbnails.items() if abs(one.time - time) <= seconds}

    def carry(self, box: np.ndarray, start: int, end: int, size: tuple[int, int]) -> np.ndarray:
        """Moves boxes from frame `start` to frame `end`, either way. Frames have this `size`."""
        numbers = [n for n in self.thumbnails if min(start, end) <= n <= max(start, end)]
        scale, way = np.divide(_FLOW_SIZE, size), 1 if end > start else -1
        for before, after in list(pairwise(numbers))[::way] if len(box) else []:
            points = (box[:, None, :2] + _SAMPLES * boxes.sizes(box)[:, None]) * scale
            x, y = points.astype(int).clip(0, np.subtract(_FLOW_SIZE, 1)).T
            box = box + way * np.tile(np.median(self._flow(before, after)[y, x], axis=0) / scale, 2)
        return box

    def _flow(self, before: int, after: int) -> np.ndarray:
        if after not in self._flows:
            lumas = (cv2.extractChannel(self.thumbnails[n].small, 0) for n in (before, after))
            first, second = (resize(luma, *_FLOW_SIZE) for luma in lumas)
            self._flows[after] = self._estimator.calc(first, second, None)  # type: ignore[call-overload]
        return self._flows[after]
