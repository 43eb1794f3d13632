"""The close look at a body: its keypoints, and the heads in its crop, from one backbone pass."""

from dataclasses import dataclass

import numpy as np

from orveil.core import boxes, skeleton
from orveil.models import readout
from orveil.models.arrays import Network
from orveil.models.crops import SHAPES, Crop
from orveil.models.grids import HEAD_STRIDE
from orveil.models.heads import HeadFinder

_BATCH = 16


@dataclass(frozen=True)
class Sighting:
    """In the frame's pixels, with raw scores. `heads` includes the body's own."""

    points: np.ndarray
    head: np.ndarray
    head_score: float
    heads: np.ndarray
    head_scores: np.ndarray


class BodyReader:
    def __init__(self, features: Network, decoder: Network, heads: HeadFinder) -> None:
        self._features, self._decoder, self._heads = features, decoder, heads

    def __call__(self, rgb: np.ndarray, bodies: np.ndarray) -> list[Sighting]:
        crops = [Crop.of(body) for body in bodies]
        sightings: dict[int, Sighting] = {}
        for shape in SHAPES:
            alike = [row for row, crop in enumerate(crops) if crop.shape == shape]
            for rows in (alike[i : i + _BATCH] for i in range(0, len(alike), _BATCH)):
                seen = self._read(rgb, bodies[rows], [crops[row] for row in rows])
                sightings.update(zip(rows, seen, strict=True))
        return [sightings[row] for row in range(len(bodies))]

    def _read(self, rgb: np.ndarray, bodies: np.ndarray, crops: list[Crop]) -> list[Sighting]:
        [features] = self._features(np.stack([crop.cut(rgb) for crop in crops]))
        inner = np.stack([crop.inward(body) for crop, body in zip(crops, bodies, strict=True)])
        [chances] = self._decoder(features, inner.astype(np.float32))
        return [
            self._sighting(crop, body, readout.keypoint_maps(chance, *crop.shape), *head_maps)
            for crop, body, chance, *head_maps in zip(
                crops, inner, chances, *self._heads.decoder(features), strict=True
            )
        ]

    def _sighting(
        self, crop: Crop, body: np.ndarray, maps: np.ndarray, chance: np.ndarray, votes: np.ndarray
    ) -> Sighting:
        points = readout.keypoints_in(maps)
        heads, scores = readout.heads_in(chance, votes, self._heads.least)
        own, own_score = readout.own_head(maps[skeleton.HEAD_CENTRE], heads, scores)
        if own_score < self._heads.least / 2:
            centre = points[skeleton.HEAD_CENTRE, :2]
            column, row = (centre // HEAD_STRIDE).astype(int)
            own = boxes.around(centre, boxes.sizes(votes[row, column]))
        # The crop cuts through the heads at its rim, which belong to other bodies anyway.
        within = boxes.holds(boxes.grown(body, 1.1), boxes.centres(heads))
        within |= (heads == own).all(axis=1)
        points[:, :2] = crop.outward(points[:, :2])
        return Sighting(
            points, crop.outward(own), own_score, crop.outward(heads[within]), scores[within]
        )
