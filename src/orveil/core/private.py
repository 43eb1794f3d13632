"""Folders for their owner alone, and temporary ones that do not outlast a killed run for long."""

import logging
import secrets
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

log = logging.getLogger("orveil")

_PREFIX = ".orveil-temporary-"
# The first release of each series in which `mkdir` restricts a folder on Windows.
_RESTRICTS_ON_WINDOWS = {(3, 11): 10, (3, 12): 4}


def make(folder: Path) -> None:
    """It may exist already. A notice says so where it cannot be protected."""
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
def temporary(parent: Path) -> Iterator[Path]:
    """First removes those that a killed run left in `parent`, whose locks are free."""
    for left in parent.glob(f"{_PREFIX}*.lock"):
        with suppress(OSError), _removed(left.with_suffix("")):  # in use, or another user's
            pass
    with _removed(folder := parent / f"{_PREFIX}{secrets.token_hex(8)}"):
        folder.mkdir(mode=0o700)
        yield folder


@contextmanager
def _removed(folder: Path) -> Iterator[None]:
    lock = folder.with_name(f"{folder.name}.lock")
    with FileLock(lock, timeout=0):
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        lock.unlink()
