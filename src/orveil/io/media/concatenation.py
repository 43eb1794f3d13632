"""Puts one camera's consecutive files on one clock, and rejects files of another camera."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from orveil.core import limits
from orveil.core.errors import InputError
from orveil.core.records import Camera, SourceFile
from orveil.io.media import decoding

_CAMERA_WORD = re.compile(
    r"([ck]am([eé]ra)?|(?<![a-z])(ch|channel|view|angle|track|tile|stream|input|kinect))[-_ .#]*$"
)
_DATE = re.compile(r"(?<!\d)(20\d\d)" + r"\D?(\d\d)" * 5)
_COUNTER_DIGITS = 4  # a number this long is a counter or a time, even after a camera word
_JITTER_SECONDS = 0.1
_RESTART_SECONDS = 2.0  # clocks that restart in each file begin within this of each other
_MAX_GAP_SECONDS = 3600.0  # timestamps of files further apart than this are unrelated
_DATE_PRECISION, _MAX_CHANGEOVER = 1.0, 30.0  # seconds
_SIMILAR_LENGTH_RATIO = 0.9
_OVERLAP_REASON = "their recorded times overlap"
_HINT = "Name each camera's file, or give one camera's files a folder and numbered names."


@dataclass(frozen=True)
class _FileInfo:
    """A file's timing in seconds: its first `timestamp`, and Unix `dates` from name and tag."""

    path: Path
    stream: int
    size: tuple[int, int]
    timestamp: float
    length: float
    dates: tuple[float | None, float | None]

    @staticmethod
    def read(path: Path, stream: int) -> "_FileInfo":
        first = next(decoding.read_frames(path, stream))
        length = decoding.measure_length(path, stream)
        dates = _parse_date(path.stem), decoding.creation_time(path)
        return _FileInfo(path, stream, first.upright_size, first.timestamp, length, dates)


def check_names(paths: Sequence[Path]) -> None:
    """Rejects the files of a folder unless their names look like one camera's numbered series."""
    first, *others = (re.split(r"([0-9]+)", path.name.casefold()) for path in paths)
    for path, pieces in zip(paths[1:], others, strict=True):
        if pieces[::2] != first[::2]:
            raise mismatch_error(paths[0], path, "their names differ in more than numbers")
        for word, one, other in zip(first[::2], first[1::2], pieces[1::2], strict=False):
            if one != other and len(other) < _COUNTER_DIGITS and _CAMERA_WORD.search(word):
                raise mismatch_error(paths[0], path, "their names number cameras")


def place_later_files(streams: Sequence[tuple[Path, int]], listed: bool) -> tuple[SourceFile, ...]:
    """Returns each later file's start and gap. Clocks may overlap if the user listed the files."""
    if len(streams) == 1:
        return ()
    files = [_FileInfo.read(*stream) for stream in streams]
    if not listed and _are_simultaneous(files[0], files[-1]):
        raise mismatch_error(files[0].path, files[-1].path, _OVERLAP_REASON)
    parts, start = [], 0.0
    for (before, file), lost in zip(pairwise(files), _measure_gaps(files), strict=True):
        if file.size != before.size:
            sizes = " and ".join("{}x{}".format(*one.size) for one in (before, file))
            raise mismatch_error(before.path, file.path, f"their sizes are {sizes}")
        if lost is not None and lost < 0:
            # Some recorders repeat a few seconds, but another camera overlaps nearly all.
            if not listed and -lost > min(before.length, file.length) / 2:
                raise mismatch_error(before.path, file.path, _OVERLAP_REASON)
            lost = None
        if lost and lost > limits.MAX_PAUSE:
            raise InputError(
                f"{file.path}: was made {lost / 3600:.0f} hours after {before.path.name}, and the "
                f"limit is {limits.MAX_PAUSE // 3600}. Give it as another recording."
            )
        start += before.length + (lost or 0)
        part = SourceFile(path=file.path, stream=file.stream, start=round(start, 6), lost=lost)
        parts.append(part)
    return tuple(parts)


def _are_simultaneous(first: _FileInfo, last: _FileInfo) -> bool:
    """Detects two cameras' files by date and length. One camera's last file would be shorter."""
    same_date = first.dates == last.dates and any(first.dates)
    same_start = abs(last.timestamp - first.timestamp) < 1
    return same_date and same_start and last.length > _SIMILAR_LENGTH_RATIO * first.length


def _measure_gaps(files: Sequence[_FileInfo]) -> Iterator[float | None]:
    """Yields the seconds between consecutive files: negative for an overlap, None if unknown."""
    carry = 0.0  # gaps within the rounding of dates count only once they add up
    for before, file in pairwise(files):
        apart = file.timestamp - before.timestamp
        if apart > 0 and -_JITTER_SECONDS <= apart - before.length <= _MAX_GAP_SECONDS:
            yield max(round(apart - before.length, 6), 0)
        elif (by_dates := _gap_from_dates(before, file)) is not None:
            carry += by_dates
            lost, carry = (0, carry) if abs(carry) < _DATE_PRECISION else (round(carry, 6), 0)
            yield lost
        else:
            yield apart - before.length if _RESTART_SECONDS < apart < before.length else None


def _gap_from_dates(before: _FileInfo, file: _FileInfo) -> float | None:
    for earlier, later in zip(before.dates, file.dates, strict=True):
        if earlier and later and earlier != later:
            # Some cameras note the time when they close a file.
            if_opened, if_closed = (later - earlier - one.length for one in (before, file))
            likely = (t for t in (if_opened, if_closed) if -_DATE_PRECISION < t <= _MAX_CHANGEOVER)
            return next(likely, if_opened)
    return None


def _parse_date(name: str) -> float | None:
    """Finds a date such as 20240131_093000 or 2024-01-31 09.30.00, and returns it as Unix time."""
    if found := _DATE.search(name):
        with suppress(ValueError):
            return datetime.fromisoformat("{}{}{}T{}{}{}Z".format(*found.groups())).timestamp()
    return None


def mismatch_error(one: Path, other: Path, cause: str) -> InputError:
    return InputError(f"{one} and {other.name} do not look like one camera: {cause}. {_HINT}")


def check_count(paths: Sequence[Path]) -> None:
    if len(paths) > limits.MAX_FILES:
        raise InputError(
            f"{paths[0].parent}: {len(paths):,} files for one camera, and the limit is "
            f"{limits.MAX_FILES:,}. Split the recording."
        )


def clip_span(camera: Camera, start: float, end: float | None) -> tuple[float, float | None]:
    """Shrinks the span so that neither end lies in a gap between files."""
    for part in camera.continued_in:
        lost_from = part.start - (part.lost or 0)
        start = part.start if lost_from < start < part.start else start
        end = lost_from if end is not None and lost_from < end <= part.start else end
    return start, end


def gap_notices(camera: Camera) -> Iterator[str]:
    """Yields a notice of the time lost between files. It is for the report, so it names no file."""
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
