"""One stage's result for one camera: a file of named tables for every chunk of time."""

import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar
from zipfile import BadZipFile

import numpy as np

from orveil.core.errors import InputError
from orveil.core.files import written_whole
from orveil.core.tables import OPTIONAL, Table

_Rows = TypeVar("_Rows", bound=Table)


class Chunks:
    """A chunk is written once, whole, and in any order."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _path(self, chunk: int) -> Path:
        return self.folder / f"{chunk:06}.npz"

    def has(self, chunk: int) -> bool:
        return self._path(chunk).is_file()

    def missing(self, count: int) -> list[int]:
        names = set(os.listdir(self.folder)) if self.folder.is_dir() else set()  # noqa: PTH208
        return [chunk for chunk in range(count) if f"{chunk:06}.npz" not in names]

    def write(self, chunk: int, **tables: Table) -> None:
        arrays = {
            f"{name}.{column}": values
            for name, table in tables.items()
            for column, values in table.columns().items()
            if column not in OPTIONAL or values.any()
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        with written_whole(self._path(chunk)) as file:
            np.savez_compressed(file, allow_pickle=False, **arrays)

    def read(self, chunks: int | Iterable[int], name: str, kind: type[_Rows]) -> _Rows:
        """The table called `name`, from one chunk or joined from several."""
        wanted = [chunks] if isinstance(chunks, int) else chunks
        return kind.join(self._read(chunk, name, kind) for chunk in wanted)

    def read_if_there(self, chunk: int, name: str, kind: type[_Rows]) -> _Rows | None:
        """For a table that older work folders lack."""
        with _opened(self._path(chunk)) as arrays:
            columns = _columns(arrays, name)
            return kind.of(columns) if columns else None

    def _read(self, chunk: int, name: str, kind: type[_Rows]) -> _Rows:
        with _opened(self._path(chunk)) as arrays:
            return kind.of(_columns(arrays, name))


def _columns(arrays: Mapping[str, np.ndarray], table: str) -> dict[str, np.ndarray]:
    prefix = f"{table}."
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


@contextmanager
def _opened(path: Path) -> Iterator[Mapping[str, np.ndarray]]:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            yield arrays
    except (BadZipFile, EOFError, KeyError, ValueError, zlib.error) as error:
        raise InputError(
            f"{path}: damaged. Delete this file and run the analysis again, which redoes it."
        ) from error
