"""Hides every face in video from several fixed cameras. Only what `__all__` names is public."""

from orveil.api import Anonymizer, CameraInfo, Cover, Detections, Result, Run, anonymize, load
from orveil.core.errors import InputError, OrveilError

__all__ = [
    "Anonymizer",
    "CameraInfo",
    "Cover",
    "Detections",
    "InputError",
    "OrveilError",
    "Result",
    "Run",
    "anonymize",
    "load",
]
