"""Bodies from a detector of the DETR family, exported to ONNX in either of its usual layouts."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import special

from orveil.core import boxes
from orveil.core.errors import InputError
from orveil.core.scaling import resized
from orveil.models.adapters.onnx_file import OnnxFile

_SIDE = 640
_SIZES, _MASK = "orig_target_sizes", "pixel_mask"
_CANVAS = 1000  # a square, since exports differ on whether the width or the height comes first
_LAYOUTS = (
    f"the outputs logits and pred_boxes, or with the input {_SIZES} and the outputs labels, boxes "
    "and scores"
)


class _Habits(NamedTuple):
    person: int
    softmax: bool
    like_dfine: bool  # learned from squares of plain RGB, not from normalized frames of any shape


# By the number of logits. The file does not say, and a wrong guess would quietly find nobody.
_USUAL = {
    1: _Habits(0, softmax=False, like_dfine=False),  # Deformable DETR and its kin on CrowdHuman
    80: _Habits(0, softmax=False, like_dfine=True),  # D-FINE, DEIM and RT-DETR on COCO
    91: _Habits(1, softmax=False, like_dfine=False),  # Deformable DETR on COCO
    92: _Habits(1, softmax=True, like_dfine=False),  # DETR on COCO
}


class OnnxDetector:
    def __init__(self, path: Path, device: str) -> None:
        self._file = file = OnnxFile(path, device)
        inputs, outputs = file.extra_inputs.keys(), file.outputs.keys()
        self._decodes_itself = inputs == {_SIZES} and outputs >= {"labels", "boxes", "scores"}
        if self._decodes_itself:
            self._habits = _USUAL[80]._replace(person=file.settings.person or 0)
            return
        logits, found = (sorted(outputs & {name, f"pred_{name}"}) for name in ("logits", "boxes"))
        if not (logits and found and inputs <= {_MASK}):
            raise file.refusal("a detector", _LAYOUTS)
        self._logits, self._boxes = logits[0], found[0]
        # Exports often leave their shapes open, so only a run tells them.
        trial = self._run(np.zeros((_SIDE, _SIDE, 3), np.uint8), like_dfine=False)
        if trial[self._logits].ndim != 2 or trial[self._boxes].shape != (
            len(trial[self._logits]),
            4,
        ):
            raise file.refusal("a detector", _LAYOUTS)
        self._habits = self._habits_with(trial[self._logits].shape[1])

    def __call__(self, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Boxes and their raw scores for "person"."""
        person, softmax, like_dfine = self._habits
        output, finite = self._run(rgb, like_dfine), self._file.finite
        frame = np.tile(rgb.shape[1::-1], 2)
        if self._decodes_itself:
            people = output["labels"] == person
            return finite(output["boxes"])[people] / _CANVAS * frame, finite(output["scores"])[
                people
            ]
        logits, found = finite(output[self._logits]), finite(output[self._boxes]) * frame
        scores = special.softmax(logits, axis=-1) if softmax else special.expit(logits)
        return boxes.around(found[:, :2], found[:, 2:]), scores[:, person]

    def _run(self, rgb: np.ndarray, like_dfine: bool) -> dict[str, np.ndarray]:
        width, height = self._file.size or ((_SIDE, _SIDE) if like_dfine else _alike(rgb))
        extra = {_SIZES: np.full(2, _CANVAS)} if self._decodes_itself else {}
        if mask := self._file.extra_inputs.get(_MASK):
            extra[_MASK] = np.ones((mask[-2] or height, mask[-1] or width))
        output = self._file(resized(rgb, width, height)[None], not like_dfine, **extra)
        return {name: values[0] for name, values in output.items()}

    def _habits_with(self, count: int) -> _Habits:
        file, keys = self._file, ("person", "softmax")
        stated = file.settings.model_dump(include=set(keys), exclude_none=True)
        if count in _USUAL or len(stated) == len(keys):
            habits = _USUAL.get(count, _USUAL[1])._replace(**stated)
            if habits.person < count:
                return habits
        raise InputError(
            f"{file.path}: which of its {count} classes is a person? {file.how_to_state(*keys)}"
        )


def _alike(rgb: np.ndarray) -> tuple[int, int]:
    """The frame's shape at the usual area, in whole cells of the coarsest features."""
    height, width = rgb.shape[:2]
    scale = _SIDE / (width * height) ** 0.5
    return max(1, round(width * scale / 32)) * 32, max(1, round(height * scale / 32)) * 32
