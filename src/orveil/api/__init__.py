"""The Python API. Its modules import the rest of orveil late, so that `import orveil` is quick."""

from orveil.api.anonymizer import Anonymizer, Detections
from orveil.api.finished_run import CameraInfo, Cover, Run, load
from orveil.api.recording import Result, anonymize

__all__ = ["Anonymizer", "CameraInfo", "Cover", "Detections", "Result", "Run", "anonymize", "load"]
