"""Reads CSV tables with named columns, and the time span that a row states."""

import csv
import difflib
import logging
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from orveil.core.errors import InputError
from orveil.core.settings import TimingSettings
from orveil.io.formats import plain_text
from orveil.io.formats.plain_text import is_number

log = logging.getLogger("orveil")

_MAX_KILOBYTES = 10_000
_MIN_TYPO_SIMILARITY = 0.8  # a heading this close to a known one is taken for a typo
_SEPARATORS = ",;\t| "
_SPAN_HEADINGS = {
    "start": ("start", "start time", "from", "begin"),
    "end": ("end", "end time", "to", "until", "stop", "stop time"),
    "duration": ("duration", "length"),
}
_UNITS = {"ms": 0.001, "min": 60, "mins": 60, "minutes": 60, "h": 3600, "hours": 3600}
_UNIT_SUFFIXES = ("", "s", "sec", "seconds", "h:mm:ss", "hh:mm:ss", "m:ss", "mm:ss", *_UNITS)
SPAN_COLUMNS = tuple(
    "|".join(f"{name} {ending}".strip() for name in names for ending in _UNIT_SUFFIXES)
    for names in _SPAN_HEADINGS.values()
)
_SPAN_WORDS = {"start": "start|begin|first frame", "end": "end|stop|until|duration|last frame"}
_DAY_SECONDS = 86_400


@dataclass(frozen=True)
class Sheet:
    """A CSV table whose columns go by their canonical names."""

    rows: list[tuple[int, dict[str, str]]]  # line number and cells, empty for a missing column
    separator: str
    headings: dict[str, str]  # of each column that the file has, as written
    unused: list[str]  # the headings of the user's own columns


def read_sheet(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    strict: bool = True,
    repeatable: Collection[str] = (),
    usual: str | None = None,
) -> Sheet:
    """Reads a CSV table. Each column is given with its synonyms after it, as in "w|width".

    Unless `strict`, the file may have no rows and unknown columns. The cells under several
    headings of a `repeatable` column are joined. `usual` is the header that errors suggest.
    """
    columns = (*required, *optional)
    names = {_heading_key(name): c.split("|")[0] for c in columns for name in c.split("|")}
    needed = [column.split("|")[0] for column in required]
    lines = plain_text.read_lines(path, "CSV", _MAX_KILOBYTES)
    usual = usual or ",".join(needed)
    top, separator = _find_header(path, lines, names, len(needed), usual)
    records = _read_records(path, lines, top, separator)
    headings = next(records)[1]
    where = f"{path}, line {top + 1}"
    header = _parse_header(where, headings, names, repeatable, strict)
    if missing := [name for name in needed if name not in header]:
        raise InputError(f"{where}: no column {missing[0]!r}. It needs {usual}.")
    rows = []
    for line, cells in records:
        filled = [cell for cell in cells if cell]
        is_comment = len(filled) == 1 and cells[0].startswith("# ")
        if not filled or is_comment or _heading_keys(filled) == _heading_keys(headings):
            continue
        for index, cell in enumerate(cells):
            if cell and not any(headings[index : index + 1]):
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


def suggest_name(name: str, known: Collection[str]) -> str:
    """Returns a sentence that suggests the nearest known name, or lists the known ones."""
    folded = {one.casefold(): one for one in known}
    if nearest := difflib.get_close_matches(name.casefold(), folded, 1, 0.5):
        return f"Did you mean {folded[nearest[0]]!r}?"
    return f"Use one of {', '.join(list(known)[:20])}."


def _heading_key(heading: str) -> str:
    """Strips case, spaces, punctuation and a unit of pixels or seconds from a heading."""
    return re.sub(r"[(\[](px|pixels|s|sec|seconds)[)\]]|[^\w%]|_", "", heading.casefold())


def _heading_keys(cells: Iterable[str]) -> list[str]:
    return [_heading_key(cell) for cell in cells if cell]


def _column_names(cells: Iterable[str], names: dict[str, str]) -> list[str | None]:
    return [names.get(_heading_key(cell)) for cell in cells]


def _find_header(
    path: Path, lines: list[str], names: dict[str, str], needed: int, usual: str
) -> tuple[int, str]:
    """Returns the index and separator of the line above the data that names the most columns."""
    most, found = 0, (0, ",")
    for index, line in enumerate(lines[:100]):
        splits = {separator: line.split(separator) for separator in _SEPARATORS}
        for separator, cells in splits.items():
            count = len(set(_column_names(cells, names)) - {None})
            has_all = count >= needed and separator != " "
            if count > most and (has_all or 2 * count >= sum(bool(cell.strip()) for cell in cells)):
                most, found = count, (index, separator)
        if most >= needed or _is_data(splits[s] for s in _SEPARATORS.strip(" ")):
            break
    if not most:
        state = "has no header above its rows" if "".join(lines).strip() else "is empty"
        raise InputError(f"{path}: {state}. Begin it with the line {usual}.")
    return found


def _is_data(splits: Iterable[list[str]]) -> bool:
    """Returns whether a line holds three numbers or more, and so must not be skipped as a title."""
    return any(sum(is_number(cell.strip(' "\n')) for cell in cells) >= 3 for cells in splits)


def _read_records(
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


def _parse_header(
    where: str, cells: list[str], names: dict[str, str], repeatable: Collection[str], strict: bool
) -> list[str]:
    header: list[str] = []
    for cell, name in zip(cells, _column_names(cells, names), strict=True):
        if cell and not name:
            key = _heading_key(cell)
            if strict or difflib.get_close_matches(key, names, 1, _MIN_TYPO_SIMILARITY):
                hint = suggest_name(cell, dict.fromkeys(names.values()))
                raise InputError(f"{where}: there is no column {cell[:30]!r}. {hint}")
            log.warning("%s: the column %r is not used.", where, cell[:30])
        if name in header and name not in repeatable:
            raise InputError(
                f"{where}: the headings {cells[header.index(name)][:30]!r} and {cell[:30]!r} both "
                f"mean {name}, which occurs twice. Delete or rename one."
            )
        header.append(name or "")
    return header


def check_span_headings(path: Path, sheet: Sheet) -> None:
    """Rejects an unknown heading that looks like a start or end, which would go unapplied."""
    stated = {"end" if name == "duration" else name for name in sheet.headings}
    for heading in sheet.unused:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_\d]+", " ", heading).casefold()
        for name in _SPAN_WORDS.keys() - stated:
            if re.search(rf"\b({_SPAN_WORDS[name]})\b", words) and "date" not in words.split():
                raise InputError(
                    f"{path}: the column {heading[:30]!r} looks like a limit, and is not "
                    f"understood. Call it {name!r} and give seconds or H:MM:SS, or rename it."
                )


def parse_span(cells: Mapping[str, str], sheet: Sheet) -> tuple[float | None, float | None]:
    """Returns a row's start and end in seconds, or raises `ValueError`."""
    start, end, duration = (
        _parse_seconds(name, cells[name], sheet.headings[name]) if cells[name] else None
        for name in _SPAN_HEADINGS
    )
    if duration is None:
        return start, end
    if end is not None and abs((start or 0) + duration - end) > 1:
        raise ValueError("the end and the duration disagree. Give one of them.")
    return start, (start or 0) + duration if end is None else end


def _parse_seconds(name: str, cell: str, heading: str) -> float:
    unit = re.search(rf"(?<![a-z:])({'|'.join(_UNITS)})\W*$", heading.casefold())
    if unit and ":" in cell:
        raise ValueError(f"{heading[:30]} is {cell[:30]!r}. Give a number, or remove the unit.")
    try:
        time = float(cell) if is_number(cell) else cell.replace(",", ".")
        seconds = TimingSettings.model_validate({"start": time}).start
    except ValueError:
        raise ValueError(
            f"{name} is {cell[:30]!r}. Write it as seconds or H:MM:SS, such as 90.5 or 0:01:30.5."
        ) from None
    if not unit and ":" not in cell and _is_day_fraction(name, seconds):
        minutes, rest = divmod(round(seconds * _DAY_SECONDS), 60)
        raise ValueError(
            f"{name} is {cell[:30]}, which is how a spreadsheet stores {minutes // 60}:"
            f"{minutes % 60:02}:{rest:02}. Format the column as a time, and save it again."
        )
    return seconds * (_UNITS[unit[1]] if unit else 1)


def _is_day_fraction(name: str, value: float) -> bool:
    """Detects a fraction of a day: many decimals that make whole seconds, or too early an end."""
    seconds = value * _DAY_SECONDS
    is_long = value != round(value, 3) and abs(seconds - round(seconds)) < 0.05
    return 0 < value < 1 and (is_long or (name != "start" and value < 0.2))
