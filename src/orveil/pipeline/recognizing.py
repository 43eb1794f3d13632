"""Finds the cameras and frames that a file from CVAT is for, or says why it is for others."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

import numpy as np

from orveil.formats import spelling
from orveil.formats.cvat import labels
from orveil.formats.cvat.reading import Task
from orveil.formats.cvat.writing import legal
from orveil.media.pictures import as_text
from orveil.pipeline import exported
from orveil.pipeline.exported import Stamp
from orveil.work.results import Results

_OTHER = "is of another recording, or of another span of it. Give its own work folder"
UNMARKED = f"it lacks the {labels.MARKER!r} box of one export, with its text, in every frame"


@dataclass(frozen=True)
class Part:
    """What a file says of one camera. `covers`: as in `Task`, in order of the camera's frames.

    `export`: the one that it began as, or else `doubt` says why that is not sure.
    """

    view: Results
    covers: np.ndarray
    export: str | None
    doubt: str = UNMARKED


def parts(task: Task, file: Path, work: Path, views: Sequence[Results]) -> list[Part]:
    """Raises `ValueError` for a file of other footage."""
    if views[0].camera.kind != "picture":
        views = [_camera(task, file, stamps_in(task), work, views)]
    if views[0].camera.kind == "video":
        part = _of_video(task, views[0])
        if task.source and _folded(_video_name(task)) not in _names(part.view):
            doubt = f"its video is called {_video_name(task)}, and not {part.view.camera.output}"
            return [replace(part, export=None, doubt=doubt)]
        return [part]
    if not task.images or task.stamps:
        raise ValueError("is for video, and these are pictures. Export 'CVAT for images 1.1'")
    return _of_pictures(task, views)


def stamps_in(task: Task) -> set[Stamp]:
    return _stamps(task.stamps.union(*(image.stamps for image in task.images.values())))


def _stamps(texts: set[str]) -> set[Stamp]:
    return {stamp for text in texts if (stamp := Stamp.parse(text))}


def _camera(
    task: Task, file: Path, stamps: set[Stamp], work: Path, views: Sequence[Results]
) -> Results:
    def called(name: str) -> list[Results]:
        return [view for view in views if _folded(name) in _names(view)]

    filmed = called(_video_name(task))
    if not stamps:
        if task.source and not filmed:
            raise ValueError(f"is of {_video_name(task)}, which is no camera of this recording")
        for found in (filmed, called(task.name), called(file.stem), views):
            if len(found) == 1 and (not filmed or found[0] in filmed):
                return found[0]
        raise ValueError(f"does not tell its camera. Name it like {views[0].camera.name}.xml")
    found = [view for view in views if {exported.footage_key(view)} == {s.footage for s in stamps}]
    if not found:
        raise ValueError(_OTHER)
    view = max(found, key=lambda view: any(exported.has(work, s.export, view) for s in stamps))
    if filmed and view not in filmed:
        raise ValueError(
            f"has the covers of {view.camera.name} on the video {task.source}. Upload each "
            "camera's file to its own task"
        )
    return view


def _video_name(task: Task) -> str:
    return PureWindowsPath(task.source).name


def _names(view: Results) -> set[str]:
    camera = view.camera
    return {_folded(legal(as_text(n))) for n in (camera.name, camera.output, camera.path.name)}


def _folded(name: str) -> str:
    return spelling.composed(name).casefold()


def _of_video(task: Task, view: Results) -> Part:
    frames = view.timeline.frames
    stated = max(task.frames or 0, max(task.images, default=-1) + 1)
    if stated != frames:
        raise ValueError(
            f"is of {stated} frames, but {view.camera.name} has {frames}. Export the whole task "
            "that was made of this video"
        )
    for size in {task.size, *(image.size for image in task.images.values())} - {None}:
        _check_size(size, view)
    if not task.images:
        return _part(view, task.covers, [task.stamps] if task.whole else [task.stamps, set()])
    marked = [image.stamps for image in task.images.values()]
    return _part(view, task.covers, marked + [set()] * (len(marked) < frames))


def _of_pictures(task: Task, views: Sequence[Results]) -> list[Part]:
    """By name, since CVAT has an order of its own."""
    places = {
        legal(name): (camera, frame)
        for camera, view in enumerate(views)
        for frame, name in enumerate(exported.picture_names(view))
    }
    owner = np.zeros((max(task.images) + 1, 2), int)
    marked: dict[int, dict[int, set[str]]] = defaultdict(dict)
    for number, image in task.images.items():
        names = [image.name, *spelling.either_way(PureWindowsPath(image.name).name)]
        if not (place := next(filter(None, map(places.get, names)), None)):
            raise ValueError(f"has the picture {image.name}, which this recording has not")
        owner[number] = camera, frame = place
        if frame in marked[camera]:
            raise ValueError(f"has two pictures called {image.name}. Make a task for each camera")
        _check_size(image.size, views[camera])
        if {stamp.footage for stamp in _stamps(image.stamps)} - {
            exported.footage_key(views[camera])
        }:
            raise ValueError(_OTHER)
        marked[camera][frame] = image.stamps
    covers = task.covers.copy()
    cameras, covers[:, 0] = owner[covers[:, 0].astype(int)].T
    return [
        _part(
            views[camera],
            covers[cameras == camera],
            [own.get(frame, set()) for frame in range(views[camera].timeline.frames)],
        )
        for camera, own in sorted(marked.items())
    ]


def _check_size(size: tuple[int, int] | None, view: Results) -> None:
    camera = view.camera
    if size and size != (camera.width, camera.height):
        raise ValueError(
            f"is of a picture of {size[0]}x{size[1]}, but {camera.name} has "
            f"{camera.width}x{camera.height}. Make the task of the footage itself"
        )


def _part(view: Results, covers: np.ndarray, marked: list[set[str]]) -> Part:
    sure = len(marked[0]) == 1 and all(texts == marked[0] for texts in marked)
    stamp = Stamp.parse(min(marked[0])) if sure else None
    return Part(
        view, covers[np.argsort(covers[:, 0], kind="stable")], stamp.export if stamp else None
    )
