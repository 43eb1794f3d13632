"""Exports a work folder as MOT, COCO or CVAT, and keeps a snapshot of each CVAT export."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from orveil.core import boxes, skeleton
from orveil.core.errors import InputError
from orveil.core.files import atomic_write, check_outside_output
from orveil.core.interpolation import KeyframeTracks
from orveil.core.progress import Progress
from orveil.core.records import Camera
from orveil.core.tables import Covers, Frames, Poses, Shape, rows_by
from orveil.io.formats import coco_json, cvat_writer, mot
from orveil.io.formats.track_export import PosedTracks
from orveil.io.media.footage import open_footage
from orveil.io.media.pictures import escape_surrogates
from orveil.redaction.cover_plan import CoverPlan
from orveil.store.camera_results import CameraResults, ChunkStore, interpolate_bodies
from orveil.store.work_folder import WorkFolder, result_key

CVAT_LABELS = "cvat-labels.json"
_SNAPSHOT_DIR = "results/exported"
_KEY_DIGITS = 10
_STILLS_TASK = "images"
_MIN_POSE_IOU = 0.5  # of a body with the box in which a pose was estimated


@dataclass(frozen=True)
class ExportStamp:
    """Identifies an export's footage and covers. It is written into the exported file."""

    footage: str
    export: str

    def __str__(self) -> str:
        return f"{self.footage}-{self.export}"

    @staticmethod
    def parse(text: str) -> "ExportStamp | None":
        found = re.fullmatch("-".join([f"([0-9a-f]{{{_KEY_DIGITS}}})"] * 2), text)
        return ExportStamp(*found.groups()) if found else None


def footage_key(results: CameraResults) -> str:
    camera, sha256 = results.camera, results.sha256
    return result_key(sha256, camera.stream, camera.shares_folder, camera.start)[:_KEY_DIGITS]


def export_key(plans: Sequence[CoverPlan]) -> str:
    inputs = []
    for plan in plans:
        dumps = [correction.model_dump_json() for _, correction in plan.corrections]
        results = plan.results
        inputs.append((results.camera.name, results.keys, plan.region, dumps, *results.role_key))
    return result_key(inputs, version("orveil"))[:_KEY_DIGITS]


def snapshot_chunks(work: Path, export: str, results: CameraResults) -> ChunkStore:
    key = result_key(footage_key(results), results.camera.name)
    return ChunkStore(work / _SNAPSHOT_DIR / export / key)


def has_snapshot(work: Path, export: str, results: CameraResults) -> bool:
    return not snapshot_chunks(work, export, results).missing(results.timeline.chunks)


def list_snapshots(work: Path, results: CameraResults) -> list[str]:
    paths = sorted(work.glob(f"{_SNAPSHOT_DIR}/*"))
    return [path.name for path in paths if has_snapshot(work, path.name, results)]


def snapshot_covers(work: Path, export: str, plan: CoverPlan) -> Iterator[Covers]:
    """Stores each chunk's covers as a snapshot, and yields them as CVAT shows them."""
    for chunk in range(plan.results.timeline.chunks):
        covers = editable_covers(plan, chunk)
        snapshot_chunks(work, export, plan.results).write(chunk, covers=covers)
        yield clip_covers(covers, plan.results.camera)


def editable_covers(plan: CoverPlan, chunk: int) -> Covers:
    """Returns a chunk's visible covers, without the blocks of zones, blackouts and cuts."""
    covers = plan.chunk(chunk)[1]
    in_view = boxes.areas(clip_covers(covers, plan.results.camera).box) > 0
    return covers[in_view & (covers.shape != Shape.BLOCK)]


def clip_covers(covers: Covers, camera: Camera) -> Covers:
    return replace(covers, box=boxes.clip(covers.box, camera.width, camera.height))


def picture_names(results: CameraResults) -> list[str]:
    """Returns each frame's file name in the output, for a picture or a folder of them."""
    camera, frames = results.camera, results.timeline.frames
    if camera.kind == "picture":
        return [camera.output]
    names = open_footage(camera).output_names() if camera.path.is_dir() else []
    if len(names) != frames:
        raise InputError(
            f"{camera.path}: no longer holds the {frames} pictures of {camera.name}, "
            "whose names are needed. Put them back."
        )
    return [name.rpartition("/")[2] for name in names]


def export_mot(work: WorkFolder, folder: Path) -> None:
    cameras = work.finished_cameras()
    check_outside_output(folder)
    for results in cameras:
        mot.check_replaceable(folder / f"{results.camera.name}.txt")
    folder.mkdir(parents=True, exist_ok=True)
    for results in cameras:
        with atomic_write(folder / f"{results.camera.name}.txt") as file:
            for chunk in range(results.timeline.chunks):
                file.write(mot.format_tracks(interpolate_bodies(results, chunk)).encode())


def export_coco(work: WorkFolder, folder: Path, progress: Progress) -> None:
    cameras = work.finished_cameras()
    stems = Counter(results.camera.path.stem for results in cameras)

    def images() -> Iterator[coco_json.Json]:
        for results in cameras:
            size = results.camera.model_dump(include={"width", "height"})
            for name in _coco_names(results, stems[results.camera.path.stem] > 1):
                yield {"file_name": name, **size}

    def annotations() -> Iterator[coco_json.Json]:
        first = 1
        for results in cameras:
            for bodies in _with_progress(_iter_poses(results), progress):
                yield from coco_json.to_annotations(bodies, first)
            first += results.timeline.frames

    progress.begin("Exporting", sum(results.timeline.chunks for results in cameras))
    text = coco_json.format_dataset(images(), annotations())
    _write_files(folder, {coco_json.FILE_NAME: (coco_json.FILE_HEADER, text)})


def _coco_names(results: CameraResults, repeated: bool) -> Iterable[str]:
    """Returns the frames' names, in the form that `evaluate` matches."""
    camera = results.camera
    if camera.kind == "picture":
        return [f"{camera.name}/" * repeated + escape_surrogates(camera.path.name)]
    if camera.kind == "folder":
        return (f"{camera.name}/{name}" for name in picture_names(results))
    return (f"{camera.name}/{frame + 1:06}.jpg" for frame in range(results.timeline.frames))


def export_cvat(work: WorkFolder, folder: Path, with_bodies: bool, progress: Progress) -> None:
    """Writes a CVAT file for each camera, or one for all unrelated pictures."""
    plans, specification = CoverPlan.load_all(work), json.dumps(cvat_writer.label_specs(), indent=1)
    stills = plans[0].results.camera.kind == "picture"
    tasks = {_STILLS_TASK: plans} if stills else {p.results.camera.name: [p] for p in plans}
    files: dict[str, tuple[str, Iterable[str]]] = {}
    for name, task_plans in tasks.items():
        xml = _cvat_xml(work.path, name, task_plans, with_bodies, progress)
        files[f"{name}.xml"] = cvat_writer.FILE_HEADER, xml
    progress.begin("Exporting", sum(plan.results.timeline.chunks for plan in plans) * 2)
    _write_files(folder, files | {CVAT_LABELS: ("", [specification])})


def _cvat_xml(
    work: Path, name: str, plans: Sequence[CoverPlan], with_bodies: bool, progress: Progress
) -> Iterator[str]:
    export = export_key(plans)

    def contents(plan: CoverPlan) -> tuple:
        results, chunks = plan.results, plan.results.timeline.chunks
        bodies = _iter_poses(results) if with_bodies else [PosedTracks.empty()] * chunks
        covers = snapshot_covers(work, export, plan)
        stamp = str(ExportStamp(footage_key(results), export))
        return stamp, _with_progress(covers, progress), _with_progress(bodies, progress)

    def pictures(plan: CoverPlan) -> Iterator[cvat_writer.ExportImage]:
        results, (stamp, *parts) = plan.results, contents(plan)
        names = picture_names(results)
        for chunk, (covers, bodies) in enumerate(zip(*parts, strict=True)):
            for frame in results["frames"].read(chunk, "frames", Frames).frame.tolist():
                tables = covers.of_frames([frame]), bodies.of_frames([frame])
                yield cvat_writer.ExportImage(names[frame], results.camera, stamp, *tables)

    camera, frames = plans[0].results.camera, sum(plan.results.timeline.frames for plan in plans)
    if camera.kind == "video":
        return cvat_writer.format_video(camera, frames, *contents(plans[0]))
    images = (image for plan in plans for image in pictures(plan))
    return cvat_writer.format_images(name, frames, images)


def _with_progress(chunks: Iterable, progress: Progress) -> Iterator:
    for chunk in chunks:
        yield chunk
        progress.advance()


def _write_files(folder: Path, files: Mapping[str, tuple[str, Iterable[str]]]) -> None:
    """Writes files given as (header, pieces). Only a file with the same header is replaced."""
    check_outside_output(folder)
    for name, (header, _) in files.items():
        if (path := folder / name).exists():
            with path.open("rb") as earlier:
                start = earlier.read(len(header))
            if start not in (b"", header.encode()):
                raise InputError(f"{path}: in the way, and not an export. Move it, or change -o.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, (_, pieces) in files.items():
        with atomic_write(folder / name) as file:
            file.writelines(piece.encode() for piece in pieces)


def _iter_poses(results: CameraResults) -> Iterator[PosedTracks]:
    return (interpolate_poses(results, chunk) for chunk in range(results.timeline.chunks))


def interpolate_poses(results: CameraResults, chunk: int) -> PosedTracks:
    """Returns a chunk's bodies with the nearest keyframe's keypoints, moved with each body."""
    frames, window = results["frames"].read(chunk, "frames", Frames), results.window(chunk)
    bodies = interpolate_bodies(results, chunk)
    poses = results.crop_pass.read(window, "poses", Poses)
    poses = poses[poses.accepted]
    near = KeyframeTracks(poses, results.keyframes(window)).at(frames.time)
    moved = poses.points[near.row]
    moved[..., :2] += (boxes.centres(near.box) - boxes.centres(poses.box[near.row]))[:, None]
    points = np.zeros((len(bodies), len(skeleton.NAMES), 3))
    for frame, rows in rows_by(bodies.frame):
        candidates = np.flatnonzero(frames.frame[near.frame] == frame)
        # One to one: a body with no pose must not borrow its neighbour's.
        overlap = boxes.iou(bodies.box[rows], near.box[candidates])
        body, pose = linear_sum_assignment(overlap, maximize=True)
        same = overlap[body, pose] >= _MIN_POSE_IOU
        points[rows[body[same]]] = moved[candidates[pose[same]]]
    key = np.isin(bodies.frame, frames.frame[frames.key])
    return PosedTracks(**bodies.columns(), points=points, key=key)
