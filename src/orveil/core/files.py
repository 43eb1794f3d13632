"""Files that are whole or absent, and their fingerprints."""

import hashlib
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_PAUSES = (0.02, 0.05, 0.1, 0.2, 0.5, 1.0)  # seconds


def replace(source: Path, target: Path) -> None:
    """Windows refuses for as long as a reader, such as a virus scanner, has either one open."""
    for pause in _PAUSES if sys.platform == "win32" else ():
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


@contextmanager
def written_whole(path: Path) -> Iterator[BinaryIO]:
    """`path` gets what the block writes, and only if the block ends well."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sha256_of_all(paths: Iterable[Path]) -> str:
    return hashlib.sha256("".join(map(sha256, paths)).encode()).hexdigest()
