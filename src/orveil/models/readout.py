"""From the decoders' maps to heads and keypoints, in the pixels of the network's input."""

import cv2
import numpy as np

from orveil.core import boxes, skeleton
from orveil.models import grids
from orveil.models.grids import HEAD_STRIDE, KEYPOINT_STRIDE

_SAME_HEAD = 0.5  # the overlap at which two cells vote for one head
_PEAK_CELLS = 5  # a keypoint's score is the probability within this square


def heads_in(chance: np.ndarray, votes: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    """Boxes and scores, such that every cell at or over `least` is in or beside one of them."""
    on_head = chance >= least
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
    return np.reshape(found, (-1, 4)), np.array(scores, np.float32)


def keypoint_maps(chances: np.ndarray, width: int, height: int) -> np.ndarray:
    """One body's softmax as (keypoints, rows, columns). What a map lacks of 1 is "absent"."""
    grid = (round(side / KEYPOINT_STRIDE) for side in (height, width))
    return chances[:, :-1].reshape(len(skeleton.NAMES), *grid)


def keypoints_in(maps: np.ndarray) -> np.ndarray:
    """(x, y, score) for each map."""
    cells, reach = grids.centres(maps.shape[1:], KEYPOINT_STRIDE), _PEAK_CELLS // 2
    points = np.zeros((len(maps), 3), np.float32)
    for point, chance in zip(points, maps, strict=True):
        smooth = cv2.GaussianBlur(chance, (3, 3), 0, borderType=cv2.BORDER_CONSTANT)
        row, column = divmod(int(smooth.argmax()), chance.shape[1])
        near = np.s_[
            max(0, row - reach) : row + reach + 1, max(0, column - reach) : column + reach + 1
        ]
        weights = chance[near].ravel().astype(float) + 1e-12
        point[:] = *np.average(cells[near].reshape(-1, 2), axis=0, weights=weights), weights.sum()
    return points


def own_head(
    centre_map: np.ndarray, heads: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, float]:
    """The head among those in a crop that the body's keypoints point at, and how surely."""
    if not len(heads):
        return np.zeros(4), 0.0
    cells = grids.centres(centre_map.shape, KEYPOINT_STRIDE)
    belongs = np.array([centre_map[boxes.holds(head, cells)].sum() for head in heads])
    joint = scores * belongs
    best = int(joint.argmax())
    return heads[best], float(joint[best])
