"""`orveil evaluate`: reads predictions and labels, pairs them by frame and measures them."""

import logging
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path, PureWindowsPath

import numpy as np
from scipy.optimize import linear_sum_assignment

from orveil.core import boxes, skeleton
from orveil.core.errors import InputError
from orveil.core.interpolation import KeyframeTracks
from orveil.core.labels import FaceBoxFile, FaceLabel, Instance, LabelFile
from orveil.core.progress import Progress
from orveil.core.records import Camera
from orveil.core.tables import Frames, Poses, rows_by
from orveil.evaluation.cases import Case, LeftOut, find_cases, warn_left_out
from orveil.evaluation.covers import (
    CoverScores,
    FacesByCamera,
    LabelledFrame,
    pool_cases,
    score_recording,
)
from orveil.evaluation.failures import FailureAnalysis, analyse_failures
from orveil.evaluation.metrics import EvalFrame, EvalPart, EvalSettings, Measurement, measure
from orveil.io.formats import coco_json, four_d_or, mot, picture_names, plain_text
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
    """`covers` is None unless they were scored. Labels of faces alone give none of the `parts`."""

    pictures: list[EvalFrame]
    parts: dict[EvalPart, Measurement | None]
    rules: EvalSettings
    covers: CoverScores | None = None

    def failures(self) -> FailureAnalysis:
        for part in (EvalPart.FACE, EvalPart.EYES):
            if measured := self.parts[part]:
                return analyse_failures(self.pictures, measured, part, self.rules)
        raise InputError("--failures needs a work folder, and labels that have eye points.")


@dataclass(frozen=True)
class _Paired:
    """A recording's labels: `frames` for the paper's `parts`, and `faces` for the covers."""

    frames: list[EvalFrame] = field(default_factory=list)
    parts: set[EvalPart] = field(default_factory=set)
    faces: FacesByCamera = field(default_factory=dict)


def evaluate(
    predicted: Path, truth: Path, settings: EvalSettings, first: int | None = None, *,
    covers: bool = False, face_boxes: bool = False, progress: Progress | None = None,
) -> Evaluation:  # fmt: skip
    """Measures predictions against labels. In label names, `first` is a video's first frame.

    The covers are scored with `covers`, if the labels have faces, and always if they have nothing
    else. `face_boxes` says that the labels' boxes are of faces.
    """
    cases = find_cases(predicted, truth)
    paired = {case: _pair_recording(case, first, face_boxes) for case in cases.labelled}
    with_bodies = {case: one for case, one in paired.items() if one.parts}
    frames = [
        replace(frame, instant=(case.name, frame.instant))
        for case, one in with_bodies.items()
        for frame in one.frames
    ]
    measurable = set(EvalPart).intersection(*(one.parts for one in with_bodies.values()))
    parts = {p: measure(frames, p, settings) if p in measurable else None for p in EvalPart}
    scores = None
    if covers or len(with_bodies) < len(paired):
        scores = _score_covers(paired, cases.left_out, progress or Progress())
    if not parts[EvalPart.BODY] and not scores:
        raise InputError(f"{truth}: holds no labelled person.")
    return Evaluation(frames, parts, settings, scores)


def _score_covers(
    paired: dict[Case, _Paired], left_out: dict[str, LeftOut], progress: Progress
) -> CoverScores | None:
    for case, one in paired.items():
        _check_pixels(one.faces, case.truth)
    scores = {
        case.name: score_recording(case.predicted, one.faces, case.name or None, progress)
        for case, one in paired.items()
        if any(one.faces.values())
    }
    if not scores or "" in scores:
        return scores.get("")
    faceless = {case.name: LeftOut.NO_FACES for case in paired if case.name not in scores}
    warn_left_out(faceless)
    return pool_cases(scores, left_out | faceless)


def _check_pixels(faces: FacesByCamera, truth: Path) -> None:
    frames = (frame for camera in faces.values() for frame in camera.values())
    if 0 < max((face.box.max() for frame in frames for face in frame.faces), default=0) <= 1:
        raise InputError(f"{truth}: its faces are in fractions of the picture. Give pixels.")


def _pair_recording(case: Case, first: int | None, face_boxes: bool) -> _Paired:
    predicted, truth = case.predicted, case.truth
    if not (cameras := open_predictions(predicted)):
        raise InputError(f"{predicted}: neither a work folder nor a folder of <camera>.txt files.")
    is_json = truth.suffix.lower() == ".json" and truth.is_file()
    labels = coco_json.read_labels(truth) if is_json else None
    has_covers = all(camera.source for camera in cameras.values())
    if not has_covers and (face_boxes or isinstance(labels, FaceBoxFile)):
        raise InputError(f"{predicted}: box files hold no covers. Give the work folder.")
    if isinstance(labels, FaceBoxFile):
        return _Paired(faces=_match_face_boxes(cameras, labels, truth, first or 0))
    if labels is None:
        if face_boxes:
            return _Paired(faces=_read_mot_faces(cameras, truth))
        return _Paired(list(_pair_mot_labels(cameras, truth)), {EvalPart.BODY})
    names = _match_pictures(cameras, labels, truth, first)
    in_pictures = labels.faces if has_covers else {}
    if face_boxes and not labels.faces:
        in_pictures = {picture: _as_faces(own) for picture, own in labels.pictures.items()}
    faces = {
        camera: {frame: LabelledFrame(in_pictures[name], name) for frame, name in own.items()}
        for camera, own in names.items()
        if in_pictures
    }
    if has_covers and (labels.only_faces or (face_boxes and not labels.faces)):
        return _Paired(faces=faces)
    parts = {EvalPart.BODY}
    if has_covers:
        parts |= {EvalPart.EYES, EvalPart.FACE} if labels.has_chins else {EvalPart.EYES}
    return _Paired(list(_pair_json_labels(cameras, labels, names)), parts, faces)


def _as_faces(instances: list[Instance]) -> list[FaceLabel]:
    return [FaceLabel(instance.box) for instance in instances if not instance.ignored]


def _read_mot_faces(cameras: dict[str, Predictions], truth: Path) -> FacesByCamera:
    return {
        name: {frame: LabelledFrame(_as_faces(own)) for frame, own in true.items()}
        for name, true in _read_mot_labels(cameras, truth).items()
    }


def _match_face_boxes(
    cameras: dict[str, Predictions], labels: FaceBoxFile, truth: Path, first: int
) -> FacesByCamera:
    """Finds each camera by its name, with or without a file's extension."""
    faces: dict[str, dict[int, LabelledFrame]] = {}
    for stated, frames in labels.cameras.items():
        spellings = (stated, stated.strip(), PureWindowsPath(stated.strip()).stem)
        names = (plain_text.match_spelling(cameras, one) for one in spellings)
        if (name := next((one for one in names if one in cameras), stated)) in faces:
            raise InputError(f"{truth}: holds the camera {name} twice. Keep one.")
        faces[name] = {frame - first: LabelledFrame(own) for frame, own in frames.items()}
        length = cameras[name].frames if name in cameras else None
        if length and (beyond := [n for n in frames if not 0 <= n - first < length]):
            raise InputError(
                f"{truth}: labels frame {beyond[0]} of {name}, whose frames are {first} to "
                f"{first + length - 1}. Is it for this recording? Is --first-frame right?"
            )
    _check_cameras(cameras, faces, truth, "")
    return {name: frames for name, frames in faces.items() if name in cameras}


def _check_cameras(
    cameras: Mapping[str, object], labelled: Mapping[str, object], truth: Path, suffix: str
) -> None:
    if not labelled.keys() & cameras.keys():
        raise InputError(
            f"{truth}: holds no labels for these cameras, such as {next(iter(cameras))}{suffix}."
        )
    lacking = {"predictions": labelled - cameras.keys(), "labels": cameras - labelled.keys()}
    for lack, names in lacking.items():
        if names:
            log.warning("Left out, for want of %s: %s.", lack, ", ".join(sorted(names)))


def _read_mot_labels(cameras: dict[str, Predictions], truth: Path) -> dict[str, ByFrame]:
    files = mot.files_by_camera(truth, cameras)
    if len(cameras) == 1 and truth.is_file():
        files = dict.fromkeys(cameras, truth)
    _check_cameras(cameras, files, truth, ".txt")
    labels = {name: read_mot(files[name], labels=True) for name in cameras if name in files}
    for name, true in labels.items():
        _check_length(cameras[name], true, files[name])
    return labels


def _pair_mot_labels(cameras: dict[str, Predictions], truth: Path) -> Iterator[EvalFrame]:
    """Pairs predictions with MOT labels, which cannot say that a frame is labelled but empty."""
    labels = _read_mot_labels(cameras, truth)
    frames = np.unique([frame for by_frame in labels.values() for frame in by_frame]).astype(int)
    step = int(np.gcd.reduce(np.diff(frames))) if len(frames) >= _MIN_SPARSE_FRAMES else 1
    if step > 1:
        log.warning("Only one frame in %d is labelled, so only those frames count.", step)
    labelled, unlabelled = set(frames.tolist()), 0
    for name, true in labels.items():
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


def _match_pictures(
    cameras: dict[str, Predictions], labels: LabelFile, truth: Path, first: int | None
) -> dict[str, dict[int, str]]:
    """Returns the labelled pictures' names, by camera and frame."""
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
    names: dict[str, dict[int, str]] = {name: {} for name in cameras}
    for picture, (camera, frame) in places.items():
        names[camera][frame] = picture
    return names


def _pair_json_labels(
    cameras: dict[str, Predictions], labels: LabelFile, names: dict[str, dict[int, str]]
) -> Iterator[EvalFrame]:
    for name, named in names.items():
        camera = cameras[name]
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
