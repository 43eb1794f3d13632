"""The columns of a sheet that limit a row in time: `start`, and `end` or `duration`."""

import re
from collections.abc import Mapping
from pathlib import Path

from orveil.core.errors import InputError
from orveil.core.settings import Timing
from orveil.formats.numbers import is_number
from orveil.formats.sheets import Sheet

_NAMES = {
    "start": ("start", "start time", "from", "begin"),
    "end": ("end", "end time", "to", "until", "stop", "stop time"),
    "duration": ("duration", "length"),
}
_UNITS = {"ms": 0.001, "min": 60, "mins": 60, "minutes": 60, "h": 3600, "hours": 3600}
_ENDINGS = ("", "s", "sec", "seconds", "h:mm:ss", "hh:mm:ss", "m:ss", "mm:ss", *_UNITS)
COLUMNS = tuple(
    "|".join(f"{name} {ending}".strip() for name in names for ending in _ENDINGS)
    for names in _NAMES.values()
)
_HINTS = {"start": "start|begin|first frame", "end": "end|stop|until|duration|last frame"}
_DAY = 86_400  # seconds


def check_none_unused(path: Path, sheet: Sheet) -> None:
    """A limit under a heading that is not understood would be dropped."""
    stated = {"end" if name == "duration" else name for name in sheet.headings}
    for heading in sheet.unused:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_\d]+", " ", heading).casefold()
        for name in _HINTS.keys() - stated:
            if re.search(rf"\b({_HINTS[name]})\b", words) and "date" not in words.split():
                raise InputError(
                    f"{path}: the column {heading[:30]!r} looks like a limit, and is not "
                    f"understood. Call it {name!r} and give seconds or H:MM:SS, or rename it."
                )


def read(cells: Mapping[str, str], sheet: Sheet) -> tuple[float | None, float | None]:
    """A row's start and end, in seconds. Raises `ValueError`."""
    start, end, duration = (
        _seconds(name, cells[name], sheet.headings[name]) if cells[name] else None
        for name in _NAMES
    )
    if duration is None:
        return start, end
    if end is not None and abs((start or 0) + duration - end) > 1:
        raise ValueError("the end and the duration disagree. Give one of them.")
    return start, (start or 0) + duration if end is None else end


def _seconds(name: str, cell: str, heading: str) -> float:
    unit = re.search(rf"(?<![a-z:])({'|'.join(_UNITS)})\W*$", heading.casefold())
    if unit and ":" in cell:
        raise ValueError(f"{heading[:30]} is {cell[:30]!r}. Give a number, or remove the unit.")
    try:
        time = float(cell) if is_number(cell) else cell.replace(",", ".")
        seconds = Timing.model_validate({"start": time}).start
    except ValueError:
        raise ValueError(
            f"{name} is {cell[:30]!r}. Write it as seconds or H:MM:SS, such as 90.5 or 0:01:30.5."
        ) from None
    if not unit and ":" not in cell and _is_share_of_a_day(name, seconds):
        minutes, rest = divmod(round(seconds * _DAY), 60)
        raise ValueError(
            f"{name} is {cell[:30]}, which is how a spreadsheet stores {minutes // 60}:"
            f"{minutes % 60:02}:{rest:02}. Format the column as a time, and save it again."
        )
    return seconds * (_UNITS[unit[1]] if unit else 1)


def _is_share_of_a_day(name: str, value: float) -> bool:
    """Nobody types so many decimals that make whole seconds, or ends a span so soon."""
    is_long = value != round(value, 3) and abs(value * _DAY - round(value * _DAY)) < 0.05
    return 0 < value < 1 and (is_long or (name != "start" and value < 0.2))
