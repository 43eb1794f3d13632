"""Reads and writes the SITE folder, whose format is described in docs/adapting.md."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import Field

from orveil.core import files
from orveil.core.errors import InputError
from orveil.core.files import check_outside_output, sha256
from orveil.core.records import ModelRecord, Record

VERSION = 2  # version 1 is read as it is
MANIFEST, LANDMARKS, REPORT = "site.json", "landmarks.safetensors", "report.html"
DETECTOR, STUDENT, NETWORK = "detector", "student", "network.safetensors"
HEADS, KEYPOINTS = "heads.safetensors", "keypoints.safetensors"  # only in version 1
STUDENT_INT8 = "student/int8.onnx"
_FORMAT = "orveil-site"


class StudentRecord(Record):
    """The settings that a site's student runs with."""

    kind: str
    area: float = Field(gt=0)  # of its input, in pixels
    highs: tuple[float, float]  # the raw scores that count as high, for a body and for a head


class ValidationResult(Record):
    """A model's results on the validation set. Each pair is (before, after) training."""

    name: str
    covered: tuple[float, float]  # the share of the reference boxes that it finds
    extra: tuple[float, float]  # its other boxes, as a share of the reference boxes
    kept: bool
    steps: int
    losses: list[float]


class SiteManifest(Record):
    """The content of `site.json`."""

    format: Literal["orveil-site"] = "orveil-site"
    version: int = VERSION
    orveil: str
    teachers: dict[str, ModelRecord]  # the models that adaptation started from
    student: StudentRecord | None
    checks: list[ValidationResult]
    notices: list[str]
    files: dict[str, str]  # the SHA-256 of each, by its path in the folder


def read_manifest(folder: Path) -> SiteManifest:
    """Reads the manifest, and checks that the site's files still match their hashes."""
    manifest = _parse_manifest(folder)
    for name, expected in manifest.files.items():
        if name != REPORT and not ((folder / name).is_file() and sha256(folder / name) == expected):
            raise InputError(f"{folder / name}: missing or changed. Copy the site again, whole.")
    return manifest


def _parse_manifest(folder: Path) -> SiteManifest:
    if not (path := folder / MANIFEST).is_file():
        raise InputError(f"{folder}: not a site. Give the folder that `orveil adapt` wrote.")
    try:
        content = json.loads(path.read_bytes())
        if content["format"] == _FORMAT and content["version"] > VERSION:
            raise InputError(f"{folder}: made by a newer orveil. Upgrade orveil to use it.")
        return SiteManifest.model_validate(content)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: damaged, or not orveil's. Copy the site again.") from error


def hash_files(folder: Path) -> dict[str, str]:
    return {name: sha256(folder / name) for name in sorted(_list_files(folder))}


def _list_files(folder: Path) -> set[str]:
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return {path.relative_to(folder).as_posix() for path in paths}


def check_replaceable(folder: Path) -> None:
    """Raises unless `folder` is free, or holds an earlier site with nothing added to it."""
    check_outside_output(folder)
    listed = {MANIFEST, *_parse_manifest(folder).files} if (folder / MANIFEST).is_file() else set()
    if folder.is_file() or _list_files(folder) - listed:
        raise InputError(f"{folder}: holds files that are not a site's. Choose another with -o.")
    parent = next(path for path in folder.resolve().parents if path.exists())
    if os.path.ismount(folder) or not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise InputError(f"{folder}: a site cannot be moved there. Name a new folder of your own.")


@contextmanager
def atomic_folder(folder: Path) -> Iterator[Path]:
    """Yields a folder to fill, which replaces `folder` if the block succeeds."""
    folder = folder.resolve()
    new, old = (folder.with_name(f".{folder.name}.orveil-{age}") for age in ("new", "old"))
    for leftover in (new, old):
        shutil.rmtree(leftover, ignore_errors=True)
    files.make_private_folder(new)
    try:
        yield new
        check_replaceable(folder)
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(new, ignore_errors=True)
