"""Computes the box that hides a head, face, eyes or body at one keyframe, with margins."""

import numpy as np

from orveil.core import boxes, skeleton
from orveil.core.tables import Faces, Poses

# Shares of a head's longer side.
_EDGE_MARGIN = 0.12  # added for a head at the frame's edge, whose box is less exact
_POINT_ERROR = 0.23  # allowed for a face that is known only by its eyes and chin
_EYE_RADIUS = 0.08

_EYE_REACH = 0.33  # share of a face's longer side, around each eye, which is placed only roughly
_MIN_FACE_AREA_RATIO = 0.2  # share of its head's area
_MIN_FACE_SCORE = 0.8
_MIN_POINT_SCORE = 0.6
_MIN_PAIR_SCORE = 0.25  # lower, since left and right are confused and each then scores half
_BODY_SCALE = 1.12
_PAST_HIPS = 0.45  # share of the trunk's length
_EDGE_DISTANCE = 0.06  # share of a head's size
_CUT_SCALE = 1.15
PADDING_PX = 3.0  # for rounding, and for colour that video stores at half size
# Whole-body points only ever widen a region, so the margins measured without them still hold.
_NO_KEYPOINTS = np.zeros((skeleton.WHOLE_BODY, 3))


def head_cover(box: np.ndarray, width: int, height: int, margin: np.ndarray | float) -> np.ndarray:
    """Returns cover boxes for (n, 4) heads. `margin` is a share of the longer side.

    The oval of a head that the frame cuts is centred on the edge, or it would miss the corners.
    """
    low, high, size = box[:, :2], box[:, 2:], boxes.sizes(box)
    cut_low, cut_high = _cut_sides(box, width, height)
    low = low - size * (cut_low + cut_high * _EDGE_MARGIN)
    high = high + size * (cut_high + cut_low * _EDGE_MARGIN)
    longer = size.max(axis=-1, keepdims=True)
    return boxes.from_centres((low + high) / 2, high - low + longer * margin + PADDING_PX)


def widen_cut(box: np.ndarray, head: np.ndarray, width: int, height: int) -> np.ndarray:
    """Enlarges each head's or face's `box` if the frame cuts its `head`: it is less exact then."""
    cut = np.hstack(_cut_sides(head, width, height)).any(axis=1, keepdims=True)
    return np.where(cut, boxes.clip(boxes.scale(box, _CUT_SCALE), width, height), box)


def _cut_sides(head: np.ndarray, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    near = _EDGE_DISTANCE * boxes.sizes(head)
    return head[:, :2] < near, head[:, 2:] > (width, height) - near


def upright_head(body: np.ndarray) -> np.ndarray:
    """Returns the box where an upright person's head would be."""
    width, height = boxes.sizes(body)
    size = np.array([min(width, 0.45 * height), 0.3 * height])
    centre = np.array([boxes.centres(body)[0], body[1] + 0.1 * height])
    return boxes.from_centres(centre, size + PADDING_PX)


def has_head_point(points: np.ndarray) -> np.ndarray:
    """Returns whether each of (n, keypoints, 3) poses has a confident head centre."""
    return points[:, skeleton.HEAD_CENTRE, 2] >= _MIN_POINT_SCORE


def is_clear_face(faces: Faces, head_box: np.ndarray) -> np.ndarray:
    """Returns whether each face is confident, lies on this head and is large enough for it."""
    inside = boxes.ioa(faces.box, boxes.scale(head_box[None], 1.25))[:, 0] >= 0.9
    large = boxes.areas(faces.box) >= _MIN_FACE_AREA_RATIO * boxes.areas(head_box)
    return (faces.score >= _MIN_FACE_SCORE) & inside & large


def has_eyes(points: np.ndarray) -> np.ndarray:
    """Returns whether each of (n, keypoints, 3) poses has both eyes with confidence."""
    return np.asarray((points[:, skeleton.EYES, 2] >= _MIN_POINT_SCORE).all(axis=1))


def detected_face_cover(box: np.ndarray, margin: np.ndarray | float) -> np.ndarray:
    """Returns cover boxes for (n, 4) detected faces. `margin` is a share of the longer side."""
    size = boxes.sizes(box)
    longer = size.max(axis=-1, keepdims=True)
    return boxes.from_centres(boxes.centres(box), size + longer * margin + PADDING_PX)


def detected_eyes_cover(faces: Faces) -> np.ndarray:
    """Returns a box over both eyes and brows of each detected face."""
    box = boxes.bounds(faces.points[:, skeleton.EYES, :2])
    margin = 2 * _EYE_REACH * boxes.sizes(faces.box).max(axis=-1, keepdims=True)
    return boxes.from_centres(boxes.centres(box), boxes.sizes(box) + margin + PADDING_PX)


def landmark_boxes(poses: Poses, indices: list[int]) -> np.ndarray:
    """Returns a small box around each confident whole-body keypoint among `indices`."""
    reach = 2 * _EYE_RADIUS * boxes.sizes(poses.head).max(initial=0) + 2 * PADDING_PX
    return boxes.from_centres(_confident_points(poses.whole_body[:, indices].reshape(-1, 3)), reach)


def has_face(points: np.ndarray, head_box: np.ndarray) -> bool:
    """Returns whether the eyes and chin are confident, on this head and spaced like a face's."""
    face = points[[*skeleton.EYES, skeleton.CHIN]]
    drop = np.linalg.norm(face[2, :2] - face[:2, :2].mean(axis=0)) / boxes.sizes(head_box).max()
    return bool(
        (face[:, 2] >= _MIN_POINT_SCORE).all()
        and boxes.contains(boxes.scale(head_box, 1.25), face[:, :2]).all()
        and 0.25 <= drop <= 0.75
    )


def _confident_points(points: np.ndarray) -> np.ndarray:
    return points[points[:, 2] >= _MIN_POINT_SCORE, :2]


def face_cover(
    points: np.ndarray, head_box: np.ndarray, whole_body: np.ndarray = _NO_KEYPOINTS
) -> np.ndarray:
    """Returns a box from the hairline to under the chin, and from cheek to cheek."""
    eyes, chin = points[skeleton.EYES, :2].mean(axis=0), points[skeleton.CHIN, :2]
    down = chin - eyes
    sideways = np.array([down[1], -down[0]])
    # A turned face shows its cheek on the side of the head's centre.
    middle = (eyes + 0.25 * down + boxes.centres(head_box)) / 2
    outline = [eyes - 0.45 * down, chin, middle + 0.6 * sideways, middle - 0.6 * sideways]
    landmarks = _confident_points(whole_body[skeleton.WHOLE_FACE])
    box = boxes.bounds(np.array([*outline, *points[skeleton.EYES, :2], *landmarks]))
    margin = 2 * _POINT_ERROR * boxes.sizes(head_box).max()
    return boxes.from_centres(boxes.centres(box), boxes.sizes(box) + margin + PADDING_PX)


def eyes_cover(
    points: np.ndarray, head_box: np.ndarray, whole_body: np.ndarray = _NO_KEYPOINTS
) -> np.ndarray:
    """Returns a box over both eyes and brows, from a pose's keypoints."""
    landmarks = _confident_points(whole_body[skeleton.WHOLE_EYES])
    box = boxes.bounds(np.array([*points[skeleton.EYES, :2], *landmarks]))
    margin = 2 * (_POINT_ERROR + _EYE_RADIUS) * boxes.sizes(head_box).max()
    return boxes.from_centres(boxes.centres(box), boxes.sizes(box) + margin + PADDING_PX)


def body_cover(box: np.ndarray) -> np.ndarray:
    return boxes.from_centres(boxes.centres(box), boxes.sizes(box) * _BODY_SCALE + PADDING_PX)


def has_trunk(points: np.ndarray) -> bool:
    """Returns whether the hips are known, and lie beyond the shoulders as seen from the head."""
    shoulders, hips = points[skeleton.SHOULDERS].mean(axis=0), points[skeleton.HIPS].mean(axis=0)
    from_head = np.linalg.norm([shoulders[:2], hips[:2]] - points[skeleton.HEAD_CENTRE, :2], axis=1)
    return bool(min(shoulders[2], hips[2]) >= _MIN_PAIR_SCORE and from_head[1] > 1.8 * from_head[0])


def half_body_cover(
    box: np.ndarray, points: np.ndarray, whole_body: np.ndarray = _NO_KEYPOINTS
) -> np.ndarray:
    """Returns the body's box, cut off beyond the hips and widened to any known hands."""
    shoulders = points[skeleton.SHOULDERS, :2].mean(axis=0)
    hips = points[skeleton.HIPS, :2].mean(axis=0)
    elbows = [elbow for elbow in skeleton.ELBOWS if points[elbow, 2] >= _MIN_PAIR_SCORE]
    reach = boxes.bounds(points[[skeleton.HEAD_CENTRE, *skeleton.HIPS, *elbows], :2])
    axis = int(np.abs(hips - shoulders).argmax())
    beyond = _PAST_HIPS * (hips - shoulders)[axis]
    side = axis + 2 * int(beyond > 0)
    half = body_cover(box)
    half[side] = np.clip(reach[side] + beyond, half[axis], half[axis + 2])
    arm_points = _confident_points(whole_body[skeleton.WHOLE_ARMS])
    arms = boxes.from_centres(arm_points, abs(beyond) + PADDING_PX)
    return boxes.bounds(np.vstack([half, arms]).reshape(-1, 2))


def body_below_head(head_box: np.ndarray, heads_long: float) -> np.ndarray:
    """Returns where an upright body would be below each of (n, 4) heads."""
    size = boxes.sizes(head_box).max(axis=-1, keepdims=True)
    return np.tile(boxes.centres(head_box), 2) + size * (-1.5, -0.7, 1.5, heads_long - 0.5)
