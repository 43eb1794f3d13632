"""Matches the file name of a labelled picture to its camera and frame."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath, PureWindowsPath

from orveil.io.formats import four_d_or, plain_text

_NUMBERED_NAME = re.compile(r"(.*?)[-_ ]?(?:frame[-_ ]?)?(\d+)")

FrameRef = tuple[str, int]


@dataclass(frozen=True)
class CameraFrames:
    """A camera's picture files (none for a video), and its number of frames if known."""

    pictures: list[Path]
    frames: int | None


def match_to_frames(
    names: Iterable[str], cameras: Mapping[str, CameraFrames], first: int | None
) -> dict[str, FrameRef]:
    """Maps the names that match to (camera, frame). A video's frame names count from `first`."""
    files = defaultdict(list)
    for camera, known in cameras.items():
        for frame, file in enumerate(known.pictures):
            normalized = PurePath(plain_text.nfc(str(file)))
            files[normalized.stem].append(((camera, frame), normalized))
    matches: dict[str, tuple[FrameRef, int]] = {}
    for name in names:
        path = PureWindowsPath(plain_text.nfc(name.strip()))  # which takes both kinds of slash
        similar = files.get(path.stem) or files.get(path.name)
        match = _match_file(similar, path) if similar else _match_video_frame(path, cameras, first)
        if match:
            matches[name] = match
    # With labels for north/1.jpg, those for south/2.jpg are not of the camera north.
    best: dict[str, int] = {}
    for (camera, _), shared in matches.values():
        best[camera] = max(shared, best.get(camera, 0))
    owners: dict[FrameRef, str] = {}
    for name, (ref, shared) in matches.items():
        if shared == best[ref[0]] and owners.setdefault(ref, name) != name:
            raise ValueError(
                f"{owners[ref]} and {name} would be the same picture. Give the labels of one "
                "recording at a time"
            )
    return {name: ref for ref, name in owners.items()}


def _match_file(
    files: list[tuple[FrameRef, PurePath]], path: PurePath
) -> tuple[FrameRef, int] | None:
    """Returns the one file that shares the most folder names with `path`, and their count."""
    folders = set(path.parts[:-1])
    fits = [
        (len(folders & {plain_text.nfc(camera), *file.parts[:-1]}), file.name == path.name)
        for (camera, _), file in files
    ]
    best = max(fits)
    return (files[fits.index(best)][0], best[0]) if fits.count(best) == 1 else None


def _match_video_frame(
    path: PurePath, cameras: Mapping[str, CameraFrames], first: int | None
) -> tuple[FrameRef, int] | None:
    """Returns the frame, with 1 if the name states the camera or 0 if there is only one."""
    if numbered := four_d_or.parse_name(path.name):
        (prefix, number), usual_first = numbered, 0
    elif parts := _NUMBERED_NAME.fullmatch(path.stem):
        prefix, number, usual_first = parts[1], int(parts[2]), 1
    else:
        return None
    words = (plain_text.match_spelling(cameras, word) for word in (prefix, *path.parts[-2::-1]))
    named = [word for word in words if word in cameras]
    only = list(cameras) if len(cameras) == 1 and not prefix else []
    if not (camera := next(iter(named + only), None)) or cameras[camera].pictures:
        return None
    if (frame := number - (usual_first if first is None else first)) < 0:
        raise ValueError(f"{path.as_posix()} comes before the first frame. Set --first-frame")
    length = cameras[camera].frames
    return ((camera, frame), int(bool(named))) if length is None or frame < length else None
