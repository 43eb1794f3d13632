"""The search for heads at half its usual resolution, and at that one scale."""

import numpy as np

from orveil.core import boxes
from orveil.core.scaling import resized
from orveil.models import readout
from orveil.models.grids import PATCH
from orveil.models.heads import usual_scale
from orveil.models.networks import Networks


def coarse_heads(networks: Networks, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    finder, (height, width) = networks.heads, rgb.shape[:2]
    scale = usual_scale(width, height) / 2
    size = [round(side * scale / PATCH) * PATCH for side in (width, height)]
    [chance], [votes] = finder.decoder(*networks.features(resized(rgb, *size)[None]))
    found, scores = readout.heads_in(chance, votes, finder.least)
    outward = np.tile(np.divide((width, height), size), 2)
    return boxes.clipped(found * outward, width, height), scores
