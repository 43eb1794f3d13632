"""From the name of a labelled picture to its camera and frame."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath, PureWindowsPath

from orveil.formats import four_d_or, spelling

_NUMBERED = re.compile(r"(.*?)[-_ ]?(?:frame[-_ ]?)?(\d+)")

Place = tuple[str, int]


@dataclass(frozen=True)
class Known:
    """Of a camera: each frame's file, if it has one, and the number of frames, if known."""

    pictures: list[Path]
    frames: int | None


def places(
    names: Iterable[str], cameras: Mapping[str, Known], first: int | None
) -> dict[str, Place]:
    """Of those names that have one. `first`: the number in the name of a video's first frame."""
    files = defaultdict(list)
    for camera, known in cameras.items():
        for frame, file in enumerate(known.pictures):
            spelt = PurePath(spelling.composed(str(file)))
            files[spelt.stem].append(((camera, frame), spelt))
    claims: dict[str, tuple[Place, int]] = {}
    for name in names:
        path = PureWindowsPath(spelling.composed(name.strip()))  # which takes both kinds of slash
        alike = files.get(path.stem) or files.get(path.name)
        if claim := _among(alike, path) if alike else _in_video(path, cameras, first):
            claims[name] = claim
    # With labels for north/1.jpg, those for south/2.jpg are not of the camera north.
    surest: dict[str, int] = {}
    for (camera, _), shared in claims.values():
        surest[camera] = max(shared, surest.get(camera, 0))
    owners: dict[Place, str] = {}
    for name, (place, shared) in claims.items():
        if shared == surest[place[0]] and owners.setdefault(place, name) != name:
            raise ValueError(
                f"{owners[place]} and {name} would be the same picture. Give the labels of one "
                "recording at a time"
            )
    return {name: place for place, name in owners.items()}


def _among(files: list[tuple[Place, PurePath]], path: PurePath) -> tuple[Place, int] | None:
    """The one file that shares the most folder names with `path`, and how many those are."""
    folders = set(path.parts[:-1])
    fits = [
        (len(folders & {spelling.composed(camera), *file.parts[:-1]}), file.name == path.name)
        for (camera, _), file in files
    ]
    best = max(fits)
    return (files[fits.index(best)][0], best[0]) if fits.count(best) == 1 else None


def _in_video(
    path: PurePath, cameras: Mapping[str, Known], first: int | None
) -> tuple[Place, int] | None:
    """With 1 if the name tells the camera, and 0 if there is just no other."""
    if numbered := four_d_or.camera_and_number(path.name):
        (prefix, number), usual_first = numbered, 0
    elif parts := _NUMBERED.fullmatch(path.stem):
        prefix, number, usual_first = parts[1], int(parts[2]), 1
    else:
        return None
    words = (spelling.as_in(cameras, word) for word in (prefix, *path.parts[-2::-1]))
    told = [word for word in words if word in cameras]
    only = list(cameras) if len(cameras) == 1 and not prefix else []
    if not (camera := next(iter(told + only), None)) or cameras[camera].pictures:
        return None
    if (frame := number - (usual_first if first is None else first)) < 0:
        raise ValueError(f"{path.as_posix()} comes before the first frame. Set --first-frame")
    length = cameras[camera].frames
    return ((camera, frame), int(bool(told))) if length is None or frame < length else None
