"""Finds heads in a whole frame, at several scales."""

from collections.abc import Iterator
from itertools import pairwise, product

import numpy as np
import torch

from orveil.core import boxes
from orveil.core.scaling import resized
from orveil.core.settings import FINEST_HEAD, SCANNED_VIDEO_AREA
from orveil.models import readout
from orveil.models.backbone import PATCH, Backbone
from orveil.models.decoders import HeadDecoder
from orveil.models.tensors import finite

_COARSE_SIDE = 224  # at this size, a head that fills the frame is like the largest in training
_LEAST_AREA = 588 * 448  # smaller frames are enlarged: small heads are found better so
_MOST_ENLARGEMENT = 2.5
_TILE, _TILE_OVERLAP = 46 * PATCH, 4 * PATCH

# Each scale answers for the sizes, in its own pixels, that no other scale sees better.
_COARSE_FROM = 40
_FINE_UP_TO = 56


def usual_scale(width: int, height: int) -> float:
    area = np.clip(width * height, _LEAST_AREA, SCANNED_VIDEO_AREA)
    return float(min((area / (width * height)) ** 0.5, _MOST_ENLARGEMENT))


class HeadFinder:
    def __init__(self, backbone: Backbone, decoder: HeadDecoder, least: float) -> None:
        self._backbone, self._decoder, self.least = backbone, decoder, least

    def __call__(self, rgb: np.ndarray, smallest: float) -> tuple[np.ndarray, np.ndarray]:
        """Boxes and raw scores. One head may be found at more than one scale."""
        height, width = rgb.shape[:2]
        usual = usual_scale(width, height)
        levels = [(usual, 0.0, np.inf), (_COARSE_SIDE / max(width, height), _COARSE_FROM, np.inf)]
        if (fine := FINEST_HEAD / smallest) > 1.15 * usual:
            levels.append((fine, 0, max(_FINE_UP_TO, 2 * FINEST_HEAD * fine / usual)))
        found, scores = [], []
        for scale, least_size, most_size in levels:
            size = [max(1, round(side * scale / PATCH)) * PATCH for side in (width, height)]
            heads, score = self._in_picture(resized(rgb, *size), tiled=bool(most_size < np.inf))
            across = boxes.sizes(heads).max(axis=-1)
            fits = (across >= least_size) & (across <= most_size)
            found.append(heads[fits] * np.tile(np.divide((width, height), size), 2))
            scores.append(score[fits])
        return boxes.clipped(np.concatenate(found), width, height), np.concatenate(scores)

    def _in_picture(self, rgb: np.ndarray, tiled: bool) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = (_spans(side) if tiled else [(0, side)] for side in rgb.shape[:2])
        found, scores = [], []
        for (y1, y2), (x1, x2) in product(rows, columns):
            [(chance, votes)] = self.maps(self._backbone(rgb[None, y1:y2, x1:x2]))
            heads, score = readout.heads_in(chance, votes, self.least)
            found.append(heads + np.array([x1, y1, x1, y1]))
            scores.append(score)
        return np.concatenate(found), np.concatenate(scores)

    @torch.inference_mode()
    def maps(self, features: torch.Tensor) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each picture: every cell's chance of lying on a head, and its vote for the box."""
        logits, votes = self._decoder(features)
        return list(zip(finite(logits.sigmoid()), finite(votes), strict=True))


def _spans(length: int) -> Iterator[tuple[int, int]]:
    """Overlapping stretches of whole patches. Attention over a large picture is too costly."""
    count = max(1, -(-(length - _TILE_OVERLAP) // (_TILE - _TILE_OVERLAP)))
    starts = np.linspace(0, (length - _TILE_OVERLAP) // PATCH, count + 1).astype(int) * PATCH
    for start, next_start in pairwise(starts.tolist()):
        yield max(0, start), next_start + _TILE_OVERLAP
