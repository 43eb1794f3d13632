"""Runs the teacher on clips, and makes pseudo labels by tracking and cross-view association.

A box that is neither sure nor surely false is labelled unknown. If it were trained as background,
each miss would teach the next round to miss it too.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from heapq import merge

import numpy as np

from orveil.adaptation import frame_dataset
from orveil.adaptation.frame_dataset import Clip, FrameDataset, SampledFrame
from orveil.adaptation.schedules import TimeLimit
from orveil.core import boxes, skeleton
from orveil.core.images import shrink
from orveil.core.interpolation import KeyframeTracks
from orveil.core.labels import PRESENT, BoxLabels, TrainingLabels, unknown_points
from orveil.core.progress import Progress
from orveil.core.protocols import Frame, Models
from orveil.core.settings import Association, min_head_size
from orveil.core.tables import (
    HIGH_SCORE,
    Detections,
    Faces,
    Frames,
    Origin,
    People,
    Poses,
    Route,
    Routes,
    Tracks,
)
from orveil.inference.first_pass import FirstPass
from orveil.inference.rotated_search import RotatedFrame, search_rotated
from orveil.inference.router import ModelRouter
from orveil.io.media import keyframes, pictures
from orveil.io.media.footage import open_footage
from orveil.io.media.frame_types import DecodedFrame
from orveil.multiview.association import associate_cameras, fit_associator
from orveil.multiview.pair_sampling import STEP_SECONDS, TrackedCamera
from orveil.pipeline.box_stages import MAX_CLOCK_ERROR, SecondsFormat
from orveil.redaction import regions
from orveil.redaction.head_tracking import HEAD_POSE_IOU, track_heads
from orveil.tracking import tracker

MAX_FRAME_AREA = 1280 * 720
_FIRST_CLIP_SHARE = 0.25  # of the time: if only two clips are reached, the first is for validation
_FINE_SCAN_STRIDE = 5  # keyframes; tracks carry a small head between them
_MIN_UNKNOWN_SCORE = 0.3  # from this score, a rejected box may still be a person
_DUPLICATE_IOA = 0.7  # a rejected box this far inside an accepted one is surely false
_MIN_HEAD_SCORE, _MIN_KEYPOINT_SCORE = 0.5, 0.6
_MAX_UNSEEN_SECONDS = 0.45  # from a detection, for a head that tracking carried

DetectFn = Callable[[SampledFrame, Frame], Detections]


def schedule_clips(clips: list[Clip], limit: TimeLimit) -> Iterator[tuple[Clip, TimeLimit]]:
    """Yields each clip with its time limit, saving time for lighting states not yet served."""
    for index, clip in enumerate(clips):
        if limit.remaining <= 0 and index > 1:
            return
        unserved = {c.light for c in clips[index:]} - {c.light for c in clips[1:index]}
        share = _FIRST_CLIP_SHARE if index == 0 else 1 / max(len(unserved), 1)
        yield clip, limit.take_share(share)


def collect_bodies(dataset: FrameDataset, clip: Clip, detect: DetectFn, limit: TimeLimit) -> int:
    """Stores a clip's frames and bodies, and counts the frames. An empty camera rests a second."""
    found: list[tuple[SampledFrame, Detections]] = []
    resting = np.full(len(dataset.cameras), -np.inf)
    (dataset.folder / "pictures").mkdir(exist_ok=True)
    sources = [_decode_clip(dataset, camera, clip) for camera in range(len(dataset.cameras))]
    for time, camera, number, decoded in merge(*sources):
        if limit.remaining <= 0 and len(found) >= len(dataset.cameras):
            break
        if time >= resting[camera]:
            sample = SampledFrame(camera, number, time, clip, dataset.image_path(camera, number))
            pictures.write(sample.path, shrink(decoded.rgb(), MAX_FRAME_AREA))
            found.append((sample, detect(sample, sample.read())))
            if not (found[-1][1].score >= HIGH_SCORE / 2).any():
                resting[camera] = time + keyframes.MAX_GAP - keyframes.DEFAULT_GAP / 2
    keys = ((p, Frames(*np.array([[p.frame], [p.time], [True]]))) for p, _ in found)
    frames = dataset.group_by_camera(keys, Frames)
    dataset.write("bodies", clip, frames=frames, bodies=dataset.group_by_camera(found, Detections))
    return len(found)


def _decode_clip(
    dataset: FrameDataset, camera: int, clip: Clip
) -> Iterator[tuple[float, int, int, DecodedFrame]]:
    source = dataset.cameras[camera]
    start = clip.start - source.offset
    end, first = start + frame_dataset.CLIP_SECONDS, clip.number * frame_dataset.CLIP_FRAME_STRIDE
    for index, frame in enumerate(open_footage(source).between(start, end, keyframes.DEFAULT_GAP)):
        yield frame.time + source.offset, camera, first + index, frame


def scan_heads(models: Models, frame: Frame, only_finer: bool = False) -> Detections:
    """Searches the whole frame for heads, as finely as a run on video does."""
    return models.search_heads(frame, min_head_size(frame.rgb[..., 0].size), None, only_finer)


def collect_poses_and_heads(
    dataset: FrameDataset, clip: Clip, people: list[People], models: Models, limit: TimeLimit
) -> None:
    """Stores a clip's poses and heads, with the searches for small and for rotated heads."""
    poses: list[tuple[SampledFrame, Poses]] = []
    heads: list[tuple[SampledFrame, Detections]] = []
    faces: list[tuple[SampledFrame, Faces]] = []
    for sample in dataset.by_clip.get(clip.number, []):
        if limit.remaining <= 0 and len(poses) >= len(dataset.cameras):
            break
        frame, rows = sample.read(), sample.select_rows(people)
        routes = Routes(*np.array([[frame.number], [frame.time], [Route.GENERAL]]))
        first_pass = FirstPass(routes, models.detect([frame]))
        bodies = Tracks.of(rows[rows.accepted | (rows.person > 0)].columns())
        found, in_crops = ModelRouter(models, None, first_pass).estimate_poses(frame, bodies)
        small = [] if sample.frame % _FINE_SCAN_STRIDE else [scan_heads(models, frame, True)]
        poses.append((sample, found))
        heads.append((sample, Detections.join([first_pass.found.heads, in_crops, *small])))
        faces.append((sample, first_pass.found.faces))
    group = dataset.group_by_camera
    frames = group(((p, p.select_rows(dataset.keyframes)) for p, _ in poses), Frames)
    all_heads, all_poses = group(heads, Detections), group(poses, Poses)
    for camera, own_faces in enumerate(group(faces, Faces)):
        samples = (sample for sample, _ in poses if sample.camera == camera)
        own = [RotatedFrame.of(one.frame, one.time, one.read, models) for one in samples]
        rotated = search_rotated(own, all_heads[camera], own_faces)
        all_heads[camera] = Detections.join([all_heads[camera], rotated])
    dataset.write("looks", clip, frames=frames, poses=all_poses, heads=all_heads)


def track_and_associate(
    dataset: FrameDataset, found: list[Detections], progress: Progress
) -> tuple[list[People], list[str]]:
    """Returns each camera's bodies after tracking and cross-view association, and any notices."""
    tracked = []
    per_camera = zip(dataset.cameras, found, dataset.keyframes, strict=True)
    for index, (camera, rows, keys) in enumerate(per_camera):
        samples = [sample for sample in dataset.samples if sample.camera == index]
        size = samples[0].read().rgb.shape[1::-1] if samples else (camera.width, camera.height)
        step = float(np.median(np.diff(keys.time))) if len(keys) > 1 else STEP_SECONDS
        tracks = KeyframeTracks(_track_bodies(rows, keys), keys)
        tracked.append(TrackedCamera.in_memory(camera.name, size, tracks, step))
    fit = fit_associator(tracked, Association.MIXTURE, MAX_CLOCK_ERROR, SecondsFormat(), progress)
    parts = [part for _, part in associate_cameras(fit.cameras, fit.associator, progress)]
    alone = [one.name for one, sync in zip(tracked, fit.sync, strict=True) if not sync.partners]
    notices = [f"No other camera could vouch for the labels of {', '.join(alone)}."] * bool(alone)
    return [People.join(camera) for camera in zip(*parts, strict=True)], notices


def _split_at_gaps(keyframes: Frames) -> list[Frames]:
    breaks = np.flatnonzero(np.diff(keyframes.time) >= frame_dataset.CLIP_GAP_SECONDS) + 1
    return [keyframes[rows] for rows in np.split(np.arange(len(keyframes)), breaks)]


def _track_bodies(found: Detections, keyframes: Frames) -> Tracks:
    parts: list[Tracks] = []
    for run in _split_at_gaps(keyframes):
        tracks = tracker.track_bodies(found[np.isin(found.frame, run.frame)], run)
        taken = sum(map(len, parts))
        parts.append(replace(tracks, track=tracks.track + taken * (tracks.track > 0)))
    return Tracks.join(parts)


def label_bodies(rows: Tracks) -> BoxLabels:
    """Splits one frame's tracked bodies into sure and unknown boxes."""
    sure = rows.accepted
    duplicate = (boxes.ioa(rows.box, rows.box[sure]) >= _DUPLICATE_IOA).any(axis=1)
    unknown = (rows.origin == Origin.PREDICTED) | ((rows.score >= _MIN_UNKNOWN_SCORE) & ~duplicate)
    return BoxLabels(rows.box[sure], rows.box[unknown & ~sure])


@dataclass(frozen=True)
class HeadPoseLabels:
    """Each camera's results on the frames that had a crop pass. `heads` includes unsure ones."""

    frames: list[Frames]
    poses: list[Poses]
    heads: list[Tracks]

    @staticmethod
    def from_dataset(dataset: FrameDataset) -> "HeadPoseLabels":
        frames = dataset.read("looks", "frames", Frames)
        poses = dataset.read("looks", "poses", Poses)
        detections, heads = dataset.read("looks", "heads", Detections), []
        for keys, found, posed in zip(frames, detections, poses, strict=True):
            runs = (_track_heads(found, posed, run) for run in _split_at_gaps(keys))
            heads.append(Tracks.join(map(accept_sure_heads, runs)))
        return HeadPoseLabels(frames, poses, heads)

    def has(self, sample: SampledFrame) -> bool:
        return len(sample.select_rows(self.frames)) > 0

    def hard_heads(self, sample: SampledFrame) -> np.ndarray:
        """Returns the hard examples: sure heads that no model detected well in this frame."""
        heads = sample.select_rows(self.heads)
        return heads.box[heads.accepted & (heads.origin != Origin.DETECTED)]

    def labels(self, sample: SampledFrame, rows: People) -> TrainingLabels:
        return label_frame(rows, sample.select_rows(self.poses), sample.select_rows(self.heads))


def label_frame(rows: Tracks, poses: Poses, heads: Tracks) -> TrainingLabels:
    """Builds one frame's labels. A pose with no sure head gets an unknown head and keypoints."""
    sure_heads = heads.box[heads.accepted]
    has_head = boxes.iou(poses.head, sure_heads).max(axis=1, initial=0) >= HEAD_POSE_IOU
    guesses = [regions.upright_head(box) for box in poses.box[~has_head]]
    unknown = [heads.box[~heads.accepted], poses.head[~has_head], np.reshape(guesses, (-1, 4))]
    head_labels = BoxLabels(sure_heads, np.concatenate(unknown))

    poses, has_head = poses[poses.accepted], has_head[poses.accepted]
    points = unknown_points(len(poses))
    sure = (poses.points[..., 2] >= _MIN_KEYPOINT_SCORE) & has_head[:, None]
    points[sure] = np.column_stack([poses.points[sure][:, :2], np.full(sure.sum(), PRESENT)])
    centres = np.column_stack([boxes.centres(poses.head), np.full(len(poses), PRESENT)])
    points[has_head, skeleton.HEAD_CENTRE] = centres[has_head]
    return TrainingLabels(label_bodies(rows), head_labels, points)


def _track_heads(detections: Detections, poses: Poses, run: Frames) -> Tracks:
    numbers = run.frame.tolist()
    return track_heads(detections.of_frames(numbers), poses.of_frames(numbers), run)


def accept_sure_heads(heads: Tracks) -> Tracks:
    """Accepts only the heads that are on a high-scoring track, at or near a detection."""
    sure = heads.accepted & (tracker.smooth_scores(heads) >= _MIN_HEAD_SCORE)
    sure &= heads.seconds_unseen() <= _MAX_UNSEEN_SECONDS
    lone = np.bincount(heads.track)[heads.track] < 3
    return replace(heads, accepted=sure & ~lone)
