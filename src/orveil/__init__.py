"""Hides every face in video from several fixed cameras. Only what `__all__` names is public."""

from orveil.api import Result, anonymize
from orveil.core.errors import InputError, OrveilError

__all__ = ["InputError", "OrveilError", "Result", "anonymize"]
