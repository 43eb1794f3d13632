"""Runs the decoders of a version 1 site as an extra head detector and as a pose model."""

from dataclasses import replace

import cv2
import numpy as np

from orveil.core import boxes, skeleton
from orveil.models import preprocess
from orveil.models.arrays import Network
from orveil.models.builtin.multiscale import BuiltInDetector
from orveil.models.builtin.postprocess import FACE, HEAD, RawDetections
from orveil.models.catalogue import ModelSpec
from orveil.models.preprocess import PATCH, BodyCrop

HEAD_STRIDE, KEYPOINT_STRIDE = PATCH / 2, PATCH / 3
# The decoder's weak detections are mostly elbows and knees, so its thresholds are high.
HEAD_MODEL = ModelSpec("orveil-heads", "site heads", "orveil adapt", "1", low=0.4, high=0.9)
POSE_MODEL = ModelSpec("orveil-keypoints", "pose", "local files", "1", high=0.6)
_MIN_VOTE_IOU = 0.5  # two cells whose boxes overlap this much vote for one head
_PEAK_CELLS = 5  # a keypoint's score is the probability within this square


def build_head_detector(features: Network, decoder: Network) -> BuiltInDetector:
    return BuiltInDetector(lambda images: decoder(*features(images)), _decode_heads)


def _decode_heads(prob: np.ndarray, votes: np.ndarray) -> RawDetections:
    on_head = prob >= HEAD_MODEL.low
    cells = preprocess.grid_centres(prob.shape, HEAD_STRIDE)[on_head]
    votes, prob = votes[on_head], prob[on_head]
    found, scores = [], []
    while len(prob):
        best = int(prob.argmax())
        agree = boxes.iou(votes[best, None], votes)[0] >= _MIN_VOTE_IOU
        box = np.average(votes[agree], axis=0, weights=prob[agree] ** 2)
        found.append(box)
        scores.append(prob[best])
        # Weak cells on a head's rim give poor boxes. Strong ones there may be a second head.
        rim = boxes.from_centres(boxes.centres(box), boxes.sizes(box) + HEAD_STRIDE)
        used = agree | boxes.contains(boxes.scale(box, 0.8), cells)
        used |= boxes.contains(rim, cells) & (prob < prob[best] * 0.6)
        cells, votes, prob = cells[~used], votes[~used], prob[~used]
    heads = RawDetections.from_boxes(HEAD, np.reshape(found, (-1, 4)), np.array(scores))
    no_faces = replace(heads, kind=np.full(len(heads), FACE), score=np.zeros(len(heads)))
    return RawDetections.join([heads, no_faces])


class KeypointEstimator:
    """Estimates keypoints with the keypoint decoder, from one crop for each body."""

    def __init__(self, features: Network, decoder: Network) -> None:
        self._features, self._decoder = features, decoder

    def __call__(self, rgb: np.ndarray, bodies: np.ndarray) -> np.ndarray:
        """Returns (x, y, raw score) for each keypoint of each body."""
        return np.stack([self._points(rgb, body) for body in bodies])

    def _points(self, rgb: np.ndarray, body: np.ndarray) -> np.ndarray:
        crop = BodyCrop.from_box(body)
        inner = crop.to_crop(body)[None].astype(np.float32)
        [[probs]] = self._decoder(*self._features(crop.extract(rgb)[None]), inner)
        grid = [round(side / KEYPOINT_STRIDE) for side in crop.shape[::-1]]
        cells, radius = preprocess.grid_centres(tuple(grid), KEYPOINT_STRIDE), _PEAK_CELLS // 2
        points = np.zeros((len(skeleton.NAMES), 3))
        for point, prob in zip(points, probs[:, :-1].reshape(-1, *grid), strict=True):
            smooth = cv2.GaussianBlur(prob, (3, 3), 0, borderType=cv2.BORDER_CONSTANT)
            row, column = divmod(int(smooth.argmax()), grid[1])
            near = tuple(slice(max(0, at - radius), at + radius + 1) for at in (row, column))
            weights = prob[near].ravel().astype(float) + 1e-12
            peak = np.average(cells[near].reshape(-1, 2), axis=0, weights=weights)
            point[:] = *crop.to_frame(peak), weights.sum()
        return points
