"""The networks, with the detector and the search for heads at half their usual resolution."""

import numpy as np

from orveil.core import boxes
from orveil.core.scaling import resized
from orveil.models import readout
from orveil.models.bodies import BodyFinder
from orveil.models.general import GeneralModels
from orveil.models.grids import PATCH
from orveil.models.heads import usual_scale
from orveil.models.networks import Networks
from orveil.models.runtime.engine import Weights


class Coarse:
    """For a detector that takes any size. The close looks are as ever."""

    def __init__(self, networks: Networks, models: GeneralModels) -> None:
        self._networks, self.reader = networks, networks.reader
        bodies = models.located["bodies"]
        detect = models.engine.load(Weights("bodies", bodies.path, bodies.sha256, int8=True))

        def halved(pictures: np.ndarray) -> list[np.ndarray]:
            height, width = pictures.shape[1:3]
            return detect(resized(pictures[0], width // 2, height // 2)[None])

        self.detector = BodyFinder(halved, bodies.path)

    def heads(self, rgb: np.ndarray, smallest: float) -> tuple[np.ndarray, np.ndarray]:
        finder, (height, width) = self._networks.heads, rgb.shape[:2]
        scale = usual_scale(width, height) / 2
        size = [round(side * scale / PATCH) * PATCH for side in (width, height)]
        [chance], [votes] = finder.decoder(*self._networks.features(resized(rgb, *size)[None]))
        found, scores = readout.heads_in(chance, votes, finder.least)
        outward = np.tile(np.divide((width, height), size), 2)
        return boxes.clipped(found * outward, width, height), scores
