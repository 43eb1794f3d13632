"""Estimates keypoints with an ONNX export of RTMPose or RTMW."""

from pathlib import Path

import numpy as np

from orveil.core.errors import InputError
from orveil.models.adapters import top_down
from orveil.models.adapters.onnx_file import OnnxFile

_AXES = ("simcc_x", "simcc_y")


class RtmPose:
    """A top-down pose model with SimCC outputs: one distribution for each axis of a keypoint."""

    def __init__(self, path: Path, device: str) -> None:
        self._file = file = OnnxFile(path, device)
        expected = f"the outputs {' and '.join(_AXES)}, for 17, 26 or 133 points of a body"
        if file.extra_inputs or not file.outputs.keys() >= set(_AXES):
            raise file.layout_error("a pose model", expected)
        if not file.size:
            raise InputError(f"{path}: takes pictures of any size. {file.settings_hint('size')}")
        self._size = file.size
        # Exports often have dynamic shapes, so only a trial run reveals them.
        trial = file(np.zeros((1, *self._size[::-1], 3), np.uint8), normalize=True)
        if any(trial[a].ndim != 3 or trial[a].shape[1] not in top_down.POINT_COUNTS for a in _AXES):
            raise file.layout_error("a pose model", expected)

    def __call__(self, rgb: np.ndarray, bodies: np.ndarray) -> np.ndarray:
        """Returns (x, y, raw score) for each keypoint of each body."""
        windows = top_down.crop_boxes(bodies, self._size)
        output = self._file(top_down.warp_crops(rgb, windows, self._size), normalize=True)
        shares = np.dstack([output[a].argmax(axis=-1) / output[a].shape[-1] for a in _AXES])
        # The minimum, as in MMPose: a point is located only if it is on both axes.
        scores = np.minimum(*(output[axis].max(axis=-1) for axis in _AXES))
        return top_down.points_to_frame(windows, shares, scores)
