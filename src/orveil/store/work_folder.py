"""Finds, opens and locks work folders."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from importlib import import_module
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from orveil.core import files
from orveil.core.errors import InputError, OrveilError
from orveil.store import documents
from orveil.store.camera_results import CameraResults
from orveil.store.documents import MANIFEST_VERSION, WorkManifest

MANIFEST_FILE, LOCK_FILE = "manifest.json", "lock"


def result_key(*inputs: object) -> str:
    """Hashes all that a result depends on, so that a change never finds a stale result."""
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:20]


def constants_of(*modules: str) -> str:
    """Returns the names and values of these modules' constants that hold numbers, as text."""
    values = {
        f"{module}.{name}": value
        for module in modules
        for name, value in vars(import_module(f"orveil.{module}")).items()
        if name.isupper()
        and (isinstance(value, int | float | tuple | dict | np.ndarray) or is_dataclass(value))
    }
    return json.dumps(
        sorted(values.items()), default=lambda v: v.tolist() if hasattr(v, "tolist") else repr(v)
    )


class WorkFolder:
    """A work folder and its manifest. `open_work` returns one that is locked."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = documents.read(path / MANIFEST_FILE, WorkManifest) or WorkManifest()

    def update(self, **changes: object) -> None:
        self.manifest = self.manifest.model_copy(update={"version": MANIFEST_VERSION, **changes})
        documents.write(self.path / MANIFEST_FILE, self.manifest, indent=1)

    def relative_path(self, source: Path) -> str | None:
        try:
            return Path(os.path.relpath(source, self.path.resolve())).as_posix()
        except ValueError:  # on another Windows drive
            return None

    def cameras(self) -> list[CameraResults]:
        seconds = self.manifest.chunk_seconds
        return [CameraResults(self.path, entry, seconds) for entry in self.manifest.cameras]

    def finished_cameras(self) -> list[CameraResults]:
        if self.manifest.cleared:
            raise InputError(
                f"{self.path}: it was cleared. Run the command that made it again, which analyses "
                "anew and applies its corrections."
            )
        cameras = self.cameras()
        if not cameras or not all(camera.is_complete() for camera in cameras):
            raise InputError(
                f"{self.path}: the analysis is not finished. Run the command that made it again; "
                "it goes on where it stopped."
            )
        return cameras


def is_work_folder(path: Path) -> bool:
    return (path / MANIFEST_FILE).is_file()


def find_under(path: Path, required: bool = True) -> list[Path]:
    """Returns `path` if it is a work folder, or else the work folders below it."""
    found = []
    for parent, inner, _ in os.walk(path):
        if is_work_folder(Path(parent)):
            found.append(Path(parent))
            inner.clear()
    if required and not found:
        raise _not_work_error(path)
    return sorted(found)


def find_all(paths: Iterable[Path]) -> list[Path]:
    return list(dict.fromkeys(one.resolve() for path in paths for one in find_under(path)))


def _not_work_error(path: Path) -> InputError:
    return InputError(f"{path}: not a work folder. It is OUT.work, beside the output folder.")


@contextmanager
def open_work(path: Path, create: bool = False) -> Iterator[WorkFolder]:
    is_new = not is_work_folder(path)
    if is_new and not create:
        raise _not_work_error(path)
    if is_new:
        ours = {LOCK_FILE, f"{MANIFEST_FILE}.partial"}
        if path.is_file() or (path.exists() and {p.name for p in path.iterdir()} - ours):
            raise InputError(
                f"{path}: exists and is not a work folder. Choose another with --work."
            )
    with lock_folder(path):
        if not is_work_folder(path):
            documents.write(path / MANIFEST_FILE, WorkManifest(), indent=1)
        yield WorkFolder(path)


@contextmanager
def lock_folder(path: Path) -> Iterator[None]:
    """Locks a folder against other runs, and makes a new or empty one owner-only."""
    if not (path.exists() and any(path.iterdir())):
        files.make_private_folder(path)
    try:
        lock = FileLock(path / LOCK_FILE).acquire(timeout=0)
    except Timeout:
        raise OrveilError(f"{path}: another run is using it. Wait for that one to end.") from None
    with lock:
        yield
