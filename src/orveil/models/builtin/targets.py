"""Builds the built-in network's target maps from annotations, and computes its loss."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from orveil.core import boxes, skeleton
from orveil.core.labels import PRESENT, UNKNOWN
from orveil.models.builtin import channels
from orveil.models.builtin.annotations import HEADS, KEYPOINTS, PEOPLE, Annotations, ObjectLabels
from orveil.models.builtin.channels import BOX, COARSE_STRIDE, FINE_STRIDE, SCORE

# An object is ignored if less than this share of it is in the image, or it is smaller than this.
_MIN_VISIBLE_SHARE = {HEADS: 0.2, PEOPLE: 0.1}
_MIN_SIDE_PX = {HEADS: 7.0, PEOPLE: 16.0}
_BACKGROUND_WEIGHT = 1.5  # of a cell that lies on no object
_LIMB_WEIGHT = 6  # times that: hands and knees are the hardest negatives
_RARE_WEIGHT = 5.0  # of a head with no face and a body with no head, which few labels show


@dataclass(frozen=True)
class _Cells:
    """The cells near an object. `radius` is 0 at its centre and 1 on its inscribed ellipse."""

    index: tuple[np.ndarray, np.ndarray]
    centres: np.ndarray
    radius: np.ndarray


def build_targets(
    labels: Annotations, matrix: np.ndarray, size: tuple[int, int]
) -> list[np.ndarray]:
    """Returns the fine and the coarse map, each (rows, columns, 2, channels): values, weights.

    The labels are transformed by the 2 x 3 affine `matrix`, and cropped to `size`.
    """
    width, height = size
    fine_shape = height // FINE_STRIDE, width // FINE_STRIDE, 2, channels.NUM_FINE
    coarse_shape = height // COARSE_STRIDE, width // COARSE_STRIDE, 2, channels.NUM_COARSE
    fine, coarse = np.zeros(fine_shape, np.float32), np.zeros(coarse_shape, np.float32)
    heads, cut_heads = _split_visible(labels.heads.transform(matrix, True), size, HEADS)
    people, cut_people = _split_visible(labels.people.transform(matrix, False), size, PEOPLE)
    levels = (fine, FINE_STRIDE, HEADS, cut_heads), (coarse, COARSE_STRIDE, PEOPLE, cut_people)
    for maps, stride, kind, cut in levels:
        known = _label_mask(labels, kind, matrix / stride, maps.shape[:2])
        for x1, y1, x2, y2 in cut / stride:
            known[int(y1) : int(np.ceil(y2)), int(x1) : int(np.ceil(x2))] = 0
        maps[..., 1, SCORE] = _BACKGROUND_WEIGHT * known
    known = _label_mask(labels, KEYPOINTS, matrix / FINE_STRIDE, fine.shape[:2])
    _draw_heatmaps(fine, people, known)
    _draw_heads(fine, heads)
    # The box of a person is only a guess after a rotation by an arbitrary angle.
    upright = np.abs(matrix[:, :2]).max(axis=0) / np.hypot(*matrix[:, :2])
    _draw_people(coarse, people, 1.0 if upright.min() > 0.97 else 0.3)
    return [fine, coarse]


def _split_visible(
    whole: ObjectLabels, size: tuple[int, int], kind: int
) -> tuple[ObjectLabels, np.ndarray]:
    """Returns the objects to train on, and the boxes of those too small or too far outside."""
    cropped = whole.crop(*size)
    area = boxes.areas(cropped.box)
    enough = area >= _MIN_VISIBLE_SHARE[kind] * boxes.areas(whole.box)
    enough &= area >= _MIN_SIDE_PX[kind] ** 2
    return cropped[enough], cropped.box[~enough & (area > 0)]


def _label_mask(
    labels: Annotations, kind: int, matrix: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    def to_cells(points: np.ndarray) -> np.ndarray:  # in sixteenths of a cell, for OpenCV
        cells = points.reshape(-1, 2) @ matrix[:, :2].T + matrix[:, 2] - 0.5
        return (cells * 16).astype(np.int32)

    known = np.ones(shape, np.uint8)
    for box in labels.unknown[labels.unknown[:, 4].astype(int) & kind > 0]:
        cv2.fillConvexPoly(known, to_cells(box[[0, 1, 2, 1, 2, 3, 0, 3]]), (0,), shift=4)
    if kind == HEADS:
        scale = abs(np.linalg.det(matrix[:, :2])) ** 0.5
        for limb in labels.limbs:
            start, end = to_cells(limb[:4]).tolist()
            cv2.line(known, start, end, (_LIMB_WEIGHT,), max(1, round(limb[4] * scale)), shift=4)
    return known


def _assign_cells(
    found: np.ndarray, shape: tuple[int, ...], stride: int, max_radius: float
) -> Iterator[_Cells]:
    """Yields for each box the cells within `max_radius` that are nearest to its centre."""
    centres = (np.indices(shape)[::-1].transpose(1, 2, 0) + 0.5) * stride
    half = np.maximum(boxes.sizes(found) / 2, 0.75 * stride)
    delta = (centres - boxes.centres(found)[:, None, None]) / half[:, None, None]
    radii = np.hypot(delta[..., 0], delta[..., 1])
    # Even a box smaller than a cell has a cell at its centre.
    radii -= radii.min(axis=(1, 2), keepdims=True, initial=np.inf) * (radii < 1)
    nearest = radii.min(axis=0, initial=np.inf)
    for radius in radii:
        index: Any = np.nonzero((radius <= nearest) & (radius < max_radius))
        yield _Cells(index, centres[index], radius[index])


def _encode_box(box: np.ndarray, centres: np.ndarray, stride: int) -> np.ndarray:
    size = boxes.sizes(box)
    sizes = np.broadcast_to(np.log(size / stride), centres.shape)
    return np.hstack([(boxes.centres(box) - centres) / size, sizes])


def _put(maps: np.ndarray, cells: _Cells, channel: Any, values: Any, weights: Any) -> None:
    maps[..., 0, channel][cells.index], maps[..., 1, channel][cells.index] = values, weights


def _put_points(
    maps: np.ndarray,
    cells: _Cells,
    points: np.ndarray,
    side: float,
    scores: slice,
    offsets: slice,
    weights: np.ndarray,
) -> None:
    present = points[:, 2] == PRESENT
    _put(maps, cells, scores, present, weights * (points[:, 2] != UNKNOWN))
    delta = ((points[:, :2] - cells.centres[:, None]) / side).reshape(len(weights), 2 * len(points))
    _put(maps, cells, offsets, delta, weights * present.repeat(2))


def _draw_heads(fine: np.ndarray, heads: ObjectLabels) -> None:
    for row, cells in enumerate(_assign_cells(heads.box, fine.shape[:2], FINE_STRIDE, 1.1)):
        box, face, size = heads.box[row], heads.face[row], boxes.sizes(heads.box[row])
        score = (1.3 - 1.1 * cells.radius**2).clip(0, 1)
        total = max(score.sum(), 1e-3)
        # A large head counts for more than a small one, but not by its area.
        _put(fine, cells, SCORE, score, 3 * total**-0.65 * (0.3 + 0.7 * score))
        vote = (score * total**-0.75)[:, None]
        # Even a rough box gives an accurate centre.
        exact = np.repeat([2 * heads.exact[row] ** 0.5, heads.exact[row]], 2)
        _put(fine, cells, BOX, _encode_box(box, cells.centres, FINE_STRIDE), vote * exact)
        if heads.has_face[row] != UNKNOWN:
            weight = 1 if heads.has_face[row] == PRESENT else _RARE_WEIGHT / 2
            _put(fine, cells, channels.FACE_SCORE, heads.has_face[row], weight * vote[:, 0])
        if (boxes.sizes(face) > 1).all():
            offset = (boxes.centres(face) - cells.centres) / size
            extent = np.broadcast_to(np.log(boxes.sizes(face) / FINE_STRIDE), offset.shape)
            _put(fine, cells, channels.FACE_BOX, np.hstack([offset, extent]), vote * (2, 2, 1, 1))
        parts = channels.HEAD_POINT_SCORES, channels.HEAD_OFFSETS
        _put_points(fine, cells, heads.points[row, channels.HEAD_POINTS], size.mean(), *parts, vote)


def _draw_people(coarse: np.ndarray, people: ObjectLabels, exact: float) -> None:
    for row, cells in enumerate(_assign_cells(people.box, coarse.shape[:2], COARSE_STRIDE, 0.75)):
        box, score = people.box[row], (1.2 - 2.2 * cells.radius**2).clip(0, 1)
        total = max(score.sum(), 1e-3)
        _put(coarse, cells, SCORE, score, 3 * total**-0.6 * (0.3 + 0.7 * score))
        vote = (score * total**-0.7)[:, None]
        weights = vote * people.exact[row] * exact * np.array([2, 2, 1, 1])
        _put(coarse, cells, BOX, _encode_box(box, cells.centres, COARSE_STRIDE), weights)
        points = people.points[row, channels.PERSON_POINTS]
        parts = channels.PERSON_POINT_SCORES, channels.PERSON_OFFSETS
        _put_points(coarse, cells, points, boxes.sizes(box).mean(), *parts, vote)
        head = channels.PERSON_POINT_SCORES.stop - 1
        coarse[..., 1, head][cells.index] *= _RARE_WEIGHT * (1 if points[-1, 2] == PRESENT else 2)


def _draw_heatmaps(fine: np.ndarray, people: ObjectLabels, known: np.ndarray) -> None:
    points = people.points[:, skeleton.BODY]
    sigma = (np.hypot(*boxes.sizes(people.box).T) / 40).clip(4.5)[:, None, None]
    ys, xs = ((np.arange(n) + 0.5) * FINE_STRIDE for n in fine.shape[:2])
    down = np.exp(-(((ys - points[..., 1, None]) / sigma) ** 2) / 2)
    across = np.exp(-(((xs - points[..., 0, None]) / sigma) ** 2) / 2)
    down *= points[..., 2:] == PRESENT
    heat = (down.transpose(1, 2, 0) @ across.transpose(1, 0, 2)).transpose(1, 2, 0).clip(max=1)
    fine[..., 0, channels.HEATMAPS] = heat
    fine[..., 1, channels.HEATMAPS] = np.maximum(known[..., None], heat > 0.05) * (0.3 + heat)


# Each term of the loss: its map, its channels, its kind and its weight.
_LOSS_TERMS: dict[str, tuple[int, Any, str, float]] = {
    "head": (0, SCORE, "focal", 2.0),
    "head box": (0, BOX, "distance", 2.0),
    "face": (0, channels.FACE_SCORE, "entropy", 0.4),
    "face box": (0, channels.FACE_BOX, "distance", 1.8),
    "head points": (0, channels.HEAD_POINT_SCORES, "entropy", 0.1),
    "head offsets": (0, channels.HEAD_OFFSETS, "distance", 0.6),
    "heatmaps": (0, channels.HEATMAPS, "focal", 0.12),
    "person": (1, SCORE, "focal", 0.9),
    "person box": (1, BOX, "distance", 1.2),
    "person points": (1, channels.PERSON_POINT_SCORES, "entropy", 0.08),
    "person offsets": (1, channels.PERSON_OFFSETS, "distance", 0.25),
}
LOSS_NAMES = tuple(_LOSS_TERMS)
_CELLS_PER_OBJECT = 200  # roughly; the loss is divided by the number of objects that this implies


def compute_losses(outputs: tuple[Tensor, Tensor], targets: list[Tensor]) -> Tensor:
    """Returns the weighted loss terms, in the order of `LOSS_NAMES`."""
    terms = []
    for level, channel, kind, factor in _LOSS_TERMS.values():
        output = outputs[level][..., channel].float()
        value, weight = (part[..., channel] for part in targets[level].unbind(dim=-2))
        if kind == "distance":
            error = functional.smooth_l1_loss(output, value, reduction="none", beta=0.03)
        else:
            error = functional.binary_cross_entropy_with_logits(output, value, reduction="none")
        if kind == "focal":
            error = error * (output.sigmoid() - value) ** 2
        terms.append(factor * (error * weight).sum())
    return torch.stack(terms) * _CELLS_PER_OBJECT / outputs[0][..., SCORE].numel()
