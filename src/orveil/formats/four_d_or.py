"""The layout of 4D-OR, which keeps the pictures of all its cameras in one folder."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median_low

import numpy as np

from orveil.core.errors import InputError
from orveil.formats import text

FPS = 1.0
TIMESTAMPS = "timestamp_to_pcd_and_frames_list.json"

_PICTURE = re.compile(r"(camera\d+)_colorimage-(\d+)(\.\w+)?")
_MOST_KILOBYTES = 50_000


def camera_and_number(name: str) -> tuple[str, int] | None:
    found = _PICTURE.fullmatch(name)
    return (found[1], int(found[2])) if found else None


def by_camera(files: list[Path]) -> dict[str, dict[int, Path]]:
    """Each camera's pictures by their number."""
    cameras: dict[str, dict[int, Path]] = {}
    for (camera, number), file in sorted((n, f) for f in files if (n := camera_and_number(f.name))):
        cameras.setdefault(camera, {})[number] = file
    return cameras


def picture_folder(folder: Path) -> Path:
    """A take's folder stands for the one within it."""
    return inner if (inner := folder / "colorimage").is_dir() else folder


def instants(folder: Path, numbers: Mapping[str, Sequence[int]]) -> dict[str, list[float]]:
    """When each picture was taken, in steps of 1 / FPS from the first of any camera.

    A picture's number counts the frames of its own camera, of which a take keeps one in thirty.
    """
    steps = [int(step) for own in numbers.values() for step in np.diff(own)]
    step, earliest = median_low(steps or [1]), min(own[0] for own in numbers.values())
    if table := next(
        (p for up in (folder, folder.parent) if (p := up / TIMESTAMPS).exists()), None
    ):
        rows = _rows(table)
        found = {name: _listed(table, rows, name, own) for name, own in numbers.items()}
    else:
        found = {name: _counted(own, earliest, step) for name, own in numbers.items()}
    zero = min(own[0] for own in found.values())
    return {name: (own - zero).round(4).tolist() for name, own in found.items()}


def _counted(numbers: Sequence[int], earliest: int, step: int) -> np.ndarray:
    steps = (np.diff(numbers, prepend=earliest) / step).round()
    return np.cumsum([steps[0], *steps[1:].clip(1)])


def _rows(table: Path) -> list[dict[str, object]]:
    """The file lists `[timestamp, {"color_1": "000031", ...}]` for each instant."""
    try:
        content = json.loads("".join(text.lines(table, "JSON", _MOST_KILOBYTES)))
        return [dict(row) for _, row in content]
    except (ValueError, TypeError, RecursionError):
        raise _unusable(table, "it is not a list of timestamps with picture numbers") from None


def _listed(
    table: Path, rows: list[dict[str, object]], camera: str, numbers: Sequence[int]
) -> np.ndarray:
    """A picture that no row names lies between those that one does."""
    key = f"color_{int(camera.removeprefix('camera'))}"
    stated = [str(row.get(key, row.get("azure"))) for row in rows]  # MM-OR has one for all cameras
    places = [place for place, number in enumerate(stated) if number.isdecimal()]
    listed = np.array([float(stated[place]) for place in places])
    known, first = np.unique(listed, return_index=True)
    if len(known) < 2 or (np.diff(listed) < 0).any():
        raise _unusable(table, f"it has no rising picture numbers for {camera}")
    times = np.array(places, float)[first]
    beyond = np.subtract(numbers, np.clip(numbers, known[0], known[-1]))
    return np.interp(numbers, known, times) + beyond * np.median(np.diff(times) / np.diff(known))


def _unusable(table: Path, reason: str) -> InputError:
    return InputError(f"{table}: {reason}. Copy it again, or move it away to go by the numbers.")
