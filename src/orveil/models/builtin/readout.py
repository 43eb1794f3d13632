"""From the network's two maps to detections, in the pixels of its input."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.special import expit

from orveil.core import boxes, skeleton
from orveil.models import grids
from orveil.models.builtin import channels
from orveil.models.builtin.channels import BOX, COARSE_STRIDE, FINE_STRIDE, SCORE
from orveil.models.builtin.found import FACE, HEAD, PERSON, Found

_FAINTEST, _MOST = 0.1, 1000  # a peak's raw score, and how many peaks are read
_AGREE = 0.55  # the IoU from which a cell votes with the peak beside it
_BESIDE = np.stack(np.meshgrid((-1, 0, 1), (-1, 0, 1)), axis=-1).reshape(-1, 2)
_SNAP = 0.16  # of a person's size: how far a heatmap's peak may be from the rough point
_HEAD_SHARE = 0.15, 0.4  # a guessed head's side, at least and at most, in its person's sides


def read(fine: np.ndarray, coarse: np.ndarray) -> Found:
    return Found.join([*_heads_and_faces(fine), _people(coarse, fine)])


def _decoded(values: np.ndarray, centres: np.ndarray, stride: int) -> np.ndarray:
    size = np.exp(values[..., 2:].clip(-2, 6)) * stride
    return boxes.around(centres + values[..., :2] * size, size)


def _peaks(maps: np.ndarray, stride: int) -> tuple[np.ndarray, ...]:
    """Each peak's score, box, channels and centre, averaged with the cells that agree with it."""
    chance = expit(maps[..., SCORE])
    cells = np.argwhere((chance == cv2.dilate(chance, np.ones((3, 3)))) & (chance >= _FAINTEST))
    cells = cells[np.argsort(-chance[tuple(cells.T)], kind="stable")[:_MOST]]
    near = tuple((cells[:, None] + _BESIDE).clip(0, np.subtract(chance.shape, 1)).T)
    values, centres = maps[near], grids.centres(chance.shape, stride)[near]
    votes, own = _decoded(values[..., BOX], centres, stride), len(_BESIDE) // 2
    agree = np.array([boxes.paired_iou(vote, votes[own]) >= _AGREE for vote in votes])
    weights = (agree * chance[near] ** 3)[..., None]
    means = (
        (part * weights).sum(axis=0) / weights.sum(axis=0) for part in (votes, values, centres)
    )
    return chance[near][own], *means


def _points(
    values: np.ndarray, centres: np.ndarray, box: np.ndarray, scores: slice, offsets: slice
) -> np.ndarray:
    away = values[:, offsets].reshape(len(box), scores.stop - scores.start, 2)
    places = centres[:, None] + away * boxes.sizes(box).mean(axis=1)[:, None, None]
    return np.dstack([places, expit(values[:, scores])])


def _heads_and_faces(fine: np.ndarray) -> tuple[Found, Found]:
    score, box, values, centres = _peaks(fine, FINE_STRIDE)
    heads = Found.of(HEAD, box, score)
    parts = channels.HEAD_POINT_SCORES, channels.HEAD_OFFSETS
    heads.points[:, channels.HEAD_POINTS] = _points(values, centres, box, *parts)
    heads.points[:, skeleton.HEAD_CENTRE] = np.column_stack([boxes.centres(box), score])
    said = values[:, channels.FACE_BOX]
    size = np.exp(said[:, 2:].clip(-2, 6)) * FINE_STRIDE
    face = boxes.around(centres + said[:, :2] * boxes.sizes(box), size)
    chance = expit(values[:, channels.FACE_SCORE])
    return heads, replace(heads, kind=np.full(len(box), FACE), box=face, score=chance)


def _people(coarse: np.ndarray, fine: np.ndarray) -> Found:
    score, box, values, centres = _peaks(coarse, COARSE_STRIDE)
    people = Found.of(PERSON, box, score)
    parts = channels.PERSON_POINT_SCORES, channels.PERSON_OFFSETS
    people.points[:, channels.PERSON_POINTS] = _points(values, centres, box, *parts)
    heatmaps = expit(fine[..., channels.HEATMAPS])
    for points, size in zip(people.points, boxes.sizes(box).mean(axis=1), strict=True):
        points[skeleton.BODY] = _snapped(points[skeleton.BODY], heatmaps, _SNAP * size)
    shorter, longer = np.sort(boxes.sizes(box), axis=1).T
    side = np.maximum(_HEAD_SHARE[0] * longer, _HEAD_SHARE[1] * shorter)[:, None]
    guess = boxes.around(people.points[:, skeleton.HEAD_CENTRE, :2], side)
    return replace(people, head=guess, head_score=np.zeros(len(box)))


def _snapped(rough: np.ndarray, heatmaps: np.ndarray, reach: float) -> np.ndarray:
    """The person's own cell says which wrist is theirs, and the heatmap says just where it is."""
    places = [(np.arange(n) + 0.5) * FINE_STRIDE for n in heatmaps.shape[1::-1]]
    across, down = (
        np.exp(-(((line[:, None] - rough[:, axis]) / max(reach, FINE_STRIDE)) ** 2) / 2)
        for axis, line in enumerate(places)
    )
    merit = (heatmaps * down[:, None].astype(np.float32) * across.astype(np.float32)) ** 4
    rows, columns = np.divmod(merit.reshape(-1, len(rough)).argmax(axis=0), len(across))
    near = (np.column_stack([rows, columns])[:, None] + _BESIDE).T
    near = near.clip(0, np.subtract(merit.shape[:2], 1)[:, None, None])
    weights = merit[near[0], near[1], np.arange(len(rough))] + 1e-30
    y, x = ((near + 0.5) * FINE_STRIDE * weights).sum(axis=1) / weights.sum(axis=0)
    heat = heatmaps[rows, columns, np.arange(len(rough))]
    return np.column_stack([x, y, np.sqrt(rough[:, 2] * heat)])
