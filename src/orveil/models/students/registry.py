"""Identifies and loads the kind of student that a folder holds."""

import json
from pathlib import Path

import torch
from safetensors import SafetensorError

from orveil.core.errors import InputError
from orveil.models.students.base import Student
from orveil.models.students.predict import RESNET
from orveil.models.students.resnet import ResNetStudent


def read_kind(folder: Path) -> str:
    """Returns the kind of the model in `folder`, which must be one a student can start from."""
    from orveil.models.students.hf_student import KINDS

    config = folder / "config.json"
    settings = json.loads(config.read_bytes()) if config.is_file() else {}
    if (kind := settings.get("model_type", settings.get("architecture"))) not in (RESNET, *KINDS):
        raise InputError(f"{folder}: cannot be a student. Give {RESNET}, D-FINE or DEIMv2.")
    return kind


def load_student(
    kind: str, folder: Path, device: torch.device | str, whole: bool = True
) -> Student:
    """Loads a trained student or, if not `whole`, a new one that starts from this model."""
    device = torch.device(device)
    try:
        if kind == RESNET:
            return ResNetStudent.load(folder, device, whole)
        from orveil.models.students.hf_student import DetectorStudent  # slow to import

        return DetectorStudent.load(folder, device, whole)
    except (OSError, KeyError, ValueError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{folder}: not the weights of a {kind} student.") from error
