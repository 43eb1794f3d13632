"""A work folder, held by one run at a time."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from orveil.core import private
from orveil.core.errors import InputError, OrveilError
from orveil.work import documents
from orveil.work.manifest import VERSION, Manifest
from orveil.work.results import Results

MANIFEST, LOCK = "manifest.json", "lock"


def result_key(*causes: object) -> str:
    """Names a result after all that it depends on, so a change finds no stale result."""
    return hashlib.sha256(json.dumps(causes).encode()).hexdigest()[:20]


class WorkFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = documents.read(path / MANIFEST, Manifest) or Manifest()

    def update(self, **changes: object) -> None:
        self.manifest = self.manifest.model_copy(update={"version": VERSION, **changes})
        documents.write(self.path / MANIFEST, self.manifest, indent=1)

    def way_to(self, source: Path) -> str | None:
        try:
            return Path(os.path.relpath(source, self.path.resolve())).as_posix()
        except ValueError:  # on another Windows drive
            return None

    def cameras(self) -> list[Results]:
        seconds = self.manifest.chunk_seconds
        return [Results(self.path, entry, seconds) for entry in self.manifest.cameras]

    def finished_cameras(self) -> list[Results]:
        if self.manifest.cleared:
            raise InputError(
                f"{self.path}: it was cleared. Run the command that made it again, which analyses "
                "anew and applies its corrections."
            )
        cameras = self.cameras()
        if not cameras or not all(camera.complete() for camera in cameras):
            raise InputError(
                f"{self.path}: the analysis is not finished. Run the command that made it again; "
                "it goes on where it stopped."
            )
        return cameras


def is_work(path: Path) -> bool:
    return (path / MANIFEST).is_file()


def among(path: Path) -> list[Path]:
    """A work folder itself, or those in a folder of them."""
    found = []
    for parent, inner, _ in os.walk(path):
        if is_work(Path(parent)):
            found.append(Path(parent))
            inner.clear()
    if not found:
        raise _not_work(path)
    return sorted(found)


def among_all(paths: Iterable[Path]) -> list[Path]:
    return list(dict.fromkeys(one.resolve() for path in paths for one in among(path)))


def _not_work(path: Path) -> InputError:
    return InputError(f"{path}: not a work folder. It is OUT.work, beside the output folder.")


@contextmanager
def opened(path: Path, create: bool = False) -> Iterator[WorkFolder]:
    is_new = not is_work(path)
    if is_new and not create:
        raise _not_work(path)
    if is_new:
        ours = {LOCK, f"{MANIFEST}.partial"}
        if path.is_file() or (path.exists() and {p.name for p in path.iterdir()} - ours):
            raise InputError(
                f"{path}: exists and is not a work folder. Choose another with --work."
            )
    with held(path):
        if not is_work(path):
            documents.write(path / MANIFEST, Manifest(), indent=1)
        yield WorkFolder(path)


@contextmanager
def held(path: Path) -> Iterator[None]:
    """For this run alone. A new or empty folder is made its owner's alone, too."""
    if not (path.exists() and any(path.iterdir())):
        private.make(path)
    try:
        lock = FileLock(path / LOCK).acquire(timeout=0)
    except Timeout:
        raise OrveilError(f"{path}: another run is using it. Wait for that one to end.") from None
    with lock:
        yield
