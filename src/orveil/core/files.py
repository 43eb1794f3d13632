"""Atomic writes, hashes, and private or temporary folders."""

import hashlib
import logging
import os
import secrets
import shutil
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock
from pydantic import ValidationError

from orveil.core.errors import InputError
from orveil.core.records import Record

log = logging.getLogger("orveil")

REPORT_FILE = "report.json"  # its presence marks an output folder
FileStamp = tuple[int, int, int] | None
_RETRY_SECONDS = (0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
_TEMPORARY_PREFIX = ".orveil-temporary-"
# The first patch release of each Python in which `mkdir` restricts a folder on Windows.
_RESTRICTS_ON_WINDOWS = {(3, 11): 10, (3, 12): 4}


def replace_file(source: Path, target: Path) -> None:
    """Renames a file, retrying on Windows while a reader such as a virus scanner blocks it."""
    for pause in _RETRY_SECONDS if sys.platform == "win32" else ():
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yields a file that replaces `path` only if the block finishes without an error."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        replace_file(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def stamp(path: Path) -> FileStamp:
    """Returns what changes whenever a file or a folder's list of files does, or None if missing."""
    try:
        return (status := path.stat()).st_ino, status.st_mtime_ns, status.st_size
    except OSError:
        return None


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sha256_of_all(paths: Iterable[Path]) -> str:
    return hashlib.sha256("".join(map(sha256, paths)).encode()).hexdigest()


def make_private_folder(folder: Path) -> None:
    """Creates the folder if needed and makes it owner-only, or warns if that is impossible."""
    existed = folder.exists()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if sys.platform == "win32":
        major, minor, micro, *_ = sys.version_info
        protected = not existed and micro >= _RESTRICTS_ON_WINDOWS.get((major, minor), 0)
    else:
        with suppress(OSError):  # a share or a FAT disk may have no permissions
            folder.chmod(0o700)
        protected = not folder.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    if not protected:
        log.warning("%s: could not be made private here. Restrict who may open it.", folder)


@contextmanager
def temporary_folder(parent: Path) -> Iterator[Path]:
    """Yields a temporary folder in `parent`, after removing any that a killed run left there."""
    for left in parent.glob(f"{_TEMPORARY_PREFIX}*.lock"):
        with suppress(OSError), _lock_and_remove(left.with_suffix("")):  # in use, or another user's
            pass
    with _lock_and_remove(folder := parent / f"{_TEMPORARY_PREFIX}{secrets.token_hex(8)}"):
        folder.mkdir(mode=0o700)
        yield folder


@contextmanager
def _lock_and_remove(folder: Path) -> Iterator[None]:
    lock = folder.with_name(f"{folder.name}.lock")
    with FileLock(lock, timeout=0):
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        lock.unlink()


class FileListing(Record):
    """The part of an earlier report that is read, whatever its version."""

    orveil: str
    files: dict[str, str]


def read_listing(folder: Path) -> FileListing | None:
    try:
        return FileListing.model_validate_json((folder / REPORT_FILE).read_bytes())
    except (OSError, ValidationError):
        return None


def check_outside_output(sensitive: Path) -> None:
    """Raises `InputError` if a sensitive path lies inside an output folder."""
    path = sensitive.resolve()
    if released := next((folder for folder in (path, *path.parents) if read_listing(folder)), None):
        raise InputError(
            f"{sensitive}: sensitive, so it cannot be in the output folder {released}. "
            "Choose another place."
        )
