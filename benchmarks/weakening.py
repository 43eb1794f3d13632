"""Ways to make the real models miss faces. None knows where a labelled face is."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from orveil.core import boxes
from orveil.core.frame import Frame, Perception
from orveil.core.tables import LOW_SCORE, Detections, Poses, Tracks

# New scores, from a strength, the frame, and the places and old scores of things in it.
Way = Callable[[float, Frame, np.ndarray, np.ndarray], np.ndarray]

_SPELL = 2.0  # seconds
_PATCHES = 3  # across and down


def unsure(strength: float, frame: Frame, centres: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Every score is raised to a power: what was plain stays so, and what was hard is lost."""
    return scores**strength


def timid(strength: float, frame: Frame, centres: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Every score is divided by the same number."""
    return scores / strength


def patchy(strength: float, frame: Frame, centres: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """In each spell, all in each ninth of the picture scores 0, with this chance."""
    blind = np.random.default_rng(int(frame.time // _SPELL)).random((_PATCHES,) * 2) < strength
    patch = (centres / frame.rgb.shape[1::-1] * _PATCHES).astype(int).clip(0, _PATCHES - 1)
    return scores * ~blind[patch[..., 1], patch[..., 0]]


WAYS: dict[str, Way] = {way.__name__: way for way in (unsure, timid, patchy)}


class Weakened:
    """Changes the scores of bodies, heads and keypoints alike, and drops what falls too low."""

    def __init__(self, real: Perception, way: str, strength: float) -> None:
        self._real, self._way, self._strength = real, WAYS[way], strength
        self.notices, self.appearance = real.notices, real.appearance
        self.models = {
            role: model.model_copy(update={"sha256": f"{model.sha256} {way} {strength}"})
            for role, model in real.models.items()
        }

    def bodies(self, frame: Frame) -> Detections:
        return self._left(frame, self._real.bodies(frame))

    def heads(self, frame: Frame, smallest: float, where: np.ndarray | None = None) -> Detections:
        return self._left(frame, self._real.heads(frame, smallest, where))

    def look(self, frame: Frame, bodies: Tracks) -> tuple[Poses, Detections]:
        poses, heads = self._real.look(frame, bodies)
        points = poses.points.copy()
        points[..., 2] = self._way(self._strength, frame, points[..., :2], points[..., 2])
        own = self._way(self._strength, frame, boxes.centres(poses.head), poses.head_score)
        return replace(poses, points=points, head_score=own), self._left(frame, heads)

    def _left(self, frame: Frame, found: Detections) -> Detections:
        scores = self._way(self._strength, frame, boxes.centres(found.box), found.score)
        return replace(found, score=scores)[scores >= LOW_SCORE]
