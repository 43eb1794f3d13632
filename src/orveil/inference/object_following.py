"""Follows a flat thing, such as a line of text or a screen, by template matching."""

import cv2
import numpy as np

from orveil.core import boxes

_TEMPLATE_PIXELS, _MIN_TEMPLATE_SIDE = 2500, 10
_MAX_DETAIL = 40  # levels; it keeps a strong edge behind the thing from outweighing it
_NEAR = 6  # pixels of the template around the expected place, which are searched first
_MAX_SPEED, _MAX_REACH = 1.0, 0.12  # of the frame's longer side: in a second, and in one step
_SURE_MATCH, _NEAR_MATCH, _FAR_MATCH = 0.8, 0.45, 0.55  # normalized cross-correlation
_FAR_LEAD = 0.1  # by which a match far away must beat the one nearby
_LOST_GROWTH = 0.35  # of the way that a lost thing is presumed to have gone, on every side


class Template:
    """The fine detail in a box, in the colour channel that has the most."""

    def __init__(self, rgb: np.ndarray, box: np.ndarray) -> None:
        size = np.maximum(boxes.sizes(box), 1)
        step = min((size.prod() / _TEMPLATE_PIXELS) ** 0.5, size.min() / _MIN_TEMPLATE_SIDE)
        self.step = max(1, round(step))  # pixels of the frame in one of the template
        self._size = np.maximum(size // self.step, 1).astype(int)
        options = [self._detail(rgb, box[:2], 0, channel) for channel in range(3)]
        self._channel = int(np.argmax([option.std() for option in options]))
        self._pixels = options[self._channel]

    def _detail(self, rgb: np.ndarray, corner: np.ndarray, reach: int, channel: int) -> np.ndarray:
        """Returns a high-passed window, whose edge pixels repeat outside the frame."""
        low = corner.round().astype(int) - (reach + 2) * self.step
        high = low + (self._size + 2 * (reach + 2)) * self.step
        (x1, y1), (x2, y2) = np.clip([low, high], 0, rgb.shape[1::-1]).tolist()
        if x1 == x2 or y1 == y2:
            return np.zeros(self._size[::-1] + 2 * reach, np.float32)
        window = cv2.copyMakeBorder(
            cv2.extractChannel(rgb[y1:y2, x1:x2], channel),
            y1 - low[1], high[1] - y2, x1 - low[0], high[0] - x2, cv2.BORDER_REPLICATE,
        )  # fmt: skip
        window = cv2.resize(window, (high - low) // self.step, interpolation=cv2.INTER_AREA)
        fine = cv2.GaussianBlur(window.astype(np.float32), (3, 3), 0.7)
        return (fine - cv2.blur(fine, (5, 5)))[2:-2, 2:-2].clip(-_MAX_DETAIL, _MAX_DETAIL)

    def match(self, rgb: np.ndarray, box: np.ndarray, reach: int) -> tuple[float, np.ndarray]:
        """Returns the best correlation within `reach` steps of `box`, and the shift to there."""
        window = self._detail(rgb, box[:2], reach, self._channel)
        if not (self._pixels.any() and window.any()):
            return 0.0, np.zeros(2)
        _, best, _, at = cv2.minMaxLoc(cv2.matchTemplate(window, self._pixels, cv2.TM_CCORR_NORMED))
        return best, np.subtract(at, reach) * self.step


class Follower:
    """Takes one box through frames, forward or backward. `velocity` is in pixels a second."""

    def __init__(
        self, template: Template, box: np.ndarray, time: float, velocity: np.ndarray
    ) -> None:
        self.template, self.box, self.velocity = template, box, velocity
        self.match = 1.0  # in the latest frame, or 0 if the thing was lost there
        self._time = time

    def step(self, rgb: np.ndarray, time: float) -> np.ndarray:
        """Returns where the thing may be in this frame: a growing box while it is lost."""
        elapsed = time - self._time
        way = self.velocity * elapsed
        expected = self.box + np.tile(way.round(), 2)
        match, shift = self.template.match(rgb, expected, _NEAR)
        if match < _SURE_MATCH:
            reach = min(_MAX_SPEED * abs(elapsed), _MAX_REACH) * max(rgb.shape)
            far, far_shift = self.template.match(rgb, expected, int(reach / self.template.step))
            if far >= max(_FAR_MATCH, match + _FAR_LEAD):
                match, shift = far, far_shift
        if match < _NEAR_MATCH:
            self.match = 0.0
            return expected + _LOST_GROWTH * np.hypot(*way) * np.array([-1, -1, 1, 1])
        found = expected + np.tile(shift, 2)
        if elapsed:
            self.velocity = (found - self.box)[:2] / elapsed
        self.box, self.match, self._time = found, match, time
        return found
