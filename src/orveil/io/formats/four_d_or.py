"""The folder layout of 4D-OR, which keeps the pictures of all cameras in one folder."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median_low

import numpy as np

from orveil.core.errors import InputError
from orveil.io.formats import plain_text

FPS = 1.0
TIMESTAMPS_FILE = "timestamp_to_pcd_and_frames_list.json"

_PICTURE_NAME = re.compile(r"(camera\d+)_colorimage-(\d+)(\.\w+)?")
_MAX_KILOBYTES = 50_000


def parse_name(name: str) -> tuple[str, int] | None:
    found = _PICTURE_NAME.fullmatch(name)
    return (found[1], int(found[2])) if found else None


def group_by_camera(files: list[Path]) -> dict[str, dict[int, Path]]:
    """Returns each camera's pictures by their number."""
    cameras: dict[str, dict[int, Path]] = {}
    for (camera, number), file in sorted((n, f) for f in files if (n := parse_name(f.name))):
        cameras.setdefault(camera, {})[number] = file
    return cameras


def picture_folder(folder: Path) -> Path:
    """Returns the `colorimage` folder within a take's folder, or else the folder itself."""
    return inner if (inner := folder / "colorimage").is_dir() else folder


def capture_times(folder: Path, numbers: Mapping[str, Sequence[int]]) -> dict[str, list[float]]:
    """Returns when each picture was taken, in steps of 1 / FPS from the first of any camera.

    A picture's number counts the frames of its own camera, of which a take keeps one in thirty.
    """
    steps = [int(step) for seq in numbers.values() for step in np.diff(seq)]
    step, earliest = median_low(steps or [1]), min(seq[0] for seq in numbers.values())
    candidates = folder / TIMESTAMPS_FILE, folder.parent / TIMESTAMPS_FILE
    if table := next(filter(Path.exists, candidates), None):
        rows = _read_table(table)
        times = {name: _times_from_table(table, rows, name, seq) for name, seq in numbers.items()}
    else:
        times = {name: _times_from_numbers(seq, earliest, step) for name, seq in numbers.items()}
    origin = min(seq[0] for seq in times.values())
    return {name: (seq - origin).round(4).tolist() for name, seq in times.items()}


def _times_from_numbers(numbers: Sequence[int], earliest: int, step: int) -> np.ndarray:
    steps = (np.diff(numbers, prepend=earliest) / step).round()
    return np.cumsum([steps[0], *steps[1:].clip(1)])


def _read_table(table: Path) -> list[dict[str, object]]:
    """Reads the table, which lists `[timestamp, {"color_1": "000031", ...}]` for each instant."""
    try:
        content = json.loads("".join(plain_text.read_lines(table, "JSON", _MAX_KILOBYTES)))
        return [dict(row) for _, row in content]
    except (ValueError, TypeError, RecursionError):
        raise _table_error(table, "it is not a list of timestamps with picture numbers") from None


def _times_from_table(
    table: Path, rows: list[dict[str, object]], camera: str, numbers: Sequence[int]
) -> np.ndarray:
    """Looks up the pictures' times in the table, and interpolates those that it omits."""
    key = f"color_{int(camera.removeprefix('camera'))}"
    stated = [str(row.get(key, row.get("azure"))) for row in rows]  # MM-OR has one for all cameras
    indices = [index for index, number in enumerate(stated) if number.isdecimal()]
    listed = np.array([float(stated[index]) for index in indices])
    known, first = np.unique(listed, return_index=True)
    if len(known) < 2 or (np.diff(listed) < 0).any():
        raise _table_error(table, f"it has no rising picture numbers for {camera}")
    times = np.array(indices, float)[first]
    beyond = np.subtract(numbers, np.clip(numbers, known[0], known[-1]))
    return np.interp(numbers, known, times) + beyond * np.median(np.diff(times) / np.diff(known))


def _table_error(table: Path, reason: str) -> InputError:
    return InputError(f"{table}: {reason}. Copy it again, or move it away to go by the numbers.")
