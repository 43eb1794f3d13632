"""Which files of an archive, or of a case list, are the cameras of which recording."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from orveil.batch.case import Case, Source
from orveil.core.errors import InputError
from orveil.formats import cases, four_d_or
from orveil.media import decoding, naming, pictures

_OF_THE_SYSTEM = re.compile(r"[.@$].*|#recycle|__MACOSX|lost\+found|System Volume Information")
_CAMERA_NUMBER = re.compile(r"(?<![a-z])(cam|camera|kamera|view|ch|channel)[ _-]?(\d+)")


@dataclass
class Grouping:
    """`left_out`: all else that was met, and why."""

    cases: list[Case] = field(default_factory=list)
    left_out: dict[Path, str] = field(default_factory=dict)


@dataclass
class _Folder:
    """`inner`: its subfolders that have footage somewhere in them, or that cannot be read."""

    path: Path
    videos: list[Path] = field(default_factory=list)
    pictures: list[Path] = field(default_factory=list)
    inner: list["_Folder"] = field(default_factory=list)
    fault: str | None = None

    @property
    def is_one_camera(self) -> bool:
        """Its videos, if it has any, differ only in numbers that are not a camera's."""
        stems = [video.stem.casefold() for video in self.videos]
        patterns = {(re.sub(r"[\d\W_]", "", s), *_CAMERA_NUMBER.findall(s)) for s in stems}
        return not self.inner and len(patterns) <= 1


def of_folder(
    archive: Path, depth: int | None, apart: Collection[Path], reserved: Collection[str]
) -> Grouping:
    """`apart`: the batch's own folders. `reserved`: names that no case can have."""
    grouping = Grouping()
    top = _read(archive, set(apart), grouping.left_out)
    if top.fault:
        raise InputError(top.fault)
    grouping.cases += _cases_in(top, "", depth, reserved, grouping.left_out)
    if not grouping.cases:
        raise InputError(f"{archive}: holds no recording. Put each one in a subfolder of it.")
    return grouping


def of_list(path: Path, apart: Collection[Path], reserved: Collection[str]) -> Grouping:
    grouping = Grouping()
    for listed in cases.read(path, reserved):
        sources: list[Source] = []
        offsets: dict[int, float] = {}
        fault = None
        for entry in listed.entries:
            first = entry.files[0]
            own: list[Source] = [tuple(entry.files) if entry.files[1:] else first]
            try:
                if not entry.camera and first.is_dir():
                    own = _sources(_read(first, set(apart), grouping.left_out), grouping.left_out)
            except (InputError, OSError) as error:
                fault = str(error)
            if entry.offset is not None:
                offsets |= {len(sources) + place: entry.offset for place in range(len(own))}
            sources += own
        origin = f"{listed.case}, {path.name}, line {listed.line}".removeprefix(", ")
        span = listed.start or 0, listed.end
        grouping.cases.append(Case(listed.pseudonym, origin, tuple(sources), *span, offsets, fault))
    return grouping


def _read(path: Path, apart: set[Path], left_out: dict[Path, str]) -> _Folder:
    folder, apart = _Folder(path), apart | {path.resolve()}
    try:
        folder.pictures, others = pictures.listed(path)
        for entry in others:
            if _OF_THE_SYSTEM.fullmatch(entry.name) and (entry.is_dir() or entry.name[0] == "."):
                left_out[entry] = "hidden, or the system's"
            elif entry.is_dir() and entry.resolve() in apart:
                left_out[entry] = "the batch's own folder, or a link that leads back"
            elif entry.is_dir():
                inner = _read(entry, apart, left_out)
                if inner.videos or inner.pictures or inner.inner or inner.fault:
                    folder.inner.append(inner)
                else:
                    left_out[entry] = "a folder with no footage"
            elif entry.suffix.lower() in decoding.SUFFIXES:
                folder.videos.append(entry)
            else:
                left_out[entry] = "not named as a video or a picture"
    except OSError as error:
        folder.fault = f"{path}: cannot be read ({error.strerror}). Check its permissions."
    return folder


def _cases_in(
    group: _Folder,
    prefix: str,
    depth: int | None,
    reserved: Collection[str],
    left_out: dict[Path, str],
) -> Iterator[Case]:
    """A video that lies beside the recordings' folders is a recording of its own."""
    left_out |= dict.fromkeys(group.pictures, "a picture in no recording")
    wanted = [*(inner.path.name for inner in group.inner), *(video.stem for video in group.videos)]
    names = naming.numbered([(pictures.as_text(name), "") for name in wanted], set(reserved))
    level = prefix.count("/") + 1
    for inner, name in zip(group.inner, names, strict=False):
        if not _is_recording(inner, level, depth):
            yield from _cases_in(inner, f"{prefix}{name}/", depth, (), left_out)
            continue
        try:
            yield Case(prefix + name, str(inner.path), tuple(_sources(inner, left_out)))
        except InputError as error:
            yield Case(prefix + name, str(inner.path), fault=str(error))
    for video, name in zip(group.videos, names[len(group.inner) :], strict=True):
        yield Case(prefix + name, str(video), (video,))


def _is_recording(folder: _Folder, level: int, depth: int | None) -> bool:
    if not folder.inner or level == depth:
        return True
    if depth:
        return False
    if folder.videos or four_d_or.picture_folder(folder.path) != folder.path:
        return True
    # Deeper down, folders of one video each are likelier a month's cases than a case's cameras.
    single_videos = level > 1 and all(len(inner.videos) == 1 for inner in folder.inner)
    return all(inner.is_one_camera for inner in folder.inner) and not single_videos


def _sources(recording: _Folder, left_out: dict[Path, str]) -> list[Source]:
    if fault := next((one.fault for one in (recording, *recording.inner) if one.fault), None):
        raise InputError(fault)
    if not (recording.videos or recording.inner):
        return [recording.path]
    left_out |= dict.fromkeys(recording.pictures, "a picture beside the cameras")
    cameras = recording.inner
    if (take := four_d_or.picture_folder(recording.path)) != recording.path:
        left_out |= {one.path: "not 4D-OR's colour pictures" for one in cameras if one.path != take}
        cameras = [one for one in cameras if one.path == take]
    if nested := next((camera for camera in cameras if camera.inner), None):
        raise InputError(
            f"{nested.inner[0].path}: lies too deep in the recording {recording.path.name}. "
            "Move it, or say with --depth how far down the recordings are."
        )
    return [*recording.videos, *(camera.path for camera in cameras)]
