"""Hands what a work folder holds to other tools."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from orveil.core import boxes, skeleton
from orveil.core.errors import InputError
from orveil.core.files import written_whole
from orveil.core.instants import Watched
from orveil.core.progress import Progress
from orveil.core.tables import Frames, People, Poses, Tracks, rows_by
from orveil.formats import coco, mot
from orveil.formats.cvat import labels, writing
from orveil.formats.posed import Posed
from orveil.media.pictures import as_text
from orveil.pipeline import exported
from orveil.pipeline.covering import Plan
from orveil.release.output import refuse_if_released
from orveil.tracking import merging
from orveil.work.folder import WorkFolder
from orveil.work.results import Results

CVAT_LABELS = "cvat-labels.json"

_STILLS = "images"
_SAME_BODY = 0.5  # IoU of a body with the box in which a pose was sought


def export_mot(work: WorkFolder, folder: Path) -> None:
    views = work.finished_cameras()
    refuse_if_released(folder)
    for view in views:
        mot.check_free(folder / f"{view.camera.name}.txt")
    folder.mkdir(parents=True, exist_ok=True)
    for view in views:
        with written_whole(folder / f"{view.camera.name}.txt") as file:
            for chunk in range(view.timeline.chunks):
                file.write(mot.text(bodies_in_every_frame(view, chunk)).encode())


def export_coco(work: WorkFolder, folder: Path, progress: Progress) -> None:
    views = work.finished_cameras()
    stems = Counter(view.camera.path.stem for view in views)

    def images() -> Iterator[coco.Json]:
        for view in views:
            size = view.camera.model_dump(include={"width", "height"})
            for name in _coco_names(view, stems[view.camera.path.stem] > 1):
                yield {"file_name": name, **size}

    def annotations() -> Iterator[coco.Json]:
        first = 1
        for view in views:
            for bodies in _counted(_posed(view), progress):
                yield from coco.annotations(bodies, first)
            first += view.timeline.frames

    progress.begin("Exporting", sum(view.timeline.chunks for view in views))
    _write(folder, {coco.NAME: (coco.BEGINNING, coco.text(images(), annotations()))})


def _coco_names(view: Results, repeated: bool) -> Iterable[str]:
    """As `evaluate` finds them again."""
    camera = view.camera
    if camera.kind == "picture":
        return [f"{camera.name}/" * repeated + as_text(camera.path.name)]
    if camera.kind == "folder":
        return (f"{camera.name}/{name}" for name in exported.picture_names(view))
    return (f"{camera.name}/{frame + 1:06}.jpg" for frame in range(view.timeline.frames))


def export_cvat(work: WorkFolder, folder: Path, with_bodies: bool, progress: Progress) -> None:
    """A file for each camera, or one for all unrelated pictures."""
    plans, specification = Plan.of(work), json.dumps(labels.specification(), indent=1)
    stills = plans[0].view.camera.kind == "picture"
    tasks = {_STILLS: plans} if stills else {plan.view.camera.name: [plan] for plan in plans}
    files: dict[str, tuple[str, Iterable[str]]] = {
        f"{name}.xml": (writing.BEGINNING, _cvat(work.path, name, own, with_bodies, progress))
        for name, own in tasks.items()
    }
    progress.begin("Exporting", sum(plan.view.timeline.chunks for plan in plans) * 2)
    _write(folder, files | {CVAT_LABELS: ("", [specification])})


def _cvat(
    work: Path, name: str, plans: Sequence[Plan], with_bodies: bool, progress: Progress
) -> Iterator[str]:
    export = exported.export_key(plans)

    def contents(plan: Plan) -> tuple:
        view = plan.view
        bodies = _posed(view) if with_bodies else [Posed.empty()] * view.timeline.chunks
        covers = exported.handed_out(work, export, plan)
        stamp = str(exported.Stamp(exported.footage_key(view), export))
        return stamp, _counted(covers, progress), _counted(bodies, progress)

    def pictures(plan: Plan) -> Iterator[writing.Picture]:
        view, (stamp, *parts) = plan.view, contents(plan)
        names = exported.picture_names(view)
        for chunk, (covers, bodies) in enumerate(zip(*parts, strict=True)):
            for frame in view["frames"].read(chunk, "frames", Frames).frame.tolist():
                own = covers.of_frames([frame]), bodies.of_frames([frame])
                yield writing.Picture(names[frame], view.camera, stamp, *own)

    camera, frames = plans[0].view.camera, sum(plan.view.timeline.frames for plan in plans)
    if camera.kind == "video":
        return writing.video(camera, frames, *contents(plans[0]))
    return writing.images(name, frames, (one for plan in plans for one in pictures(plan)))


def _counted(chunks: Iterable, progress: Progress) -> Iterator:
    for chunk in chunks:
        yield chunk
        progress.advance()


def _write(folder: Path, files: Mapping[str, tuple[str, Iterable[str]]]) -> None:
    """Each file is given with how it begins. Only one that begins so may be replaced."""
    refuse_if_released(folder)
    for name, (beginning, _) in files.items():
        if (path := folder / name).exists():
            with path.open("rb") as earlier:
                if earlier.read(len(beginning)) not in (b"", beginning.encode()):
                    raise InputError(
                        f"{path}: in the way, and not an export. Move it, or change -o."
                    )
    folder.mkdir(parents=True, exist_ok=True)
    for name, (_, pieces) in files.items():
        with written_whole(folder / name) as file:
            file.writelines(piece.encode() for piece in pieces)


def _posed(view: Results) -> Iterator[Posed]:
    return (posed_in_every_frame(view, chunk) for chunk in range(view.timeline.chunks))


def posed_in_every_frame(view: Results, chunk: int) -> Posed:
    """With the points of the nearest keyframe, moved with their body."""
    frames, window = view["frames"].read(chunk, "frames", Frames), view.around(chunk)
    bodies, poses = (
        bodies_in_every_frame(view, chunk),
        view.close_looks.read(window, "poses", Poses),
    )
    poses = poses[poses.accepted]
    near = Watched(poses, view.keyframes(window)).at(frames.time)
    moved = poses.points[near.row]
    moved[..., :2] += (boxes.centres(near.box) - boxes.centres(poses.box[near.row]))[:, None]
    points = np.zeros((len(bodies), len(skeleton.NAMES), 3))
    for frame, own in rows_by(bodies.frame):
        theirs = np.flatnonzero(frames.frame[near.frame] == frame)
        # One to one: a body with no pose must not borrow its neighbour's.
        overlap = boxes.iou(bodies.box[own], near.box[theirs])
        body, pose = linear_sum_assignment(overlap, maximize=True)
        same = overlap[body, pose] >= _SAME_BODY
        points[own[body[same]]] = moved[theirs[pose[same]]]
    key = np.isin(bodies.frame, frames.frame[frames.key])
    return Posed(**bodies.columns(), points=points, key=key)


def bodies_in_every_frame(view: Results, chunk: int) -> Tracks:
    """The accepted ones. `track` is the person's id where the cameras were joined."""
    frames, window = view["frames"].read(chunk, "frames", Frames), view.around(chunk)
    if "people" in view:
        rows = view["people"].read(window, "people", People).by_person()
    else:
        rows = view["tracks"].read(window, "tracks", Tracks)
        if "forward" in view:
            bodies = merging.filled(rows, frames)
            return bodies[bodies.accepted & (view.chunk_at(bodies.time) == chunk)]
        rows = rows[rows.accepted]
    bodies = Watched(rows, view.keyframes(window)).at(frames.time)
    return Tracks.of(bodies.columns() | {"frame": frames.frame[bodies.frame]})
