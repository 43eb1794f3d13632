"""Reads the maps of the default student, in which a peak marks a thing's centre.

A body's cell gives its box and where its head is. A head's gives its box, eyes and chin.
"""

import cv2
import numpy as np

from orveil.core import boxes
from orveil.models import grids
from orveil.models.arrays import Network
from orveil.models.students.glance import Glance, Glancer

BODY_MAPS, HEAD_MAPS = 7, 14
BODY_STRIDE, HEAD_STRIDE = 8, 4
BODY_REACH, HEAD_REACH = 32, 8  # px, from a centre to a side before any training
RARITY = 3.0  # most cells are background
MOST_STRETCH = 4  # of a reach, as a logarithm

_FAINTEST, _MOST = 0.02, 200


def glancer(network: Network) -> Glancer:
    return lambda rgb: read(*network(rgb[None]))


def read(body_maps: np.ndarray, head_maps: np.ndarray) -> Glance:
    """Of one picture."""
    bodies, body_scores, head_at = _peaks(body_maps[0], BODY_STRIDE, BODY_REACH)
    heads, head_scores, faces = _peaks(head_maps[0], HEAD_STRIDE, HEAD_REACH)
    faces = faces.reshape(-1, 3, 3)
    faces = np.dstack([_placed(heads[:, None], faces[..., :2]), _chance(faces[..., 2])])
    return Glance(bodies, body_scores, _placed(bodies, head_at), heads, head_scores, faces)


def _chance(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2


def _placed(box: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return boxes.centres(box) + shares * boxes.sizes(box)


def _peaks(maps: np.ndarray, stride: int, reach: int) -> tuple[np.ndarray, ...]:
    logits = maps[..., 0] - RARITY
    top = (logits == cv2.dilate(logits, np.ones((3, 3)))) & (_chance(logits) >= _FAINTEST)
    best = np.argsort(-logits[top], kind="stable")[:_MOST]
    here, said = grids.centres(top.shape, stride)[top][best], maps[top][best]
    sides = np.exp(said[:, 1:5].clip(-MOST_STRETCH, MOST_STRETCH)) * reach
    box = np.hstack([here - sides[:, :2], here + sides[:, 2:]])
    return box, _chance(logits[top][best]), said[:, 5:]
