"""A JSON document whose last field is a list that grows in place, one item on each line.

An append first goes to a journal beside the file, so that one cut short can be finished, and a file
that still cannot be parsed is known to be damaged. Callers hold a lock while they write.
"""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from orveil.core.files import atomic_write

_OPENING, _CLOSING = b"[", b"\n]}\n"


def write(path: Path, header: Mapping[str, Any], name: str, items: Sequence[Any]) -> None:
    opening = _dump({**header, name: []}).removesuffix(b"]}")
    with atomic_write(path) as file:
        file.write(opening + b",".join(b"\n" + _dump(item) for item in items) + _CLOSING)


def _dump(content: object) -> bytes:
    return json.dumps(content, default=str).encode()


def body(data: bytes) -> bytes | None:
    """Returns a file's bytes up to the end of its last item, or None if it has another layout."""
    return data.removesuffix(_CLOSING) if data.endswith(_CLOSING) else None


def parse_items(appended: bytes) -> list[Any]:
    """Parses what appends have added to a `body`."""
    return list(json.loads(b"[" + appended.removeprefix(b",") + b"]"))


def append(path: Path, before: bytes, item: object) -> None:
    """Appends an item to the file whose `body` is `before`."""
    ending = b"," * (not before.endswith(_OPENING)) + b"\n" + _dump(item) + _CLOSING
    with atomic_write(_journal(path)) as file:
        file.write(f"{len(before)} {hashlib.sha256(before).hexdigest()}\n".encode() + ending)
    _write_ending(path, len(before), ending)
    _journal(path).unlink()


def recover(path: Path) -> None:
    """Finishes an append that was cut short, unless the file has been replaced since."""
    if not _journal(path).exists():
        return
    heading, _, ending = _journal(path).read_bytes().partition(b"\n")
    length, digest = heading.decode().split()
    if path.exists() and hashlib.sha256(path.read_bytes()[: int(length)]).hexdigest() == digest:
        _write_ending(path, int(length), ending)
    _journal(path).unlink()


def _journal(path: Path) -> Path:
    return path.with_suffix(".journal")


def _write_ending(path: Path, offset: int, ending: bytes) -> None:
    with path.open("rb+") as file:
        file.seek(offset)
        file.write(ending)
        file.truncate()
        os.fsync(file.fileno())
