"""How people look: DINOv2's features of the whole frame, averaged over each box."""

import numpy as np

from orveil.core import boxes
from orveil.core.scaling import resized
from orveil.core.tables import APPEARANCE
from orveil.models.arrays import Network
from orveil.models.grids import PATCH

_PATCHES = 800


def described(backbone: Network, rgb: np.ndarray, bodies: np.ndarray) -> np.ndarray:
    """A unit vector for each box."""
    size = np.array(rgb.shape[1::-1])
    across, down = np.round(size * (_PATCHES / size.prod()) ** 0.5).clip(1).astype(int).tolist()
    # The earliest layer, which knows colour and cloth. The later ones say "person" of everyone.
    [[features]] = backbone(resized(rgb, across * PATCH, down * PATCH)[None])
    features = features[..., :APPEARANCE].reshape(-1, APPEARANCE)
    places = (np.indices((down, across))[::-1].reshape(2, -1).T + 0.5) * size / (across, down)
    spread = np.maximum(boxes.sizes(bodies) / 5, size / (across, down) / 2)[:, None]
    weights = np.exp(-(((places - boxes.centres(bodies)[:, None]) / spread) ** 2).sum(axis=-1) / 2)
    vectors = weights @ (features - features.mean(axis=0))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
