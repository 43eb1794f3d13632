"""Tables of numbers as programs and spreadsheets save them."""

import csv
import io
import math
import re
from collections.abc import Iterator
from pathlib import Path

import webencodings

from orveil.core.errors import InputError

_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A|###)|#+$|#+ |```")  # a cell's #REF! is none
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d?[.,]\d{3}")


def lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each line that says something: its number and its fields, with points for decimal commas."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    text, _ = webencodings.decode(path.read_bytes(), "utf-8")
    marks, started = DecimalMarks(path), False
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
            fields = [marks.with_point(field, number) for field in fields]
        started |= numeric
        if fields:
            yield number, fields
    marks.check_settled()


class DecimalMarks:
    """Where commas do not part the fields, "1,083" can be a fraction or thousands."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._seen: set[str] = set()
        self._doubt: str | None = None
        self._settled = False

    def with_point(self, field: str, line: int) -> str:
        marks = set(field) & {",", "."}
        if not marks or not is_number(field.replace(",", "").replace(".", "")):
            return field
        self._seen |= marks
        if len(self._seen) > 1:
            raise self._refusal(f"line {line}: numbers have both commas and points")
        if _MAYBE_THOUSANDS.fullmatch(field):
            self._doubt = self._doubt or f"line {line}: {field} may be a fraction or thousands"
        else:
            self._settled = True
        return field.replace(",", ".")

    def check_settled(self) -> None:
        if self._doubt and not self._settled:
            raise self._refusal(self._doubt)

    def _refusal(self, reason: str) -> InputError:
        return InputError(f"{self._path}, {reason}. Save numbers without thousands separators.")


def is_number(field: str) -> bool:
    try:
        return math.isfinite(float(field))
    except ValueError:
        return False
