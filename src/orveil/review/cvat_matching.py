"""Matches a CVAT task to a recording's cameras and frames, or says why it does not fit."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

import numpy as np

from orveil.io.formats import cvat_writer, plain_text
from orveil.io.formats.cvat_reader import CvatTask
from orveil.io.formats.cvat_writer import escape_controls
from orveil.io.media.pictures import escape_surrogates
from orveil.review.exporters import ExportStamp, footage_key, has_snapshot, picture_names
from orveil.store.camera_results import CameraResults

_WRONG_RECORDING = "is of another recording, or of another span of it. Give its own work folder"
NO_MARKER = f"it lacks the {cvat_writer.MARKER!r} box of one export, with its text, in every frame"


@dataclass(frozen=True)
class CameraMatch:
    """A file's contents for one camera. `covers` is as in `CvatTask`, in the camera's frame order.

    `export` is the export that the file came from. If that is unsure, `reason` says why.
    """

    results: CameraResults
    covers: np.ndarray
    export: str | None
    reason: str = NO_MARKER


def match_task(
    task: CvatTask, file: Path, work: Path, cameras: Sequence[CameraResults]
) -> list[CameraMatch]:
    """Returns a match for each camera in the task. Raises `ValueError` for other footage."""
    if cameras[0].camera.kind != "picture":
        cameras = [_find_camera(task, file, task_stamps(task), work, cameras)]
    if cameras[0].camera.kind == "video":
        match = _match_video(task, cameras[0])
        if task.source and _normalize_name(_video_name(task)) not in _camera_names(match.results):
            name = match.results.camera.output
            reason = f"its video is called {_video_name(task)}, and not {name}"
            return [replace(match, export=None, reason=reason)]
        return [match]
    if not task.images or task.stamps:
        raise ValueError("is for video, and these are pictures. Export 'CVAT for images 1.1'")
    return _match_pictures(task, cameras)


def task_stamps(task: CvatTask) -> set[ExportStamp]:
    return _parse_stamps(task.stamps.union(*(image.stamps for image in task.images.values())))


def _parse_stamps(texts: set[str]) -> set[ExportStamp]:
    return {stamp for text in texts if (stamp := ExportStamp.parse(text))}


def _find_camera(
    task: CvatTask,
    file: Path,
    stamps: set[ExportStamp],
    work: Path,
    cameras: Sequence[CameraResults],
) -> CameraResults:
    def named(name: str) -> list[CameraResults]:
        return [results for results in cameras if _normalize_name(name) in _camera_names(results)]

    by_video = named(_video_name(task))
    if not stamps:
        if task.source and not by_video:
            raise ValueError(f"is of {_video_name(task)}, which is no camera of this recording")
        for found in (by_video, named(task.name), named(file.stem), cameras):
            if len(found) == 1 and (not by_video or found[0] in by_video):
                return found[0]
        raise ValueError(f"does not tell its camera. Name it like {cameras[0].camera.name}.xml")
    found = [c for c in cameras if {footage_key(c)} == {stamp.footage for stamp in stamps}]
    if not found:
        raise ValueError(_WRONG_RECORDING)
    results = max(found, key=lambda c: any(has_snapshot(work, s.export, c) for s in stamps))
    if by_video and results not in by_video:
        raise ValueError(
            f"has the covers of {results.camera.name} on the video {task.source}. Upload each "
            "camera's file to its own task"
        )
    return results


def _video_name(task: CvatTask) -> str:
    return PureWindowsPath(task.source).name


def _camera_names(results: CameraResults) -> set[str]:
    names = results.camera.name, results.camera.output, results.camera.path.name
    return {_normalize_name(escape_controls(escape_surrogates(name))) for name in names}


def _normalize_name(name: str) -> str:
    return plain_text.nfc(name).casefold()


def _match_video(task: CvatTask, results: CameraResults) -> CameraMatch:
    frames = results.timeline.frames
    stated = max(task.frames or 0, max(task.images, default=-1) + 1)
    if stated != frames:
        raise ValueError(
            f"is of {stated} frames, but {results.camera.name} has {frames}. Export the whole task "
            "that was made of this video"
        )
    for size in {task.size, *(image.size for image in task.images.values())} - {None}:
        _check_size(size, results)
    if not task.images:
        stamps = [task.stamps] if task.has_all_frames else [task.stamps, set()]
        return _make_match(results, task.covers, stamps)
    stamps = [image.stamps for image in task.images.values()]
    return _make_match(results, task.covers, stamps + [set()] * (len(stamps) < frames))


def _match_pictures(task: CvatTask, cameras: Sequence[CameraResults]) -> list[CameraMatch]:
    """Matches pictures by name, since CVAT has an order of its own."""
    places = {
        escape_controls(name): (camera, frame)
        for camera, results in enumerate(cameras)
        for frame, name in enumerate(picture_names(results))
    }
    owner = np.zeros((max(task.images) + 1, 2), int)
    stamps: dict[int, dict[int, set[str]]] = defaultdict(dict)
    for number, image in task.images.items():
        names = [image.name, *plain_text.unicode_forms(PureWindowsPath(image.name).name)]
        if not (place := next(filter(None, map(places.get, names)), None)):
            raise ValueError(f"has the picture {image.name}, which this recording has not")
        owner[number] = camera, frame = place
        if frame in stamps[camera]:
            raise ValueError(f"has two pictures called {image.name}. Make a task for each camera")
        _check_size(image.size, cameras[camera])
        if {s.footage for s in _parse_stamps(image.stamps)} - {footage_key(cameras[camera])}:
            raise ValueError(_WRONG_RECORDING)
        stamps[camera][frame] = image.stamps
    covers = task.covers.copy()
    indices, covers[:, 0] = owner[covers[:, 0].astype(int)].T
    matches = []
    for camera, by_frame in sorted(stamps.items()):
        frame_stamps = [by_frame.get(n, set()) for n in range(cameras[camera].timeline.frames)]
        matches.append(_make_match(cameras[camera], covers[indices == camera], frame_stamps))
    return matches


def _check_size(size: tuple[int, int] | None, results: CameraResults) -> None:
    camera = results.camera
    if size and size != (camera.width, camera.height):
        raise ValueError(
            f"is of a picture of {size[0]}x{size[1]}, but {camera.name} has "
            f"{camera.width}x{camera.height}. Make the task of the footage itself"
        )


def _make_match(results: CameraResults, covers: np.ndarray, stamps: list[set[str]]) -> CameraMatch:
    sure = len(stamps[0]) == 1 and all(texts == stamps[0] for texts in stamps)
    stamp = ExportStamp.parse(min(stamps[0])) if sure else None
    order = np.argsort(covers[:, 0], kind="stable")
    return CameraMatch(results, covers[order], stamp.export if stamp else None)
