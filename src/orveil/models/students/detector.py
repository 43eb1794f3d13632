"""A detector of `transformers`, such as D-FINE or DEIM, as the student.

Its classes are bodies and heads, and small boxes on the eyes and the chin.
"""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from transformers import AutoModelForObjectDetection

from orveil.core import boxes
from orveil.core.examples import PRESENT, Labels, Marks
from orveil.models.adapters.pretrained import hush
from orveil.models.crops import OUTSIDE
from orveil.models.students.glance import Glance
from orveil.models.students.student import Student
from orveil.models.tensors import finite, normalized

KINDS = ("d_fine", "deimv2")

_CLASSES = ("person", "head", "left_eye", "right_eye", "chin")
_POINT_BOX = 0.4  # of its head
_FAINTEST = 0.02


class DetectorStudent(Student):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    @classmethod
    def load(cls, folder: Path, device: torch.device, whole: bool = True) -> "DetectorStudent":
        """Not `whole`: from a detector of other classes."""
        hush()
        classes = {"id2label": dict(enumerate(_CLASSES)), "ignore_mismatched_sizes": True}
        model = AutoModelForObjectDetection.from_pretrained(
            folder, use_safetensors=True, trust_remote_code=False, **({} if whole else classes)
        )
        return cls(model).to(device).eval()

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)

    def freeze_early_layers(self) -> None:
        for name, weights in self.named_parameters():
            if "backbone" in name or "conv_encoder" in name:
                weights.requires_grad_(False)

    def _pixels(self, pictures: np.ndarray) -> torch.Tensor:
        return normalized(pictures, self.device, (0, 0, 0), (1, 1, 1))

    @torch.inference_mode()
    def glance(self, rgb: np.ndarray) -> Glance:
        output = self.model(pixel_values=self._pixels(rgb[None]))
        scores = finite(output.logits[0].sigmoid())
        found = finite(output.pred_boxes[0]) * np.tile(rgb.shape[1::-1], 2)
        box = boxes.around(found[:, :2], found[:, 2:])
        body, head = (scores[:, :2] >= _FAINTEST).T
        on_head = boxes.holds(box[head, None], found[:, :2])[..., None] * scores[:, 2:]
        faces = np.dstack([found[on_head.argmax(axis=1), :2], on_head.max(axis=1)])
        top = found[body, :2] - (0, 0.4) * found[body, 2:]
        return Glance(box[body], scores[body, 0], top, box[head], scores[head, 1], faces)

    def loss(self, pictures: np.ndarray, labels: list[Labels]) -> torch.Tensor:
        shown = np.stack([_known_part(*pair) for pair in zip(pictures, labels, strict=True)])
        targets = [self._target(one, pictures.shape[2:0:-1]) for one in labels]
        with torch.autocast(self.device.type, enabled=False):  # its matcher needs full numbers
            return self.model(pixel_values=self._pixels(shown), labels=targets).loss

    def _target(self, labels: Labels, size: tuple[int, ...]) -> dict[str, torch.Tensor]:
        sides = _POINT_BOX * boxes.sizes(labels.heads.sure)
        parts = [labels.bodies.sure, labels.heads.sure]
        for points in labels.faces().swapaxes(0, 1):
            parts.append(boxes.around(points[:, :2], sides)[points[:, 2] == PRESENT])
        box, kinds = np.concatenate(parts), np.repeat(range(len(parts)), list(map(len, parts)))
        shares = np.hstack([boxes.centres(box), boxes.sizes(box)]) / np.tile(size, 2)
        return {
            "class_labels": torch.tensor(kinds, device=self.device),
            "boxes": torch.tensor(shares.clip(0, 1), dtype=torch.float32, device=self.device),
        }


def _known_part(rgb: np.ndarray, labels: Labels) -> np.ndarray:
    """The model's own loss knows no doubt, so doubtful areas are painted out."""
    doubtful = _area(labels.heads, rgb) | _area(labels.bodies, rgb)
    return np.where(doubtful[..., None], np.array(OUTSIDE, np.uint8), rgb)


def _area(marks: Marks, rgb: np.ndarray) -> np.ndarray:
    area = np.zeros(rgb.shape[:2], np.uint8)
    for value, box in ((1, marks.unknown), (0, marks.sure)):
        for corners in boxes.clipped(box, rgb.shape[1], rgb.shape[0]).round().astype(int).tolist():
            cv2.rectangle(area, corners[:2], corners[2:], (value,), -1)
    return area > 0
