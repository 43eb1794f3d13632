"""Detects bodies with an ONNX export of a DETR-family detector."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import special

from orveil.core import boxes
from orveil.core.errors import InputError
from orveil.core.images import resize
from orveil.models.adapters.onnx_file import OnnxFile

_SIDE = 640
_SIZES_INPUT, _MASK_INPUT = "orig_target_sizes", "pixel_mask"
_CANVAS = 1000  # a square, since exports differ on whether the width or the height comes first
_LAYOUTS = (
    f"the outputs logits and pred_boxes, or with the input {_SIZES_INPUT} and the outputs labels, "
    "boxes and scores"
)


class _Conventions(NamedTuple):
    person: int
    softmax: bool
    like_dfine: bool  # trained on squares of plain RGB, not on normalized frames of any shape


# By the number of logits. The file does not say, and a wrong guess would quietly find nobody.
_CONVENTIONS = {
    1: _Conventions(0, softmax=False, like_dfine=False),  # Deformable DETR family on CrowdHuman
    80: _Conventions(0, softmax=False, like_dfine=True),  # D-FINE, DEIM and RT-DETR on COCO
    91: _Conventions(1, softmax=False, like_dfine=False),  # Deformable DETR on COCO
    92: _Conventions(1, softmax=True, like_dfine=False),  # DETR on COCO
}


class OnnxDetector:
    """Runs an export that outputs either raw logits and boxes, or decoded detections."""

    def __init__(self, path: Path, device: str) -> None:
        self._file = file = OnnxFile(path, device)
        inputs, outputs = file.extra_inputs.keys(), file.outputs.keys()
        self._decodes_itself = inputs == {_SIZES_INPUT} and outputs >= {"labels", "boxes", "scores"}
        if self._decodes_itself:
            self._conventions = _CONVENTIONS[80]._replace(person=file.settings.person or 0)
            return
        logits, found = (sorted(outputs & {name, f"pred_{name}"}) for name in ("logits", "boxes"))
        if not (logits and found and inputs <= {_MASK_INPUT}):
            raise file.layout_error("a detector", _LAYOUTS)
        self._logits, self._boxes = logits[0], found[0]
        # Exports often have dynamic shapes, so only a trial run reveals them.
        trial = self._run(np.zeros((_SIDE, _SIDE, 3), np.uint8), like_dfine=False)
        shape = trial[self._logits].shape
        if len(shape) != 2 or trial[self._boxes].shape != (shape[0], 4):
            raise file.layout_error("a detector", _LAYOUTS)
        self._conventions = self._infer_conventions(shape[1])

    def __call__(self, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns boxes and their raw person scores."""
        person, softmax, like_dfine = self._conventions
        output, finite = self._run(rgb, like_dfine), self._file.check_finite
        frame = np.tile(rgb.shape[1::-1], 2)
        if self._decodes_itself:
            people = output["labels"] == person
            found = finite(output["boxes"])[people] / _CANVAS * frame
            return found, finite(output["scores"])[people]
        logits, found = finite(output[self._logits]), finite(output[self._boxes]) * frame
        scores = special.softmax(logits, axis=-1) if softmax else special.expit(logits)
        return boxes.from_centres(found[:, :2], found[:, 2:]), scores[:, person]

    def _run(self, rgb: np.ndarray, like_dfine: bool) -> dict[str, np.ndarray]:
        width, height = self._file.size or ((_SIDE, _SIDE) if like_dfine else _input_size(rgb))
        extra = {_SIZES_INPUT: np.full(2, _CANVAS)} if self._decodes_itself else {}
        if mask := self._file.extra_inputs.get(_MASK_INPUT):
            extra[_MASK_INPUT] = np.ones((mask[-2] or height, mask[-1] or width))
        output = self._file(resize(rgb, width, height)[None], not like_dfine, **extra)
        return {name: values[0] for name, values in output.items()}

    def _infer_conventions(self, count: int) -> _Conventions:
        file, keys = self._file, ("person", "softmax")
        stated = file.settings.model_dump(include=set(keys), exclude_none=True)
        if count in _CONVENTIONS or len(stated) == len(keys):
            conventions = _CONVENTIONS.get(count, _CONVENTIONS[1])._replace(**stated)
            if conventions.person < count:
                return conventions
        raise InputError(
            f"{file.path}: which of its {count} classes is a person? {file.settings_hint(*keys)}"
        )


def _input_size(rgb: np.ndarray) -> tuple[int, int]:
    """Returns the frame's shape at the default area, in multiples of the largest stride."""
    height, width = rgb.shape[:2]
    scale = _SIDE / (width * height) ** 0.5
    return max(1, round(width * scale / 32)) * 32, max(1, round(height * scale / 32)) * 32
