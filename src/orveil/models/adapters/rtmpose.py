"""Keypoints from RTMPose or RTMW as ONNX, which score every column and row of a body's window."""

from pathlib import Path

import numpy as np

from orveil.core.errors import InputError
from orveil.models.adapters import windows
from orveil.models.adapters.onnx_file import OnnxFile

_AXES = ("simcc_x", "simcc_y")


class RtmPose:
    def __init__(self, path: Path, device: str) -> None:
        self._file = file = OnnxFile(path, device)
        wanted = f"the outputs {' and '.join(_AXES)}, for 17, 26 or 133 points of a body"
        if file.extra_inputs or not file.outputs.keys() >= set(_AXES):
            raise file.refusal("a pose model", wanted)
        if not file.size:
            raise InputError(f"{path}: takes pictures of any size. {file.how_to_state('size')}")
        self._size = file.size
        # Exports often leave their shapes open, so only a run tells them.
        trial = file(np.zeros((1, *self._size[::-1], 3), np.uint8), normalize=True)
        if any(trial[a].ndim != 3 or trial[a].shape[1] not in windows.POINT_COUNTS for a in _AXES):
            raise file.refusal("a pose model", wanted)

    def __call__(self, rgb: np.ndarray, bodies: np.ndarray) -> np.ndarray:
        """(x, y, raw score) for each point of each body."""
        seen = windows.around(bodies, self._size)
        output = self._file(windows.cut(rgb, seen, self._size), normalize=True)
        shares = np.dstack([output[a].argmax(axis=-1) / output[a].shape[-1] for a in _AXES])
        # The lesser, as in MMPose: a point is placed only if both of its axes are.
        scores = np.minimum(*(output[axis].max(axis=-1) for axis in _AXES))
        return windows.in_frame(seen, shares, scores)
