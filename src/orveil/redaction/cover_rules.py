"""The rules that turn heads and bodies into covers. An unclear region gets a larger one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from orveil.core import boxes, skeleton
from orveil.core.records import Camera, Role
from orveil.core.settings import Region
from orveil.core.tables import (
    HIGH_SCORE,
    Category,
    Covers,
    Detections,
    Faces,
    Frames,
    Origin,
    Poses,
    Shape,
    Tracks,
)
from orveil.redaction import regions
from orveil.redaction.cover_interpolation import CoverGrowth, interpolate_covers
from orveil.redaction.head_tracking import HEAD_POSE_IOU, is_confident, track_heads

RULES_REVISION = 4  # stored with an analysis, which keeps the covers that its reviewer saw
MIN_POSE_HEAD_SCORE = 0.3
_HEAD_FACE_IOU = 0.5  # of a head with the head box that a face was found on
_MIN_FACE_UPRIGHTNESS = 0.6  # the network boxes a tilted face poorly
_MAX_WIDENING, _SMALL_HEAD = 1.15, 0.1  # of a head's area; of the picture's mean side
LENGTH_IN_HEADS = {Region.HALF_BODY: 4.5, Region.BODY: 8.0}
# A box's error is much the same in pixels whatever its size, so a small head needs a wider margin.
# Margins are shares of a head's longer side, and errors are shares of the picture's mean side.
_VIDEO_ERROR, _BASE_MARGIN = 0.0125, 0.04
_MIN_MARGIN, _MAX_MARGIN = 0.18, 0.26  # with less, the rim of a face under a large cap shows
WEAK_EXTRA, _UNSEEN_EXTRA = 0.12, 0.22  # such a head's box is less exact
_FACE_MARGIN = 0.3  # of a detected face's longer side
# A picture that stands alone has no other frames to steady its boxes, so its covers are wider.
_STILL_PADDING_PX = 3.0
_STILL_HEAD_MARGIN, _MIN_STILL_ERROR_PX = 0.05, 8.0
# Nor can a track speak for its faint heads, so those that cost little to cover are covered.
_MAX_FAINT_HEAD = 0.1  # of the picture's mean side
GROWTH = CoverGrowth(linger=0.2, unseen=0.7, lone=0.6, swerve=0.1)


@dataclass(frozen=True)
class _StillMargins:
    """What differs by revision. A box's `error` joins its margin, up to `max_error` of its size."""

    face: float
    error: float
    max_error: float


_STILL = _StillMargins(face=0.13, error=0.015, max_error=0.3)
_STILL_BEFORE_4 = _StillMargins(face=0.15, error=0.02, max_error=0.45)


@dataclass(frozen=True)
class Scene:
    """What was found in a time span of one camera. `heads` are the tracks that get a cover.

    `plan` applies the cover rules, which are the legacy ones for an older work folder.
    `rules` is their revision. In the first, every head has one margin, and a tilted face can count
    as clear. In the second, video still has that margin, and a picture's faint heads stay clear.
    In the third, a head that the frame cuts is not enlarged, a picture's heads have wider margins,
    each keyframe alone decides on a guessed head, and a widened head can be narrowed to its face.
    """

    width: int
    height: int
    keyframes: Frames
    poses: Poses
    heads: Tracks
    plan: Callable[["Scene", Region, Frames], Covers]
    faces: Faces = field(default_factory=Faces.empty)
    rules: int = RULES_REVISION

    @staticmethod
    def build(
        camera: Camera, keyframes: Frames, poses: Poses, heads: Detections, faces: Faces,
        rules: int = RULES_REVISION,
    ) -> "Scene":  # fmt: skip
        """Tracks the `heads` to make a scene, for recordings and live streams alike."""
        size, alone = (camera.width, camera.height), rules > 2 and len(keyframes) == 1
        faint_up_to = alone * _MAX_FAINT_HEAD * _mean_side(*size)
        tracks = track_heads(heads, poses, keyframes, faint_up_to, guess_by_track=rules > 3)
        heads = tracks[tracks.accepted]
        if camera.role is Role.SCREEN:  # its scans and dials often look a little like heads
            heads, poses = heads[is_confident(heads)], poses[poses.head_score >= HIGH_SCORE]
        return Scene(*size, keyframes, poses, heads, plan_covers, faces, rules)

    @property
    def has_still_margins(self) -> bool:
        return self.rules > 1 and len(self.keyframes) == 1

    @property
    def still(self) -> _StillMargins:
        return _STILL if self.rules > 3 else _STILL_BEFORE_4

    def widen_cut(self, box: np.ndarray, head: np.ndarray) -> np.ndarray:
        return regions.widen_cut(box, head, self.width, self.height) if self.rules > 3 else box

    def covers(self, region: Region, frames: Frames, margin: float = 1.0) -> Covers:
        """Returns the covers of `frames`, which lie in the scene, scaled by `margin`."""
        covers = self.plan(self, region, frames)
        return covers if margin == 1 else replace(covers, box=boxes.scale(covers.box, margin))


def head_ious(
    heads: Detections, owners: Poses | Faces
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yields, for each frame, the rows of `heads`, the rows of `owners` and their heads' IoU."""
    for frame in np.intersect1d(heads.frame, owners.frame):
        rows, others = np.flatnonzero(heads.frame == frame), np.flatnonzero(owners.frame == frame)
        yield rows, others, boxes.iou(heads.box[rows], owners.head[others])


def narrow_to_faces(scene: Scene, region: Region) -> tuple[Tracks, Tracks]:
    """Splits the heads into those with a clear face, boxed for `region`, and the rest."""
    heads, poses = scene.heads, scene.poses[scene.poses.head_score >= MIN_POSE_HEAD_SCORE]
    face_rows = _match_to_heads(heads, scene.faces, _HEAD_FACE_IOU)
    pose_rows = _match_to_heads(heads, poses, HEAD_POSE_IOU)
    clear, box = is_confident(heads), heads.box.copy()
    for row in np.flatnonzero(clear):
        faces = scene.faces[face_rows[row]]
        parts = _face_boxes(scene, box[row], faces, poses[pose_rows[row]], region)
        clear[row] = bool(parts)
        box[row] = boxes.bounds(np.reshape(parts, (-1, 2))) if parts else box[row]
    narrow = stays_clear(clear, scene)
    return replace(heads, box=box)[narrow], heads[~narrow]


def _match_to_heads(heads: Tracks, owners: Poses | Faces, min_iou: float) -> list[np.ndarray]:
    rows = [np.empty(0, int)] * len(heads)
    for head_rows, owner_rows, iou in head_ious(heads, owners):
        for row, matches in zip(head_rows, iou >= min_iou, strict=True):
            rows[row] = owner_rows[matches]
    return rows


def _face_boxes(
    scene: Scene, head: np.ndarray, faces: Faces, poses: Poses, region: Region
) -> list[np.ndarray]:
    """Returns no box unless all faces and poses on this head agree: it may be two people."""
    if scene.rules > 3 and _may_hide_another(scene, head, np.vstack([faces.head, poses.head])):
        return []
    pairs = list(zip(poses.points, poses.whole_body, strict=True))
    if not len(faces):  # a student finds no faces, but gives the eyes and the chin
        cover = regions.face_cover if region == Region.FACE else regions.eyes_cover
        clear = all(regions.has_face(points, head) for points, _ in pairs)
        return [cover(points, head, whole_body) for points, whole_body in pairs] * clear
    tilted = scene.rules > 1 and (faces.uprightness < _MIN_FACE_UPRIGHTNESS).any()
    if tilted or not regions.is_clear_face(faces, head).all():
        return []
    faces = replace(faces, box=scene.widen_cut(faces.box, faces.head))
    if region == Region.FACE:
        landmarks = regions.landmark_boxes(poses, skeleton.WHOLE_FACE)
        margin: np.ndarray | float = _FACE_MARGIN
        if scene.has_still_margins:
            margin = _still_error(scene, faces.box)[:, None] + scene.still.face
        return [*regions.detected_face_cover(faces.box, margin), *landmarks]
    if not regions.has_eyes(np.concatenate([faces.points, poses.points])).all():
        return []
    landmarks = regions.landmark_boxes(poses, skeleton.WHOLE_EYES)
    return [*regions.detected_eyes_cover(faces), *landmarks]


def _may_hide_another(scene: Scene, head: np.ndarray, plain: np.ndarray) -> bool:
    """Returns whether a small head's box was widened well beyond the `plain` ones found there."""
    small = boxes.sizes(plain).max(initial=0) < _SMALL_HEAD * _mean_side(scene.width, scene.height)
    return bool(small and boxes.areas(head) > _MAX_WIDENING * boxes.areas(plain).max(initial=0))


def stays_clear(clear: np.ndarray, scene: Scene) -> np.ndarray:
    """Masks the heads that are clear at both neighbouring keyframes too, as one may be luck."""
    tracks, count = scene.heads.track, len(scene.keyframes)
    index = np.searchsorted(scene.keyframes.frame, scene.heads.frame)
    clear_at = set(zip(tracks[clear].tolist(), index[clear].tolist(), strict=True))
    stable = [
        all((track, near) in clear_at for near in (at - 1, at, at + 1) if 0 <= near < count)
        for track, at in zip(tracks.tolist(), index.tolist(), strict=True)
    ]
    return np.array(stable, bool)


@dataclass(frozen=True)
class KeyframeCovers:
    """Covers of one shape and category at keyframes, before interpolation."""

    rows: Tracks
    shape: int
    doubtful: bool = False
    category: int = Category.HEAD


def plan_covers(scene: Scene, region: Region, frames: Frames) -> Covers:
    """Applies each of `COVER_RULES`, and interpolates its covers to `frames`."""
    parts, keyframes = [], scene.keyframes
    for part in (part for rule in COVER_RULES for part in rule(scene, region)):
        covers = interpolate_covers(part.rows, keyframes, frames, part.shape, part.doubtful, GROWTH)
        parts.append(replace(covers, category=np.full(len(covers), part.category)))
    return Covers.join(parts)


def cover_heads(scene: Scene, region: Region) -> list[KeyframeCovers]:
    """Covers each head whole, or only its face or eyes if `region` asks and they are clear."""
    guessed = scene.heads.origin == Origin.GUESSED
    covers = [_cover_heads(scene, scene.heads[guessed], doubtful=True)]
    covers.append(_cover_heads(scene, bridge_head_jumps(scene)))
    if region in (Region.FACE, Region.EYES):
        narrow, whole = narrow_to_faces(scene, region)
        shape = Shape.OVAL if region == Region.FACE else Shape.RECTANGLE
        covers.append(KeyframeCovers(narrow, shape, category=Category.FACE))
        covers.append(_cover_heads(scene, whole[whole.origin != Origin.GUESSED], doubtful=True))
    else:
        covers.append(_cover_heads(scene, scene.heads[~guessed]))
    return list(map(_widen_still, covers)) if len(scene.keyframes) == 1 else covers


def _widen_still(covers: KeyframeCovers) -> KeyframeCovers:
    box = covers.rows.box
    box = boxes.from_centres(boxes.centres(box), boxes.sizes(box) + _STILL_PADDING_PX)
    return replace(covers, rows=with_boxes(covers.rows, box))


def with_boxes(rows: Tracks, box: np.ndarray | list[np.ndarray]) -> Tracks:
    return Tracks.of(rows.columns() | {"box": np.reshape(box, (-1, 4))})


def _cover_heads(scene: Scene, rows: Tracks, doubtful: bool = False) -> KeyframeCovers:
    margin = np.where(is_confident(rows), 0, WEAK_EXTRA)
    margin = np.where(rows.origin == Origin.FILLED, _UNSEEN_EXTRA, margin)
    if scene.has_still_margins:
        margin += _still_error(scene, rows.box) + _STILL_HEAD_MARGIN
    elif scene.rules > 2:
        margin += video_margin(rows.box, scene.width, scene.height)
    else:
        margin += _MIN_MARGIN
    box = scene.widen_cut(rows.box, rows.box)
    box = regions.head_cover(box, scene.width, scene.height, margin[:, None])
    return KeyframeCovers(with_boxes(rows, box), Shape.OVAL, doubtful)


def video_margin(box: np.ndarray, width: int, height: int) -> np.ndarray:
    """Returns the margin of each confident head."""
    error = _VIDEO_ERROR * _mean_side(width, height) / boxes.sizes(box).max(axis=1).clip(1)
    return (_BASE_MARGIN + error).clip(_MIN_MARGIN, _MAX_MARGIN)


def _mean_side(width: int, height: int) -> float:
    return (width * height) ** 0.5


def _still_error(scene: Scene, box: np.ndarray) -> np.ndarray:
    """Returns the error to allow for each box of a lone picture, as a share of its longer side."""
    pixels = max(scene.still.error * _mean_side(scene.width, scene.height), _MIN_STILL_ERROR_PX)
    return np.minimum(pixels / boxes.sizes(box).max(axis=1).clip(1), scene.still.max_error)


def bridge_head_jumps(scene: Scene) -> Tracks:
    """Returns head boxes from a body's track where the head moved too far for its own track."""
    heads, poses = scene.heads, scene.poses[scene.poses.track > 0]
    last_frame = dict(zip(heads.track.tolist(), heads.frame.tolist(), strict=True))
    head_ends, has_head = np.zeros((2, len(poses)), bool)
    for head_rows, pose_rows, iou in head_ious(heads, poses):
        has_head[pose_rows] = iou.max(axis=0) >= HEAD_POSE_IOU
        ending = np.array([last_frame[n] for n in heads.track[head_rows]]) == heads.frame[head_rows]
        head_ends[pose_rows] = ending[iou.argmax(axis=0)]
    jumps = np.zeros(len(poses), bool)
    for track in np.unique(poses.track):
        before, after = (rows := np.flatnonzero(poses.track == track))[:-1], rows[1:]
        broken = has_head[before] & head_ends[before] & has_head[after]
        jumps[before[broken]] = jumps[after[broken]] = True
    return with_boxes(poses[jumps], poses.head[jumps])


def cover_bodies(scene: Scene, region: Region) -> list[KeyframeCovers]:
    """Covers whole or half bodies, and the place below each head that has no body."""
    if region not in LENGTH_IN_HEADS:
        return []
    # A rejected box with a confident head of its own is a body after all.
    poses = scene.poses[scene.poses.accepted | (scene.poses.head_score >= HIGH_SCORE)]
    half_body = region == Region.HALF_BODY
    halved = np.array([half_body and regions.has_trunk(p) for p in poses.points], bool)
    halves, wholes = poses[halved], poses[~halved]
    upper = list(map(regions.half_body_cover, halves.box, halves.points, halves.whole_body))

    heads = scene.heads[(scene.heads.score >= HIGH_SCORE) | (scene.heads.origin == Origin.FILLED)]
    alone = np.ones(len(heads), bool)
    for head_rows, _, iou in head_ious(heads, poses):
        alone[head_rows] = iou.max(axis=1) < HEAD_POSE_IOU
    lone = heads[alone]
    return [
        KeyframeCovers(with_boxes(rows, box), Shape.RECTANGLE, doubtful, Category.BODY)
        for rows, box, doubtful in (
            (halves, upper, False),
            (wholes, regions.body_cover(wholes.box), half_body),
            (lone, regions.body_below_head(lone.box, LENGTH_IN_HEADS[region]), True),
        )
    ]


COVER_RULES = [cover_heads, cover_bodies]
