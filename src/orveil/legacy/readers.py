"""Reads the two decoders that a site of version 1 may hold, as further opinions.

Its head decoder adds to the search for heads, and its keypoint decoder acts as a pose model.
"""

from dataclasses import replace

import cv2
import numpy as np

from orveil.core import boxes, skeleton
from orveil.models import grids
from orveil.models.arrays import Network
from orveil.models.builtin.detector import BuiltInDetector
from orveil.models.builtin.found import FACE, HEAD, Found
from orveil.models.catalogue import Model
from orveil.models.crops import Crop
from orveil.models.grids import PATCH

HEAD_STRIDE, KEYPOINT_STRIDE = PATCH / 2, PATCH / 3
# Its unsure heads are mostly elbows and knees, so its thresholds are high.
HEADS = Model("orveil-heads", "site heads", "orveil adapt", "1", low=0.4, high=0.9)
KEYPOINTS = Model("orveil-keypoints", "pose", "local files", "1", high=0.6)

_SAME_HEAD = 0.5  # the overlap at which two cells vote for one head
_PEAK_CELLS = 5  # a keypoint's score is the probability within this square


def head_finder(features: Network, decoder: Network) -> BuiltInDetector:
    return BuiltInDetector(lambda pictures: decoder(*features(pictures)), _heads_in)


def _heads_in(chance: np.ndarray, votes: np.ndarray) -> Found:
    on_head = chance >= HEADS.low
    cells = grids.centres(chance.shape, HEAD_STRIDE)[on_head]
    votes, chance = votes[on_head], chance[on_head]
    found, scores = [], []
    while len(chance):
        best = int(chance.argmax())
        agree = boxes.iou(votes[best, None], votes)[0] >= _SAME_HEAD
        box = np.average(votes[agree], axis=0, weights=chance[agree] ** 2)
        found.append(box)
        scores.append(chance[best])
        # Faint cells on a head's rim vote wildly. Strong ones there may be a second head.
        rim = boxes.around(boxes.centres(box), boxes.sizes(box) + HEAD_STRIDE)
        spent = agree | boxes.holds(boxes.grown(box, 0.8), cells)
        spent |= boxes.holds(rim, cells) & (chance < chance[best] * 0.6)
        cells, votes, chance = cells[~spent], votes[~spent], chance[~spent]
    heads = Found.of(HEAD, np.reshape(found, (-1, 4)), np.array(scores))
    no_faces = replace(heads, kind=np.full(len(heads), FACE), score=np.zeros(len(heads)))
    return Found.join([heads, no_faces])


class KeypointReader:
    def __init__(self, features: Network, decoder: Network) -> None:
        self._features, self._decoder = features, decoder

    def __call__(self, rgb: np.ndarray, bodies: np.ndarray) -> np.ndarray:
        """(x, y, raw score) of each body's points."""
        return np.stack([self._points(rgb, body) for body in bodies])

    def _points(self, rgb: np.ndarray, body: np.ndarray) -> np.ndarray:
        crop = Crop.of(body)
        inner = crop.inward(body)[None].astype(np.float32)
        [[chances]] = self._decoder(*self._features(crop.cut(rgb)[None]), inner)
        grid = [round(side / KEYPOINT_STRIDE) for side in crop.shape[::-1]]
        cells, reach = grids.centres(tuple(grid), KEYPOINT_STRIDE), _PEAK_CELLS // 2
        points = np.zeros((len(skeleton.NAMES), 3))
        for point, chance in zip(points, chances[:, :-1].reshape(-1, *grid), strict=True):
            smooth = cv2.GaussianBlur(chance, (3, 3), 0, borderType=cv2.BORDER_CONSTANT)
            row, column = divmod(int(smooth.argmax()), grid[1])
            near = tuple(slice(max(0, at - reach), at + reach + 1) for at in (row, column))
            weights = chance[near].ravel().astype(float) + 1e-12
            place = np.average(cells[near].reshape(-1, 2), axis=0, weights=weights)
            point[:] = *crop.outward(place), weights.sum()
        return points
