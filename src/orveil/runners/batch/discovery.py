"""Groups the files of an archive or a case list into cases and their cameras."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from orveil.core.errors import InputError
from orveil.core.records import Role
from orveil.io.formats import case_list, four_d_or
from orveil.io.media import decoding, inputs, pictures
from orveil.runners.batch.case import Case, CaseSource

_SYSTEM_NAME = re.compile(r"[.@$].*|#recycle|__MACOSX|lost\+found|System Volume Information")
_CAMERA_NUMBER = re.compile(r"(?<![a-z])(cam|camera|kamera|view|ch|channel)[ _-]?(\d+)")


@dataclass
class FoundCases:
    """The cases found. `left_out` maps every other path to the reason why it was not used."""

    cases: list[Case] = field(default_factory=list)
    left_out: dict[Path, str] = field(default_factory=dict)


@dataclass
class _Folder:
    """A scanned folder. `inner` holds the subfolders that contain footage or cannot be read."""

    path: Path
    videos: list[Path] = field(default_factory=list)
    pictures: list[Path] = field(default_factory=list)
    inner: list["_Folder"] = field(default_factory=list)
    fault: str | None = None

    @property
    def is_one_camera(self) -> bool:
        """Whether its videos, if any, differ only in numbers that are not camera numbers."""
        stems = [video.stem.casefold() for video in self.videos]
        patterns = {(re.sub(r"[\d\W_]", "", s), *_CAMERA_NUMBER.findall(s)) for s in stems}
        return not self.inner and len(patterns) <= 1


def scan_archive(
    archive: Path, depth: int | None, exclude: Collection[Path], reserved: Collection[str]
) -> FoundCases:
    """Finds a folder's cases. `exclude`: the batch's folders. `reserved`: forbidden case names."""
    found = FoundCases()
    top = _scan_folder(archive, set(exclude), found.left_out)
    if top.fault:
        raise InputError(top.fault)
    found.cases += _iter_cases(top, "", depth, reserved, found.left_out)
    if not found.cases:
        raise InputError(f"{archive}: holds no recording. Put each one in a subfolder of it.")
    return found


def read_case_list(path: Path, exclude: Collection[Path], reserved: Collection[str]) -> FoundCases:
    found = FoundCases()
    for listed in case_list.read(path, reserved):
        sources: list[CaseSource] = []
        offsets: dict[int, float] = {}
        labels: dict[int, str] = {}
        roles: dict[int | str, Role] = dict(listed.roles.items())
        fault = None
        for entry in listed.entries:
            first = entry.files[0]
            added: list[CaseSource] = [tuple(entry.files) if entry.files[1:] else first]
            try:
                if not entry.camera and first.is_dir():
                    folder = _scan_folder(first, set(exclude), found.left_out)
                    added = _list_sources(folder, found.left_out)
            except (InputError, OSError) as error:
                fault = str(error)
            if entry.offset is not None:
                offsets |= {len(sources) + i: entry.offset for i in range(len(added))}
            if entry.camera:
                labels[len(sources)] = entry.camera
            if entry.role not in (None, Role.ROOM) and added[1:]:
                fault = (
                    f"{first}: holds several cameras. "
                    f"Say which has the role, as in NAME={entry.role}."
                )
            elif entry.role and not added[1:]:
                roles[len(sources)] = entry.role
            sources += added
        origin = f"{listed.case}, {path.name}, line {listed.line}".removeprefix(", ")
        own = listed.start or 0, listed.end, offsets, fault, labels, roles
        found.cases.append(Case(listed.pseudonym, origin, tuple(sources), *own))
    return found


def _scan_folder(path: Path, exclude: set[Path], left_out: dict[Path, str]) -> _Folder:
    folder, exclude = _Folder(path), exclude | {path.resolve()}
    try:
        folder.pictures, others = pictures.list_folder(path)
        for entry in others:
            if _SYSTEM_NAME.fullmatch(entry.name) and (entry.is_dir() or entry.name[0] == "."):
                left_out[entry] = "hidden, or the system's"
            elif entry.is_dir() and entry.resolve() in exclude:
                left_out[entry] = "the batch's own folder, or a link that leads back"
            elif entry.is_dir():
                inner = _scan_folder(entry, exclude, left_out)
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


def _iter_cases(
    group: _Folder, prefix: str, depth: int | None, taken: Iterable[str], left_out: dict[Path, str]
) -> Iterator[Case]:
    """Yields the cases under a folder. A video beside the cases' folders is a case of its own."""
    left_out |= dict.fromkeys(group.pictures, "a picture in no recording")
    wanted = [*(inner.path.name for inner in group.inner), *(video.stem for video in group.videos)]
    names = inputs.unique_names([(pictures.escape_surrogates(n), "") for n in wanted], set(taken))
    level = prefix.count("/") + 1
    for inner, name in zip(group.inner, names, strict=False):
        if not _is_recording(inner, level, depth):
            yield from _iter_cases(inner, f"{prefix}{name}/", depth, (), left_out)
            continue
        try:
            yield Case(prefix + name, str(inner.path), tuple(_list_sources(inner, left_out)))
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


def _list_sources(recording: _Folder, left_out: dict[Path, str]) -> list[CaseSource]:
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
