"""Tables with named columns, as people and spreadsheets save them."""

import csv
import difflib
import logging
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from orveil.core.errors import InputError
from orveil.formats import text
from orveil.formats.numbers import is_number

log = logging.getLogger("orveil")

_MOST_KILOBYTES = 10_000
_MISSPELT = 0.8  # how like a known heading another is, at least
_SEPARATORS = ",;\t| "


@dataclass(frozen=True)
class Sheet:
    """`rows`: each one's line, and a cell for every column, empty where the file has none.

    `headings`: of each column that it has, as written. `unused`: those of the user's own columns.
    """

    rows: list[tuple[int, dict[str, str]]]
    separator: str
    headings: dict[str, str]
    unused: list[str]


def read(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    strict: bool = True,
    repeatable: Collection[str] = (),
    usual: str | None = None,
) -> Sheet:
    """A column is named with its synonyms after it, as in "w|width".

    Unless `strict`, there may be no rows, and columns of the user's own. The cells of a
    `repeatable` column's several headings are joined. `usual`: the header to suggest.
    """
    names = {_key(name): c.split("|")[0] for c in (*required, *optional) for name in c.split("|")}
    needed = [column.split("|")[0] for column in required]
    lines = text.lines(path, "CSV", _MOST_KILOBYTES)
    usual = usual or ",".join(needed)
    top, separator = _header(path, lines, names, len(needed), usual)
    records = _records(path, lines, top, separator)
    headings = next(records)[1]
    where = f"{path}, line {top + 1}"
    header = _columns(where, headings, names, repeatable, strict)
    if missing := [name for name in needed if name not in header]:
        raise InputError(f"{where}: no column {missing[0]!r}. It needs {usual}.")
    rows = []
    for line, cells in records:
        filled = [cell for cell in cells if cell]
        is_comment = len(filled) == 1 and cells[0].startswith("# ")
        if not filled or is_comment or _keys(filled) == _keys(headings):
            continue
        for place, cell in enumerate(cells):
            if cell and not any(headings[place : place + 1]):
                raise InputError(
                    f"{path}, line {line}: {cell[:30]!r} is under no heading. Delete it, or put "
                    f"quotes around a cell that holds {separator!r}."
                )
        stated = dict.fromkeys(names.values(), "")
        for name, cell in zip(header, cells, strict=False):
            if name:
                stated[name] = f"{stated[name]} {cell}".strip()
        rows.append((line, stated))
    if strict and not rows:
        raise InputError(f"{path}: has no rows below its header. Add some.")
    named = list(zip(header, headings, strict=True))
    unused = [heading for name, heading in named if heading and not name]
    return Sheet(rows, separator, {name: heading for name, heading in named if name}, unused)


def suggestion(name: str, known: Collection[str]) -> str:
    """A sentence that says what to write instead."""
    folded = {one.casefold(): one for one in known}
    if nearest := difflib.get_close_matches(name.casefold(), folded, 1, 0.5):
        return f"Did you mean {folded[nearest[0]]!r}?"
    return f"Use one of {', '.join(list(known)[:20])}."


def _key(heading: str) -> str:
    """Without case, spaces or marks. Only pixels and seconds may be named as units."""
    return re.sub(r"[(\[](px|pixels|s|sec|seconds)[)\]]|[^\w%]|_", "", heading.casefold())


def _keys(cells: Iterable[str]) -> list[str]:
    return [_key(cell) for cell in cells if cell]


def _named(cells: Iterable[str], names: dict[str, str]) -> list[str | None]:
    return [names.get(_key(cell)) for cell in cells]


def _header(
    path: Path, lines: list[str], names: dict[str, str], needed: int, usual: str
) -> tuple[int, str]:
    """Its place and separator: the line that names the most columns, above any row of data."""
    most, found = 0, (0, ",")
    for place, line in enumerate(lines[:100]):
        splits = {separator: line.split(separator) for separator in _SEPARATORS}
        for separator, cells in splits.items():
            count = len(set(_named(cells, names)) - {None})
            has_all = count >= needed and separator != " "
            if count > most and (has_all or 2 * count >= sum(bool(cell.strip()) for cell in cells)):
                most, found = count, (place, separator)
        if most >= needed or _is_data(splits[s] for s in _SEPARATORS.strip(" ")):
            break
    if not most:
        state = "has no header above its rows" if "".join(lines).strip() else "is empty"
        raise InputError(f"{path}: {state}. Begin it with the line {usual}.")
    return found


def _is_data(splits: Iterable[list[str]]) -> bool:
    """Such a line is never taken for a title and skipped."""
    return any(sum(is_number(cell.strip(' "\n')) for cell in cells) >= 3 for cells in splits)


def _records(
    path: Path, lines: list[str], top: int, separator: str
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines[top:], delimiter=separator, skipinitialspace=True)
    line = top + 1
    try:
        for cells in reader:
            # A cell may run over lines, but a quote left open swallows the rows below it.
            if any(separator in cell.partition("\n")[2] for cell in cells):
                raise csv.Error
            yield line, [cell.strip() for cell in cells]
            line = top + reader.line_num + 1
    except csv.Error:
        raise InputError(f"{path}, line {line}: a quote is left open. Close it here.") from None


def _columns(
    where: str, cells: list[str], names: dict[str, str], repeatable: Collection[str], strict: bool
) -> list[str]:
    header: list[str] = []
    for cell, name in zip(cells, _named(cells, names), strict=True):
        if cell and not name:
            if strict or difflib.get_close_matches(_key(cell), names, 1, _MISSPELT):
                cure = suggestion(cell, dict.fromkeys(names.values()))
                raise InputError(f"{where}: there is no column {cell[:30]!r}. {cure}")
            log.warning("%s: the column %r is not used.", where, cell[:30])
        if name in header and name not in repeatable:
            raise InputError(
                f"{where}: the headings {cells[header.index(name)][:30]!r} and {cell[:30]!r} both "
                f"mean {name}, which occurs twice. Delete or rename one."
            )
        header.append(name or "")
    return header
