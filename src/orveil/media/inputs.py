"""Turns the paths that the user gave into cameras, or says what is wrong with them."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from orveil.core import limits
from orveil.core.errors import InputError
from orveil.core.records import Camera, by_any_name
from orveil.core.settings import Layout, Timing
from orveil.formats import four_d_or
from orveil.media import decoding, grid, joining, naming, pictures
from orveil.media.footage import footage_of

log = logging.getLogger("orveil")

_NAMED_STRAYS = 5
_PLAIN = Layout()


def cameras(
    paths: Sequence[Path | Sequence[Path]], timing: Timing, layout: Layout = _PLAIN
) -> list[Camera]:
    """The cameras of one recording. An inner sequence holds one camera's consecutive files."""
    sources = list(dict.fromkeys(tuple(_checked([p] if isinstance(p, Path) else p)) for p in paths))
    found: list[Camera] = []
    for number, files in enumerate(sources or [_checked([])], 1):
        for whole in _cameras_in(files, timing.fps):
            found += grid.tiles(whole, *layout.columns_and_rows)
            if (least := len(found) + len(sources) - number) > limits.MOST_CAMERAS:
                raise InputError(
                    f"{whole.path}: the recording has {least} cameras or more, and the limit is "
                    f"{limits.MOST_CAMERAS}. Give one camera's files as a folder, and separate "
                    "recordings to `orveil batch`."
                )
    found = naming.named(found, layout.neutral_names)
    known = by_any_name(found)
    if unknown := sorted(timing.offsets.keys() - known.keys()):
        raise InputError(f"The offset names no camera: {unknown[0]!r}. Use one of {list(known)}.")
    offsets = {known[name].name: offset for name, offset in timing.offsets.items()}
    return [_timed(camera, offsets.get(camera.name, camera.offset), timing) for camera in found]


def _timed(camera: Camera, offset: float, timing: Timing) -> Camera:
    """The span is on the shared clock."""
    start = max(timing.start - offset, 0) if timing.start else 0.0
    end = None if timing.end is None else timing.end - offset
    start, end = joining.within_files(camera, start, end)
    if (start or end is not None) and camera.kind == "folder" and not camera.fps:
        raise InputError(f"{camera.path}: pictures have no times. --start and --end need --fps.")
    camera = camera.model_copy(update={"offset": offset + start, "start": start, "end": end})
    if start or end is not None:
        next(footage_of(camera).frames())  # refuses an empty span
    return camera


def stills(paths: Sequence[Path], layout: Layout = _PLAIN) -> list[Camera]:
    """Unrelated pictures, each as a camera with one frame."""
    files = [
        file for p in _checked(paths) for file in (_pictures_in(p, True) if p.is_dir() else [p])
    ]
    found = []
    for file in _checked(files):
        _refuse_dicom(file)
        if file.suffix.lower() not in pictures.SUFFIXES or pictures.is_video(file):
            kinds = ", ".join(sorted(pictures.SUFFIXES))
            raise InputError(f"{file}: not a picture ({kinds}). For video, use `orveil anonymize`.")
        width, height = pictures.size_of(file)
        output = pictures.output_name(file).name
        still = Camera(
            name=file.stem, kind="picture", path=file, output=output, width=width, height=height
        )
        found += grid.tiles(still, *layout.columns_and_rows)
    return naming.named(found, layout.neutral_names)


def _checked(paths: Sequence[Path]) -> list[Path]:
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
    return list(
        dict.fromkeys(
            p.parent.resolve() / p.name if p.stem.strip(".") else p.resolve() for p in paths
        )
    )


def _cameras_in(paths: Sequence[Path], fps: float | None) -> Iterator[Camera]:
    if len(paths) > 1 or not paths[0].is_dir():
        return _video_cameras(paths[0].stem, paths, on_trust=True)
    folder = paths[0]
    videos = videos_in(folder)
    return _joined_cameras(folder, videos) if videos else _picture_cameras(folder, fps)


def videos_in(folder: Path) -> list[Path]:
    """In natural order. None where pictures outnumber them: each video may have a thumbnail."""
    stills, others = pictures.listed(folder)
    videos = [
        path
        for path in others
        if path.suffix.lower() in decoding.SUFFIXES and path.name[0] != "." and not path.is_dir()
    ]
    outnumbered = len(stills) > len(videos) or four_d_or.picture_folder(folder) != folder
    return [] if outnumbered else videos


def _joined_cameras(folder: Path, videos: list[Path]) -> Iterator[Camera]:
    joining.check_names(videos)
    yield from _video_cameras(folder.name, videos, on_trust=False)
    _name_skipped(folder, sorted(set(folder.iterdir()) - set(videos)), "what is not a video")
    if len(videos) > 1:
        log.warning(
            "%s: its %d videos are taken as one camera, from %s to %s.",
            folder, len(videos), videos[0].name, videos[-1].name,
        )  # fmt: skip


def _video_cameras(stem: str, files: Sequence[Path], on_trust: bool) -> Iterator[Camera]:
    """One for each track."""
    joining.check_count(files)
    _checked(files)
    streams = [_tracks(file) for file in files]
    for file, own in zip(files, streams, strict=True):
        if len(own) != len(streams[0]):
            raise joining.not_one(files[0], file, "they differ in the number of video tracks")
    zero = None  # a file's tracks share its clock
    for number, track in enumerate(zip(*streams, strict=True), 1):
        name = stem if len(streams[0]) == 1 else f"{stem}-track{number}"
        first = next(decoding.frames(files[0], track[0]))
        (width, height), zero = first.upright_size, first.stamp if zero is None else zero
        yield Camera(
            name=name, kind="video", path=files[0], output=f"{name}.mp4", width=width,
            height=height, stream=track[0], mirrored=first.mirrored,
            offset=round(first.stamp - zero, 6),
            continued_in=joining.later_parts(list(zip(files, track, strict=True)), on_trust),
        )  # fmt: skip


def _tracks(path: Path) -> list[int]:
    if path.is_dir():
        raise InputError(f"{path}: a folder among one camera's files. Give it alone, or its files.")
    _refuse_dicom(path)
    if path.suffix.lower() in pictures.SUFFIXES and not pictures.is_video(path):
        raise InputError(
            f"{path}: a picture, not a video. Give its folder, or use `orveil images`."
        )
    return decoding.tracks(path)


def _refuse_dicom(path: Path) -> None:
    """FFmpeg finds pictures in some, but reads their order, rate and colours wrongly."""
    with path.open("rb") as file:
        if file.read(132)[128:] == b"DICM" or path.suffix.lower() == ".dcm":
            raise InputError(
                f"{path}: a DICOM file, whose header names the patient. Export its frames as "
                "MP4 or PNG from your viewer, or with DCMTK: `dcmj2pnm +Fa +on FILE NAME`."
            )


def _picture_cameras(folder: Path, fps: float | None) -> Iterator[Camera]:
    inner = folder if pictures.listed(folder)[0] else four_d_or.picture_folder(folder)
    files = _pictures_in(inner)
    shared = four_d_or.by_camera(files)
    if len(shared) < 2:
        yield _folder_camera(folder.name, inner, files[0], fps=fps)
        return
    _name_skipped(
        inner,
        sorted(set(files).difference(*(own.values() for own in shared.values()))),
        "what is no camera's picture",
    )
    fps, earliest = fps or four_d_or.FPS, min(map(min, shared.values()))
    instants = four_d_or.instants(inner, {name: list(own) for name, own in shared.items()})
    by_number = all(instants[name] == [n - earliest for n in own] for name, own in shared.items())
    for name, own in shared.items():
        yield _folder_camera(
            name, inner, own[min(own)], fps=fps, offset=instants[name][0] / fps,
            shares_folder=name, instants=() if by_number else instants[name],
        )  # fmt: skip


def _folder_camera(name: str, folder: Path, first: Path, **more: Any) -> Camera:
    width, height = pictures.size_of(first)
    return Camera(
        name=name, kind="folder", path=folder, output=name, width=width, height=height, **more
    )


def _pictures_in(folder: Path, unrelated: bool = False) -> list[Path]:
    found, strays = pictures.listed(folder, unrelated)
    if not found:
        for stray in filter(Path.is_file, strays[:_NAMED_STRAYS]):
            _refuse_dicom(stray)
        raise InputError(
            f"{folder}: holds no pictures. Give a folder of them, or name video files."
        )
    _name_skipped(folder, strays, "what is not a picture")
    return found


def _name_skipped(folder: Path, strays: list[Path], what: str) -> None:
    if strays:
        more = f" and {len(strays) - _NAMED_STRAYS} more" if len(strays) > _NAMED_STRAYS else ""
        names = ", ".join(stray.name for stray in strays[:_NAMED_STRAYS])
        log.warning("%s: skipped %s: %s%s.", folder, what, names, more)
