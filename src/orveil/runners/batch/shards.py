"""Lets several independent runs, each with a share of the cases, fill one work tree."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from orveil.core.errors import InputError, OrveilError
from orveil.store import work_folder

LOCKS_FOLDER = ".shards"  # no case's name starts with a dot


@dataclass(frozen=True)
class Shard:
    """Every `count`th case, from the `number`th. Numbers start at 1."""

    number: int
    count: int

    @staticmethod
    def parse(text: str) -> "Shard":
        if not (parts := re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", text)):
            raise InputError(f"Bad --shard {text!r}: write it as I/N, such as 1/8.")
        number, count = map(int, parts.groups())
        if not 1 <= number <= count:
            raise InputError(
                f"Bad --shard {text!r}: I counts from 1 to N, and every one of those must run. "
                "If your jobs count from 0, add 1."
            )
        return Shard(number, count)

    def takes(self, index: int) -> bool:
        return index % self.count == self.number - 1

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"


def turn(work: Path) -> FileLock:
    """Returns the lock that a run holds while it plans, and while it writes the final tables."""
    return FileLock(work / LOCKS_FOLDER / "turn")


@contextmanager
def claim(work: Path, shard: Shard | None) -> Iterator[None]:
    """Refuses any run that could take the same cases. Enter it only in one's `turn`."""
    for other in _running(work):
        if not shard or other == shard or other.count != shard.count:
            raise OrveilError(f"{work}: --shard {other} is using it. Wait for that run to end.")
    with work_folder.lock_folder(work):  # a run with no shard holds this throughout
        if not shard:
            yield
            return
    with FileLock(work / LOCKS_FOLDER / f"{shard.number}-of-{shard.count}"):
        yield


def _running(work: Path) -> Iterator[Shard]:
    for path in (work / LOCKS_FOLDER).iterdir():
        if parts := re.fullmatch(r"(\d+)-of-(\d+)", path.name):
            try:
                with FileLock(path, timeout=0):
                    pass
            except Timeout:
                yield Shard(*map(int, parts.groups()))
