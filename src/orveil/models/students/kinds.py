"""Which student a folder holds."""

import json
from pathlib import Path

import torch
from safetensors import SafetensorError

from orveil.core.errors import InputError
from orveil.models.students.glance import RESNET
from orveil.models.students.resnet import ResNetStudent
from orveil.models.students.student import Student


def kind_in(folder: Path) -> str:
    """Of a model that a student can start from."""
    from orveil.models.students.detector import KINDS

    config = folder / "config.json"
    settings = json.loads(config.read_bytes()) if config.is_file() else {}
    if (kind := settings.get("model_type", settings.get("architecture"))) not in (RESNET, *KINDS):
        raise InputError(f"{folder}: cannot be a student. Give {RESNET}, D-FINE or DEIMv2.")
    return kind


def load(kind: str, folder: Path, device: torch.device | str, whole: bool = True) -> Student:
    """Not `whole`: a new student, which starts from this model."""
    device = torch.device(device)
    try:
        if kind == RESNET:
            return ResNetStudent.load(folder, device, whole)
        from orveil.models.students.detector import DetectorStudent  # which is slow to import

        return DetectorStudent.load(folder, device, whole)
    except (OSError, KeyError, ValueError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{folder}: not the weights of a {kind} student.") from error
