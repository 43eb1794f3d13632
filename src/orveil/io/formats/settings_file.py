"""Reads a TOML settings file, and explains common syntax errors."""

import datetime
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from orveil.core.errors import InputError
from orveil.io.formats import plain_text

_MAX_KILOBYTES = 100
# Common mistakes in a line of TOML, each with its hint.
_SYNTAX_HINTS = (
    (r"[\u201c\u201d\u201e\u2018\u2019]", "Use straight quotes."),
    (r"[\u00a0\u200b\ufeff]", "It holds an invisible character: type the line again."),
    (r'"[^"]*\\', "Put a Windows path in single quotes."),
    (r"=\s*(True|TRUE|False|FALSE)\b", "Write true and false in small letters."),
    (r"=\s*-?\d+,\d", "Write numbers with a decimal point."),
    (r"=\s*[^\s\"'\[{]", 'Put text in quotes, as in region = "head".'),
    (r"^[^=\[]+$", 'Write each setting as in region = "head".'),
)


def read(path: Path) -> dict[str, Any]:
    lines = plain_text.read_lines(path, "TOML", _MAX_KILOBYTES)
    try:
        content = tomllib.loads("".join([*lines, "\n"]))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: {error}. {_syntax_hint(str(error), lines)}".strip()) from None
    for key, value in _walk_strings("", content):
        if "\ufffd" in value:
            raise InputError(f"{path}: {key} is in an old encoding. Save the file in UTF-8.")
        if re.search("[\0-\x1f]", value):  # as "C:\new" gives
            raise InputError(f"{path}: {key} has a backslash. Put a Windows path in single quotes.")
    return content


def to_argument(value: object) -> str:
    """Formats a TOML value as it would be typed on the command line."""
    return value.isoformat() if isinstance(value, datetime.time) else str(value)


def _syntax_hint(message: str, lines: list[str]) -> str:
    if "overwrite" in message or "twice" in message:
        return "It is set twice: delete one."
    match = re.search(r"line (\d+)", message)
    line = lines[min(int(match[1]), len(lines)) - 1] if match else lines[-1]
    return next((hint for pattern, hint in _SYNTAX_HINTS if re.search(pattern, line)), "")


def _walk_strings(key: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _walk_strings(name, inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _walk_strings(key, inner)
    elif isinstance(value, str):
        yield key, value
