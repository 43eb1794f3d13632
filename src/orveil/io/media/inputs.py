"""Turns the user's input paths into named cameras, or says what is wrong with them."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, product
from pathlib import Path
from typing import Any, TypeVar

from orveil.core import limits
from orveil.core.errors import InputError
from orveil.core.records import Camera, by_any_name
from orveil.core.settings import LayoutSettings, TimingSettings
from orveil.io.formats import four_d_or
from orveil.io.media import concatenation, decoding, pictures
from orveil.io.media.concatenation import mismatch_error, place_later_files
from orveil.io.media.footage import open_footage
from orveil.io.media.pictures import escape_surrogates, output_name

log = logging.getLogger("orveil")

_Value = TypeVar("_Value")

_MAX_NAMES_SHOWN = 5
_DEFAULT_LAYOUT = LayoutSettings()
_MIN_TILE_SIDE = 16  # px, the least that the encoders accept


def load_cameras(
    paths: Sequence[Path | Sequence[Path]],
    timing: TimingSettings,
    layout: LayoutSettings = _DEFAULT_LAYOUT,
) -> list[Camera]:
    """Returns one recording's cameras. An inner sequence holds one camera's consecutive files."""
    groups = (tuple(_check_paths([p] if isinstance(p, Path) else p)) for p in paths)
    sources = list(dict.fromkeys(groups))
    cameras: list[Camera] = []
    for number, files in enumerate(sources or [_check_paths([])], 1):
        for unsplit in _cameras_in(files, timing.fps):
            cameras += split_grid(unsplit, *layout.columns_and_rows)
            if (least := len(cameras) + len(sources) - number) > limits.MAX_CAMERAS:
                raise InputError(
                    f"{unsplit.path}: the recording has {least} cameras or more, and the limit is "
                    f"{limits.MAX_CAMERAS}. Give one camera's files as a folder, and separate "
                    "recordings to `orveil batch`."
                )
    cameras = name_cameras(cameras, layout.neutral_names)
    known = by_any_name(cameras)
    offsets, roles = (
        _by_camera(timing.offsets, known, "offset"),
        _by_camera(layout.roles, known, "role"),
    )
    cameras = [c.model_copy(update={"role": roles.get(c.name, c.role)}) for c in cameras]
    return [_apply_timing(c, offsets.get(c.name, c.offset), timing) for c in cameras]


def _by_camera(
    values: Mapping[str, _Value], known: Mapping[str, Camera], option: str
) -> dict[str, _Value]:
    """Returns an option's values by the cameras' present names."""
    if unknown := sorted(values.keys() - known.keys()):
        raise InputError(f"The {option} names no camera: {unknown[0]!r}. Use one of {list(known)}.")
    return {known[name].name: value for name, value in values.items()}


def _apply_timing(camera: Camera, offset: float, timing: TimingSettings) -> Camera:
    """Sets the camera's offset, and converts the span from the shared clock to the camera's."""
    start = max(timing.start - offset, 0) if timing.start else 0.0
    end = None if timing.end is None else timing.end - offset
    start, end = concatenation.clip_span(camera, start, end)
    if (start or end is not None) and camera.kind == "folder" and not camera.fps:
        raise InputError(f"{camera.path}: pictures have no times. --start and --end need --fps.")
    camera = camera.model_copy(update={"offset": offset + start, "start": start, "end": end})
    if start or end is not None:
        next(open_footage(camera).frames())  # refuses an empty span
    return camera


def load_stills(paths: Sequence[Path], layout: LayoutSettings = _DEFAULT_LAYOUT) -> list[Camera]:
    """Returns each of a set of unrelated pictures as a camera with one frame."""
    paths = _check_paths(paths)
    files = [file for p in paths for file in (_list_pictures(p, True) if p.is_dir() else [p])]
    found = []
    for file in _check_paths(files):
        _refuse_dicom(file)
        if file.suffix.lower() not in pictures.SUFFIXES or pictures.is_animated(file):
            kinds = ", ".join(sorted(pictures.SUFFIXES))
            raise InputError(f"{file}: not a picture ({kinds}). For video, use `orveil anonymize`.")
        width, height = pictures.read_size(file)
        output = pictures.output_name(file).name
        still = Camera(
            name=file.stem, kind="picture", path=file, output=output, width=width, height=height
        )
        found += split_grid(still, *layout.columns_and_rows)
    return name_cameras(found, layout.neutral_names)


def _check_paths(paths: Sequence[Path]) -> list[Path]:
    if not paths:
        raise InputError("No input. Give at least one file or folder.")
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder. Check the path.")
        if not (path.is_dir() or path.is_file()):
            raise InputError(f"{path}: not a plain file or a folder. Save it to a file first.")
        if path.is_file() and not path.stat().st_size:
            raise InputError(f"{path}: the file is empty. Copy it again.")
    # A link keeps its own name, since that is the camera's.
    resolved = (p.parent.resolve() / p.name if p.stem.strip(".") else p.resolve() for p in paths)
    return list(dict.fromkeys(resolved))


def _cameras_in(paths: Sequence[Path], fps: float | None) -> Iterator[Camera]:
    if len(paths) > 1 or not paths[0].is_dir():
        return _video_cameras(paths[0].stem, paths, listed=True)
    folder = paths[0]
    videos = list_videos(folder)
    return _video_folder_cameras(folder, videos) if videos else _picture_cameras(folder, fps)


def list_videos(folder: Path) -> list[Path]:
    """Lists a folder's videos, or none if it has more pictures than one thumbnail for each."""
    stills, others = pictures.list_folder(folder)
    named = (path for path in others if path.suffix.lower() in decoding.SUFFIXES)
    videos = [path for path in named if path.name[0] != "." and not path.is_dir()]
    outnumbered = len(stills) > len(videos) or four_d_or.picture_folder(folder) != folder
    return [] if outnumbered else videos


def _video_folder_cameras(folder: Path, videos: list[Path]) -> Iterator[Camera]:
    concatenation.check_names(videos)
    yield from _video_cameras(folder.name, videos, listed=False)
    _warn_skipped(folder, sorted(set(folder.iterdir()) - set(videos)), "what is not a video")
    if len(videos) > 1:
        log.warning(
            "%s: its %d videos are taken as one camera, from %s to %s.",
            folder, len(videos), videos[0].name, videos[-1].name,
        )  # fmt: skip


def _video_cameras(stem: str, files: Sequence[Path], listed: bool) -> Iterator[Camera]:
    """Yields a camera for each video track of these consecutive files."""
    concatenation.check_count(files)
    _check_paths(files)
    streams = [_video_streams(file) for file in files]
    for file, indices in zip(files, streams, strict=True):
        if len(indices) != len(streams[0]):
            raise mismatch_error(files[0], file, "they differ in the number of video tracks")
    origin = None  # a file's tracks share its clock
    for number, track in enumerate(zip(*streams, strict=True), 1):
        name = stem if len(streams[0]) == 1 else f"{stem}-track{number}"
        first = next(decoding.read_frames(files[0], track[0]))
        (width, height), origin = first.upright_size, first.timestamp if origin is None else origin
        yield Camera(
            name=name, kind="video", path=files[0], output=f"{name}.mp4", width=width,
            height=height, stream=track[0], mirrored=first.mirrored,
            offset=round(first.timestamp - origin, 6),
            continued_in=place_later_files(list(zip(files, track, strict=True)), listed),
        )  # fmt: skip


def _video_streams(path: Path) -> list[int]:
    if path.is_dir():
        raise InputError(f"{path}: a folder among one camera's files. Give it alone, or its files.")
    _refuse_dicom(path)
    if path.suffix.lower() in pictures.SUFFIXES and not pictures.is_animated(path):
        raise InputError(
            f"{path}: a picture, not a video. Give its folder, or use `orveil images`."
        )
    return decoding.list_video_streams(path)


def _refuse_dicom(path: Path) -> None:
    """Rejects DICOM: FFmpeg decodes some, but with the wrong order, rate and colours."""
    with path.open("rb") as file:
        if file.read(132)[128:] == b"DICM" or path.suffix.lower() == ".dcm":
            raise InputError(
                f"{path}: a DICOM file, whose header names the patient. Export its frames as "
                "MP4 or PNG from your viewer, or with DCMTK: `dcmj2pnm +Fa +on FILE NAME`."
            )


def _picture_cameras(folder: Path, fps: float | None) -> Iterator[Camera]:
    inner = folder if pictures.list_folder(folder)[0] else four_d_or.picture_folder(folder)
    files = _list_pictures(inner)
    shared = four_d_or.group_by_camera(files)
    if len(shared) < 2:
        yield _folder_camera(folder.name, inner, files[0], fps=fps)
        return
    strays = sorted(set(files).difference(*(seq.values() for seq in shared.values())))
    _warn_skipped(inner, strays, "what is no camera's picture")
    fps, earliest = fps or four_d_or.FPS, min(map(min, shared.values()))
    instants = four_d_or.capture_times(inner, {name: list(seq) for name, seq in shared.items()})
    by_number = all(instants[name] == [n - earliest for n in seq] for name, seq in shared.items())
    for name, seq in shared.items():
        yield _folder_camera(
            name, inner, seq[min(seq)], fps=fps, offset=instants[name][0] / fps,
            shares_folder=name, instants=() if by_number else instants[name],
        )  # fmt: skip


def _folder_camera(name: str, folder: Path, first: Path, **more: Any) -> Camera:
    width, height = pictures.read_size(first)
    return Camera(
        name=name, kind="folder", path=folder, output=name, width=width, height=height, **more
    )


def _list_pictures(folder: Path, unrelated: bool = False) -> list[Path]:
    found, strays = pictures.list_folder(folder, unrelated)
    if not found:
        for stray in filter(Path.is_file, strays[:_MAX_NAMES_SHOWN]):
            _refuse_dicom(stray)
        raise InputError(
            f"{folder}: holds no pictures. Give a folder of them, or name video files."
        )
    _warn_skipped(folder, strays, "what is not a picture")
    return found


def _warn_skipped(folder: Path, strays: list[Path], what: str) -> None:
    if strays:
        hidden = len(strays) - _MAX_NAMES_SHOWN
        more = f" and {hidden} more" if hidden > 0 else ""
        names = ", ".join(stray.name for stray in strays[:_MAX_NAMES_SHOWN])
        log.warning("%s: skipped %s: %s%s.", folder, what, names, more)


def split_grid(camera: Camera, columns: int, rows: int) -> list[Camera]:
    """Splits a camera into tiles, row by row. Every pixel is in exactly one tile."""
    if columns == rows == 1:
        return [camera]
    if camera.kind != "video":
        raise InputError(f"{camera.path}: --grid splits video, not pictures. Leave it out.")
    if min(camera.width // columns, camera.height // rows) < _MIN_TILE_SIDE:
        raise InputError(
            f"{camera.path}: {camera.width}x{camera.height} is too small for {columns}x{rows} "
            "tiles. Check --grid."
        )
    across = pairwise(camera.width * n // columns for n in range(columns + 1))
    down = pairwise(camera.height * n // rows for n in range(rows + 1))
    tiles = []
    for number, ((y1, y2), (x1, x2)) in enumerate(product(down, across), 1):
        name = f"{camera.name}-tile{number}"
        place = {"tile": (x1, y1, x2, y2), "width": x2 - x1, "height": y2 - y1}
        tiles.append(camera.model_copy(update={"name": name, "output": f"{name}.mp4", **place}))
    return tiles


def name_cameras(cameras: list[Camera], neutral: bool) -> list[Camera]:
    """Gives unique names by numbering repeats, since a parent folder's name may be a patient's."""
    stems = [escape_surrogates(camera.name) for camera in cameras]
    names = unique_names([(stem, "") for stem in stems], set())
    if neutral:
        pairs = enumerate(zip(cameras, names, strict=True), 1)
        return [_with_neutral_name(camera, number, name) for number, (camera, name) in pairs]
    wanted = [
        (stem if camera.kind == "picture" else name, _output_suffix(camera))
        for camera, stem, name in zip(cameras, stems, names, strict=True)
    ]
    outputs = unique_names(wanted, {"report.json", "sha256sums"})
    named = []
    for camera, name, output in zip(cameras, names, outputs, strict=True):
        if output != camera.output:
            message = "%s: its name is taken or unusable, so it is written as %s."
            log.warning(message, camera.path, output)
        named.append(camera.model_copy(update={"name": name, "output": output}))
    return named


def _with_neutral_name(camera: Camera, number: int, source_name: str) -> Camera:
    name = f"{number:06}" if camera.kind == "picture" else f"camera-{number}"
    output = name + _output_suffix(camera).lower()
    return camera.model_copy(update={"name": name, "output": output, "source_name": source_name})


def _output_suffix(camera: Camera) -> str:
    return {"picture": output_name(camera.path).suffix, "video": ".mp4", "folder": ""}[camera.kind]


def unique_names(wanted: list[tuple[str, str]], taken: set[str]) -> list[str]:
    """Numbers repeated (stem, suffix) pairs, ignoring case as Windows and macOS do."""
    asked_for = {(stem + suffix).casefold() for stem, suffix in wanted}
    names = []
    for stem, suffix in wanted:
        name, number = stem + suffix, 1
        while name.casefold() in taken or (number > 1 and name.casefold() in asked_for):
            number += 1
            name = f"{stem}-{number}{suffix}"
        taken.add(name.casefold())
        names.append(name)
    return names
