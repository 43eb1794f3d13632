"""Runs a student on a frame, and gives what it saw as the other stages know it."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from orveil.core import boxes, skeleton
from orveil.core.frame import Frame
from orveil.core.scaling import between_bars, cut, resized
from orveil.core.tables import HIGH_SCORE, LOW_SCORE, Detections, Poses
from orveil.models.lighting import relit
from orveil.models.students.glance import STRIDE, Glance, Glancer

_SAME_BODY, _SAME_HEAD = 0.7, 0.5  # IoU
_BAR_STEP = 4  # px
_LOW_SHARE = 0.4  # of the raw score that counts as high
_HEAD_SHARE = 0.16  # of a body's length, for a head that was not found
_POINTED_AT = 0.9  # head sizes between a head and where its body says it is


def prepared(rgb: np.ndarray, area: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A student's input; the size that the frame was scaled to, and the input's corner in it."""
    size = np.array(rgb.shape[1::-1])
    small = (size * (area / size.prod()) ** 0.5).round().astype(int).clip(1)
    picture = relit(resized(rgb, *small))
    part = between_bars(picture, _BAR_STEP)
    across, down = -boxes.sizes(part) % STRIDE
    padded = np.pad(cut(picture, part), ((0, down), (0, across), (0, 0)), mode="edge")
    return padded, small, part[:2]


def glance(student: Glancer, rgb: np.ndarray, area: float) -> Glance:
    """In the pixels of `rgb`, which is scaled to about `area`."""
    picture, small, corner = prepared(rgb, area)
    seen, size = student(picture), np.array(rgb.shape[1::-1])

    def placed(positions: np.ndarray) -> np.ndarray:
        pairs = positions.reshape(-1, 2) + corner
        return (pairs * size / small).reshape(positions.shape)

    bodies, heads = (boxes.clipped(placed(box), *size) for box in (seen.bodies, seen.heads))
    body = _distinct(bodies, seen.body_scores, _SAME_BODY)
    head = _distinct(heads, seen.head_scores, _SAME_HEAD)
    faces = np.dstack([placed(seen.faces[head, :, :2]), seen.faces[head, :, 2]])
    return Glance(
        bodies[body], seen.body_scores[body], placed(seen.head_at[body]),
        heads[head], seen.head_scores[head], faces,
    )  # fmt: skip


def _distinct(box: np.ndarray, scores: np.ndarray, overlap: float) -> np.ndarray:
    rows = boxes.suppress(box, scores, overlap)
    return rows[boxes.sizes(box[rows]).min(axis=1) >= 2]


def as_tables(seen: Glance, frame: Frame, highs: tuple[float, float]) -> tuple[Poses, Detections]:
    """Untracked bodies and all heads. `highs`: the raw scores, of each, that count as high."""
    body_scores, head_scores = (
        np.interp(raw, (0, _LOW_SHARE * high, high, 1), (0, LOW_SCORE, HIGH_SCORE, 1))
        for raw, high in zip((seen.body_scores, seen.head_scores), highs, strict=True)
    )
    body, head = body_scores >= LOW_SCORE, head_scores >= LOW_SCORE
    bodies = Detections.at(frame.number, frame.time, seen.bodies, body_scores)[body]
    heads = Detections.at(frame.number, frame.time, seen.heads, head_scores)[head]

    i, j = _owners(bodies, seen.head_at[body], heads)
    own = boxes.around(
        seen.head_at[body], _HEAD_SHARE * boxes.sizes(bodies.box).max(axis=1, keepdims=True)
    )
    own_score, points = np.zeros(len(bodies)), np.zeros((len(bodies), len(skeleton.NAMES), 3))
    own[i], own_score[i] = heads.box[j], heads.score[j]
    points[..., :2] = boxes.centres(own)[:, None]
    points[:, skeleton.HEAD_CENTRE, 2] = own_score
    points[i[:, None], skeleton.FACE] = seen.faces[head][j]
    return Poses.untracked(bodies, points, own, own_score), heads


def _owners(bodies: Detections, head_at: np.ndarray, heads: Detections) -> tuple[np.ndarray, ...]:
    """One head to a body: of two people in a row, the one behind must not pass for seen."""
    apart = np.linalg.norm(head_at[:, None] - boxes.centres(heads.box), axis=-1)
    nearness = (1 - apart / (_POINTED_AT * boxes.sizes(heads.box).max(axis=1))).clip(0)
    merit = nearness * bodies.score[:, None] * heads.score
    i, j = linear_sum_assignment(merit, maximize=True)
    return i[merit[i, j] > 0], j[merit[i, j] > 0]
