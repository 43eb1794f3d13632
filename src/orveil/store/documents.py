"""Reads and writes a work folder's versioned JSON files, and defines its manifest."""

import json
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import Field, ValidationError

from orveil.core import skeleton
from orveil.core.errors import InputError
from orveil.core.files import atomic_write
from orveil.core.records import Camera, ModelRecord, Record, Role
from orveil.core.settings import AnalysisSettings, RenderSettings

_Document = TypeVar("_Document", bound=Record)

MANIFEST_VERSION = 4  # older ones still load; an older orveil would leave this one's text clear


def read(path: Path, kind: type[_Document]) -> _Document | None:
    """Returns the document, or None if it is missing. `kind` must have `format` and `version`."""
    try:
        return parse(path.read_bytes(), path, kind)
    except FileNotFoundError:
        return None


def parse(data: bytes, path: Path, kind: type[_Document]) -> _Document:
    name, newest = (kind.model_fields[field].default for field in ("format", "version"))
    try:
        content = json.loads(data)
        if content["format"] == name and content["version"] > newest:
            raise InputError(
                f"{path}: made by a newer orveil (version {content['version']} of this file). "
                "Upgrade orveil to open it."
            )
        return kind.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        raise _damaged_error(path, f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}") from error
    except (KeyError, TypeError) as error:
        raise _damaged_error(path, "no format and version number") from error
    except ValueError as error:
        raise _damaged_error(path, str(error)) from error


def write(path: Path, document: Record, indent: int | None = None) -> None:
    # Through `json`, which can hold a file name that is not valid Unicode.
    with atomic_write(path) as file:
        file.write(json.dumps(document.model_dump(), indent=indent, default=str).encode())


def _damaged_error(path: Path, reason: str) -> InputError:
    return InputError(
        f"{path}: damaged, or not orveil's ({reason}). Restore it, or choose another work folder."
    )


class CameraEntry(Record):
    """A camera in the manifest, with the hash of its source."""

    camera: Camera
    nearby: str | None = None  # the source relative to the work folder, for when both have moved
    sha256: str
    results: dict[str, str]  # the key of each stage's current result
    cover_rules: int = 1  # their revision when it was analysed

    @property
    def role_key(self) -> tuple[Role, ...]:
        """What a hash of the covers needs besides `results`.

        A screen has the results of a room's camera, but other covers. An endoscope has its own.
        """
        return (Role.SCREEN,) if self.camera.role is Role.SCREEN else ()


class WorkManifest(Record):
    format: Literal["orveil-work"] = "orveil-work"
    version: int = MANIFEST_VERSION
    chunk_seconds: float = 5.0
    keypoints: tuple[str, ...] = skeleton.NAMES
    cameras: list[CameraEntry] = Field(default_factory=list)
    models: dict[str, ModelRecord] = Field(default_factory=dict)
    analysis: AnalysisSettings = AnalysisSettings()
    look: RenderSettings = RenderSettings()
    notices: list[str] = Field(default_factory=list)
    cleared: bool = False
