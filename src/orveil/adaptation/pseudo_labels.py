"""From what the models saw, through time and the other cameras, to labels.

What is neither sure nor surely false is unknown. Taught as background, each miss would teach the
next round to miss it too.
"""

from dataclasses import dataclass, replace

import numpy as np

from orveil.adaptation.album import BREAK, Album, Picture
from orveil.core import boxes, skeleton
from orveil.core.examples import PRESENT, Labels, Marks, unknown_points
from orveil.core.instants import Watched
from orveil.core.progress import Progress
from orveil.core.settings import Association
from orveil.core.tables import Detections, Frames, Origin, People, Poses, Tracks
from orveil.cover import regions
from orveil.cover.heads import tracked
from orveil.cover.scene import SAME_HEAD
from orveil.pipeline import crossing
from orveil.tracking import bytetrack, judging, merging
from orveil.views import association
from orveil.views.linking import linked
from orveil.views.sampling import STEP, View

_PLAUSIBLE = 0.3  # the score from which a rejected box may yet be someone
_PIECE = 0.7  # of a rejected box, inside an accepted one: a duplicate, and surely false
_SURE_HEAD, _SURE_POINT = 0.5, 0.6
_LONGEST_CARRY = 0.45  # seconds from a sighting, for a head that tracking carried


def people(
    album: Album, found: list[Detections], progress: Progress
) -> tuple[list[People], list[str]]:
    """Each camera's bodies after tracking and recovery across views, and any notices."""
    views = []
    for place, (camera, rows, keys) in enumerate(
        zip(album.cameras, found, album.keyframes, strict=True)
    ):
        own = [picture for picture in album.pictures if picture.camera == place]
        size = own[0].read().rgb.shape[1::-1] if own else (camera.width, camera.height)
        step = float(np.median(np.diff(keys.time))) if len(keys) > 1 else STEP
        views.append(View.of(camera.name, size, Watched(_tracked(rows, keys), keys), step))
    learned = association.learn(
        views, Association.MIXTURE, crossing.REACH, crossing.InSeconds(), progress
    )
    parts = [part for _, part in linked(learned.views, learned.associator, progress)]
    alone = [view.name for view, ties in zip(views, learned.ties, strict=True) if not ties.partners]
    notices = [f"No other camera could vouch for the labels of {', '.join(alone)}."] * bool(alone)
    return [People.join(camera) for camera in zip(*parts, strict=True)], notices


def _runs(keyframes: Frames) -> list[Frames]:
    breaks = np.flatnonzero(np.diff(keyframes.time) >= BREAK) + 1
    return [keyframes[rows] for rows in np.split(np.arange(len(keyframes)), breaks)]


def _tracked(found: Detections, keyframes: Frames) -> Tracks:
    parts: list[Tracks] = []
    for run in _runs(keyframes):
        tracks = merging.two_way(found[np.isin(found.frame, run.frame)], bytetrack.BODIES)
        tracks = judging.judged(merging.filled(tracks, run))
        taken = sum(map(len, parts))
        parts.append(replace(tracks, track=tracks.track + taken * (tracks.track > 0)))
    return Tracks.join(parts)


def bodies(rows: Tracks) -> Marks:
    """Of one picture."""
    sure = rows.accepted
    piece = (boxes.share_inside(rows.box, rows.box[sure]) >= _PIECE).any(axis=1)
    unknown = (rows.origin == Origin.PREDICTED) | ((rows.score >= _PLAUSIBLE) & ~piece)
    return Marks(rows.box[sure], rows.box[unknown & ~sure])


@dataclass(frozen=True)
class Looked:
    """For each camera, in the pictures that were looked at. `heads` has the doubtful too."""

    frames: list[Frames]
    poses: list[Poses]
    heads: list[Tracks]

    @staticmethod
    def of(album: Album) -> "Looked":
        frames, poses = album.read("looks", "frames", Frames), album.read("looks", "poses", Poses)
        heads = [
            Tracks.join(judged_heads(_tracked_heads(seen, own, run)) for run in _runs(keyframes))
            for keyframes, seen, own in zip(
                frames, album.read("looks", "heads", Detections), poses, strict=True
            )
        ]
        return Looked(frames, poses, heads)

    def has(self, picture: Picture) -> bool:
        return len(picture.among(self.frames)) > 0

    def carried(self, picture: Picture) -> np.ndarray:
        """The sure heads that no model saw well here: the hard examples."""
        heads = picture.among(self.heads)
        return heads.box[heads.accepted & (heads.origin != Origin.DETECTED)]

    def labels(self, picture: Picture, rows: People) -> Labels:
        return of_picture(rows, picture.among(self.poses), picture.among(self.heads))


def of_picture(rows: Tracks, poses: Poses, heads: Tracks) -> Labels:
    own = boxes.iou(poses.head, heads.box[heads.accepted]).max(axis=1, initial=0) >= SAME_HEAD
    guesses = [regions.top_of_body(box) for box in poses.box[~own]]
    unknown = np.concatenate(
        [heads.box[~heads.accepted], poses.head[~own], np.reshape(guesses, (-1, 4))]
    )

    poses, own = poses[poses.accepted], own[poses.accepted]
    points = unknown_points(len(poses))
    sure = (poses.points[..., 2] >= _SURE_POINT) & own[:, None]
    points[sure] = np.column_stack([poses.points[sure][:, :2], np.full(sure.sum(), PRESENT)])
    centres = np.column_stack([boxes.centres(poses.head), np.full(len(poses), PRESENT)])
    points[own, skeleton.HEAD_CENTRE] = centres[own]
    return Labels(bodies(rows), Marks(heads.box[heads.accepted], unknown), points)


def _tracked_heads(sightings: Detections, poses: Poses, run: Frames) -> Tracks:
    numbers = run.frame.tolist()
    return tracked(sightings.of_frames(numbers), poses.of_frames(numbers), run)


def judged_heads(heads: Tracks) -> Tracks:
    """`accepted`: on a track that is seen well, and seen itself or close to a sighting."""
    sure = heads.accepted & (judging.evidence(heads) >= _SURE_HEAD)
    sure &= heads.unseen() <= _LONGEST_CARRY
    lone = np.bincount(heads.track)[heads.track] < 3
    return replace(heads, accepted=sure & ~lone)
