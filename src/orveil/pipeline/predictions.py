"""What a tool found, by camera and frame: from a work folder or from box files."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from orveil.core import boxes, skeleton
from orveil.core.instants import Watched
from orveil.core.labels import Figure
from orveil.core.tables import Frames, Poses, rows_by
from orveil.formats import mot
from orveil.media.footage import footage_of
from orveil.pipeline.exporting import bodies_in_every_frame
from orveil.work import folder
from orveil.work.results import Results

_FACE = [*skeleton.EYES, skeleton.CHIN]
_PLACED_POINT = 0.1  # a keypoint's score
_HARD = 0.33  # visibility

ByFrame = dict[int, list[Figure]]


@dataclass(frozen=True)
class Predicted:
    """One camera. `read` gives these frames, or all.

    `pictures`: each frame's file, where it has one. `frames`: how many, where that is known.
    """

    read: Callable[[Collection[int] | None], ByFrame]
    pictures: list[Path] = field(default_factory=list)
    frames: int | None = None
    has_faces: bool = False


def cameras_in(path: Path) -> dict[str, Predicted]:
    if folder.is_work(path):
        with folder.opened(path) as work:
            views = work.finished_cameras()
        return {
            view.camera.name: Predicted(
                partial(_read, view), _files(view), view.timeline.frames, True
            )
            for view in views
        }
    return {
        name: Predicted(lambda _, file=file: figures_in(file))  # type: ignore[misc]
        for name, file in mot.files_in(path).items()
    }


def figures_in(path: Path, labels: bool = False) -> ByFrame:
    """In `labels`, a score of 0 marks an area to ignore, as it does in MOTChallenge."""
    rows = mot.read(path)
    return {
        frame: [
            Figure(
                rows.box[n],
                float(rows.score[n]),
                person=str(rows.id[n]) if rows.id[n] >= 0 else None,
                hard=None if np.isnan(rows.visibility[n]) else bool(rows.visibility[n] < _HARD),
                ignored=labels and not rows.score[n],
            )
            for n in places
        ]
        for frame, places in rows_by(rows.frame)
    }


def _files(view: Results) -> list[Path]:
    camera = view.camera
    if camera.kind == "picture":
        return [camera.path]
    files = footage_of(camera).files() if camera.kind == "folder" and camera.path.is_dir() else []
    return files if len(files) == view.timeline.frames else []


def _read(view: Results, wanted: Collection[int] | None) -> ByFrame:
    figures: ByFrame = {}
    for chunk in range(view.timeline.chunks):
        frames = view["frames"].read(chunk, "frames", Frames)
        frames = frames[[wanted is None or frame in wanted for frame in frames.frame.tolist()]]
        if not len(frames):
            continue
        bodies, window = bodies_in_every_frame(view, chunk), view.around(chunk)
        poses = view.close_looks.read(window, "poses", Poses)
        poses = poses[poses.accepted]
        moved = Watched(poses, view.keyframes(window)).at(frames.time)
        for place, frame in enumerate(frames.frame.tolist()):
            now, near = bodies[bodies.frame == frame], moved[moved.frame == place]
            faces = _faces(poses[near.row], near.box)
            overlap = boxes.iou(now.box, near.box)
            figures[frame] = [
                Figure(box, round(score, 3), faces[row.argmax()] if row.any() else None)
                for box, score, row in zip(now.box, now.score.tolist(), overlap, strict=True)
            ]
    return figures


def _faces(poses: Poses, box: np.ndarray) -> np.ndarray:
    """The points of a keyframe, moved with their body to `box`."""
    points = poses.points[:, _FACE]
    moved = points[..., :2] + (boxes.centres(box) - boxes.centres(poses.box))[:, None]
    return np.where(points[..., 2:] >= _PLACED_POINT, moved, np.nan)
