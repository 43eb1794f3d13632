"""What a tool found, by camera and frame: from a work folder or from box files."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from orveil.core import boxes, skeleton
from orveil.core.errors import InputError
from orveil.core.instants import Watched
from orveil.core.labels import Figure
from orveil.core.records import Camera
from orveil.core.tables import Frames, Poses, rows_by
from orveil.formats import mot
from orveil.media.footage import footage_of
from orveil.pipeline.exporting import bodies_in_every_frame
from orveil.work import folder
from orveil.work.results import Results

_FACE = [*skeleton.EYES, skeleton.CHIN]
_PLACED_POINT = 0.1  # a keypoint's score
_SAME_BODY = 0.5  # IoU of a body with the box in which a pose was sought
_HARD = 0.33  # visibility

ByFrame = dict[int, list[Figure]]


@dataclass(frozen=True)
class Predicted:
    """One camera. `read` gives these frames, or all.

    `frames`: how many, where that is known. `source`: the camera, if orveil was the tool.
    """

    read: Callable[[Collection[int] | None], ByFrame]
    frames: int | None = None
    source: Camera | None = None

    @property
    def stands_alone(self) -> bool:
        """An unrelated picture, which shares its instant with no other."""
        return self.source is not None and self.source.kind == "picture"

    @cached_property
    def pictures(self) -> list[Path]:
        """Each frame's file, where it has one."""
        camera = self.source
        if camera is None or camera.kind == "video":
            return []
        files = footage_of(camera).files() if self.stands_alone or camera.path.is_dir() else []
        if len(files) != self.frames:
            raise InputError(
                f"{camera.path}: no longer holds the {self.frames} pictures of {camera.name}, "
                "whose names say which label is whose. Put them back."
            )
        return files


def cameras_in(path: Path) -> dict[str, Predicted]:
    if folder.is_work(path):
        with folder.opened(path) as work:
            views = work.finished_cameras()
        return {
            view.camera.name: Predicted(partial(_read, view), view.timeline.frames, view.camera)
            for view in views
        }
    return {name: Predicted(partial(_boxes, file)) for name, file in mot.files_in(path).items()}


def _boxes(path: Path, _: Collection[int] | None) -> ByFrame:
    return figures_in(path)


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
            # One to one: a body with no pose must not borrow its neighbour's face.
            overlap = boxes.iou(now.box, near.box)
            pairs = zip(*linear_sum_assignment(overlap, maximize=True), strict=True)
            own = {body: faces[pose] for body, pose in pairs if overlap[body, pose] >= _SAME_BODY}
            figures[frame] = [
                Figure(box, round(score, 3), own.get(body))
                for body, (box, score) in enumerate(zip(now.box, now.score.tolist(), strict=True))
            ]
    return figures


def _faces(poses: Poses, box: np.ndarray) -> np.ndarray:
    """The points of a keyframe, moved with their body to `box`."""
    points = poses.points[:, _FACE]
    moved = points[..., :2] + (boxes.centres(box) - boxes.centres(poses.box))[:, None]
    return np.where(points[..., 2:] >= _PLACED_POINT, moved, np.nan)
