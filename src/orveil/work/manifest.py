"""`manifest.json`: what a work folder is about. The format is set out in docs/work-folder.md."""

import json
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from orveil.core import skeleton
from orveil.core.errors import InputError
from orveil.core.records import Camera, ModelRecord, Record
from orveil.core.settings import Analysis, Look

VERSION = 1


class CameraWork(Record):
    """`results`: for each stage, the key of the result that is current.

    `nearby`: the way from the work folder to the source, for when the two have moved together.
    """

    camera: Camera
    nearby: str | None = None
    sha256: str
    results: dict[str, str]


class Manifest(Record):
    format: Literal["orveil-work"] = "orveil-work"
    version: int = VERSION
    chunk_seconds: float = 5.0
    keypoints: tuple[str, ...] = skeleton.NAMES
    cameras: list[CameraWork] = Field(default_factory=list)
    models: dict[str, ModelRecord] = Field(default_factory=dict)
    analysis: Analysis = Analysis()
    look: Look = Look()
    notices: list[str] = Field(default_factory=list)


def read(path: Path) -> Manifest:
    try:
        content = json.loads(path.read_bytes())
        if content["format"] == "orveil-work" and content["version"] > VERSION:
            raise InputError(
                f"{path.parent}: made by a newer orveil (work folder version "
                f"{content['version']}). Upgrade orveil to open it."
            )
        return Manifest.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        raise _damaged(path, f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}") from error
    except (KeyError, TypeError) as error:
        raise _damaged(path, "no format and version number") from error
    except ValueError as error:
        raise _damaged(path, str(error)) from error


def _damaged(path: Path, reason: str) -> InputError:
    return InputError(
        f"{path}: damaged, or not orveil's ({reason}). Restore it, or choose another work folder."
    )
