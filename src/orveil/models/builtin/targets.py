"""From a picture's `Annotations` to the maps that the network should give, and their loss."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from orveil.core import boxes, skeleton
from orveil.core.examples import PRESENT, UNKNOWN
from orveil.models.builtin import channels
from orveil.models.builtin.annotations import HEADS, KEYPOINTS, PEOPLE, Annotations, Objects
from orveil.models.builtin.channels import BOX, COARSE_STRIDE, FINE_STRIDE, SCORE

# An object is ignored if less than this share of it is in the picture, or it is smaller than this.
_LEAST_SHARE = {HEADS: 0.2, PEOPLE: 0.1}
_LEAST_SIDE = {HEADS: 7.0, PEOPLE: 16.0}
_BACKGROUND = 1.5  # the weight of a cell that lies on nothing
_RARE = 5.0  # the weight of a head with no face and of a body with no head, which few labels show


@dataclass(frozen=True)
class _Cells:
    """The cells near an object. `radius`: 0 at its centre, 1 on the ellipse in its box."""

    index: tuple[np.ndarray, np.ndarray]
    centres: np.ndarray
    radius: np.ndarray


def targets(labels: Annotations, matrix: np.ndarray, size: tuple[int, int]) -> list[np.ndarray]:
    """The fine and the coarse map, each (rows, columns, 2, channels): values, then weights.

    The picture is seen through the 2 x 3 affine `matrix`, and cropped to `size`.
    """
    fine, coarse = (
        np.zeros((size[1] // stride, size[0] // stride, 2, count), np.float32)
        for stride, count in ((FINE_STRIDE, channels.FINE), (COARSE_STRIDE, channels.COARSE))
    )
    heads, cut_heads = _visible(labels.heads.transformed(matrix, True), size, HEADS)
    people, cut_people = _visible(labels.people.transformed(matrix, False), size, PEOPLE)
    for maps, stride, kind, cut in (
        (fine, FINE_STRIDE, HEADS, cut_heads),
        (coarse, COARSE_STRIDE, PEOPLE, cut_people),
    ):
        known = _known(labels, kind, matrix / stride, maps.shape[:2])
        for x1, y1, x2, y2 in cut / stride:
            known[int(y1) : int(np.ceil(y2)), int(x1) : int(np.ceil(x2))] = 0
        maps[..., 1, SCORE] = _BACKGROUND * known
    known = _known(labels, KEYPOINTS, matrix / FINE_STRIDE, fine.shape[:2])
    _draw_heatmaps(fine, people, known)
    _draw_heads(fine, heads)
    # The box of a person who is turned freely is only a guess.
    upright = np.abs(matrix[:, :2]).max(axis=0) / np.hypot(*matrix[:, :2])
    _draw_people(coarse, people, 1.0 if upright.min() > 0.97 else 0.3)
    return [fine, coarse]


def _visible(whole: Objects, size: tuple[int, int], kind: int) -> tuple[Objects, np.ndarray]:
    """The objects to learn, and the boxes of those that are too small or too far outside."""
    seen = whole.cropped(*size)
    area = boxes.areas(seen.box)
    enough = (area >= _LEAST_SHARE[kind] * boxes.areas(whole.box)) & (
        area >= _LEAST_SIDE[kind] ** 2
    )
    return seen[enough], seen.box[~enough & (area > 0)]


def _known(
    labels: Annotations, kind: int, matrix: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    def placed(points: np.ndarray) -> np.ndarray:  # in sixteenths of a cell, for OpenCV
        return ((points.reshape(-1, 2) @ matrix[:, :2].T + matrix[:, 2] - 0.5) * 16).astype(
            np.int32
        )

    known = np.ones(shape, np.uint8)
    for box in labels.unknown[labels.unknown[:, 4].astype(int) & kind > 0]:
        cv2.fillConvexPoly(known, placed(box[[0, 1, 2, 1, 2, 3, 0, 3]]), (0,), shift=4)
    if kind == HEADS:
        scale = abs(np.linalg.det(matrix[:, :2])) ** 0.5
        for limb in labels.limbs:  # the look-alikes that matter most count double
            start, end = placed(limb[:4]).tolist()
            cv2.line(known, start, end, (2,), max(1, round(limb[4] * scale)), shift=4)
    return known


def _assigned(
    found: np.ndarray, shape: tuple[int, ...], stride: int, reach: float
) -> Iterator[_Cells]:
    """For each box, the cells within `reach` that are nearer to its centre than to another's."""
    centres = (np.indices(shape)[::-1].transpose(1, 2, 0) + 0.5) * stride
    half = np.maximum(boxes.sizes(found) / 2, 0.75 * stride)
    away = (centres - boxes.centres(found)[:, None, None]) / half[:, None, None]
    radii = np.hypot(away[..., 0], away[..., 1])
    # Even a box smaller than a cell has a cell at its centre.
    radii -= radii.min(axis=(1, 2), keepdims=True, initial=np.inf) * (radii < 1)
    nearest = radii.min(axis=0, initial=np.inf)
    for radius in radii:
        index: Any = np.nonzero((radius <= nearest) & (radius < reach))
        yield _Cells(index, centres[index], radius[index])


def _encoded(box: np.ndarray, centres: np.ndarray, stride: int) -> np.ndarray:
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
    away = ((points[:, :2] - cells.centres[:, None]) / side).reshape(len(weights), 2 * len(points))
    _put(maps, cells, offsets, away, weights * present.repeat(2))


def _draw_heads(fine: np.ndarray, heads: Objects) -> None:
    for row, cells in enumerate(_assigned(heads.box, fine.shape[:2], FINE_STRIDE, 1.1)):
        box, face, size = heads.box[row], heads.face[row], boxes.sizes(heads.box[row])
        score = (1.3 - 1.1 * cells.radius**2).clip(0, 1)
        total = max(score.sum(), 1e-3)
        # A large head counts for more than a small one, but not by its area.
        _put(fine, cells, SCORE, score, 3 * total**-0.65 * (0.3 + 0.7 * score))
        say = (score * total**-0.75)[:, None]
        # Even a rough box says well where its centre is.
        exact = np.repeat([2 * heads.exact[row] ** 0.5, heads.exact[row]], 2)
        _put(fine, cells, BOX, _encoded(box, cells.centres, FINE_STRIDE), say * exact)
        if heads.has_face[row] != UNKNOWN:
            weight = 1 if heads.has_face[row] == PRESENT else _RARE / 2
            _put(fine, cells, channels.FACE_SCORE, heads.has_face[row], weight * say[:, 0])
        if (boxes.sizes(face) > 1).all():
            place = (boxes.centres(face) - cells.centres) / size
            extent = np.broadcast_to(np.log(boxes.sizes(face) / FINE_STRIDE), place.shape)
            _put(fine, cells, channels.FACE_BOX, np.hstack([place, extent]), say * (2, 2, 1, 1))
        parts = channels.HEAD_POINT_SCORES, channels.HEAD_OFFSETS
        _put_points(fine, cells, heads.points[row, channels.HEAD_POINTS], size.mean(), *parts, say)


def _draw_people(coarse: np.ndarray, people: Objects, exact: float) -> None:
    for row, cells in enumerate(_assigned(people.box, coarse.shape[:2], COARSE_STRIDE, 0.75)):
        box, score = people.box[row], (1.2 - 2.2 * cells.radius**2).clip(0, 1)
        total = max(score.sum(), 1e-3)
        _put(coarse, cells, SCORE, score, 3 * total**-0.6 * (0.3 + 0.7 * score))
        say = (score * total**-0.7)[:, None]
        weights = say * people.exact[row] * exact * np.array([2, 2, 1, 1])
        _put(coarse, cells, BOX, _encoded(box, cells.centres, COARSE_STRIDE), weights)
        points = people.points[row, channels.PERSON_POINTS]
        parts = channels.PERSON_POINT_SCORES, channels.PERSON_OFFSETS
        _put_points(coarse, cells, points, boxes.sizes(box).mean(), *parts, say)
        head = channels.PERSON_POINT_SCORES.stop - 1
        coarse[..., 1, head][cells.index] *= _RARE * (1 if points[-1, 2] == PRESENT else 2)


def _draw_heatmaps(fine: np.ndarray, people: Objects, known: np.ndarray) -> None:
    points = people.points[:, skeleton.BODY]
    spread = (np.hypot(*boxes.sizes(people.box).T) / 40).clip(4.5)[:, None, None]
    down, across = (
        np.exp(
            -((((np.arange(n) + 0.5) * FINE_STRIDE - points[..., axis, None]) / spread) ** 2) / 2
        )
        for axis, n in zip((1, 0), fine.shape, strict=False)
    )
    down *= points[..., 2:] == PRESENT
    heat = (down.transpose(1, 2, 0) @ across.transpose(1, 0, 2)).transpose(1, 2, 0).clip(max=1)
    fine[..., 0, channels.HEATMAPS] = heat
    fine[..., 1, channels.HEATMAPS] = np.maximum(known[..., None], heat > 0.05) * (0.3 + heat)


# Each part of the loss: its map, its channels, its kind and its weight.
_PARTS: dict[str, tuple[int, Any, str, float]] = {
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
LOSS_NAMES = tuple(_PARTS)
_CELLS_AN_OBJECT = 200  # about; the sum is divided by this measure of a batch's size


def losses(outputs: tuple[Tensor, Tensor], wanted: list[Tensor]) -> Tensor:
    """The weighted parts, in the order of `LOSS_NAMES`."""
    parts = []
    for level, channel, kind, factor in _PARTS.values():
        got, (value, weight) = outputs[level][..., channel].float(), wanted[level].unbind(dim=-2)
        value, weight = value[..., channel], weight[..., channel]
        if kind == "distance":
            error = functional.smooth_l1_loss(got, value, reduction="none", beta=0.03)
        else:
            error = functional.binary_cross_entropy_with_logits(got, value, reduction="none")
        if kind == "focal":
            error = error * (got.sigmoid() - value) ** 2
        parts.append(factor * (error * weight).sum())
    return torch.stack(parts) * _CELLS_AN_OBJECT / outputs[0][..., SCORE].numel()
