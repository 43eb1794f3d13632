"""Adapts a `transformers` detector, such as D-FINE or DEIM, to serve as the student."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from transformers import AutoModelForObjectDetection

from orveil.core import boxes
from orveil.core.labels import PRESENT, BoxLabels, TrainingLabels
from orveil.models.adapters.pretrained import silence_transformers
from orveil.models.preprocess import PAD_COLOUR
from orveil.models.students.base import Student
from orveil.models.students.predict import StudentOutput
from orveil.models.torch_ops import to_input, to_numpy

KINDS = ("d_fine", "deimv2")

_CLASSES = ("person", "head", "left_eye", "right_eye", "chin")
_POINT_BOX_RATIO = 0.4  # of the head's size
_MIN_SCORE = 0.02


class DetectorStudent(Student):
    """A student whose classes are bodies, heads, and small boxes on the eyes and the chin."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    @classmethod
    def load(cls, folder: Path, device: torch.device, whole: bool = True) -> "DetectorStudent":
        """Loads a trained student or, if not `whole`, a detector of other classes to start from."""
        silence_transformers()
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

    def _pixels(self, images: np.ndarray) -> torch.Tensor:
        return to_input(images, self.device, (0, 0, 0), (1, 1, 1))

    @torch.inference_mode()
    def predict(self, rgb: np.ndarray) -> StudentOutput:
        output = self.model(pixel_values=self._pixels(rgb[None]))
        scores = to_numpy(output.logits[0].sigmoid())
        found = to_numpy(output.pred_boxes[0]) * np.tile(rgb.shape[1::-1], 2)
        box = boxes.from_centres(found[:, :2], found[:, 2:])
        body, head = (scores[:, :2] >= _MIN_SCORE).T
        on_head = boxes.contains(box[head, None], found[:, :2])[..., None] * scores[:, 2:]
        faces = np.dstack([found[on_head.argmax(axis=1), :2], on_head.max(axis=1)])
        top = found[body, :2] - (0, 0.4) * found[body, 2:]
        return StudentOutput(box[body], scores[body, 0], top, box[head], scores[head, 1], faces)

    def loss(self, images: np.ndarray, labels: list[TrainingLabels]) -> torch.Tensor:
        masked = np.stack([_mask_unknown(*pair) for pair in zip(images, labels, strict=True)])
        targets = [self._target(one, images.shape[2:0:-1]) for one in labels]
        with torch.autocast(self.device.type, enabled=False):  # its matcher needs float32
            return self.model(pixel_values=self._pixels(masked), labels=targets).loss

    def _target(self, labels: TrainingLabels, size: tuple[int, ...]) -> dict[str, torch.Tensor]:
        sides = _POINT_BOX_RATIO * boxes.sizes(labels.heads.sure)
        parts = [labels.bodies.sure, labels.heads.sure]
        for points in labels.faces().swapaxes(0, 1):
            parts.append(boxes.from_centres(points[:, :2], sides)[points[:, 2] == PRESENT])
        box, kinds = np.concatenate(parts), np.repeat(range(len(parts)), list(map(len, parts)))
        shares = np.hstack([boxes.centres(box), boxes.sizes(box)]) / np.tile(size, 2)
        return {
            "class_labels": torch.tensor(kinds, device=self.device),
            "boxes": torch.tensor(shares.clip(0, 1), dtype=torch.float32, device=self.device),
        }


def _mask_unknown(rgb: np.ndarray, labels: TrainingLabels) -> np.ndarray:
    """Paints out the ignore regions, which the model's own loss does not support."""
    ignored = _unknown_area(labels.heads, rgb) | _unknown_area(labels.bodies, rgb)
    return np.where(ignored[..., None], np.array(PAD_COLOUR, np.uint8), rgb)


def _unknown_area(labels: BoxLabels, rgb: np.ndarray) -> np.ndarray:
    area = np.zeros(rgb.shape[:2], np.uint8)
    for value, box in ((1, labels.unknown), (0, labels.sure)):
        for corners in boxes.clip(box, rgb.shape[1], rgb.shape[0]).round().astype(int).tolist():
            cv2.rectangle(area, corners[:2], corners[2:], (value,), -1)
    return area > 0
