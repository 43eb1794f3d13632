"""Reads text files in any system's encoding, Unicode form and decimal mark."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Container, Iterator
from pathlib import Path

import webencodings

from orveil.core.errors import InputError

_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A|###)|#+$|#+ |```")  # but not a cell's #REF!
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d?[.,]\d{3}")


def read_lines(path: Path, kind: str, max_kilobytes: int) -> list[str]:
    """Returns the lines with Unix line ends. `kind` names the expected format, for errors."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    if path.stat().st_size > 1000 * max_kilobytes:
        raise InputError(f"{path}: over {max_kilobytes:,} kB. Is it the right file?")
    text, _ = webencodings.decode(path.read_bytes(), "utf-8")
    if "\0" in text:
        raise InputError(f"{path}: not plain text. Save it as {kind} in UTF-8.")
    return list(io.StringIO(text.rstrip("\x1a"), newline=None))


def nfc(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def unicode_forms(name: str) -> list[str]:
    return [name, nfc(name), unicodedata.normalize("NFD", name)]


def match_spelling(known: Container[str], name: str) -> str:
    """Returns the Unicode form of `name` that is in `known`, or else `name`."""
    return next((one for one in unicode_forms(name) if one in known), name)


def read_numeric_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yields the number and fields of each line with content, with decimal commas as points."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    text, _ = webencodings.decode(path.read_bytes(), "utf-8")
    decimals, started = DecimalMarks(path), False
    comment: tuple[int, list[str]] | None = None
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        line = line.strip(" \n\x1a").replace("\u2212", "-")  # the minus of Nordic spreadsheets
        separator = next((s for s in ";\t|," if s in line.strip()), " ")
        try:
            fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"{path}, line {number}: not a row of a table: {error}.") from None
        fields = [field.strip() for field in fields]
        while fields and not fields[-1]:
            fields.pop()
        numeric = any(is_number(field.replace(",", ".")) for field in fields)
        if _COMMENT.match(line):
            # NumPy writes its header as a comment: the last above the rows, and as wide as they.
            if not (started or numeric or ":" in line):
                comment = number, fields[fields[0] == "#" :]
            continue
        if fields and comment:
            if numeric and len(comment[1]) == len(fields):
                yield comment
            comment = None
        if separator != "," and numeric:
            fields = [decimals.normalize(field, number) for field in fields]
        started |= numeric
        if fields:
            yield number, fields
    decimals.check_unambiguous()


class DecimalMarks:
    """Turns decimal commas into points, and rejects a file where "1,083" may mean thousands."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._marks: set[str] = set()
        self._unclear: str | None = None
        self._settled = False

    def normalize(self, field: str, line: int) -> str:
        marks = set(field) & {",", "."}
        if not marks or not is_number(field.replace(",", "").replace(".", "")):
            return field
        self._marks |= marks
        if len(self._marks) > 1:
            raise self._error(f"line {line}: numbers have both commas and points")
        if _MAYBE_THOUSANDS.fullmatch(field):
            self._unclear = self._unclear or f"line {line}: {field} may be a fraction or thousands"
        else:
            self._settled = True
        return field.replace(",", ".")

    def check_unambiguous(self) -> None:
        if self._unclear and not self._settled:
            raise self._error(self._unclear)

    def _error(self, reason: str) -> InputError:
        return InputError(f"{self._path}, {reason}. Save numbers without thousands separators.")


def is_number(field: str) -> bool:
    try:
        return math.isfinite(float(field))
    except ValueError:
        return False
