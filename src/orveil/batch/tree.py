"""A batch's work tree: a work folder for each case, and `batch.json`. See docs/batch.md."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Literal

from pydantic import Field

from orveil.batch.case import Case
from orveil.batch.request import Request
from orveil.core.errors import InputError
from orveil.core.records import Record
from orveil.release import report
from orveil.work import documents, folder

LEDGER, SUMMARY, DETAILS = "batch.json", "summary.csv", "details.csv"
_OWN = {folder.LOCK, *(n + end for n in (LEDGER, SUMMARY, DETAILS) for end in ("", ".partial"))}
RESERVED = {*_OWN, folder.MANIFEST, report.NAME}

_Naming = Literal["mirrored", "neutral", "pseudonyms"]
_MADE_BY = {
    "mirrored": "from a folder, without --neutral-names",
    "neutral": "from a folder, with --neutral-names",
    "pseudonyms": "from a case list",
}


class Ledger(Record):
    """`names`: each case's neutral name, by its path in the archive."""

    format: Literal["orveil-batch"] = "orveil-batch"
    version: int = 1
    naming: _Naming
    names: dict[str, str] = Field(default_factory=dict)


class Tree:
    """It writes nothing until `save`, which is for the run that holds it."""

    def __init__(self, request: Request) -> None:
        self._path, self._output = request.work, request.output
        _check_free(self._path)
        neutral = request.layout.neutral_names
        naming: _Naming = "neutral" if neutral else "mirrored"
        naming = "pseudonyms" if request.archive.is_file() else naming
        self.ledger = documents.read(self._path / LEDGER, Ledger) or Ledger(naming=naming)
        if self.ledger.naming != naming:
            raise InputError(
                f"{self._path}: this batch was made {_MADE_BY[self.ledger.naming]}, and the two "
                "kinds of name must not mix. Run it as before, or choose another -o."
            )

    def named(self, cases: Sequence[Case]) -> list[Case]:
        """A neutral name, once given, is never given to another case."""
        if self.ledger.naming != "neutral":
            return list(cases)
        names, taken = self.ledger.names, set(self.ledger.names.values())
        every = (f"case-{number:04}" for number in count(1))
        free = (name for name in every if name not in taken and not (self._output / name).exists())
        names.update({case.name: next(free) for case in cases if case.name not in names})
        return [replace(case, name=names[case.name]) for case in cases]

    def save(self) -> None:
        documents.write(self._path / LEDGER, self.ledger, indent=1)


def _check_free(path: Path) -> None:
    if (path / LEDGER).is_file():
        return
    if path.is_file() or (path.exists() and {entry.name for entry in path.iterdir()} - _OWN):
        raise InputError(f"{path}: exists and is no batch's work tree. Choose another with --work.")


@contextmanager
def held(request: Request) -> Iterator[Tree]:
    _check_free(request.work)
    with folder.held(request.work):
        yield Tree(request)
