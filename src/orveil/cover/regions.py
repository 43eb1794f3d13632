"""The box that hides each region of one person at one keyframe, margins included."""

import numpy as np

from orveil.core import boxes, skeleton
from orveil.core.tables import Faces, Poses

# Shares of a head's longer side.
_CUT_MARGIN = 0.12  # more for a head at the edge, whose box is less exact
_POINT_ERROR = 0.23  # allowed for where a face is known only by its eyes and chin
_EYE_RADIUS = 0.08

_CLEAR_FACE = 0.8  # its score
_FACE_MARGIN = 0.12  # of a found face's longer side
_LEAST_FACE = 0.2  # of its head's area
_EYE_REACH = 0.22  # of a found face's longer side, around each eye

_BODY_MARGIN = 1.12
SLACK = 3.0  # px, for rounding and for colour that video stores at half size
_TRUSTED_POINT = 0.6
_TRUSTED_PAIR = 0.25  # lower, since left and right are confused and each then scores half
_PAST_HIPS = 0.45  # of the trunk's length
_AT_EDGE = 0.06  # of a head's size

# Whole-body points only ever widen a region, so the margins measured without them still hold.
_UNKNOWN = np.zeros((skeleton.WHOLE_BODY, 3))


def head(box: np.ndarray, width: int, height: int, margin: np.ndarray | float) -> np.ndarray:
    """For (n, 4) heads. `margin`: a share of the longer side.

    The oval of a head that the frame cuts is centred on the edge, or it would miss the corners.
    """
    low, high, size = box[:, :2], box[:, 2:], boxes.sizes(box)
    cut_low, cut_high = low < _AT_EDGE * size, high > (width, height) - _AT_EDGE * size
    low = low - size * (cut_low + cut_high * _CUT_MARGIN)
    high = high + size * (cut_high + cut_low * _CUT_MARGIN)
    longer = size.max(axis=-1, keepdims=True)
    return boxes.around((low + high) / 2, high - low + longer * margin + SLACK)


def top_of_body(body: np.ndarray) -> np.ndarray:
    """Where the head of an upright person is."""
    width, height = boxes.sizes(body)
    size = np.array([min(width, 0.45 * height), 0.3 * height])
    return boxes.around(np.array([boxes.centres(body)[0], body[1] + 0.1 * height]), size + SLACK)


def head_is_placed(points: np.ndarray) -> np.ndarray:
    """For (n, keypoints, 3) poses."""
    return points[:, skeleton.HEAD_CENTRE, 2] >= _TRUSTED_POINT


def is_clear(faces: Faces, head_box: np.ndarray) -> np.ndarray:
    """Whether each is sure, and lies on this head like a face."""
    inside = boxes.share_inside(faces.box, boxes.grown(head_box[None], 1.25))[:, 0] >= 0.9
    large = boxes.areas(faces.box) >= _LEAST_FACE * boxes.areas(head_box)
    return (faces.score >= _CLEAR_FACE) & inside & large


def has_eyes(points: np.ndarray) -> np.ndarray:
    """For (n, keypoints, 3) poses."""
    return np.asarray((points[:, skeleton.EYES, 2] >= _TRUSTED_POINT).all(axis=1))


def found_face(box: np.ndarray) -> np.ndarray:
    """For (n, 4) faces."""
    size = boxes.sizes(box)
    margin = _FACE_MARGIN * size.max(axis=-1, keepdims=True)
    return boxes.around(boxes.centres(box), size + margin + SLACK)


def found_eyes(faces: Faces) -> np.ndarray:
    """Both eyes with their brows."""
    box = boxes.bounds(faces.points[:, skeleton.EYES, :2])
    margin = 2 * _EYE_REACH * boxes.sizes(faces.box).max(axis=-1, keepdims=True)
    return boxes.around(boxes.centres(box), boxes.sizes(box) + margin + SLACK)


def landmarks(poses: Poses, which: list[int]) -> np.ndarray:
    """A small box around each of these whole-body points that is sure."""
    reach = 2 * _EYE_RADIUS * boxes.sizes(poses.head).max(initial=0) + 2 * SLACK
    return boxes.around(_trusted(poses.whole_body[:, which].reshape(-1, 3)), reach)


def has_face(points: np.ndarray, head_box: np.ndarray) -> bool:
    """Whether both eyes and the chin are sure, lie on this head and are apart like a face's."""
    marks = points[[*skeleton.EYES, skeleton.CHIN]]
    drop = np.linalg.norm(marks[2, :2] - marks[:2, :2].mean(axis=0)) / boxes.sizes(head_box).max()
    return bool(
        (marks[:, 2] >= _TRUSTED_POINT).all()
        and boxes.holds(boxes.grown(head_box, 1.25), marks[:, :2]).all()
        and 0.25 <= drop <= 0.75
    )


def _trusted(points: np.ndarray) -> np.ndarray:
    return points[points[:, 2] >= _TRUSTED_POINT, :2]


def face(points: np.ndarray, head_box: np.ndarray, whole_body: np.ndarray = _UNKNOWN) -> np.ndarray:
    """From the hairline to under the chin, and from cheek to cheek."""
    eyes, chin = points[skeleton.EYES, :2].mean(axis=0), points[skeleton.CHIN, :2]
    down = chin - eyes
    sideways = np.array([down[1], -down[0]])
    # A turned face shows its cheek on the side of the head's centre.
    middle = (eyes + 0.25 * down + boxes.centres(head_box)) / 2
    outline = [eyes - 0.45 * down, chin, middle + 0.6 * sideways, middle - 0.6 * sideways]
    landmarks = _trusted(whole_body[skeleton.WHOLE_FACE])
    box = boxes.bounds(np.array([*outline, *points[skeleton.EYES, :2], *landmarks]))
    margin = 2 * _POINT_ERROR * boxes.sizes(head_box).max()
    return boxes.around(boxes.centres(box), boxes.sizes(box) + margin + SLACK)


def eyes(points: np.ndarray, head_box: np.ndarray, whole_body: np.ndarray = _UNKNOWN) -> np.ndarray:
    """Both eyes with their brows."""
    landmarks = _trusted(whole_body[skeleton.WHOLE_EYES])
    box = boxes.bounds(np.array([*points[skeleton.EYES, :2], *landmarks]))
    margin = 2 * (_POINT_ERROR + _EYE_RADIUS) * boxes.sizes(head_box).max()
    return boxes.around(boxes.centres(box), boxes.sizes(box) + margin + SLACK)


def body(box: np.ndarray) -> np.ndarray:
    return boxes.around(boxes.centres(box), boxes.sizes(box) * _BODY_MARGIN + SLACK)


def has_trunk(points: np.ndarray) -> bool:
    """Whether the hips are known, and lie beyond the shoulders as seen from the head."""
    shoulders, hips = points[skeleton.SHOULDERS].mean(axis=0), points[skeleton.HIPS].mean(axis=0)
    from_head = np.linalg.norm([shoulders[:2], hips[:2]] - points[skeleton.HEAD_CENTRE, :2], axis=1)
    return bool(min(shoulders[2], hips[2]) >= _TRUSTED_PAIR and from_head[1] > 1.8 * from_head[0])


def half_body(box: np.ndarray, points: np.ndarray, whole_body: np.ndarray = _UNKNOWN) -> np.ndarray:
    """The body's box, less the end that lies beyond the hips, and with any hands that are known."""
    shoulders, hips = (
        points[pair, :2].mean(axis=0) for pair in (skeleton.SHOULDERS, skeleton.HIPS)
    )
    elbows = [elbow for elbow in skeleton.ELBOWS if points[elbow, 2] >= _TRUSTED_PAIR]
    reach = boxes.bounds(points[[skeleton.HEAD_CENTRE, *skeleton.HIPS, *elbows], :2])
    axis = int(np.abs(hips - shoulders).argmax())
    beyond = _PAST_HIPS * (hips - shoulders)[axis]
    side = axis + 2 * int(beyond > 0)
    half = body(box)
    half[side] = np.clip(reach[side] + beyond, half[axis], half[axis + 2])
    arms = boxes.around(_trusted(whole_body[skeleton.WHOLE_ARMS]), abs(beyond) + SLACK)
    return boxes.bounds(np.vstack([half, arms]).reshape(-1, 2))


def body_under(head_box: np.ndarray, heads_long: float) -> np.ndarray:
    """For (n, 4) heads with no body: where an upright one would be."""
    size = boxes.sizes(head_box).max(axis=-1, keepdims=True)
    return np.tile(boxes.centres(head_box), 2) + size * (-1.5, -0.7, 1.5, heads_long - 0.5)
