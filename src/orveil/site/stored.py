"""The SITE folder. Its format is set out in docs/adapting.md."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import Field

from orveil.core import private
from orveil.core.errors import InputError
from orveil.core.files import sha256
from orveil.core.records import ModelRecord, Record
from orveil.release.output import refuse_if_released

VERSION = 2  # version 1 is read as it is
MANIFEST, LANDMARKS, REPORT = "site.json", "landmarks.safetensors", "report.html"
DETECTOR, STUDENT, NETWORK = "detector", "student", "network.safetensors"
HEADS, KEYPOINTS = "heads.safetensors", "keypoints.safetensors"  # only in version 1
STUDENT_INT8 = "student/int8.onnx"

_FORMAT = "orveil-site"


class StudentRecord(Record):
    """`area`: of its input, in pixels. `highs`: the raw scores of a sure body and a sure head."""

    kind: str
    area: float = Field(gt=0)
    highs: tuple[float, float]


class Check(Record):
    """A model before and after its training, on footage that was held back.

    `covered`: the share of the reference that it finds. `extra`: its other boxes, as such a share.
    """

    name: str
    covered: tuple[float, float]
    extra: tuple[float, float]
    kept: bool
    steps: int
    losses: list[float]


class Manifest(Record):
    """`files`: the SHA-256 of each, by its path in the folder. `teachers`: the models at first."""

    format: Literal["orveil-site"] = "orveil-site"
    version: int = VERSION
    orveil: str
    teachers: dict[str, ModelRecord]
    student: StudentRecord | None
    checks: list[Check]
    notices: list[str]
    files: dict[str, str]


def read(folder: Path) -> Manifest:
    """Once every file is known to be as it was written."""
    manifest = _manifest(folder)
    for name, wanted in manifest.files.items():
        if name != REPORT and not ((folder / name).is_file() and sha256(folder / name) == wanted):
            raise InputError(f"{folder / name}: missing or changed. Copy the site again, whole.")
    return manifest


def _manifest(folder: Path) -> Manifest:
    if not (path := folder / MANIFEST).is_file():
        raise InputError(f"{folder}: not a site. Give the folder that `orveil adapt` wrote.")
    try:
        content = json.loads(path.read_bytes())
        if content["format"] == _FORMAT and content["version"] > VERSION:
            raise InputError(f"{folder}: made by a newer orveil. Upgrade orveil to use it.")
        return Manifest.model_validate(content)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: damaged, or not orveil's. Copy the site again.") from error


def hashes(folder: Path) -> dict[str, str]:
    return {name: sha256(folder / name) for name in sorted(_names(folder))}


def _names(folder: Path) -> set[str]:
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return {path.relative_to(folder).as_posix() for path in paths}


def check_free(folder: Path) -> None:
    """Only an earlier site, with nothing added to it, may be replaced."""
    refuse_if_released(folder)
    ours = {MANIFEST, *_manifest(folder).files} if (folder / MANIFEST).is_file() else set()
    if folder.is_file() or _names(folder) - ours:
        raise InputError(f"{folder}: holds files that are not a site's. Choose another with -o.")
    parent = next(path for path in folder.resolve().parents if path.exists())
    if os.path.ismount(folder) or not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise InputError(f"{folder}: a site cannot be moved there. Name a new folder of your own.")


@contextmanager
def written_whole(folder: Path) -> Iterator[Path]:
    """A folder to fill, which then takes the place of `folder`."""
    folder = folder.resolve()
    new, old = (folder.with_name(f".{folder.name}.orveil-{age}") for age in ("new", "old"))
    for left in (new, old):
        shutil.rmtree(left, ignore_errors=True)
    private.make(new)
    try:
        yield new
        check_free(folder)
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(new, ignore_errors=True)
