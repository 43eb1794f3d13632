"""The layout of 4D-OR, which keeps the pictures of all its cameras in one folder."""

import re
from pathlib import Path

FPS = 1.0

_PICTURE = re.compile(r"(camera\d+)_colorimage-(\d+)(\.\w+)?")


def camera_and_number(name: str) -> tuple[str, int] | None:
    found = _PICTURE.fullmatch(name)
    return (found[1], int(found[2])) if found else None


def by_camera(files: list[Path]) -> dict[str, dict[int, Path]]:
    """Each camera's pictures by their number, which is their time."""
    cameras: dict[str, dict[int, Path]] = {}
    for (camera, number), file in sorted((n, f) for f in files if (n := camera_and_number(f.name))):
        cameras.setdefault(camera, {})[number] = file
    return cameras


def picture_folder(folder: Path) -> Path:
    """A take's folder stands for the one within it."""
    return inner if (inner := folder / "colorimage").is_dir() else folder
