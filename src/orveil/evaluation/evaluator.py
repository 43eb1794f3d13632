"""`orveil evaluate`: reads predictions and labels, pairs them by frame and measures them."""

import logging
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path, PureWindowsPath

import numpy as np
from scipy.optimize import linear_sum_assignment

from orveil.core import boxes, skeleton
from orveil.core.errors import InputError
from orveil.core.interpolation import KeyframeTracks
from orveil.core.labels import Instance, LabelFile
from orveil.core.records import Camera
from orveil.core.tables import Frames, Poses, rows_by
from orveil.evaluation.failures import FailureAnalysis, analyse_failures
from orveil.evaluation.metrics import EvalFrame, EvalPart, EvalSettings, Measurement, measure
from orveil.io.formats import coco_json, four_d_or, mot, picture_names
from orveil.io.media.footage import open_footage
from orveil.store import work_folder
from orveil.store.camera_results import CameraResults, interpolate_bodies

log = logging.getLogger("orveil")

_FACE_POINTS = [*skeleton.EYES, skeleton.CHIN]
_MIN_KEYPOINT_SCORE = 0.1
_POSE_MATCH_IOU = 0.5  # of a body with the box in which a pose was estimated
_HARD_VISIBILITY = 0.33
_MIN_SPARSE_FRAMES = 5  # labelled frames, before an even step between them counts as intended

ByFrame = dict[int, list[Instance]]


@dataclass(frozen=True)
class Predictions:
    """One camera's predictions. `read` returns those of the given frames, or of all.

    `frames` is the frame count, if known. `source` is the camera, if orveil made the predictions.
    """

    read: Callable[[Collection[int] | None], ByFrame]
    frames: int | None = None
    source: Camera | None = None

    @property
    def is_still_image(self) -> bool:
        """Whether it is an unrelated picture, which shares its instant with no other."""
        return self.source is not None and self.source.kind == "picture"

    @cached_property
    def pictures(self) -> list[Path]:
        """Each frame's file, where it has one."""
        camera = self.source
        if camera is None or camera.kind == "video":
            return []
        files = open_footage(camera).files() if self.is_still_image or camera.path.is_dir() else []
        if len(files) != self.frames:
            raise InputError(
                f"{camera.path}: no longer holds the {self.frames} pictures of {camera.name}, "
                "whose names say which label is whose. Put them back."
            )
        return files


def open_predictions(path: Path) -> dict[str, Predictions]:
    """Opens a work folder or MOT files, and returns the predictions by camera name."""
    if work_folder.is_work_folder(path):
        with work_folder.open_work(path) as work:
            cameras = work.finished_cameras()
        return {
            c.camera.name: Predictions(partial(_read_results, c), c.timeline.frames, c.camera)
            for c in cameras
        }
    files = mot.files_by_camera(path)
    return {name: Predictions(partial(_read_box_file, file)) for name, file in files.items()}


def _read_box_file(path: Path, _: Collection[int] | None) -> ByFrame:
    return read_mot(path)


def read_mot(path: Path, labels: bool = False) -> ByFrame:
    """Reads a MOT file. With `labels`, a score of 0 marks an area to ignore, as in MOTChallenge."""
    rows = mot.read(path)

    def instance(n: int) -> Instance:
        score, visibility = float(rows.score[n]), rows.visibility[n]
        person = str(rows.id[n]) if rows.id[n] >= 0 else None
        hard = None if np.isnan(visibility) else bool(visibility < _HARD_VISIBILITY)
        return Instance(rows.box[n], score, person=person, hard=hard, ignored=labels and not score)

    return {frame: list(map(instance, indices)) for frame, indices in rows_by(rows.frame)}


def _read_results(results: CameraResults, wanted: Collection[int] | None) -> ByFrame:
    instances: ByFrame = {}
    for chunk in range(results.timeline.chunks):
        frames = results["frames"].read(chunk, "frames", Frames)
        frames = frames[[wanted is None or frame in wanted for frame in frames.frame.tolist()]]
        if not len(frames):
            continue
        bodies, window = interpolate_bodies(results, chunk), results.window(chunk)
        poses = results.crop_pass.read(window, "poses", Poses)
        poses = poses[poses.accepted]
        moved = KeyframeTracks(poses, results.keyframes(window)).at(frames.time)
        for index, frame in enumerate(frames.frame.tolist()):
            current, near = bodies[bodies.frame == frame], moved[moved.frame == index]
            faces = _shift_face_points(poses[near.row], near.box)
            # One to one: a body with no pose must not borrow its neighbour's face.
            overlap = boxes.iou(current.box, near.box)
            pairs = zip(*linear_sum_assignment(overlap, maximize=True), strict=True)
            face_of = {b: faces[pose] for b, pose in pairs if overlap[b, pose] >= _POSE_MATCH_IOU}
            scores = [round(score, 3) for score in current.score.tolist()]
            instances[frame] = [
                Instance(box, scores[n], face_of.get(n)) for n, box in enumerate(current.box)
            ]
    return instances


def _shift_face_points(poses: Poses, box: np.ndarray) -> np.ndarray:
    """Returns a keyframe's face points, moved with their body to `box`. Unsure ones are NaN."""
    points = poses.points[:, _FACE_POINTS]
    moved = points[..., :2] + (boxes.centres(box) - boxes.centres(poses.box))[:, None]
    return np.where(points[..., 2:] >= _MIN_KEYPOINT_SCORE, moved, np.nan)


@dataclass(frozen=True)
class Evaluation:
    pictures: list[EvalFrame]
    parts: dict[EvalPart, Measurement | None]
    rules: EvalSettings

    def failures(self) -> FailureAnalysis:
        for part in (EvalPart.FACE, EvalPart.EYES):
            if measured := self.parts[part]:
                return analyse_failures(self.pictures, measured, part, self.rules)
        raise InputError("--failures needs a work folder, and labels that have eye points.")


def evaluate(
    predicted: Path, truth: Path, settings: EvalSettings, first: int | None = None
) -> Evaluation:
    """Measures predictions against labels. In label names, `first` is a video's first frame."""
    for path in (predicted, truth):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder. Check the path.")
    if predicted.suffix.lower() == ".json" and predicted.is_file():
        raise InputError(f"{predicted}: predictions are a work folder or MOT files. JSON is TRUTH.")
    frames, measurable = [], set(EvalPart)
    for case, labels in _find_case_labels(predicted, truth).items():
        found, possible = _pair_recording(predicted / case, labels, first)
        frames += [replace(frame, instant=(case, frame.instant)) for frame in found]
        measurable &= possible
    parts = {p: measure(frames, p, settings) if p in measurable else None for p in EvalPart}
    if not parts[EvalPart.BODY]:
        raise InputError(f"{truth}: holds no labelled person.")
    return Evaluation(frames, parts, settings)


def _find_case_labels(predicted: Path, truth: Path) -> dict[Path, Path]:
    """Maps each case's path within `predicted` to its labels. Only a batch has several."""
    manifests = predicted.glob(f"*/**/{work_folder.MANIFEST_FILE}")
    if work_folder.is_work_folder(predicted) or not any(manifests):
        return {Path(): truth}
    cases = [work.relative_to(predicted) for work in work_folder.find_under(predicted)]
    if len(cases) == 1 and truth.is_file():
        return {cases[0]: truth}
    found = {c: path for c in cases for path in (truth / c, truth / f"{c}.json") if path.exists()}
    if not found:
        raise InputError(
            f"{truth}: for a batch, it must hold each case's labels, such as {cases[0]}.json or "
            f"a folder {cases[0]}."
        )
    if unlabelled := [case.as_posix() for case in cases if case not in found]:
        log.warning("Left out, for want of labels: %s.", ", ".join(unlabelled))
    return found


def _pair_recording(
    predicted: Path, truth: Path, first: int | None
) -> tuple[list[EvalFrame], set[EvalPart]]:
    """Returns one recording's frames with their labels, and the parts that can be measured."""
    if not (cameras := open_predictions(predicted)):
        raise InputError(f"{predicted}: neither a work folder nor a folder of <camera>.txt files.")
    measurable = {EvalPart.BODY}
    if truth.suffix.lower() != ".json" or not truth.is_file():
        return list(_pair_mot_labels(cameras, truth)), measurable
    labels = coco_json.read_labels(truth)
    if all(camera.source for camera in cameras.values()):
        measurable |= {EvalPart.EYES, EvalPart.FACE} if labels.has_chins else {EvalPart.EYES}
    return list(_pair_json_labels(cameras, labels, truth, first)), measurable


def _pair_mot_labels(cameras: dict[str, Predictions], truth: Path) -> Iterator[EvalFrame]:
    """Pairs predictions with MOT labels, which cannot say that a frame is labelled but empty."""
    files = mot.files_by_camera(truth, cameras)
    if len(cameras) == 1 and truth.is_file():
        files = dict.fromkeys(cameras, truth)
    if not files.keys() & cameras.keys():
        raise InputError(
            f"{truth}: holds no labels for these cameras, such as {next(iter(cameras))}.txt."
        )
    lacking = {"predictions": files - cameras.keys(), "labels": cameras - files.keys()}
    for lack, names in lacking.items():
        if names:
            log.warning("Left out, for want of %s: %s.", lack, ", ".join(sorted(names)))
    labels = {name: read_mot(files[name], labels=True) for name in cameras if name in files}
    frames = np.unique([frame for by_frame in labels.values() for frame in by_frame]).astype(int)
    step = int(np.gcd.reduce(np.diff(frames))) if len(frames) >= _MIN_SPARSE_FRAMES else 1
    if step > 1:
        log.warning("Only one frame in %d is labelled, so only those frames count.", step)
    labelled, unlabelled = set(frames.tolist()), 0
    for name, true in labels.items():
        _check_length(cameras[name], true, files[name])
        wanted = range(frames[0] % step, mot.MAX_FRAMES, step) if step > 1 else None
        found = cameras[name].read(wanted)
        for frame in sorted(true.keys() | found.keys()):
            if step == 1 or (frame - frames[0]) % step == 0:
                instant = _instant_key(name, cameras[name], frame)
                yield EvalFrame(instant, found.get(frame, []), true.get(frame, []))
                unlabelled += 0 if frame in labelled else len(found[frame])
    if labelled and unlabelled:
        log.warning("%d boxes are in frames that have no label, and count as false.", unlabelled)


def _check_length(camera: Predictions, true: ByFrame, path: Path) -> None:
    if camera.frames is not None and (last := max(true, default=0)) >= camera.frames:
        raise InputError(
            f"{path}: labels frame {last + 1}, but the camera has {camera.frames} frames. "
            "Is it for this recording?"
        )


def _pair_json_labels(
    cameras: dict[str, Predictions], labels: LabelFile, truth: Path, first: int | None
) -> Iterator[EvalFrame]:
    try:
        places = picture_names.match_to_frames(labels.pictures, _camera_files(cameras), first)
    except ValueError as error:
        raise InputError(f"{truth}: {error}.") from None
    if labels.pictures and not places:
        raise InputError(
            f"{truth}: no picture is of these cameras. A picture's name is its file's, or else "
            f"like {next(iter(cameras))}/000001.jpg."
        )
    if unmatched := [name for name in labels.pictures if name not in places]:
        message = "Left out: %d pictures of no known frame, such as %s."
        log.warning(message, len(unmatched), unmatched[0])
    for name, camera in cameras.items():
        named = {frame: picture for picture, (of, frame) in places.items() if of == name}
        found = camera.read(named.keys()) if named else {}
        for frame, picture in named.items():
            instant = _instant_key(name, camera, frame, picture)
            yield EvalFrame(instant, found.get(frame, []), labels.pictures[picture])


def _camera_files(cameras: dict[str, Predictions]) -> dict[str, picture_names.CameraFrames]:
    return {name: picture_names.CameraFrames(c.pictures, c.frames) for name, c in cameras.items()}


def _instant_key(name: str, camera: Predictions, frame: int, picture: str = "") -> Hashable:
    """Returns a key for the frame's time. In 4D-OR a camera may start late or skip a picture."""
    if camera.source and len(camera.source.instants) == camera.frames:
        return round(camera.source.instants[frame])
    if numbered := four_d_or.parse_name(PureWindowsPath(picture).name):
        return numbered[1]
    return name if camera.is_still_image else frame
