"""Lays one camera's consecutive files on one clock, or says why they are not one camera's."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from orveil.core import limits
from orveil.core.errors import InputError
from orveil.core.records import Camera, Part
from orveil.media import decoding

_CAMERA_WORD = re.compile(
    r"([ck]am([eé]ra)?|(?<![a-z])(ch|channel|view|angle|track|tile|stream|input|kinect))[-_ .#]*$"
)
_COUNTER_DIGITS = 4  # from which a number is a counter or a time, even after such a word
_JITTER = 0.1  # seconds
_RESTART = 2.0  # seconds: clocks that start over in each file do so this near to each other
_MOST_RUN_ON = 3600.0  # seconds between two files' timestamps, beyond which they are unrelated
_ROUNDING = 1.0  # seconds, of a creation time
_MOST_CHANGEOVER = 30.0  # seconds

_APART = "Give each camera its own folder, or name the files one by one."


@dataclass(frozen=True)
class _File:
    """In seconds. `stamp`: its first frame's. `created`: since 1970."""

    path: Path
    stream: int
    size: tuple[int, int]
    stamp: float
    length: float
    created: float | None

    @staticmethod
    def read(path: Path, stream: int) -> "_File":
        first = next(decoding.frames(path, stream))
        length, created = decoding.length(path, stream), decoding.created(path)
        return _File(path, stream, first.upright_size, first.stamp, length, created)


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
    """Of a track in each file. `on_trust`: the user listed them, so clocks that overlap are wrong."""
    if len(tracks) == 1:
        return ()
    parts, start = [], 0.0
    for before, file in pairwise(_File.read(*track) for track in tracks):
        if file.size != before.size:
            sizes = " and ".join("{}x{}".format(*one.size) for one in (before, file))
            raise not_one(before.path, file.path, f"their sizes are {sizes}")
        lost = _lost(before, file)
        if lost is not None and lost < 0:
            if not on_trust:
                raise not_one(before.path, file.path, "their recorded times overlap")
            lost = None
        if lost and lost > limits.LONGEST_PAUSE:
            raise InputError(
                f"{file.path}: was made {lost / 3600:.0f} hours after {before.path.name}, and the "
                f"limit is {limits.LONGEST_PAUSE // 3600}. Give it as another recording."
            )
        start += before.length + (lost or 0)
        parts.append(Part(path=file.path, stream=file.stream, start=round(start, 6), lost=lost))
    return tuple(parts)


def _lost(before: _File, file: _File) -> float | None:
    """Below zero if they overlap, and None if their clocks cannot tell."""
    apart = file.stamp - before.stamp
    if -_JITTER <= (lost := apart - before.length) <= _MOST_RUN_ON and apart > 0:
        return max(round(lost, 6), 0)
    if before.created and file.created:
        lost = file.created - before.created - before.length
        # Some cameras note the time when they close a file.
        if_closed = file.created - before.created - file.length
        if (
            -_ROUNDING <= if_closed <= _MOST_CHANGEOVER
            and not 0 <= lost + _ROUNDING <= _MOST_CHANGEOVER
        ):
            lost = if_closed
        return 0 if abs(lost) <= _ROUNDING else round(lost, 6)
    return lost if _RESTART < apart < before.length else None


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
