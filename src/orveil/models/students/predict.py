"""Student inference: prepares a frame, decodes the output maps and builds the tables.

A body's cell predicts its box and its head's centre. A head's cell predicts its box, eyes and chin.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from orveil.core import boxes, skeleton
from orveil.core.images import crop_box, crop_letterbox, resize
from orveil.core.protocols import Frame
from orveil.core.tables import HIGH_SCORE, LOW_SCORE, Detections, Poses
from orveil.models import preprocess
from orveil.models.arrays import Network
from orveil.models.preprocess import correct_light

RESNET = "resnet18"  # the default kind
INPUT_MULTIPLE = 32  # of a student's input width and height
BODY_CHANNELS, HEAD_CHANNELS = 7, 14
BODY_STRIDE, HEAD_STRIDE = 8, 4
BODY_PRIOR_PX, HEAD_PRIOR_PX = 32, 8  # from a centre to a side before any training
BACKGROUND_BIAS = 3.0  # most cells are background
MAX_LOG_SCALE = 4  # of that distance over its prior
_MIN_PEAK_SCORE, _MAX_PEAKS = 0.02, 200
_BODY_NMS_IOU, _HEAD_NMS_IOU = 0.7, 0.5
_LETTERBOX_STEP = 4  # px
_LOW_SCORE_RATIO = 0.4  # of the raw score that counts as high
_HEAD_GUESS_RATIO = 0.16  # of a body's length, for a head that was not found
_MAX_HEAD_DISTANCE = 0.9  # in head sizes, between a head and a body's predicted head centre


@dataclass(frozen=True)
class StudentOutput:
    """A student's detections, in the pixels of its input and with raw scores."""

    bodies: np.ndarray
    body_scores: np.ndarray
    head_centres: np.ndarray  # where each body's head should be
    heads: np.ndarray
    head_scores: np.ndarray
    faces: np.ndarray  # (heads, 3, 3): (x, y, score) of the eyes and the chin


Predictor = Callable[[np.ndarray], StudentOutput]


def make_predictor(network: Network) -> Predictor:
    return lambda rgb: decode_maps(*network(rgb[None]))


def decode_maps(body_maps: np.ndarray, head_maps: np.ndarray) -> StudentOutput:
    """Decodes the output maps of a batch of one image."""
    bodies, body_scores, offsets = _find_peaks(body_maps[0], BODY_STRIDE, BODY_PRIOR_PX)
    heads, head_scores, faces = _find_peaks(head_maps[0], HEAD_STRIDE, HEAD_PRIOR_PX)
    faces = faces.reshape(-1, 3, 3)
    faces = np.dstack([_decode_points(heads[:, None], faces[..., :2]), _sigmoid(faces[..., 2])])
    head_centres = _decode_points(bodies, offsets)
    return StudentOutput(bodies, body_scores, head_centres, heads, head_scores, faces)


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2


def _decode_points(box: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return boxes.centres(box) + shares * boxes.sizes(box)


def _find_peaks(maps: np.ndarray, stride: int, prior: int) -> tuple[np.ndarray, ...]:
    logits = maps[..., 0] - BACKGROUND_BIAS
    top = (logits == cv2.dilate(logits, np.ones((3, 3)))) & (_sigmoid(logits) >= _MIN_PEAK_SCORE)
    best = np.argsort(-logits[top], kind="stable")[:_MAX_PEAKS]
    centres, values = preprocess.grid_centres(top.shape, stride)[top][best], maps[top][best]
    sides = np.exp(values[:, 1:5].clip(-MAX_LOG_SCALE, MAX_LOG_SCALE)) * prior
    box = np.hstack([centres - sides[:, :2], centres + sides[:, 2:]])
    return box, _sigmoid(logits[top][best]), values[:, 5:]


def prepare_input(rgb: np.ndarray, area: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns a student's input, the size the frame was scaled to, and the input's corner in it."""
    size = np.array(rgb.shape[1::-1])
    small = (size * (area / size.prod()) ** 0.5).round().astype(int).clip(1)
    image = correct_light(resize(rgb, *small))
    part = crop_letterbox(image, _LETTERBOX_STEP)
    across, down = -boxes.sizes(part) % INPUT_MULTIPLE
    padded = np.pad(crop_box(image, part), ((0, down), (0, across), (0, 0)), mode="edge")
    return padded, small, part[:2]


def run_student(student: Predictor, rgb: np.ndarray, area: float) -> StudentOutput:
    """Runs a student on `rgb` scaled to about `area`. The results are in the pixels of `rgb`."""
    image, small, corner = prepare_input(rgb, area)
    output, size = student(image), np.array(rgb.shape[1::-1])

    def to_frame(positions: np.ndarray) -> np.ndarray:
        pairs = positions.reshape(-1, 2) + corner
        return (pairs * size / small).reshape(positions.shape)

    bodies, heads = (boxes.clip(to_frame(box), *size) for box in (output.bodies, output.heads))
    body = _filter_boxes(bodies, output.body_scores, _BODY_NMS_IOU)
    head = _filter_boxes(heads, output.head_scores, _HEAD_NMS_IOU)
    faces = np.dstack([to_frame(output.faces[head, :, :2]), output.faces[head, :, 2]])
    return StudentOutput(
        bodies[body], output.body_scores[body], to_frame(output.head_centres[body]),
        heads[head], output.head_scores[head], faces,
    )  # fmt: skip


def _filter_boxes(box: np.ndarray, scores: np.ndarray, overlap: float) -> np.ndarray:
    rows = boxes.nms(box, scores, overlap)
    return rows[boxes.sizes(box[rows]).min(axis=1) >= 2]


def to_tables(
    output: StudentOutput, frame: Frame, highs: tuple[float, float]
) -> tuple[Poses, Detections]:
    """Returns untracked bodies and all heads. `highs` are the raw scores that count as high."""
    body_scores, head_scores = (
        np.interp(raw, (0, _LOW_SCORE_RATIO * high, high, 1), (0, LOW_SCORE, HIGH_SCORE, 1))
        for raw, high in zip((output.body_scores, output.head_scores), highs, strict=True)
    )
    body, head = body_scores >= LOW_SCORE, head_scores >= LOW_SCORE
    bodies = Detections.at(frame.number, frame.time, output.bodies, body_scores)[body]
    heads = Detections.at(frame.number, frame.time, output.heads, head_scores)[head]

    i, j = _assign_heads(bodies, output.head_centres[body], heads)
    side = _HEAD_GUESS_RATIO * boxes.sizes(bodies.box).max(axis=1, keepdims=True)
    head_box = boxes.from_centres(output.head_centres[body], side)
    score, points = np.zeros(len(bodies)), np.zeros((len(bodies), len(skeleton.NAMES), 3))
    head_box[i], score[i] = heads.box[j], heads.score[j]
    points[..., :2] = boxes.centres(head_box)[:, None]
    points[:, skeleton.HEAD_CENTRE, 2] = score
    points[i[:, None], skeleton.FACE] = output.faces[head][j]
    return Poses.untracked(bodies, points, head_box, score), heads


def _assign_heads(
    bodies: Detections, centres: np.ndarray, heads: Detections
) -> tuple[np.ndarray, ...]:
    """Matches heads to bodies one to one, so that a hidden person cannot take another's head."""
    distance = np.linalg.norm(centres[:, None] - boxes.centres(heads.box), axis=-1)
    nearness = (1 - distance / (_MAX_HEAD_DISTANCE * boxes.sizes(heads.box).max(axis=1))).clip(0)
    affinity = nearness * bodies.score[:, None] * heads.score
    i, j = linear_sum_assignment(affinity, maximize=True)
    return i[affinity[i, j] > 0], j[affinity[i, j] > 0]
