"""A TOML file of settings, as editors on any system save it."""

import datetime
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from orveil.core.errors import InputError
from orveil.formats import text

_MOST_KILOBYTES = 100
# What a line that is not TOML may hold, and its cure.
_CURES = (
    (r"[\u201c\u201d\u201e\u2018\u2019]", "Use straight quotes."),
    (r"[\u00a0\u200b\ufeff]", "It holds an invisible character: type the line again."),
    (r'"[^"]*\\', "Put a Windows path in single quotes."),
    (r"=\s*(True|TRUE|False|FALSE)\b", "Write true and false in small letters."),
    (r"=\s*-?\d+,\d", "Write numbers with a decimal point."),
    (r"=\s*[^\s\"'\[{]", 'Put text in quotes, as in region = "head".'),
    (r"^[^=\[]+$", 'Write each setting as in region = "head".'),
)


def read(path: Path) -> dict[str, Any]:
    lines = text.lines(path, "TOML", _MOST_KILOBYTES)
    try:
        content = tomllib.loads("".join([*lines, "\n"]))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: {error}. {_cure(str(error), lines)}".strip()) from None
    for key, value in _texts("", content):
        if "\ufffd" in value:
            raise InputError(f"{path}: {key} is in an old encoding. Save the file in UTF-8.")
        if re.search("[\0-\x1f]", value):  # as "C:\new" gives
            raise InputError(f"{path}: {key} has a backslash. Put a Windows path in single quotes.")
    return content


def as_typed(value: object) -> str:
    """As it would stand on the command line."""
    return value.isoformat() if isinstance(value, datetime.time) else str(value)


def _cure(fault: str, lines: list[str]) -> str:
    if "overwrite" in fault or "twice" in fault:
        return "It is set twice: delete one."
    place = re.search(r"line (\d+)", fault)
    line = lines[min(int(place[1]), len(lines)) - 1] if place else lines[-1]
    return next((cure for pattern, cure in _CURES if re.search(pattern, line)), "")


def _texts(key: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _texts(name, inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _texts(key, inner)
    elif isinstance(value, str):
        yield key, value
