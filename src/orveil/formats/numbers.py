"""Tables of numbers as programs and spreadsheets save them."""

import csv
import math
from collections.abc import Iterator
from pathlib import Path

import webencodings

from orveil.core.errors import InputError


def lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each line that says something: its number and its fields, with points for decimal commas."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    text, _ = webencodings.decode(path.read_bytes(), "utf-8")
    marks = set()
    for number, line in enumerate(text.splitlines(), 1):
        if not (line := line.strip(" \x1a")) or line.startswith("#"):
            continue
        separator = next((s for s in ";\t|," if s in line.strip()), " ")
        try:
            fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"{path}, line {number}: not a row of a table: {error}.") from None
        fields = [field.strip() for field in fields]
        while fields and not fields[-1]:
            fields.pop()
        if separator != "," and any(map(is_number, fields)):
            marks |= set(line) & {",", "."}
            if len(marks) > 1:
                raise InputError(
                    f"{path}, line {number}: numbers have both commas and points. Save them "
                    "without thousands separators."
                )
            fields = [field.replace(",", ".") for field in fields]
        if fields:
            yield number, fields


def is_number(field: str) -> bool:
    try:
        return math.isfinite(float(field))
    except ValueError:
        return False
