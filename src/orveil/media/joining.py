"""Lays one camera's consecutive files on one clock, or says why they are not one camera's."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from orveil.core import limits
from orveil.core.errors import InputError
from orveil.core.records import Camera, Part
from orveil.media import decoding

_CAMERA_WORD = re.compile(
    r"([ck]am([eé]ra)?|(?<![a-z])(ch|channel|view|angle|track|tile|stream|input|kinect))[-_ .#]*$"
)
_DATE = re.compile(r"(?<!\d)(20\d\d)" + r"\D?(\d\d)" * 5)
_COUNTER_DIGITS = 4  # from which a number is a counter or a time, even after such a word
_JITTER = 0.1  # seconds
_RESTART = 2.0  # seconds: clocks that start over in each file do so this near to each other
_MOST_RUN_ON = 3600.0  # seconds between two files' timestamps, beyond which they are unrelated
_ROUNDING = 1.0  # seconds, of a date
_MOST_CHANGEOVER = 30.0  # seconds
_ABOUT_AS_LONG = 0.9

_OVERLAP = "their recorded times overlap"
_APART = "Name each camera's file, or give one camera's files a folder and numbered names."


@dataclass(frozen=True)
class _File:
    """In seconds. `stamp`: its first frame's. `dates`: in its name and its tags, since 1970."""

    path: Path
    stream: int
    size: tuple[int, int]
    stamp: float
    length: float
    dates: tuple[float | None, float | None]

    @staticmethod
    def read(path: Path, stream: int) -> "_File":
        first = next(decoding.frames(path, stream))
        length, dates = decoding.length(path, stream), (_date_in(path.stem), decoding.created(path))
        return _File(path, stream, first.upright_size, first.stamp, length, dates)


def check_names(paths: Sequence[Path]) -> None:
    """For files that only their folder says belong together."""
    first, *others = (re.split(r"([0-9]+)", path.name.casefold()) for path in paths)
    for path, pieces in zip(paths[1:], others, strict=True):
        if pieces[::2] != first[::2]:
            raise not_one(paths[0], path, "their names differ in more than numbers")
        for word, one, other in zip(first[::2], first[1::2], pieces[1::2], strict=False):
            if one != other and len(other) < _COUNTER_DIGITS and _CAMERA_WORD.search(word):
                raise not_one(paths[0], path, "their names number cameras")


def later_parts(tracks: Sequence[tuple[Path, int]], on_trust: bool) -> tuple[Part, ...]:
    """Of a track in each file. `on_trust`: the user listed them, so no clock can part them."""
    if len(tracks) == 1:
        return ()
    files = [_File.read(*track) for track in tracks]
    if not on_trust and _made_together(files[0], files[-1]):
        raise not_one(files[0].path, files[-1].path, _OVERLAP)
    parts, start = [], 0.0
    for (before, file), lost in zip(pairwise(files), _losses(files), strict=True):
        if file.size != before.size:
            sizes = " and ".join("{}x{}".format(*one.size) for one in (before, file))
            raise not_one(before.path, file.path, f"their sizes are {sizes}")
        if lost is not None and lost < 0:
            # Some recorders repeat a few seconds, but another camera overlaps nearly all.
            if not on_trust and -lost > min(before.length, file.length) / 2:
                raise not_one(before.path, file.path, _OVERLAP)
            lost = None
        if lost and lost > limits.LONGEST_PAUSE:
            raise InputError(
                f"{file.path}: was made {lost / 3600:.0f} hours after {before.path.name}, and the "
                f"limit is {limits.LONGEST_PAUSE // 3600}. Give it as another recording."
            )
        start += before.length + (lost or 0)
        parts.append(Part(path=file.path, stream=file.stream, start=round(start, 6), lost=lost))
    return tuple(parts)


def _made_together(first: _File, last: _File) -> bool:
    """One camera's files may all bear the recording's date too, but then the last is shorter."""
    dated = first.dates == last.dates and any(first.dates) and abs(last.stamp - first.stamp) < 1
    return dated and last.length > _ABOUT_AS_LONG * first.length


def _losses(files: Sequence[_File]) -> Iterator[float | None]:
    """At each join: below zero if the files overlap, and None if their clocks cannot tell."""
    unspent = 0.0  # too little to tell from the rounding of dates, until it adds up
    for before, file in pairwise(files):
        apart = file.stamp - before.stamp
        if apart > 0 and -_JITTER <= apart - before.length <= _MOST_RUN_ON:
            yield max(round(apart - before.length, 6), 0)
        elif (by_dates := _lost_by_dates(before, file)) is not None:
            unspent += by_dates
            lost, unspent = (0, unspent) if abs(unspent) < _ROUNDING else (round(unspent, 6), 0)
            yield lost
        else:
            yield apart - before.length if _RESTART < apart < before.length else None


def _lost_by_dates(before: _File, file: _File) -> float | None:
    for earlier, later in zip(before.dates, file.dates, strict=True):
        if earlier and later and earlier != later:
            # Some cameras note the time when they close a file.
            if_opened, if_closed = (later - earlier - one.length for one in (before, file))
            likely = (t for t in (if_opened, if_closed) if -_ROUNDING < t <= _MOST_CHANGEOVER)
            return next(likely, if_opened)
    return None


def _date_in(name: str) -> float | None:
    """Such as 20240131_093000, or 2024-01-31 09.30.00."""
    if found := _DATE.search(name):
        with suppress(ValueError):
            return datetime.fromisoformat("{}{}{}T{}{}{}Z".format(*found.groups())).timestamp()
    return None


def not_one(one: Path, other: Path, cause: str) -> InputError:
    return InputError(f"{one} and {other.name} do not look like one camera: {cause}. {_APART}")


def check_count(paths: Sequence[Path]) -> None:
    if len(paths) > limits.MOST_FILES:
        raise InputError(
            f"{paths[0].parent}: {len(paths):,} files for one camera, and the limit is "
            f"{limits.MOST_FILES:,}. Split the recording."
        )


def within_files(camera: Camera, start: float, end: float | None) -> tuple[float, float | None]:
    """The span, without any lost time at its ends."""
    for part in camera.continued_in:
        lost_from = part.start - (part.lost or 0)
        start = part.start if lost_from < start < part.start else start
        end = lost_from if end is not None and lost_from < end <= part.start else end
    return start, end


def notices(camera: Camera) -> Iterator[str]:
    """They go into the report, so they name no file."""
    if not (lost := [part.lost for part in camera.continued_in]):
        return
    notice = f"{camera.name}: joined from {len(lost) + 1} files."
    if total := round(sum(filter(None, lost)), 1):
        notice += f" By their clocks, {total} s were lost between them."
    if unknown := lost.count(None):
        notice += (
            f" At {unknown} of {len(lost)} joins the files do not tell how much time was lost, "
            "so none is assumed."
        )
    yield notice
